"""A function from a DataFrame, or from a list of strings, to labels or scores."""

from typing import Any

import pandas as pd

from fairbench.models.backends.base import COPY_ON_WRITE, Backend, Batch, Output, read_output


class Function(Backend):
    probabilities = False

    @staticmethod
    def accepts(model: Any) -> bool:
        return callable(model)

    def labels(self, batch: Batch) -> Output:
        output = read_output(self.model(self._argument(batch)), batch)
        self.passes = 0 if output.scores is None else 1
        return output

    def _argument(self, batch: Batch) -> Any:
        """A copy, since the function may change its argument, which is used again afterwards."""
        return batch.copy(deep=not COPY_ON_WRITE) if isinstance(batch, pd.DataFrame) else batch[:]
