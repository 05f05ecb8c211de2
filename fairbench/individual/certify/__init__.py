"""`certify`: proven bounds on the discriminatory share of the space.

Each way of counting is a generator of `Bounds`, which yields often. `certifying` picks the way,
keeps the last bounds, and ends it when the time is up.
"""

from fairbench.individual.certify.certification import certify
from fairbench.individual.certify.result import Certificate

__all__ = ["Certificate", "certify"]
