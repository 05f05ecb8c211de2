"""Stochastic SAT: formulas with ∃, ∀ and random variables, SDIMACS, and an exact solver."""

from fairbench.ssat.formula import Formula
from fairbench.ssat.sdimacs import parse, read
from fairbench.ssat.solver import solve
from fairbench.ssat.tree import unfold

__all__ = ["Formula", "parse", "read", "solve", "unfold"]
