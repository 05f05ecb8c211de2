"""The paper's tables and models, and what its experiments share."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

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

Epochs = Annotated[int | None, Count(), "of the network, at most; None is 20, or 200 on credit"]
Rows = Annotated[int | None, Count(100), "the most to train on; None takes the authors' share"]
MaxTests = Annotated[int | None, Count(), "a search gets the paper's count, but at most this"]


class Recipe(NamedTuple):
    """How the authors trained their models on one table, read from those that they saved."""

    held_out: float
    layers: int  # of 128 units
    solver: str
    epochs: int  # at most; these are ours, for 600 to 3,400 steps
    trees: int  # of depth 5
    kernel: str


# Their forest for census could not be read. It gets the paper's 100 trees, and the others' depth.
RECIPES = {
    "census": Recipe(1 / 4, layers=5, solver="adam", epochs=20, trees=100, kernel="rbf"),
    "credit": Recipe(1 / 12, layers=5, solver="sgd", epochs=200, trees=100, kernel="linear"),
    "bank": Recipe(1 / 4, layers=4, solver="adam", epochs=20, trees=20, kernel="rbf"),
}


@dataclass(frozen=True)
class TableSubject:
    """A table with one protected column, split as the authors split it.

    Attributes:
        rank: the paper's threshold for seeds on this table.
        epochs: the most that the network trains; None allows 20, or 200 on credit.
    """

    train: fb.Dataset
    test: fb.Dataset
    rank: int
    epochs: int | None
    recipe: Recipe

    def model(self, kind: str, seed: int = 0) -> Any:
        """The authors' mlp, rf or svm, on the unscaled codes. An svm is the same for any seed."""
        Choice(*MODELS).check("model", kind)
        if kind == "rf":
            return trained(self.train, "rf", seed=seed, n_estimators=self.recipe.trees, max_depth=5)
        fresh = self._network(seed) if kind == "mlp" else self._svm()
        key = self.train.hash, kind, fresh.get_params()
        return once(key, lambda: fresh.fit(self.train.features, self.train.labels))

    def _network(self, seed: int) -> Any:
        from fairbench.experiments.papers.expga.network import QuickNetwork

        return QuickNetwork(
            (128,) * self.recipe.layers,
            solver=self.recipe.solver,
            learning_rate_init=0.01,
            max_iter=self.epochs or self.recipe.epochs,
            random_state=seed,
        )

    def _svm(self) -> Any:
        """Its score is the logistic of the decision value, where theirs fits that curve's slope."""
        from sklearn.svm import SVC

        return mark_trained(SVC(kernel=self.recipe.kernel, gamma="auto"))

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
        rows: the most training rows; None takes as many as the authors did.
        epochs: the most that the network trains; None allows 20, or 200 on credit.

    Returns:
        Its rows as `.train` and `.test`, with `.model(kind)` and the paper's `.expga()`.

    Example:
        >>> credit = subject(Setup(), "credit age", rows=200)
        >>> len(credit.train), credit.expga().rank
        (200, 14)
    """
    table, column = name.split()
    data, recipe = setup.load(f"{table}-encoded", protected=column), RECIPES[table]
    if table == "credit":
        whole, data = len(data), _balanced(data)
        setup.note("credit-encoded", len(data), setup.file("credit-encoded"), whole)
    train, test = data.split(recipe.held_out)
    return TableSubject(sampled(train, rows), test, RANKS[table], epochs, recipe)


def _balanced(data: fb.Dataset) -> fb.Dataset:
    """As many rows of each label as the rarer has. The authors' credit file has 300 of each."""
    by_label = data.frame.groupby(data.target)
    kept = by_label.sample(by_label.size().min(), random_state=0)
    return data.with_rows(data.frame.index.isin(kept.index))


def at_most(count: int, max_tests: int | None) -> int:
    """The paper's count of tests, within the caller's limit."""
    return min(count, max_tests or count)


def counts(result: SearchResult) -> dict[str, Any]:
    """The numbers of a search that are kept."""
    names = ("tests", "found", "ratio", "regions", "queries", "stopped_by")
    return {name: getattr(result, name) for name in names}
