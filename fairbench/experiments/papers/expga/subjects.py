"""The paper's tables and models, and one measured search of them."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

import numpy as np

from fairbench.core.detached import stoppable
from fairbench.core.errors import InputError, check_choice, check_count, listing
from fairbench.core.run import Run
from fairbench.experiments.papers.expga.published import RANKS, SUBJECTS
from fairbench.experiments.papers.setups import Setup, trained
from fairbench.individual.methods.expga import ExpGA
from fairbench.individual.search_result import SearchResult
from fairbench.tables.dataset import Dataset

T = TypeVar("T")

MODELS = ("mlp", "rf", "svm")
HIDDEN = (128,) * 5

_KEPT = 16
_made: dict[str, Any] = {}


@dataclass(frozen=True)
class Subject:
    """A table with one protected column, split 80 to 20.

    Attributes:
        rank: the paper's threshold for seeds on this table.
        epochs: of the network; None is `fb.train`'s default.
    """

    train: Dataset
    test: Dataset
    rank: int
    epochs: int | None

    def model(self, kind: str, seed: int = 0) -> Any:
        """The paper's mlp, rf or svm, which take the integer codes as they are. Trained once."""
        check_choice("model", kind, MODELS)
        if kind == "mlp":
            settings = {"hidden": HIDDEN, "scale": False, "epochs": self.epochs}
            return trained(self.train, "mlp", seed=seed, **settings)
        return trained(self.train, "rf", seed=seed) if kind == "rf" else _machine(self.train)

    def expga(self, **changes: Any) -> ExpGA:
        """The paper's algorithm, with any settings changed."""
        return replace(ExpGA(islands=1, rank=self.rank, fitness="gap"), **changes)


def subject(
    setup: Setup, name: str, *, rows: int | None = None, epochs: int | None = None
) -> Subject:
    """One of the paper's subjects, such as "census sex", with at most so many training rows."""
    check_choice("subject", name, SUBJECTS)
    table, column = name.split()
    train, test = setup.load(f"{table}-encoded", protected=column).split(0.2)
    if rows is not None:
        check_count("rows", rows, 100)
        train = train.split(rows / len(train))[1] if rows < len(train) else train
    if epochs is not None:
        check_count("epochs", epochs)
    return Subject(train, test, RANKS[table], epochs)


def _machine(data: Dataset) -> Any:
    """An RBF SVM without the scaling that `fb.train` puts before it."""
    from sklearn.svm import SVC

    return once((data.hash, "svm"), lambda: SVC().fit(data.features, data.labels))


def once(key: object, make: Callable[[], T]) -> T:
    """What `make` returns, kept under `key` while it is among the last few."""
    name = repr(key)
    if name not in _made:
        value = stoppable(make)
        if Run().ended():  # Stop leaves a network half trained
            raise KeyboardInterrupt
        if len(_made) == _KEPT:
            del _made[next(iter(_made))]
        _made[name] = value
    return cast(T, _made[name])


def at_most(count: int, max_tests: int | None) -> int:
    """The paper's count of tests, within the caller's limit."""
    if max_tests is not None:
        check_count("max_tests", max_tests)
    return min(count, max_tests or count)


def chosen(what: str, given: str | Iterable[str], known: Sequence[str]) -> list[str]:
    """One name or several, checked, in the paper's order."""
    if not (names := list(given) if np.iterable(given) and not isinstance(given, str) else [given]):
        raise InputError(f"Name at least one {what}. Choose from {listing(known)}.")
    for name in names:
        check_choice(what, name, known)
    return [name for name in known if name in names]


def timed(call: Callable[[], T]) -> tuple[T, float]:
    """What a call returns, and the CPU seconds that it took."""
    start = time.process_time()
    value = call()
    return value, time.process_time() - start


def counts(result: SearchResult) -> dict[str, Any]:
    """The numbers of a search that are kept."""
    names = ("tests", "found", "ratio", "regions", "queries", "stopped_by")
    return {name: getattr(result, name) for name in names}
