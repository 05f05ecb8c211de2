"""What a family of models provides, so that its structure can be read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from fairbench.models.lineage import Features
from fairbench.models.structure.forms import Form, Margin, Positions
from fairbench.models.structure.inputs import Parts
from fairbench.tables.columns import Column

Columns = Sequence[Column]
Ranks = Iterable[tuple[int, Positions]]


@dataclass(frozen=True)
class Reader:
    """How one family of models is read. It need not check itself, and may raise `Unreadable`.

    Attributes:
        family: its name, to complete "X is no ...".
        recognizes: whether a model is of this family.
        forms: for each form that it can be written in, the function that does so.
        used: the classifier's inputs that can affect its decision; by default all.
        along: the inputs that it uses of the continuous column at a position, each cut where the
            classifier cuts it. Without this, the family cannot be read over such a column.
        ranks: for a family that only compares its inputs with thresholds: for each input that it
            uses, the position of its column, and how many thresholds each level has passed.
        margins: for a linear family: the margin between each two classes that it can decide.
            Without this or `ranks`, nothing is proven about the values between levels.
    """

    family: str
    recognizes: Callable[[Parts], bool]
    forms: Mapping[type[Form], Callable[[Parts, Columns], Form]]
    used: Callable[[Parts, Columns], Features] = Parts.features
    along: Callable[[Parts, Columns, int], Features] | None = None
    ranks: Callable[[Parts, Columns], Ranks] | None = None
    margins: Callable[[Parts, Columns], Iterable[Margin]] | None = None
