"""Retraining on the pairs that a search finds, for tables and texts.

Fan, Wei, Jin, Yang and Liu, "Explanation-Guided Fairness Testing through Genetic Algorithm",
ICSE 2022, which adds finds amounting to 10% of the table, and then checks earlier finds again.

The paper does not say how a find is labeled. Here an input and its twin get one label, which
each `PairSource` states. Finds are checked again against their twins, and those that were trained
on are told apart from the others.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.ranges import Choice, Count, Number
from fairbench.core.run import Run, Stopped, report
from fairbench.core.settings import setting
from fairbench.individual.methods import METHODS, resolve
from fairbench.mitigation.draft import Draft, Job, RepairMethod
from fairbench.mitigation.pair_source import LABEL_RULES, PairSource, TablePairs
from fairbench.mitigation.rows import Bools
from fairbench.tables.dataset import Dataset

_OF_SEARCH = ["tests", "found", "ratio", "regions"]
_COLUMNS = ["added", "accuracy", "gone", "gone_unseen", *_OF_SEARCH]


class _Suggested(Choice):
    """Names for a control to offer. The search checks the value, as it takes others too."""

    def __contains__(self, value: Any) -> bool:
        return True


@dataclass(frozen=True, kw_only=True)
class Retrain(RepairMethod):
    """Search, add found pairs to the training rows under one label each, and refit.

    Example:
        >>> import fairbench as fb
        >>> train, test = fb.load("german").split()
        >>> method = fb.Retrain(search="themis", share=0.01, max_tests=500)
        >>> fb.repair(fb.train(train, "lr"), train, method, holdout=test).rounds["added"].tolist()
        [0, 7]
    """

    name = "retrain"

    search: Any = setting(
        "expga", "The search method: its name or its settings object", _Suggested(*METHODS)
    )
    rounds: int = setting(1, "How many times to search, add pairs and refit", Count(1, 1000))
    share: float = setting(
        0.1, "Pairs added in a round, as a share of the training rows", Number(0, 100, strict=True)
    )
    max_tests: int = setting(20_000, "The budget of each search", Count())
    label: str = setting(
        "average",
        "A pair's label: by the twins' average score, or favorable",
        Choice(*LABEL_RULES, noun="label rule"),
    )
    attribute: Any = setting("gender", "For texts: gender, country, or pairs of words")
    neighbors: Any = setting(None, "For texts: the words that may replace others")

    def check(self, data: Dataset) -> None:
        resolve(self.search)

    def __call__(self, draft: Draft, job: Job) -> Draft:
        return self.retrained(draft, TablePairs(draft.model, job, self.label), job.run)

    def retrained(self, draft: Draft, source: PairSource, run: Run) -> Draft:
        """The draft after all rounds, or after the last refit that the run had time for."""
        log: list[dict[str, float]] = [{"added": 0}]

        def searched(number: int) -> Any:
            run.check()
            limits = {"max_tests": self.max_tests, "max_seconds": run.passed_on}
            found = source.search(draft.model, self.search, seed=source.seed + number, **limits)
            if found.stopped_by in ("user", "time"):
                raise Stopped(found.stopped_by)
            log[-1] |= {name: getattr(found, name) for name in _OF_SEARCH}
            return found

        with run.until_stopped():
            log[-1]["accuracy"] = source.accuracy(draft.model)
            first = latest = searched(0)
            still_flip, trained_on = source.rechecker(first), np.zeros(first.found, dtype=bool)
            log[-1] |= _shares_gone(np.zeros(first.found, dtype=bool), trained_on)
            if not first.found:
                draft = draft.noting(f"The search found no pair to add in {first.tests:,} tests.")
            for number in range(1, self.rounds + 1):
                if not latest.found:
                    break
                report("repairing", (number - 1) / self.rounds)
                count = math.ceil(min(self.share * source.rows, source.most_added * latest.found))
                picked = np.sort(source.rng.choice(latest.found, count, replace=False))
                draft = source.refitted(draft, latest, picked).noting(source.label_note)
                trained_on |= source.are_among(first.inputs, latest.inputs.iloc[picked])
                log.append({"added": count, "accuracy": source.accuracy(draft.model)})
                log[-1] |= _shares_gone(~still_flip(draft.model), trained_on)
                latest = searched(number)
        return replace(draft, rounds=pd.DataFrame(log, columns=_COLUMNS).rename_axis("round"))


def _shares_gone(gone: Bools, trained_on: Bools) -> dict[str, float]:
    """Of the first search's finds, and of those never trained on, the share that no longer flip."""
    among = {"gone": gone, "gone_unseen": gone[~trained_on]}
    return {name: finds.mean() if len(finds) else np.nan for name, finds in among.items()}
