"""The tabular experiments: ExpGA against its baselines, and against parts of itself."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd

import fairbench as fb
from fairbench.core.messages import bare
from fairbench.core.ranges import Choice, Count
from fairbench.experiments.papers.experiment import exhibit
from fairbench.experiments.papers.expga import figures, published, summaries
from fairbench.experiments.papers.expga.published import SUBJECTS
from fairbench.experiments.papers.expga.subjects import (
    MODELS,
    Epochs,
    MaxTests,
    Rows,
    TableSubject,
    at_most,
    counts,
    subject,
)
from fairbench.experiments.papers.measuring import timed
from fairbench.experiments.papers.parameters import Names, Repeats, scaled
from fairbench.experiments.papers.reruns import Measure
from fairbench.experiments.papers.setups import Setup
from fairbench.individual.engine import Method
from fairbench.individual.methods import resolve

METHODS = ("expga", "aequitas", "sg", "adf")

# How each arm of the ablation departs from the paper's settings.
ARMS: dict[str, dict[str, Any]] = {
    "random rows alone": {"seeding": "random", "generations": 0},
    "LIME's seeds alone": {"generations": 0},
    "no selection": {"fitness": "flat"},
    "no LIME": {"seeding": "random"},
    "ExpGA": {},
    "the code's fitness": {"fitness": "hit"},
    "the code's fitness and seeds": {"fitness": "hit", "source": "uniform"},
}

Models = Annotated[Sequence[str], Names(*MODELS, noun="model", sort=True), "under test"]
Methods = Annotated[Sequence[str], Names(*METHODS, noun="method", sort=True), "the testers"]
Arms = Annotated[Sequence[str], Names(*ARMS, noun="arm", sort=True), "ExpGA's variants"]
Subjects = Annotated[
    Sequence[str], Names(*SUBJECTS, noun="subject", sort=True), "a table and its protected column"
]
Tests = Annotated[int | None, Count(), "of every run; None gives each the paper's own count"]
Samples = Annotated[int, Count(), "the size of LIME's sample"]
Changes = Annotated[Mapping[str, Any] | None, None, "of ExpGA, such as {'fitness': 'hit'}"]

SOME_SUBJECTS: Sequence[str] = scaled(tiny=("credit age",), quick=SUBJECTS, paper=SUBJECTS)
# The quick scale runs the first of the recorded seeds.
REPEATS = scaled(tiny=1, quick=1, paper=3)
MAX_TESTS: int | None = scaled(tiny=200, quick=10_000, paper=10_000)
ROWS = scaled(tiny=300, quick=None, paper=None)
EPOCHS = scaled(tiny=3, quick=None, paper=None)
SAMPLES = scaled(tiny=100, quick=5_000, paper=5_000)

# The SVMs alone take two minutes, half of it to train the one for census.
_MODELS: Sequence[str] = scaled(tiny=MODELS, quick=MODELS[:2], paper=MODELS)
_EARLY_TESTS = 1000


def published_tests(model: str, name: str, method: str) -> int:
    """DSN / SUR. Where SG found nothing, its count on the same table and model, by age."""
    tests = published.TABULAR.set_index(["model", "subject", "method"])["tests"]
    count = tests[model, name, method]
    return int(tests[model, "census age", method] if np.isnan(count) else count)


def _method(table: TableSubject, name: str, samples: int, settings: Mapping[str, Any]) -> Method:
    if name == "expga":
        return table.expga(**{"samples": samples, **settings})
    return fb.SG(samples=samples) if name == "sg" else resolve(name)


def _search_cell(
    subjects: Mapping[str, TableSubject],
    *,
    model: str,
    subject: str,
    method: str,
    budget: int,
    seed: int,
    samples: int,
    settings: Mapping[str, Any],
) -> dict[str, Any]:
    table = subjects[subject]
    fitted, tester = table.model(model, seed), _method(table, method, samples, settings)
    fb.search(fitted, table.train, tester, max_queries=20)  # libraries load off the clock
    result, seconds = timed(
        lambda: fb.search(fitted, table.train, tester, max_tests=budget, seed=seed)
    )
    return counts(result) | {"cpu_seconds": seconds}


def _checked(settings: Mapping[str, Any] | None) -> dict[str, Any]:
    """Changes to ExpGA's settings, refused before anything is trained if they are wrong."""
    settings = settings or {}
    if not isinstance(settings, Mapping):
        raise fb.InputError(
            bare("settings"), " must be a dict of changes, such as {'mutation': 0.1}."
        )
    for name in settings:
        Choice(*vars(fb.ExpGA()), noun="ExpGA setting").check("settings", name)
    fb.ExpGA(**settings)
    return dict(settings)


