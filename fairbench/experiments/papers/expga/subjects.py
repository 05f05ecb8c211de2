"""The paper's tables and models, and what its experiments share."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import fairbench as fb
from fairbench.core.ranges import Choice, Count
from fairbench.core.settings import checked
from fairbench.experiments.papers.caching import once, trained
from fairbench.experiments.papers.expga.published import RANKS, SUBJECTS
from fairbench.experiments.papers.measuring import sampled
from fairbench.experiments.papers.setups import Setup
from fairbench.individual.search_result import SearchResult
from fairbench.models.estimators import mark_trained

MODELS = ("mlp", "rf", "svm")
HIDDEN = (128,) * 5

Epochs = Annotated[int | None, Count(), "of the network; None is the library's default"]
Rows = Annotated[int | None, Count(100), "the most to train on; None takes 80% of all"]
MaxTests = Annotated[int | None, Count(), "a search gets the paper's count, but at most this"]


@dataclass(frozen=True)
class TableSubject:
    """A table with one protected column, split 80 to 20.

    Attributes:
        rank: the paper's threshold for seeds on this table.
        epochs: of the network; None is `fb.train`'s default.
    """

    train: fb.Dataset
    test: fb.Dataset
    rank: int
    epochs: int | None

    def model(self, kind: str, seed: int = 0) -> Any:
        """The paper's mlp, rf or svm, which take the integer codes as they are. Trained once."""
        Choice(*MODELS).check("model", kind)
        if kind == "mlp":
            settings = {"hidden": HIDDEN, "scale": False, "epochs": self.epochs}
            return trained(self.train, "mlp", seed=seed, **settings)
        return trained(self.train, "rf", seed=seed) if kind == "rf" else _svm(self.train)

    def expga(self, **changes: Any) -> fb.ExpGA:
        """The paper's algorithm, with any settings changed."""
        return replace(fb.ExpGA(islands=1, rank=self.rank, fitness="gap"), **changes)


@checked
def subject(
    setup: Setup,
    name: Annotated[str, Choice(*SUBJECTS, noun="subject")],
    *,
    rows: Annotated[int | None, Count(100)] = None,
    epochs: Annotated[int | None, Count()] = None,
) -> TableSubject:
    """One of the paper's subjects.

    Args:
        setup: the scale and the tables.
        name: a table and its protected column, such as "census sex".
        rows: the most training rows; None takes 80% of the table.
        epochs: of the network; None is `fb.train`'s default.

    Returns:
        Its rows as `.train` and `.test`, with `.model(kind)` and the paper's `.expga()`.

    Example:
        >>> credit = subject(Setup(), "credit age", rows=200)
        >>> len(credit.train), credit.expga().rank
        (200, 14)
    """
    table, column = name.split()
    train, test = setup.load(f"{table}-encoded", protected=column).split(0.2)
    return TableSubject(sampled(train, rows), test, RANKS[table], epochs)


def _svm(data: fb.Dataset) -> Any:
    """An RBF SVM without the scaling that `fb.train` puts before it, and as quick to ask."""
    from sklearn.svm import SVC

    return once((data.hash, "svm"), lambda: mark_trained(SVC()).fit(data.features, data.labels))


def at_most(count: int, max_tests: int | None) -> int:
    """The paper's count of tests, within the caller's limit."""
    return min(count, max_tests or count)


def counts(result: SearchResult) -> dict[str, Any]:
    """The numbers of a search that are kept."""
    names = ("tests", "found", "ratio", "regions", "queries", "stopped_by")
    return {name: getattr(result, name) for name in names}
