"""Justicia (Ghosh, Basu and Meel): a group's rate as the value of a stochastic SAT formula."""

from fairbench.group.justicia.verifiers import Enumeration, Learning

__all__ = ["Enumeration", "Learning"]
