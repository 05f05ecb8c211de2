"""Every table and figure of some papers, each paper in a subpackage.

A table or figure is a function that takes a `Setup` and its own parameters, and returns an
`Exhibit`. To add a paper, add a folder whose `EXHIBITS` lists them, and name it in `PAPERS`.
"""

import importlib
from typing import Any

from fairbench.core.ranges import Choice
from fairbench.experiments.papers.exhibits import Exhibit
from fairbench.experiments.papers.experiment import Experiment
from fairbench.experiments.papers.setups import Setup

__all__ = ["Exhibit", "Setup"]

PAPERS = ("dqn", "expga", "justicia")


def experiments_of(paper: str) -> dict[str, Experiment[Any]]:
    """A paper's tables and figures, by name."""
    package = importlib.import_module(f"{__name__}.{Choice(*PAPERS).check('paper', paper)}")
    return {experiment.name: experiment for experiment in package.EXHIBITS}
