"""Moved to experiments/expga_result.py."""

from fairbench.experiments.expga_result import ExpGARun

__all__ = ["ExpGARun"]
