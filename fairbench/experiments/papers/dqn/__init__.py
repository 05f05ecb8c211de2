"""Xie and Wu, "Fairness Testing of Machine Learning Models Using Deep Reinforcement Learning".

Its tables and figures, the controls that it lacks, and a study of what it leaves open.
"""

from fairbench.experiments.papers.dqn.comparisons import (
    controls,
    gains,
    table_1,
    table_2,
    table_3,
    table_4,
    table_5,
)
from fairbench.experiments.papers.dqn.ideal import against_ideal
from fairbench.experiments.papers.dqn.lecture import Walk, figure_1, toy
from fairbench.experiments.papers.dqn.studies import (
    delays,
    figure_2,
    figure_3,
    figure_4,
    figure_5,
    figure_6,
    open_choices,
    table_6,
)
from fairbench.experiments.papers.dqn.subjects import subject

EXHIBITS = (
    *(figure_1, table_1, table_2, table_3, table_4, table_5, gains),
    *(figure_2, figure_3, figure_4, figure_5, figure_6, table_6),
    *(controls, open_choices, delays, against_ideal),  # not in the paper
)

__all__ = [
    "EXHIBITS",
    "Walk",
    "against_ideal",
    "controls",
    "delays",
    "figure_1",
    "figure_2",
    "figure_3",
    "figure_4",
    "figure_5",
    "figure_6",
    "gains",
    "open_choices",
    "subject",
    "table_1",
    "table_2",
    "table_3",
    "table_4",
    "table_5",
    "table_6",
    "toy",
]
