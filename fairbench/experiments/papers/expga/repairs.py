"""Retraining the network on what ExpGA finds in it."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

import pandas as pd

import fairbench as fb
from fairbench.experiments.papers.experiment import exhibit
from fairbench.experiments.papers.expga import figures, summaries
from fairbench.experiments.papers.expga.searches import (
    EPOCHS,
    ROWS,
    SAMPLES,
    SOME_SUBJECTS,
    Samples,
    Subjects,
    load_subjects,
    published_tests,
)
from fairbench.experiments.papers.expga.subjects import (
    Epochs,
    MaxTests,
    Rows,
    TableSubject,
    at_most,
)
from fairbench.experiments.papers.parameters import Repeats, scaled
from fairbench.experiments.papers.setups import Setup
from fairbench.mitigation.result import RepairResult
from fairbench.mitigation.rows import with_rows


def before_and_after(result: RepairResult) -> dict[str, Any]:
    """The numbers of one round of retraining. With nothing found, nothing changes."""
    assert result.rounds is not None
    before, after = result.rounds.iloc[0], result.rounds.iloc[-1]
    row = {"added": after["added"], "left": 1 - after["gone"]}
    row["left_unseen"] = 1 - after["gone_unseen"]
    for name in ("tests", "ratio", "regions", "accuracy"):
        row |= {f"{name}_before": before[name], f"{name}_after": after[name]}
    return row


def _cell(
    subjects: Mapping[str, TableSubject],
    *,
    subject: str,
    seed: int,
    max_tests: int | None,
    samples: int,
    share: float,
    label: str,
) -> dict[str, Any]:
    table = subjects[subject]
    model, method = table.model("mlp"), table.expga(samples=samples)
    budget = at_most(published_tests("mlp", subject, "expga"), max_tests)
    settings = fb.Retrain(search=method, share=share, label=label, max_tests=budget)
    row = before_and_after(fb.repair(model, table.train, settings, holdout=table.test, seed=seed))
    found = fb.search(model, table.train, method, max_tests=budget, seed=seed).inputs
    control = (
        fb.flips(table.model("mlp", seed=1), with_rows(table.train, found)) if len(found) else None
    )
    return row | {"left_by_chance": control.ratio if control is not None else float("nan")}


@exhibit(
    "Retraining the MLP on ExpGA's finds",
    table=summaries.repairs,
    figure=figures.repairs,
    formats=summaries.FORMATS,
    note="left is the share of the first search's finds that still discriminate. left_by_chance is "
    "the same for a network trained on the old rows from another seed, with no repair. The ratios "
    "and regions are those of a search before, and of a fresh one after.",
)
def retraining(
    setup: Setup,
    *,
    subjects: Subjects = SOME_SUBJECTS,
    share: Annotated[float, None, "of rows to add, as in `fb.Retrain`"] = 0.1,
    label: Annotated[str, None, "as in `fb.Retrain`; the paper does not give its rule"] = "average",
    max_tests: MaxTests = scaled(tiny=200, quick=3_000, paper=None),
    repeats: Repeats = scaled(tiny=1, quick=2, paper=3),
    rows: Rows = ROWS,
    epochs: Epochs = EPOCHS,
    samples: Samples = SAMPLES,
) -> pd.DataFrame:
    """Search, add found pairs to the training rows, train anew, and search again."""
    fb.Retrain(share=share, label=label)  # refuses bad ones before anything is trained
    loaded = load_subjects(setup, subjects, rows, epochs)
    cell = partial(_cell, loaded, max_tests=max_tests, samples=samples, share=share, label=label)
    return setup.sweep(cell, {"subject": list(loaded), "seed": range(repeats)})
