"""The search methods, one a file. Each is a settings object, called with `(oracle, rng)`."""

from collections.abc import Callable

from fairbench.core.settings import chosen
from fairbench.individual.engine import Method, check_method
from fairbench.individual.methods.adf import ADF
from fairbench.individual.methods.aequitas import Aequitas
from fairbench.individual.methods.aft import AFT
from fairbench.individual.methods.dqn import DQN
from fairbench.individual.methods.eidig import EIDIG
from fairbench.individual.methods.expga import ExpGA
from fairbench.individual.methods.fairsift import FairSIFT
from fairbench.individual.methods.frontier import Frontier
from fairbench.individual.methods.limi import LIMI
from fairbench.individual.methods.maft import MAFT
from fairbench.individual.methods.sg import SG
from fairbench.individual.methods.themis import THEMIS

METHODS: dict[str, Callable[..., Method]] = {
    "frontier": Frontier,
    "themis": THEMIS,
    "aequitas": Aequitas,
    "sg": SG,
    "adf": ADF,
    "expga": ExpGA,
    "dqn": DQN,
    "eidig": EIDIG,
    "limi": LIMI,
    "maft": MAFT,
    "aft": AFT,
    "fairsift": FairSIFT,
}


def resolve(method: str | Method) -> Method:
    """The callable for a method's name, class or settings object."""
    instance = chosen("search method", method, METHODS)
    check_method(instance)
    return instance
