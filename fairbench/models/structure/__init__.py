"""What is inside a model, in the user's own columns.

`read_structure` is the entry point. It finds the model's family in `reading.READERS`, has that
family's `Reader` write it in a `Form` that the caller can use, and checks the form against the
model's own predictions.

| Form | Read from | Used by |
|---|---|---|
| `WeightedSum` | A linear regressor, or a linear model of two classes | `certify`, `verify` |
| `SingleTree` | A decision tree | `certify` |
| `Ensemble` | A forest, boosting, `Rules`, a linear model of more classes | `certify` |
| `ReluNetwork` | A ReLU network | `certify`, `verify` |
| `Boxes` | A decision tree, a small linear model of more classes | `verify` |
| `Clauses` | `Rules` | `verify` |

To add a family, write its `Reader` in a module of `readers`, and list it in `reading.READERS`. If
no form fits, subclass `Form`, write a `Prover` for it in `individual.certify.provers`, and list
that in `PROVERS`.
"""

from fairbench.models.lineage import Unreadable
from fairbench.models.structure.ensembles import Ensemble, SingleTree
from fairbench.models.structure.forms import Boxes, Cells, Clauses, Form, Structure, WeightedSum
from fairbench.models.structure.inputs import Inputs, Parts, dense
from fairbench.models.structure.networks import ReluNetwork
from fairbench.models.structure.readers.linear import is_linear
from fairbench.models.structure.readers.tree import is_tree
from fairbench.models.structure.reading import (
    breakpoints,
    can_read,
    columns_used,
    read_structure,
    reader_of,
)
from fairbench.models.structure.rules import Rules

__all__ = [
    "Boxes",
    "Cells",
    "Clauses",
    "Ensemble",
    "Form",
    "Inputs",
    "Parts",
    "ReluNetwork",
    "Rules",
    "SingleTree",
    "Structure",
    "Unreadable",
    "WeightedSum",
    "breakpoints",
    "can_read",
    "columns_used",
    "dense",
    "is_linear",
    "is_tree",
    "read_structure",
    "reader_of",
]
