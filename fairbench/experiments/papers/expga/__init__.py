"""The experiments of ExpGA (Fan, Wei, Jin, Yang and Liu, ICSE 2022), and an ablation."""

from fairbench.experiments.papers.expga.searches import ablation, models, tabular
from fairbench.experiments.papers.expga.tracing import Trace, trace

EXHIBITS = (models, tabular, ablation)

__all__ = ["EXHIBITS", "Trace", "ablation", "models", "tabular", "trace"]
