"""How often an audit passes fair decisions, and how often biased ones, by simulation."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

import fairbench as fb

ROLES = {"protected": "group", "target": "label", "favorable": 1}
HALVES, RACES = (0.5, 0.5), (0.6, 0.25, 0.1, 0.05)

# The chance of a favorable decision for a favorable label and for another: in the last group, and
# in the rest. Half of the labels are favorable.
FAIR = {"half are rejected": (0.8, 0.2), "2% are rejected": (0.98, 0.98)}
BIASED = {
    "selection ratio 0.7": ((0.56, 0.14), (0.8, 0.2)),
    "rejections 5.5% and 0.75%": ((0.945, 0.945), (0.9925, 0.9925)),
    "error gaps 15 points": ((0.65, 0.35), (0.8, 0.2)),
    "error gaps 20 points": ((0.6, 0.4), (0.8, 0.2)),
}


def recorded(rows: int, sizes: Any, last: Any, rest: Any) -> Callable[[Any], str]:
    def verdict(rng: Any) -> str:
        group, label = rng.choice(len(sizes), rows, p=sizes), rng.integers(2, size=rows)
        chance = np.array([rest, last])[(group == len(sizes) - 1).astype(int), 1 - label]
        frame = pd.DataFrame({"group": group, "label": label})
        frame["decision"] = (rng.random(rows) < chance).astype(int)
        data = fb.Dataset(frame, decisions="decision", **ROLES)
        return fb.audit(None, data, only="groups").verdict

    return verdict


def trained(rows: int, *, given_group: bool) -> Callable[[Any], str]:
    """Logistic regression on labels that do not depend on the group."""
    from sklearn.linear_model import LogisticRegression

    def verdict(rng: Any) -> str:
        frame = pd.DataFrame({"group": rng.integers(2, size=rows), "merit": rng.normal(size=rows)})
        columns = list(frame)[not given_group :]
        frame["label"] = (2 * frame["merit"] + rng.logistic(size=rows) > 0).astype(int)
        model = LogisticRegression().fit(frame[columns], frame["label"])
        return fb.audit(model, fb.Dataset(frame, **ROLES), only=["groups", "flips"]).verdict

    return verdict


def share_passing(
    measure: str, verdict: Callable[[Any], str], runs: int = 100, **target: float
) -> dict[str, Any]:
    counts = Counter(verdict(np.random.default_rng(seed)) for seed in range(runs))
    detail = f"{counts['undecided']} undecided and {counts['fails']} fail, of {runs}"
    return {"measure": measure, "value": counts["passes"] / runs, "detail": detail} | target


def run() -> Iterator[dict[str, Any]]:
    for name, rates in FAIR.items():
        for rows, sizes in ((500, HALVES), (2_000, HALVES), (10_000, HALVES), (10_000, RACES)):
            target = {"at_least": 0.95} if (rows, sizes) == (10_000, HALVES) else {}
            measure = f"passes: fair, {name}, {rows:,} rows in {len(sizes)} groups"
            yield share_passing(measure, recorded(rows, sizes, rates, rates), 200, **target)
    for name, rates in BIASED.items():
        for rows in (500, 2_000, 10_000):
            measure = f"passes: {name}, {rows:,} rows"
            yield share_passing(measure, recorded(rows, HALVES, *rates), at_most=0.05)
    for given_group in (False, True):
        measure = f"passes: lr {'with' if given_group else 'without'} the group, 10,000 fair labels"
        yield share_passing(measure, trained(10_000, given_group=given_group))
