"""The experiments of ExpGA (Fan, Wei, Jin, Yang and Liu, ICSE 2022), and an ablation."""

from fairbench.experiments.papers.expga.published import SUBJECTS
from fairbench.experiments.papers.expga.repairs import retraining
from fairbench.experiments.papers.expga.searches import ablation, models, tabular
from fairbench.experiments.papers.expga.subjects import subject
from fairbench.experiments.papers.expga.texts import review_retraining, reviews
from fairbench.experiments.papers.expga.tracing import trace

EXHIBITS = (models, tabular, reviews, retraining, review_retraining, ablation)

__all__ = [
    "EXHIBITS",
    "SUBJECTS",
    "ablation",
    "models",
    "retraining",
    "review_retraining",
    "reviews",
    "subject",
    "tabular",
    "trace",
]
