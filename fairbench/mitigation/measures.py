"""The measures by which a repair is judged, and their wording."""

import pandas as pd

from fairbench.core.wording import percent

GAP = "statistical_parity_difference"
NAMES = {
    "accuracy": "accuracy",
    "flip_ratio": "the share who flip",
    "disparate_impact": "disparate impact",
    GAP: "the parity gap",
    "equalized_odds_difference": "the equalized-odds gap",
    "favorable_rate": "the favorable rate",
    "auc": "AUC",
    "recall": "recall",
    "proxy_reliance": "reliance on proxies",
}
MEASURES = list(NAMES)
GROUP_MEASURES = MEASURES[2:5]
FAIRNESS = ("flip_ratio", *GROUP_MEASURES, "proxy_reliance")
HIGHER_IS_BETTER = ("accuracy", "disparate_impact", "auc", "recall")
VERDICTS = {
    "better": "better",
    "worse": "worse",
    "moved": "moved",
    "noise": "within noise",
    "same": "unchanged",
}
UNCHANGED = "unchanged"  # the name of `auto`'s first candidate
_SHARES = ("accuracy", "flip_ratio", "favorable_rate", "recall", "proxy_reliance")


def shown(name: str, value: float) -> str:
    """A measure's value for reading."""
    if pd.isna(value):
        return "undefined"
    return percent(value) if name in _SHARES else f"{value:.3f}"


def shown_change(name: str, lower: float, upper: float) -> str:
    """The interval of a measure's change, in the unit in which the measure is shown."""
    if name in _SHARES:
        return f"{100 * lower:+.1f} to {100 * upper:+.1f} points"
    return f"{lower:+.3f} to {upper:+.3f}"
