"""The tabular experiments: ExpGA against its baselines, and against parts of itself."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, check_count
from fairbench.experiments.papers.exhibits import exhibit, scaled
from fairbench.experiments.papers.expga import published, views
from fairbench.experiments.papers.expga.published import SUBJECTS
from fairbench.experiments.papers.expga.subjects import (
    MODELS,
    Subject,
    at_most,
    chosen,
    counts,
    subject,
    timed,
)
from fairbench.experiments.papers.setups import Setup
from fairbench.individual.engine import Method
from fairbench.individual.flips import flips
from fairbench.individual.methods import resolve
from fairbench.individual.methods.expga import ExpGA
from fairbench.individual.methods.sg import SG
from fairbench.individual.search import search
from fairbench.models.adapter import Model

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

SOME_SUBJECTS: Sequence[str] = scaled(tiny=("credit age",), quick=SUBJECTS, paper=SUBJECTS)
ROWS = scaled(tiny=300, quick=4_000, paper=None)
EPOCHS = scaled(tiny=3, quick=20, paper=None)
SAMPLES = scaled(tiny=100, quick=1_000, paper=5_000)

_EARLY_TESTS = 1000
_COSTS = {"mlp": 1, "rf": 2, "svm": 4}  # of a test, roughly


def published_tests(model: str, name: str, method: str) -> int:
    """DSN / SUR. Where SG found nothing, its count on the same table and model, by age."""
    tests = published.TABULAR.set_index(["model", "subject", "method"])["tests"]
    own = tests[model, name, method]
    return int(tests[model, "census age", method] if np.isnan(own) else own)


def _method(own: Subject, name: str, samples: int, settings: Mapping[str, Any]) -> Method:
    if name == "expga":
        return own.expga(**{"samples": samples, **settings})
    return SG(samples=samples) if name == "sg" else resolve(name)


def _search_cell(
    subjects: Mapping[str, Subject],
    *,
    model: str,
    subject: str,
    method: str,
    budget: int,
    seed: int,
    samples: int,
    settings: Mapping[str, Any],
) -> dict[str, Any]:
    own = subjects[subject]
    fitted, tester = own.model(model), _method(own, method, samples, settings)
    search(fitted, own.train, tester, max_queries=20)  # libraries load off the clock
    result, seconds = timed(lambda: search(fitted, own.train, tester, max_tests=budget, seed=seed))
    return counts(result) | {"cpu_seconds": seconds}


def _checked(settings: Mapping[str, Any] | None) -> dict[str, Any]:
    """Changes to ExpGA's settings, refused before anything is trained if they are wrong."""
    if not isinstance(settings or {}, Mapping):
        raise InputError("settings must be a dict of ExpGA's, such as {'mutation': 0.1}.")
    for name in settings or {}:
        chosen("ExpGA setting", name, list(vars(ExpGA())))
    ExpGA(**settings or {})
    return dict(settings or {})


