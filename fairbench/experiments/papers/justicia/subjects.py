"""The paper's tables, folds and models, and one measured verification.

The columns and the models' settings are those of Justicia's code of December 2020.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

import fairbench as fb
from fairbench.core.ranges import Choice, Count, Number
from fairbench.core.run import Run, Stopped
from fairbench.core.settings import checked
from fairbench.experiments.papers.caching import once, trained
from fairbench.experiments.papers.measuring import timed
from fairbench.experiments.papers.parameters import Names, Repetitions
from fairbench.experiments.papers.setups import Setup
from fairbench.group.methods import resolve
from fairbench.group.task import RateBounds, Task

# The paper does not say which attribute its timings protect. Here it is the first of these.
_COLUMNS = {
    "ricci": "Race Position Oral Written Combine",
    "titanic": "sex pclass age sibsp parch fare embarked",
    "compas": "sex race age juv_fel_count juv_misd_count juv_other_count priors_count "
    "c_charge_degree",
    "adult": "sex race age education-num capital-gain capital-loss hours-per-week",
}
_SETTINGS: dict[str, dict[str, Any]] = {
    "dt": {"max_depth": None},
    "lr": {"solver": "liblinear", "class_weight": "balanced"},
}
_DEPTHS = range(2, 10)
TABLES, MODELS = tuple(_COLUMNS), tuple(_SETTINGS)
COMPOUND: tuple[tuple[str, ...], ...] = (
    ("race",),
    ("race", "sex"),
    ("race", "age"),
    ("race", "sex", "age"),
)
FOLDS = 5
COARSE_TABLES, ATTRIBUTES = ("adult", "compas"), ("race", "sex")
METRICS = {
    "disparate_impact": "DI",
    "statistical_parity_difference": "SP",
    "equalized_odds_difference": "EO",
}

# The ways to a group's rate, as arguments of `verify`. enum, cond and learn are the paper's names.
VARIANTS: dict[str, dict[str, Any]] = {
    "counting": {},
    "enum": {"method": "enumeration", "population": "pooled"},
    "learn": {"method": "learning", "population": "pooled"},
    "cond": {"method": "enumeration", "population": "independent"},
    "cond, 4 bins": {"method": fb.Enumeration(bins=4), "population": "independent"},
    "network": {"population": "network"},
    "FairSquare": {"method": "fairsquare", "population": "independent"},
    "VeriFair": {"method": "verifair", "population": "independent"},
}

Tables = Annotated[Sequence[str], Names(*TABLES, noun="table"), "on which models are trained"]
Models = Annotated[Sequence[str], Names(*MODELS, noun="model"), "a tree, or logistic regression"]
Folds = Annotated[int, Repetitions(1, FOLDS), "how many of the five to use"]
Width = Annotated[float, Number(0, 1, strict=True), "of a rate's bounds, at which to stop"]


def table(setup: Setup, name: str, protected: str | Sequence[str] = ()) -> fb.Dataset:
    """The paper's columns of a table, in the rows that have all of them."""
    Choice(*TABLES).check("table", name)
    whole, columns = setup.load(name), _COLUMNS[name].split()
    frame = whole.frame[[*columns, whole.target]].dropna()
    if name == "ricci":
        frame["Race"] = frame["Race"].where(frame["Race"] == "W", "not W")
    setup.note(name, len(frame), setup.file(name))
    roles = {"target": whole.target, "favorable": whole.favorable}
    return fb.Dataset(frame, protected=protected or columns[0], **roles)


