"""Retraining the network on what ExpGA finds in it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from fairbench.core.errors import check_count
from fairbench.experiments.papers.exhibits import exhibit, scaled
from fairbench.experiments.papers.expga import views
from fairbench.experiments.papers.expga.searches import (
    EPOCHS,
    ROWS,
    SAMPLES,
    SOME_SUBJECTS,
    load_subjects,
    published_tests,
)
from fairbench.experiments.papers.expga.subjects import Subject, at_most
from fairbench.experiments.papers.setups import Setup
from fairbench.individual.flips import flips
from fairbench.individual.search import search
from fairbench.mitigation.repair import repair
from fairbench.mitigation.result import RepairResult
from fairbench.mitigation.retrain import Retrain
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
    subjects: Mapping[str, Subject],
    *,
    subject: str,
    seed: int,
    max_tests: int | None,
    samples: int,
    share: float,
    label: str,
) -> dict[str, Any]:
    own = subjects[subject]
    model, method = own.model("mlp"), own.expga(samples=samples)
    budget = at_most(published_tests("mlp", subject, "expga"), max_tests)
    settings = Retrain(search=method, share=share, label=label, max_tests=budget)
    row = before_and_after(repair(model, own.train, settings, holdout=own.test, seed=seed))
    found = search(model, own.train, method, max_tests=budget, seed=seed).inputs
    control = flips(own.model("mlp", seed=1), with_rows(own.train, found)) if len(found) else None
    return row | {"left_by_chance": control.ratio if control is not None else float("nan")}


@exhibit(
    "Retraining the MLP on ExpGA's finds",
    table=views.repairs_table,
    figure=views.repairs_figure,
    formats=views.FORMATS,
    note="left is the share of the first search's finds that still discriminate. left_by_chance is "
    "the same for a network trained on the old rows from another seed, with no repair. The ratios "
    "and regions are those of a search before, and of a fresh one after.",
)
def retraining(
    setup: Setup,
    *,
    subjects: Sequence[str] = SOME_SUBJECTS,
    share: float = 0.1,
    label: str = "average",
    max_tests: int | None = scaled(tiny=200, quick=3_000, paper=None),
    repeats: int = scaled(tiny=1, quick=2, paper=3),
    rows: int | None = ROWS,
    epochs: int | None = EPOCHS,
    samples: int = SAMPLES,
) -> pd.DataFrame:
    """Search, add found pairs to the training rows, train anew, and search again.

    Args:
        share, label: as in `fb.Retrain`. The paper does not say how it labels a pair.
        max_tests: a search gets the paper's count, but at most this.
        rows, epochs, samples: as in `tabular`.
    """
    Retrain(share=share, label=label, max_tests=at_most(1, max_tests))
    check_count("repeats", repeats)
    check_count("samples", samples)
    loaded = load_subjects(setup, subjects, rows, epochs)
    cell = partial(_cell, loaded, max_tests=max_tests, samples=samples, share=share, label=label)
    return setup._sweep(cell, {"subject": list(loaded), "seed": range(repeats)})
