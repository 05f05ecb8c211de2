"""A leaderboard's runs as JSON, from which its tables and tests are computed again."""

import json

import pandas as pd

from fairbench.core.result import plain
from fairbench.experiments.comparison import Comparison
from fairbench.experiments.leaderboard import with_recall
from fairbench.experiments.measures import tabulated
from fairbench.individual.ledger import Counts

_FIELDS = ("guarantee", "stopped_by", "seconds", "settings", "data_hash", "versions")


def as_json(board: Comparison) -> str:
    """The runs and the settings, without finds or curves, with a line for each column."""
    values = {name: getattr(board, name) for name in _FIELDS}
    values["failures"] = board.failures.to_dict("list")
    values |= {
        f"runs.{name}": column for name, column in board.runs.items() if "recall" not in name
    }
    lines = (f"{json.dumps(name)}: {json.dumps(plain(value))}" for name, value in values.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def from_json(text: str) -> Comparison:
    """The leaderboard that `as_json` wrote."""
    values = json.loads(text)
    columns = {name[5:]: cells for name, cells in values.items() if name.startswith("runs.")}
    runs, failures = pd.DataFrame(columns), pd.DataFrame(values["failures"])
    runs = runs.astype({name: float for name in runs if runs[name].isna().all()})
    return with_recall(
        Comparison(
            **{name: values[name] for name in _FIELDS},
            **tabulated(runs, failures, values["settings"]),
            runs=runs,
            failures=failures,
            history=pd.DataFrame(columns=["subject", "method", "seed", *Counts._fields]),
        )
    )