@exhibit(
    "ExpGA against Aequitas, SG and ADF on tables",
    table=summaries.searches,
    figure=figures.searches,
    formats=summaries.FORMATS,
    measure=summaries.RATIO,
    paper_has={"max_tests": None},
    note="Ours are means ± standard deviations over seeds, each of which also trains its own "
    "network and forest. Our seconds are CPU seconds. The paper's runs last an hour, so compare "
    "its ratio and not its finds.",
)
def tabular(
    setup: Setup,
    *,
    models: Models = _MODELS,
    subjects: Subjects = SOME_SUBJECTS,
    methods: Methods = METHODS,
    settings: Changes = None,
    repeats: Repeats = REPEATS,
    max_tests: MaxTests = MAX_TESTS,
    tests: Tests = None,
    rows: Rows = ROWS,
    epochs: Epochs = EPOCHS,
    samples: Samples = SAMPLES,
) -> pd.DataFrame:
    """Each method on each model and subject. ADF needs gradients, and runs on the mlp alone."""
    settings = _checked(settings)
    loaded = load_subjects(setup, subjects, rows, epochs)
    cells: list[dict[str, Any]] = [
        {"model": model, "subject": name, "method": method, "seed": seed}
        | {"budget": at_most(tests or published_tests(model, name, method), max_tests)}
        | {"settings": settings if method == "expga" else {}}  # so that the others' runs are reused
        for model in models
        for name in loaded
        for method in methods
        for seed in range(repeats)
        if method != "adf" or model == "mlp"
    ]
    if not cells:
        raise fb.InputError("ADF needs gradients. Add the model 'mlp', or another method.")
    runs = setup.sweep(partial(_search_cell, loaded, samples=samples), cells)
    return runs.drop(columns="settings")


def load_subjects(
    setup: Setup, names: Sequence[str], rows: int | None, epochs: int | None
) -> dict[str, TableSubject]:
    """The named subjects."""
    return {name: subject(setup, name, rows=rows, epochs=epochs) for name in names}


def _model_cell(
    subjects: Mapping[str, TableSubject], *, model: str, subject: str, seed: int, draws: int
) -> dict[str, Any]:
    table = subjects[subject]
    fitted = fb.Model(table.model(model, seed), table.test)
    uniform = fb.search(fitted, table.train, "themis", max_tests=draws, seed=seed)
    return {
        "training_rows": len(table.train),
        "accuracy": np.mean(fitted.predict(table.test.features) == table.test.labels),
        "of_rows": fb.flips(fitted, table.test).ratio,
        "of_space": uniform.ratio,
        "draws": uniform.tests,
    }


@exhibit(
    "The models under test",
    table=summaries.models,
    formats=summaries.FORMATS,
    measure=Measure("of_space", ["model", "subject"]),
    note="Accuracy is on the held-out rows, and of_rows is their discriminatory share. of_space is "
    "that of uniform draws, an estimate of what a blind search finds.",
)
def models(
    setup: Setup,
    *,
    models: Models = _MODELS,
    subjects: Subjects = SOME_SUBJECTS,
    draws: Annotated[int, Count(), "uniform, for each model"] = scaled(
        tiny=200, quick=5_000, paper=5_000
    ),
    repeats: Repeats = REPEATS,
    rows: Rows = ROWS,
    epochs: Epochs = EPOCHS,
) -> pd.DataFrame:
    """How accurate each model is, and how much there is to find."""
    loaded = load_subjects(setup, subjects, rows, epochs)
    cell = partial(_model_cell, loaded, draws=draws)
    return setup.sweep(cell, {"model": models, "subject": list(loaded), "seed": range(repeats)})


def _arm_cell(
    subjects: Mapping[str, TableSubject],
    *,
    model: str,
    subject: str,
    arm: str,
    seed: int,
    tests: int,
    samples: int,
) -> dict[str, Any]:
    table = subjects[subject]
    method = table.expga(samples=samples, **ARMS[arm])
    result = fb.search(table.model(model, seed), table.train, method, max_tests=tests, seed=seed)
    so_far = result.details["generations"][["tests", "found"]].cumsum()
    early = so_far.iloc[: so_far["tests"].searchsorted(_EARLY_TESTS) + 1].iloc[-1]
    return counts(result) | {"early_ratio": early["found"] / early["tests"]}


@exhibit(
    "What LIME's seeds and the genetic search each add",
    table=summaries.ablation,
    figure=figures.ablation,
    formats=summaries.FORMATS,
    measure=Measure("ratio", ["model", "subject", "arm"]),
    note="The paper has no such experiment. The table has means over the subjects, ± the standard "
    "deviation of that mean over seeds. early_ratio is the ratio after about 1,000 tests. The "
    "first two arms test the 100 seeds and stop.",
)
def ablation(
    setup: Setup,
    *,
    models: Models = scaled(tiny=("mlp",), quick=("mlp",), paper=MODELS),
    subjects: Subjects = SOME_SUBJECTS,
    arms: Arms = tuple(ARMS),
    tests: Annotated[int, Count(), "of every run"] = scaled(tiny=200, quick=5_000, paper=5_000),
    repeats: Repeats = REPEATS,
    rows: Rows = ROWS,
    epochs: Epochs = EPOCHS,
    samples: Samples = SAMPLES,
) -> pd.DataFrame:
    """ExpGA with one part taken out or changed, at equal tests."""
    loaded = load_subjects(setup, subjects, rows, epochs)
    cell = partial(_arm_cell, loaded, tests=tests, samples=samples)
    grid = {"model": models, "subject": list(loaded), "arm": arms, "seed": range(repeats)}
    return setup.sweep(cell, grid)
