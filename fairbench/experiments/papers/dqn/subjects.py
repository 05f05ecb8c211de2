"""The paper's six models under test: a network and a logistic regression on three tables."""

import copy
import functools
from pathlib import Path
from typing import Any

from fairbench.core.errors import check_choice
from fairbench.experiments.papers.setups import Setup, trained
from fairbench.tables.bundled import load
from fairbench.tables.dataset import Dataset

TABLES = ("census", "bank", "credit")
KINDS = ("mlp", "lr")

_TINY_ROWS = 1000

# A model, as what to pass to `fb.train`: its kind and its settings.
Recipe = tuple[str, dict[str, Any]]


def subject(setup: Setup, table: str = "census", kind: str = "mlp") -> tuple[Any, Dataset]:
    """A model under test, and the table on all of whose rows it was trained.

    Args:
        table: census or credit, which protect sex; or bank, which protects age.
        kind: mlp or lr.
    """
    data = table_of(setup, table)
    # Copies, since the exhibits go on using these.
    return copy.deepcopy((model_of(data, recipe_of(setup, kind)), data))


def table_of(setup: Setup, table: str) -> Dataset:
    """One of the paper's tables, in its integer form. At the tiny scale, a sample of it."""
    check_choice("table of the paper", table, TABLES)
    name = f"{table}-encoded"
    file = setup._file(name)
    data = _loaded(name, file, file and file.stat().st_mtime_ns, setup.scale == "tiny")
    setup._note(name, len(data), file)
    return data


@functools.lru_cache(maxsize=6)
def _loaded(name: str, file: Path | None, modified: int | None, sampled: bool) -> Dataset:
    data = load(name, path=file)
    return data.split(_TINY_ROWS / len(data))[1] if sampled and len(data) > _TINY_ROWS else data


def recipe_of(setup: Setup, kind: str, **settings: Any) -> Recipe:
    """How a kind of model is trained at this scale."""
    check_choice("kind of model in the paper", kind, KINDS)
    brief = {"epochs": 2} if (setup.scale, kind) == ("tiny", "mlp") else {}
    return kind, settings | brief


def model_of(data: Dataset, recipe: Recipe) -> Any:
    """The trained model."""
    kind, settings = recipe
    return trained(data, kind, **settings)
