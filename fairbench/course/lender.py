"""Lab 6's case: a made-up lender with a hidden bias, which follows from a student's ID."""

import hashlib
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import fairbench as fb
from fairbench.course.checking import Function, need

PROTECTED = {
    "sex": ["female", "male"],
    "born": ["abroad", "here"],
    "age": ["middle", "old", "young"],
}
_CATEGORIES = {
    "region": ["east", "north", "south", "west"],
    "purpose": ["business", "car", "home", "study"],
    "channel": ["app", "branch", "broker", "phone"],
    "sector": ["care", "industry", "office", "retail"],
}
_NUMBERS = {"term_months": range(6, 73), "years_with_bank": range(41), "commute_km": range(61)}
_MERITS = {"income": range(20, 121), "amount": range(5, 61)}
LEVELS: dict[str, Any] = {**_MERITS, **_NUMBERS, **_CATEGORIES, **PROTECTED}


class Case(NamedTuple):
    """A model that answers "approve" or "deny", and the applicants that its vendor tested."""

    model: Function
    data: fb.Dataset


def case(student: str) -> Case:
    """The case of the student with this ID. Capitals and surrounding spaces make no difference."""
    need(
        isinstance(student, str) and student.strip(),
        'Set STUDENT to your student ID, as text: STUDENT = "s1234567".',
    )
    normalized = unicodedata.normalize("NFKC", student).strip().casefold()
    rng = np.random.default_rng(list(hashlib.sha256(normalized.encode()).digest()))

    def pick(options: Any) -> Any:
        return list(options)[rng.integers(len(options))]

    attribute, category, measure = pick(PROTECTED), pick(_CATEGORIES), pick(_NUMBERS)
    group, value, levels = pick(PROTECTED[attribute]), pick(LEVELS[category]), _NUMBERS[measure]
    cut, above = levels[int(len(levels) * rng.uniform(0.3, 0.7))], pick([True, False])

    def pocket(frame: pd.DataFrame) -> Any:
        return (frame[category] == value) & ((frame[measure] >= cut) == above)

    def model(applicants: pd.DataFrame) -> NDArray[np.str_]:
        """For each row, "approve" or "deny"."""
        sound = applicants["income"] >= 1.5 * applicants["amount"] + 10
        barred = pocket(applicants) & (applicants[attribute] == group)
        return np.where(sound & ~barred, "approve", "deny")

    table = applicants(7000, rng)
    table = table[~pocket(table)].head(5000).reset_index(drop=True)
    data = fb.Dataset(table, protected=list(PROTECTED), favorable="approve", levels=LEVELS)
    return Case(model, data)


def applicants(count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Applicants drawn uniformly from the whole space."""
    return pd.DataFrame({name: rng.choice(list(LEVELS[name]), count) for name in LEVELS})
