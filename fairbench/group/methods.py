"""The verification methods by name. Each is called with a `Task`, and answers with `Bounds`."""

from collections.abc import Callable

from fairbench.core.settings import chosen
from fairbench.group.auto import auto
from fairbench.group.fairsquare import FairSquare
from fairbench.group.justicia import Enumeration, Learning
from fairbench.group.task import Verifier
from fairbench.group.verifair import VeriFair

METHODS: dict[str, Callable[[], Verifier]] = {
    "auto": lambda: auto,
    "enumeration": Enumeration,
    "learning": Learning,
    "fairsquare": FairSquare,
    "verifair": VeriFair,
}


def resolve(method: str | Verifier) -> Verifier:
    """The verifier for a method's name, class or settings object."""
    return chosen("verification method", method, METHODS)


def name_of(verifier: Verifier) -> str:
    """What a result calls the method."""
    return str(getattr(verifier, "__name__", type(verifier).__name__)).lower()
