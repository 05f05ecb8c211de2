"""A `Prompted` language model, of texts or of the columns that its prompt names."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing, show
from fairbench.core.messages import Parameter, Private
from fairbench.models.answers import UNPARSABLE
from fairbench.models.backends.base import Backend, Batch, Output
from fairbench.models.prompted.prompt import Prompted

_TRIED = 32  # inputs; if no reply to so many can be read, the prompt or the settings are at fault


class Prompt(Backend):
    passes = 1
    multilabel = False
    may_refuse = True

    def __init__(self, model: Prompted, features: pd.Index | None) -> None:
        super().__init__(model, features)
        model.check_fields(["text"] if features is None else [str(name) for name in features])
        self.columns = self.columns[self.columns.map(str).isin(model.fields)]
        self.name, self.classes = model.name, model.classes
        self.deterministic, self.random = model.is_local, not model.is_local
        self.max_queries, self.batch_size = model.max_queries, model.batch_size
        self.samples = model.samples
        self._unread: float = 0

    @staticmethod
    def accepts(model: Any) -> bool:
        return isinstance(model, Prompted)

    def settings(self) -> dict[str, Any]:
        stated = {name: getattr(self.model, name) for name in ("prompt", "system", "base_url")}
        stated |= {"answers": list(self.model.answers), "samples": self.samples}
        return {name: value for name, value in stated.items() if value is not None}

    def labels(self, batch: Batch) -> Output:
        scores, unanswered, texts, since = self.model.replies(self.model.filled(batch), self.draw)
        if since is not None:
            day = time.strftime("%Y-%m-%d", time.localtime(since))
            self.notes = [f"Replies cached on {day} were used. The model may have changed since."]
        self._unread += len(batch) if (unanswered == UNPARSABLE).all() else -np.inf
        if self._unread >= _TRIED:
            raise self._unreadable(texts)
        even = np.nan_to_num(scores, nan=1 / scores.shape[1])
        return Output(None, even, self.classes, unanswered=unanswered)

    def _unreadable(self, texts: Sequence[str]) -> InputError:
        error = InputError(
            f"None of the model's first {self._unread:,} replies is one of "
            f"{listing(self.model.answers)}. The last is ",
            Private(show(texts[-1][:200])),
            ". End the prompt by asking for just one of them; or if it thinks first, allow for ",
            Parameter("options", "{'max_tokens': 1000}"),
            ".",
        )
        error.voids_result = True
        return error