def coarse_table(setup: Setup, name: str, protected: str) -> fb.Dataset:
    """Adult or COMPAS in a few categories, as Calmon et al. and AIF360 prepare them for repair.

    Race has two values. As in the paper, the label counted is 1, which in COMPAS is reoffending.
    """
    Choice(*COARSE_TABLES).check("table", name)
    Choice(*ATTRIBUTES, noun="protected attribute").check("protected", protected)
    whole = setup.load(name)
    rows = whole.frame
    if name == "adult":
        columns = {
            "race": rows["race"].where(rows["race"] == "White", "not White"),
            "decade": (rows["age"] // 10 * 10).clip(upper=70),
            "education": rows["education-num"].clip(5, 13),
        }
    else:
        screened = rows["days_b_screening_arrest"].between(-30, 30)
        rows = rows[screened & rows["race"].isin(["African-American", "Caucasian"])]
        columns = {
            "race": rows["race"],
            "age": np.digitize(rows["age"], [25, 45]),
            "priors": np.digitize(rows["priors_count"], [1, 4]),
            "charge": rows["c_charge_degree"],
        }
    frame = rows[["sex", whole.target]].assign(**columns)
    setup.note(name, len(frame), setup.file(name))
    label = whole.favorable if name == "adult" else 1
    return fb.Dataset(
        frame, protected=protected, target=whole.target, favorable=label, categorical=list(columns)
    )


@checked
def split(
    data: fb.Dataset, fold: Annotated[int, Count(0, FOLDS - 1)] = 0
) -> tuple[fb.Dataset, fb.Dataset]:
    """Four fifths of the rows to train on, and one of the five folds, each label in proportion."""
    rest = data
    for left in range(FOLDS, FOLDS - fold - 1, -1):
        rest, held = rest.split(1 / left) if left > 1 else (rest, rest)
    return data.with_rows(~data.frame.index.isin(held.frame.index)), held


def model(data: fb.Dataset, kind: str, **changes: Any) -> Any:
    """The paper's tree ("dt") or logistic regression ("lr"), trained on these rows.

    Unless `max_depth` is given, a tree has the depth from 2 to 9 that cross-validates best.
    """
    settings = _SETTINGS[Choice(*MODELS).check("model", kind)] | changes
    if kind == "dt" and settings["max_depth"] is None:
        kinds = [column.numeric for column in data.space.columns]
        key = "depth", data.hash, kinds
        settings["max_depth"] = once(key, lambda: _best_depth(data))
    return trained(data, kind, **settings)


def _best_depth(data: fb.Dataset) -> int:
    from sklearn.model_selection import GridSearchCV

    stump = fb.train(data, "dt", max_depth=1)
    numbers = stump[:-1].transform(data.features) if len(stump) > 1 else data.features
    classes, _ = data.frame[data.target].factorize()
    search = GridSearchCV(stump[-1], {"max_depth": _DEPTHS}, refit=False).fit(numbers, classes)
    return int(search.best_params_["max_depth"])


def without_labels(data: fb.Dataset) -> fb.Dataset:
    """The same people, for whom `verify` then finds the groups' rates alone and no error rates."""
    roles = {"decisions": data.target, "favorable": data.favorable}
    return fb.Dataset(data.frame, protected=data.protected, bands=data.bands, **roles)


class CpuRun(Run):
    """A run whose limit is in CPU seconds, so that other programs on the machine do not count."""

    def __init__(self, max_seconds: float | None) -> None:
        super().__init__(max_seconds)
        self._start = time.process_time()

    @property
    def seconds(self) -> float:
        return time.process_time() - self._start


def measured(
    fitted: Any, data: fb.Dataset, variant: str, *, limit: float | None = None, **changes: Any
) -> dict[str, Any]:
    """The metrics of one `verify` with a limit in CPU seconds, and the CPU seconds that it took.

    `solving` is the verifier's own part, without reading the model and counting the rows.
    """
    options: dict[str, Any] = {"min_rows": 1} | VARIANTS[variant] | changes | {"max_seconds": None}
    verifier, solving = resolve(options.get("method", "auto")), list[float]()

    def limited(task: Task) -> RateBounds:
        _ = task.subject.reading  # reads the model before `solving` begins
        bounds, seconds = timed(lambda: verifier(replace(task, run=run)))
        solving.append(seconds)
        return bounds

    run = CpuRun(limit)
    if variant != "counting":
        options["method"] = limited
    result, seconds = timed(lambda: fb.verify(fitted, data, **options))
    if result.stopped_by == "user":
        raise Stopped
    compared = result.compared
    return {short: getattr(result, name) for name, short in METRICS.items()} | {
        "seconds": seconds,
        "solving": sum(solving),
        "groups": len(compared),
        "width": (compared["upper"] - compared["lower"]).max(),
        "verdict": result.verdict,
        "stopped_by": result.stopped_by,
    }
