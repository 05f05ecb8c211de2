"""The eight cells of Justicia's Scalability table: four tables, by a tree and a linear model.

The columns and the models' settings are those of Justicia's published code. The slides do not say
which attribute was protected; here it is sex, and for Ricci whether the candidate is white.
"""

import functools
from typing import Any

import fairbench as fb

_COLUMNS = {
    "ricci": "Race Position Oral Written Combine",
    "titanic": "sex pclass age sibsp parch fare embarked",
    "compas": "sex race age juv_fel_count juv_misd_count juv_other_count priors_count "
    "c_charge_degree",
    "adult": "sex race age education-num capital-gain capital-loss hours-per-week",
}
_SETTINGS: dict[str, dict[str, Any]] = {
    "dt": {"max_depth": 5},
    "lr": {"solver": "liblinear", "class_weight": "balanced"},
}
CELLS = [(table, kind) for table in _COLUMNS for kind in _SETTINGS]


@functools.cache
def cell(table: str, kind: str, protected: tuple[str, ...] = ()) -> tuple[Any, fb.Dataset]:
    """A model trained on four fifths of a table's complete rows, and the other fifth."""
    whole, columns = fb.load(table), _COLUMNS[table].split()
    frame = whole.frame[[*columns, whole.target]].dropna()
    if table == "ricci":
        frame["Race"] = frame["Race"].where(frame["Race"] == "W", "not W")
    roles = {"target": whole.target, "favorable": whole.favorable}
    train, test = fb.Dataset(frame, protected=protected or columns[0], **roles).split(0.2)
    return fb.train(train, kind, **_SETTINGS[kind]), test
