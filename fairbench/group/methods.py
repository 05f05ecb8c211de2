"""The verification methods by name.

A verifier is a function from a `Task` to `RateBounds`, or a settings object that is called so. It
may list the kinds of population that it takes in an attribute `populations`; by default it takes
all but "rows".
"""

from collections.abc import Callable

from fairbench.core.settings import chosen
from fairbench.group.auto import auto
from fairbench.group.fairsquare import FairSquare
from fairbench.group.justicia import Enumeration, Learning
from fairbench.group.networks import relu
from fairbench.group.task import Verifier
from fairbench.group.verifair import VeriFair

METHODS: dict[str, Callable[[], Verifier]] = {
    "auto": lambda: auto,
    "enumeration": Enumeration,
    "learning": Learning,
    "fairsquare": FairSquare,
    "verifair": VeriFair,
    "relu": lambda: relu,
}


def resolve(method: str | Verifier) -> Verifier:
    """The verifier for a method's name, class or settings object."""
    return chosen("verification method", method, METHODS)
