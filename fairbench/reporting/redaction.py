"""What a report without examples keeps back, so that nothing in it points to one person."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import show
from fairbench.core.messages import public
from fairbench.core.wording import plural, words

FEW_ROWS = 5  # what fewer people share is never named, since it could point to one of them

_MOST_GROUPS = 24
_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")
# What a model or a function says when it fails may hold the rows that it was given.
_FOREIGN = re.compile(r"(?s)((?:raised|gave) \w+):.*|(refuses?\b[^()]*?) \(.*")


class Redaction:
    """Passes everything if `examples`, and otherwise only what many people share."""

    def __init__(self, settings: Mapping[str, Any], *, examples: bool) -> None:
        self.examples = examples
        public = [*settings.get("columns", ()), *settings["protected"], *settings.get("labels", ())]
        self._public = {show(name) for name in public}

    def text(self, remark: str) -> str:
        """A note or a reason, without the cells that it quotes."""
        if self.examples:
            return remark
        remark = _FOREIGN.sub(lambda match: f"{match[1] or match[2]}.", public(remark))
        return _QUOTED.sub(lambda match: match[0] if match[0] in self._public else "'…'", remark)

    def group(self, key: Any, rows: int) -> str:
        """A group's name in a sentence."""
        if self.examples or rows >= FEW_ROWS:
            return f"the group “{words(key)}”"
        return f"a group of fewer than {FEW_ROWS} rows"

    def count(self, rows: int) -> int | str:
        """A number of rows in a table."""
        return rows if self.examples or rows >= FEW_ROWS else f"under {FEW_ROWS}"

    def groups(self, table: pd.DataFrame, sizes: str, first: Any = ()) -> tuple[pd.DataFrame, str]:
        """The groups to list: those in `first` and the largest. And a remark on the others."""
        rows = table[sizes].to_numpy(dtype=float)
        named = np.flatnonzero(self.examples | (rows >= FEW_ROWS))
        weight = np.where(table.index.isin(first) if len(first) else False, np.inf, rows)[named]
        shown = table.iloc[np.sort(named[np.argsort(-weight, kind="stable")[:_MOST_GROUPS]])]
        left = len(table) - len(shown)
        return shown, f" ({plural(left, 'smaller group')} not shown)" if left else ""
