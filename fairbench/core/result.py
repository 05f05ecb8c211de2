"""What all results share: their record, how they show themselves, and `to_dict`."""

import functools
import math
import platform
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Lead
from fairbench.core.render import as_html, as_text
from fairbench.core.run import StoppedBy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Guarantee = Literal["exact", "bounded", "estimated", "none"]

FORMAT_VERSION = 1
_PACKAGES = ("fairbench-workbench", "numpy", "pandas", "scipy", "scikit-learn", "torch")


@functools.cache
def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(ABC):
    """A finished call. Its fields are plain values and pandas objects, never models.

    A subclass says what it found in `headline`, `detail_blocks` and `draw`, and is then shown in
    terminals, notebooks and widgets alike.

    Attributes:
        guarantee: whether its figures are exact, proven bounds, estimates, or none of those.
        stopped_by: "done", or the limit that ended the call, or "stall", or "user".
        seconds, settings, seed, versions: how long the call took, and what it ran with.
        data_hash: the table's fingerprint.
        notes: doubts about the table, the model or the figures.
    """

    guarantee: Guarantee
    stopped_by: StoppedBy
    seconds: float
    settings: dict[str, Any]
    data_hash: str
    seed: int | None = None
    notes: tuple[str, ...] = ()
    versions: dict[str, str] = field(default_factory=lambda: dict(library_versions()))

    @property
    @abstractmethod
    def headline(self) -> str:
        """The finding, in words for a non-specialist."""

    @abstractmethod
    def detail_blocks(self) -> list[Block]:
        """What is shown under the headline."""

    @abstractmethod
    def draw(self, ax: "Axes") -> None:
        """Draw the result."""

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the result on `ax`, or on a new figure, and return the figure."""
        from fairbench.core.style import drawn

        return drawn(self.draw, ax)

    def to_dict(self) -> dict[str, Any]:
        """The result as values that `json.dumps` takes. An undefined number becomes None."""
        return self._as_dict()

    def _as_dict(self, **replaced: Any) -> dict[str, Any]:
        """`to_dict`, with some fields replaced or added."""
        values = {item.name: getattr(self, item.name) for item in fields(self)} | replaced
        ready: dict[str, Any] = plain({"headline": self.headline} | values)
        return {"format_version": FORMAT_VERSION} | ready

    def blocks(self, *, examples: bool = True) -> list[Block]:
        """All that is shown. Without `examples`, that holds no person's row."""
        return [Lead(self.headline), *self.detail_blocks(), *self.notes]

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        return as_html(self.blocks())


def by_group(table: pd.DataFrame) -> list[dict[str, Any]]:
    """A frame indexed by group, as a list of rows that each name their `group`."""
    groups = table.index.to_frame(index=False).to_dict("records")
    rows = zip(groups, table.to_dict("records"), strict=True)
    return [{"group": group} | row for group, row in rows]


def plain(value: Any) -> Any:
    """`value` in JSON's types. A frame becomes a list of rows, without its index."""
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray | pd.Series | pd.Index):
        return [plain(item) for item in value]
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return value if isinstance(value, int) else str(value)
