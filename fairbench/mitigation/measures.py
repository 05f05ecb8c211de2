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
}
MEASURES = list(NAMES)
GROUP_MEASURES = MEASURES[2:]
HIGHER_IS_BETTER = ("accuracy", "disparate_impact")
VERDICTS = {"better": "better", "worse": "worse", "noise": "within noise", "same": "unchanged"}
FEW_ROWS = 30  # under which a group's rate says little


def shown(name: str, value: float) -> str:
    """A measure's value for reading."""
    if name not in GROUP_MEASURES:
        return percent(value)
    return "undefined" if pd.isna(value) else f"{value:.3f}"
