"""Retraining the network on what ExpGA finds in it."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

import pandas as pd

import fairbench as fb
from fairbench.core.ranges import Choice, Number
from fairbench.experiments.papers.experiment import exhibit
from fairbench.experiments.papers.expga import figures, summaries
from fairbench.experiments.papers.expga.published import SUBJECTS
from fairbench.experiments.papers.expga.searches import (
    EPOCHS,
    MAX_TESTS,
    REPEATS,
    ROWS,
    SAMPLES,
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
from fairbench.mitigation.pair_source import LABEL_RULES
from fairbench.mitigation.result import RepairResult
from fairbench.mitigation.rows import with_rows

Label = Annotated[
    str, Choice(*LABEL_RULES, noun="label rule"), "of a pair; the paper gives no rule"
]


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
    model, method = table.model("mlp", seed), table.expga(samples=samples)
    budget = at_most(published_tests("mlp", subject, "expga"), max_tests)
    settings = fb.Retrain(search=method, share=share, label=label, max_tests=budget)
    row = before_and_after(fb.repair(model, table.train, settings, holdout=table.test, seed=seed))
    found = fb.search(model, table.train, method, max_tests=budget, seed=seed).inputs
    if found.empty:
        return row | {"left_by_chance": float("nan")}
    control = table.model("mlp", 0 if seed else 1)  # another seed, and no repair
    return row | {"left_by_chance": fb.flips(control, with_rows(table.train, found)).ratio}


@exhibit(
    "Retraining the MLP on ExpGA's finds",
    table=summaries.repairs,
    figure=figures.repairs,
    formats=summaries.FORMATS,
    measure=summaries.REPAIRED,
    blanks=summaries.NO_FINDS,
    paper_has={"max_tests": None},
    note="left is the share of the first search's finds that still discriminate. left_by_chance is "
    "the same for a network trained on the old rows from another seed, with no repair. The ratios "
    "and regions are those of a search before, and of a fresh one after.",
)
def retraining(
    setup: Setup,
    *,
    subjects: Subjects = scaled(tiny=("credit age",), quick=SUBJECTS[1::2], paper=SUBJECTS),
    share: Annotated[
        float, Number(0, 100, strict=True), "pairs to add, as a share of the rows"
    ] = 0.1,
    label: Label = "average",
    max_tests: MaxTests = MAX_TESTS,
    repeats: Repeats = REPEATS,
    rows: Rows = ROWS,
    epochs: Epochs = EPOCHS,
    samples: Samples = SAMPLES,
) -> pd.DataFrame:
    """Search, add found pairs to the training rows, train anew, and search again."""
    loaded = load_subjects(setup, subjects, rows, epochs)
    cell = partial(_cell, loaded, max_tests=max_tests, samples=samples, share=share, label=label)
    return setup.sweep(cell, {"subject": list(loaded), "seed": range(repeats)})
