"""`certify`: proven bounds on the discriminatory share of the space.

A `Prover` counts on one form of model, and `provers.PROVERS` lists them. `certification` picks
one, keeps the best bounds, falls back on asking the model, and stops when the time is up.
"""

from fairbench.individual.certify.certification import certify
from fairbench.individual.certify.result import Certificate

__all__ = ["Certificate", "certify"]
