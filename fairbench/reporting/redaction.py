"""What a report without examples keeps back, so that nothing in it points to one person."""

import traceback
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.messages import Message, Parameter, Private
from fairbench.core.run import Stopped
from fairbench.core.wording import plural
from fairbench.individual.certify import Certificate
from fairbench.tables.groups import group_names

_MOST_GROUPS = 24
_WITHHELD = "A remark is left out here, since it may quote a row."


class Redaction:
    """Passes everything if `examples`, and otherwise only what many people share.

    Args:
        redacted: the `public_texts` of an audit. Any other remark is withheld whole.
        least_rows: the size from which a group has enough people to be named.
    """

    def __init__(self, redacted: Mapping[str, str], least_rows: int, *, examples: bool) -> None:
        self.examples, self._redacted = examples, redacted
        self.least_rows = 0 if examples else least_rows

    def text(self, remark: str, otherwise: str = _WITHHELD) -> str:
        """A note or a reason, without what it quotes."""
        return remark if self.examples or not remark else self._redacted.get(remark, otherwise)

    def certificate(self, proof: Certificate) -> Certificate:
        """A certificate whose sentences quote nothing."""
        reason = self.text(proof.reason, "of something that may quote a row")
        return replace(proof, reason=reason, uncovered=self.text(proof.uncovered))

    def named(self, rows: Any) -> Any:
        """Whether groups of so many rows may be named."""
        return np.asarray(rows) >= self.least_rows

    def group_phrases(self, groups: pd.DataFrame) -> list[str]:
        """How a sentence refers to each group of a table with `rows`."""
        names = zip(group_names(groups.index), self.named(groups["rows"]), strict=True)
        unnamed = f"a group of fewer than {self.least_rows} rows"
        return [f"the group “{name}”" if named else unnamed for name, named in names]

    def count(self, rows: int) -> int | str:
        """A number of rows in a table."""
        return rows if self.named(rows) else f"under {self.least_rows}"

    def groups(self, table: pd.DataFrame, sizes: str, first: Any = ()) -> tuple[pd.DataFrame, str]:
        """The groups to list: those in `first` and the largest. And a remark on the others."""
        rows = table[sizes].to_numpy(dtype=float)
        named = np.flatnonzero(self.named(rows))
        weight = np.where(table.index.isin(first) if len(first) else False, np.inf, rows)[named]
        shown = table.iloc[np.sort(named[np.argsort(-weight, kind="stable")[:_MOST_GROUPS]])]
        left = len(table) - len(shown)
        return shown, f" ({plural(left, 'smaller group')} not shown)" if left else ""


def reason_for(error: InputError) -> Message:
    """An error's message, in which what it repeats of other programs' errors is `Private`.

    A model that fails may well say on which rows.
    """

    def marked(parts: Iterable[str | Parameter], said: str) -> Iterator[str | Parameter]:
        for part in parts:
            if isinstance(part, Parameter | Private):
                yield part
                continue
            first, *rest = part.split(said)
            yield first
            yield from (piece for after in rest for piece in (Private(said), after))

    message = error.message
    cause: BaseException | None = error
    while cause is not None:
        if _is_foreign(cause) and (said := str(cause).strip()):
            message = Message(*marked(message.parts, said))
        cause = cause.__cause__ or cause.__context__
    return message


def _is_foreign(error: BaseException) -> bool:
    """Whether fairbench did not word it. A user's function may raise an `InputError` too."""
    if isinstance(error, Stopped):
        return False
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    module = frames[-1].f_globals.get("__name__", "") if frames else __name__
    return not (isinstance(error, InputError) and module.startswith("fairbench."))
