"""The paper's six models under test: a network and a logistic regression on three tables."""

from typing import Any

from fairbench.core.errors import check_choice
from fairbench.experiments.papers.setups import Setup, trained
from fairbench.tables.dataset import Dataset

TABLES = ("census", "bank", "credit")
KINDS = ("mlp", "lr")

# A model, as what to pass to `fb.train`: its kind and its settings.
Recipe = tuple[str, dict[str, Any]]


def subject(setup: Setup, table: str = "census", kind: str = "mlp") -> tuple[Any, Dataset]:
    """A model under test, and the table on all of whose rows it was trained.

    Args:
        table: census or credit, which protect sex; or bank, which protects age.
        kind: mlp or lr.
    """
    data = table_of(setup, table)
    return model_of(data, recipe_of(setup, kind)), data


def table_of(setup: Setup, table: str) -> Dataset:
    """One of the paper's tables, in its integer form."""
    check_choice("table of the paper", table, TABLES)
    return setup.load(f"{table}-encoded")


def recipe_of(setup: Setup, kind: str, **settings: Any) -> Recipe:
    """How a kind of model is trained at this scale."""
    check_choice("kind of model in the paper", kind, KINDS)
    brief = {"epochs": 1, "batch_size": 512} if (setup.scale, kind) == ("tiny", "mlp") else {}
    return kind, settings | brief


def model_of(data: Dataset, recipe: Recipe) -> Any:
    """The trained model."""
    kind, settings = recipe
    return trained(data, kind, **settings)
