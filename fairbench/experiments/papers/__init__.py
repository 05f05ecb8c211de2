"""Every table and figure of three papers, in the subpackages `dqn`, `expga` and `justicia`.

Each is a function that takes a `Setup` and its own parameters, and returns an `Exhibit`.
"""

from fairbench.experiments.papers.exhibits import Exhibit
from fairbench.experiments.papers.setups import Setup

__all__ = ["Exhibit", "Setup"]
