"""The experiments of Justicia (Ghosh, Basu and Meel), and controls for them."""

from fairbench.experiments.papers.justicia.compound import compound_groups, encodings
from fairbench.experiments.papers.justicia.correctness import accuracy, populations
from fairbench.experiments.papers.justicia.repairs import algorithms, improvements, robustness
from fairbench.experiments.papers.justicia.speed import equal_width, scalability

EXHIBITS = (
    accuracy,
    populations,
    scalability,
    equal_width,
    compound_groups,
    encodings,
    algorithms,
    improvements,
    robustness,
)

__all__ = [
    "EXHIBITS",
    "accuracy",
    "algorithms",
    "compound_groups",
    "encodings",
    "equal_width",
    "improvements",
    "populations",
    "robustness",
    "scalability",
]
