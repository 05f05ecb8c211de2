"""A model's structure in the user's own columns: leaf boxes, clauses or a weighted sum."""

from fairbench.models.structure.forms import (
    Boxes,
    Cells,
    Clauses,
    Structure,
    Unreadable,
    WeightedSum,
)
from fairbench.models.structure.reading import breakpoints, read_structure
from fairbench.models.structure.rules import Rules

__all__ = [
    "Boxes",
    "Cells",
    "Clauses",
    "Rules",
    "Structure",
    "Unreadable",
    "WeightedSum",
    "breakpoints",
    "read_structure",
]
