"""The paper's six models under test: a network and a logistic regression on three tables."""

import copy
from typing import Annotated, Any

import fairbench as fb
from fairbench.core.ranges import Choice
from fairbench.core.settings import checked
from fairbench.experiments.papers.caching import once, trained
from fairbench.experiments.papers.measuring import sampled
from fairbench.experiments.papers.setups import Setup

TABLES = ("census", "bank", "credit")
KINDS = ("mlp", "lr")
TABLE = Choice(*TABLES, noun="table of the paper")

_TINY_ROWS = 1000

# A model, as what to pass to `fb.train`: its kind and its settings.
Recipe = tuple[str, dict[str, Any]]


@checked
def subject(
    setup: Setup,
    table: Annotated[str, TABLE] = "census",
    kind: Annotated[str, Choice(*KINDS, noun="kind of model in the paper")] = "mlp",
) -> tuple[Any, fb.Dataset]:
    """One of the paper's models under test.

    Args:
        setup: the scale and the tables.
        table: census or credit, which protect sex; or bank, which protects age.
        kind: mlp or lr.

    Returns:
        The model, and the table on all of whose rows it was trained.

    Example:
        >>> model, credit = subject(Setup("quick"), "credit", "lr")
        >>> len(credit), credit.protected
        (1000, ['sex'])
    """
    data = table_of(setup, table)
    # Copies, since the exhibits go on using these.
    return copy.deepcopy((model_of(data, recipe_of(setup, kind)), data))


def table_of(setup: Setup, table: str) -> fb.Dataset:
    """One of the paper's tables, in its integer form. At the tiny scale, a sample of it."""
    name, rows = f"{table}-encoded", _TINY_ROWS if setup.scale == "tiny" else None
    file = setup.file(name)
    key = name, file, file and file.stat().st_mtime_ns, rows
    data = once(key, lambda: sampled(fb.load(name, path=file), rows))
    setup.note(name, len(data), file)
    return data


def recipe_of(setup: Setup, kind: str, **settings: Any) -> Recipe:
    """How a kind of model is trained at this scale."""
    brief = {"epochs": 2} if (setup.scale, kind) == ("tiny", "mlp") else {}
    return kind, brief | settings


def model_of(data: fb.Dataset, recipe: Recipe) -> Any:
    """The trained model."""
    kind, settings = recipe
    return trained(data, kind, **settings)
