"""What a family of models provides, so that its structure can be read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fairbench.models.lineage import Features
from fairbench.models.structure.forms import Form
from fairbench.models.structure.inputs import Parts
from fairbench.tables.columns import Column

Columns = Sequence[Column]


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
    """

    family: str
    recognizes: Callable[[Parts], bool]
    forms: Mapping[type[Form], Callable[[Parts, Columns], Form]]
    used: Callable[[Parts, Columns], Features] = Parts.features
    along: Callable[[Parts, Columns, int], Features] | None = None
