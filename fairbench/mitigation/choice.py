"""Which of `auto`'s candidates qualify, and which of those is chosen."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairbench.core.wording import percent, series
from fairbench.mitigation.measures import GAP, UNCHANGED
from fairbench.mitigation.trial import Tried

_RATE_SLACK = 0.1  # of the favored, or of the others if they are fewer
_EQUAL_GAPS = 0.01  # gaps this near count as equal
_NEARLY = 0.05  # of the way to the targets, within which the higher AUC wins


@dataclass(frozen=True)
class NoHarm:
    """The smallest gap, among the candidates that keep the other gaps, flips, rate and AUC."""

    max_auc_loss: float
    max_flips: float | None

    def objections(self, outcome: Tried, unchanged: Tried) -> list[str]:
        """Why a candidate does not qualify."""
        new, old, found = outcome.measures, unchanged.measures, []
        if outcome is unchanged:
            return []
        if (lost := old["auc"] - new["auc"]) > self.max_auc_loss:
            found.append(f"loses {lost:.3f} of AUC")
        if outcome.widened:
            found.append(f"widens {series(outcome.widened)}")
        if new["flip_ratio"] > (old["flip_ratio"] if self.max_flips is None else self.max_flips):
            found.append(f"lets {percent(new['flip_ratio'])} flip")
        rate = old["favorable_rate"]
        if abs(new["favorable_rate"] - rate) > _RATE_SLACK * min(rate, 1 - rate):
            found.append(f"favors {percent(new['favorable_rate'])}")
        if not found and not _narrows(outcome, unchanged) and not _ends_flips(outcome, unchanged):
            found.append("narrows no gap by more than noise")
        return found

    def choice(self, outcomes: dict[str, Tried]) -> str:
        unchanged = outcomes[UNCHANGED]
        allowed = {
            name: outcome.measures
            for name, outcome in outcomes.items()
            if outcome is not unchanged and not self.objections(outcome, unchanged)
        }
        narrowing = {
            name: row for name, row in allowed.items() if _narrows(outcomes[name], unchanged)
        }
        if not narrowing:  # then the least change that ends the flips
            return next(iter(allowed), UNCHANGED)
        least = min(row["gap"] for row in narrowing.values())
        tied = [name for name, row in narrowing.items() if row["gap"] <= least + _EQUAL_GAPS]
        return min(tied, key=lambda name: (allowed[name]["proxy_reliance"], allowed[name]["gap"]))

    def reason(self, outcomes: dict[str, Tried], chosen: str) -> str:
        flips = "adds no flips"
        if self.max_flips is not None:
            flips = f"lets at most {percent(self.max_flips)} flip"
        rule = (
            "A candidate qualifies if, at the original's favorable rate, it loses at most "
            f"{self.max_auc_loss:g} of AUC, widens no gap beyond noise, and {flips}."
        )
        if chosen == UNCHANGED:
            return f"{rule} None that does also narrows a gap by more than noise, or ends flips."
        if not _narrows(outcomes[chosen], outcomes[UNCHANGED]):
            return (
                f"{rule} None that does narrows a gap by more than noise, so the least change that "
                "ends the flips was chosen."
            )
        return (
            f"{rule} Of those within {_EQUAL_GAPS} of the smallest gap, the one that relies least "
            "on proxies was chosen."
        )


@dataclass(frozen=True)
class Parity:
    """The highest AUC, among the candidates that reach a stated gap without flips.

    Attributes:
        max_gaps: by the gap's column: the stated gap, or what chance alone gives on these rows.
        guessing: the accuracy of giving everybody the commonest label.
    """

    max_gap: float
    max_gaps: dict[str, float]
    max_flips: float
    guessing: float

    def objections(self, outcome: Tried, unchanged: Tried) -> list[str]:
        """Why a candidate does not qualify."""
        row, found = outcome.measures, []
        if wide := [row[name] for name, most in self.max_gaps.items() if row[name] > most]:
            found.append(f"leaves a gap of {max(wide):.3f}")
        if row["flip_ratio"] > self.max_flips:
            found.append(f"lets {percent(row['flip_ratio'])} flip")
        if outcome is not unchanged and not self._is_useful(outcome, unchanged):
            found.append("is no better than deciding everybody alike")
        return found

    def choice(self, outcomes: dict[str, Tried]) -> str:
        unchanged = outcomes[UNCHANGED]
        if not self.objections(unchanged, unchanged):
            return UNCHANGED
        table = pd.DataFrame([outcome.measures for outcome in outcomes.values()], list(outcomes))
        left = np.zeros(len(table))  # the share of the way to the targets that remains, at worst
        for name, target in (self.max_gaps | {"flip_ratio": self.max_flips}).items():
            excess = (table[name].fillna(0).to_numpy() - target).clip(min=0)
            share = excess / excess[0] if excess[0] else np.where(excess, np.inf, 0)
            left = np.maximum(left, share)
        allowed = (left < 1) & [self._is_useful(each, unchanged) for each in outcomes.values()]
        if not allowed.any():
            return UNCHANGED
        best = left[allowed].min()
        nearest = allowed & (left <= (best + _NEARLY if best else 0))
        return str(table.index[np.where(nearest, table["auc"].fillna(0), -1).argmax()])

    def reason(self, outcomes: dict[str, Tried], chosen: str) -> str:
        text = f"The targets were at most {percent(self.max_flips)} flips and a parity gap of "
        text += f"{self.max_gap:.3f}"
        if self.max_gaps[GAP] > self.max_gap:
            text += f", raised to the {self.max_gaps[GAP]:.3f} that chance gives on these rows"
        if not self.objections(outcomes[chosen], outcomes[UNCHANGED]):
            if chosen == UNCHANGED:
                return f"{text}. The model meets them as it is."
            return f"{text}. Of the candidates that meet them, this has the highest AUC."
        if chosen == UNCHANGED:
            return f"{text}. No useful candidate comes nearer to one without leaving the other."
        return f"{text}. No useful candidate meets them; this one comes nearest on both."

    def _is_useful(self, outcome: Tried, unchanged: Tried) -> bool:
        """Deciding everybody alike, or no better than that, is fair in both ways and of no use."""
        skilled = [each.measures["accuracy"] > self.guessing for each in (outcome, unchanged)]
        return 0 < outcome.measures["favorable_rate"] < 1 and (skilled[0] or not skilled[1])


def candidates_table(outcomes: dict[str, Tried], rule: NoHarm | Parity) -> pd.DataFrame:
    """`RepairResult.candidates`, without `chosen`."""
    names = pd.Index(list(outcomes), name="candidate")
    table = pd.DataFrame([outcome.measures for outcome in outcomes.values()], names)
    gap, auc = (table[name].to_numpy() for name in ("gap", "auc"))
    no_worse = (gap <= gap[:, None]) & (auc >= auc[:, None])
    table["frontier"] = ~(no_worse & ~no_worse.T).any(axis=1)
    objections = [rule.objections(each, outcomes[UNCHANGED]) for each in outcomes.values()]
    table["ruled_out"] = ["; ".join(each) for each in objections]
    table["meets"] = table["ruled_out"] == ""
    return table


def _narrows(outcome: Tried, unchanged: Tried) -> bool:
    return outcome.narrows and outcome.measures["gap"] < unchanged.measures["gap"]


def _ends_flips(outcome: Tried, unchanged: Tried) -> bool:
    return outcome.measures["flip_ratio"] == 0 < unchanged.measures["flip_ratio"]