@exhibit(
    "ExpGA against Aequitas, SG and ADF on tables",
    table=views.searches_table,
    figure=views.searches_figure,
    formats=views.FORMATS,
    note="Ours are means ± standard deviations over seeds, and our seconds are CPU seconds. The "
    "paper's runs last an hour, on its own models and machine, and it does not report regions.",
)
def tabular(
    setup: Setup,
    *,
    models: Sequence[str] = MODELS,
    subjects: Sequence[str] = SOME_SUBJECTS,
    methods: Sequence[str] = METHODS,
    tests: int | None = scaled(tiny=100, quick=2_000, paper=None),
    max_tests: int | None = None,
    repeats: int = scaled(tiny=1, quick=2, paper=3),
    rows: int | None = ROWS,
    epochs: int | None = EPOCHS,
    samples: int = SAMPLES,
    settings: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Each method on each model and subject. ADF needs gradients, and runs on the mlp alone.

    Args:
        tests: every run's budget. None gives each the paper's own count for it.
        max_tests: a limit on those counts.
        rows: the most training rows; None takes 80% of the table.
        epochs: of the network; None is `fb.train`'s default.
        samples: the size of LIME's sample, for ExpGA and SG.
        settings: changes to ExpGA's, such as {"fitness": "hit"}.
    """
    models, methods = chosen("model", models, MODELS), chosen("method", methods, METHODS)
    settings = _checked(settings)
    if tests is not None:
        check_count("tests", tests)
    check_count("repeats", repeats)
    check_count("samples", samples)
    loaded = load_subjects(setup, subjects, rows, epochs)
    cells: list[dict[str, Any]] = [
        {"model": model, "subject": name, "method": method, "seed": seed}
        | {"budget": at_most(tests or published_tests(model, name, method), max_tests)}
        for model in models
        for name in loaded
        for method in methods
        for seed in range(repeats)
        if method != "adf" or model == "mlp"
    ]
    if not cells:
        raise InputError("ADF needs gradients. Add the model 'mlp', or another method.")
    order = np.argsort([c["budget"] * _COSTS[c["model"]] for c in cells], kind="stable")
    cell = partial(_search_cell, loaded, samples=samples, settings=settings)
    runs = setup._sweep(cell, [cells[place] for place in order])  # the cheap ones first
    return runs.set_axis(order).sort_index().reset_index(drop=True)


def load_subjects(
    setup: Setup, names: Sequence[str], rows: int | None, epochs: int | None
) -> dict[str, Subject]:
    """The named subjects, in the paper's order."""
    names = chosen("subject", names, SUBJECTS)
    return {name: subject(setup, name, rows=rows, epochs=epochs) for name in names}


def _model_cell(
    subjects: Mapping[str, Subject], *, model: str, subject: str, draws: int
) -> dict[str, Any]:
    own = subjects[subject]
    fitted = Model(own.model(model), own.test)
    uniform = search(fitted, own.train, "themis", max_tests=draws)
    return {
        "training_rows": len(own.train),
        "accuracy": np.mean(fitted.predict(own.test.features) == own.test.labels),
        "of_rows": flips(fitted, own.test).ratio,
        "of_space": uniform.ratio,
        "draws": uniform.tests,
    }


@exhibit(
    "The models under test",
    table=views.models_table,
    formats=views.FORMATS,
    note="of_rows is the discriminatory share of the held-out rows. of_space is that of so many "
    "uniform draws, an estimate of what a blind search finds.",
)
def models(
    setup: Setup,
    *,
    models: Sequence[str] = MODELS,
    subjects: Sequence[str] = SOME_SUBJECTS,
    draws: int = scaled(tiny=200, quick=4_000, paper=10_000),
    rows: int | None = ROWS,
    epochs: int | None = EPOCHS,
) -> pd.DataFrame:
    """How accurate each model is, and how much there is to find. Parameters are as in `tabular`."""
    names = chosen("model", models, MODELS)
    check_count("draws", draws)
    loaded = load_subjects(setup, subjects, rows, epochs)
    cell = partial(_model_cell, loaded, draws=draws)
    return setup._sweep(cell, {"model": names, "subject": list(loaded)})


def _arm_cell(
    subjects: Mapping[str, Subject],
    *,
    model: str,
    subject: str,
    arm: str,
    seed: int,
    tests: int,
    samples: int,
) -> dict[str, Any]:
    own = subjects[subject]
    method = own.expga(samples=samples, **ARMS[arm])
    result = search(own.model(model), own.train, method, max_tests=tests, seed=seed)
    so_far = result.details["generations"][["tests", "found"]].cumsum()
    early = so_far.iloc[: so_far["tests"].searchsorted(_EARLY_TESTS) + 1].iloc[-1]
    return counts(result) | {"early_ratio": early["found"] / early["tests"]}


@exhibit(
    "What LIME's seeds and the genetic search each add",
    table=views.ablation_table,
    figure=views.ablation_figure,
    formats=views.FORMATS,
    note="The paper has no such experiment. The table has means over the subjects, ± the standard "
    "deviation of that mean over seeds. early_ratio is the ratio after about 1,000 tests. The "
    "first two arms test the 100 seeds and stop.",
)
def ablation(
    setup: Setup,
    *,
    models: Sequence[str] = scaled(tiny=("mlp",), quick=("mlp",), paper=MODELS),
    subjects: Sequence[str] = SOME_SUBJECTS,
    arms: Sequence[str] = tuple(ARMS),
    tests: int = scaled(tiny=200, quick=3_000, paper=10_000),
    repeats: int = scaled(tiny=1, quick=2, paper=3),
    rows: int | None = ROWS,
    epochs: int | None = EPOCHS,
    samples: int = SAMPLES,
) -> pd.DataFrame:
    """ExpGA with one part taken out or changed, at equal tests. Parameters are as in `tabular`."""
    models, arms = chosen("model", models, MODELS), chosen("arm", arms, list(ARMS))
    for name, count in {"tests": tests, "repeats": repeats, "samples": samples}.items():
        check_count(name, count)
    loaded = load_subjects(setup, subjects, rows, epochs)
    cell = partial(_arm_cell, loaded, tests=tests, samples=samples)
    grid = {"model": models, "subject": list(loaded), "arm": arms, "seed": range(repeats)}
    return setup._sweep(cell, grid)
