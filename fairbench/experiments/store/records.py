"""The classes that a store can hold, under names that never change.

A class may move or be renamed, since only this table names it. A field may be added if it has a
default, which earlier records then get. No field is ever renamed or removed.
"""

from dataclasses import MISSING, dataclass, fields
from typing import Any

from fairbench.core.errors import InputError, show
from fairbench.experiments.comparison import Comparison
from fairbench.experiments.expga_result import ExpGARun
from fairbench.group.gap_result import GapExplanation
from fairbench.group.result import GroupResult
from fairbench.group.score_result import ScoreResult
from fairbench.individual.certify import Certificate
from fairbench.individual.flips import FlipResult
from fairbench.individual.search_result import SearchResult
from fairbench.mitigation.result import RepairResult
from fairbench.reporting.explain import Explanation
from fairbench.reporting.result import AuditResult
from fairbench.ssat.formula import Formula, Quantifier
from fairbench.ssat.solver import SSATResult
from fairbench.text.correspondence_result import CorrespondenceResult
from fairbench.text.explanation import TextExplanation
from fairbench.text.result import TextSearchResult


@dataclass(frozen=True)
class Omitted:
    """Stands where a model, a function or an object of a foreign class was: its type and text."""

    kind: str
    text: str

    def __str__(self) -> str:
        return self.text or self.kind


CLASSES: dict[str, Any] = {
    "audit": AuditResult,
    "certificate": Certificate,
    "comparison": Comparison,
    "correspondence": CorrespondenceResult,
    "expga": ExpGARun,
    "explanation": Explanation,
    "flips": FlipResult,
    "formula": Formula,
    "gap": GapExplanation,
    "groups": GroupResult,
    "omitted": Omitted,
    "quantifier": Quantifier,
    "repair": RepairResult,
    "scores": ScoreResult,
    "search": SearchResult,
    "ssat": SSATResult,
    "text-explanation": TextExplanation,
    "text-search": TextSearchResult,
}
NAMES: dict[type, str] = {kind: name for name, kind in CLASSES.items()}


def fields_of(record: Any) -> dict[str, Any]:
    """The fields of a dataclass or a named tuple."""
    names = getattr(record, "_fields", None) or [item.name for item in fields(record)]
    return {name: getattr(record, name) for name in names}


def rebuilt(name: str, values: dict[str, Any]) -> Any:
    """The record with these fields. A dataclass's own constructor is not run."""
    if name not in CLASSES:
        raise too_new(f"a record of type {show(name)}")
    kind = CLASSES[name]
    known = getattr(kind, "_fields", None) or [item.name for item in fields(kind)]
    if extra := sorted(values.keys() - known):
        raise too_new(f"a field {show(extra[0])} in a record of type {show(name)}")
    if issubclass(kind, tuple):
        return kind(**values)
    record = object.__new__(kind)
    for item in fields(kind):
        if item.name not in values and item.default_factory is not MISSING:
            value = item.default_factory()
        elif (value := values.get(item.name, item.default)) is MISSING:
            raise KeyError(item.name)
        object.__setattr__(record, item.name, value)
    return record


def too_new(what: str) -> InputError:
    """The error for something in a store that this version has no word for."""
    return InputError(
        f"The store holds {what}, which this version of fairbench does not know. "
        "Upgrade fairbench to load it."
    )
