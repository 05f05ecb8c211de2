"""Training inside a time limit, though scikit-learn's classifiers cannot be interrupted."""

import contextvars
import importlib
import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from fairbench.core.detached import stoppable
from fairbench.core.run import Run, Stopped, report, watching
from fairbench.models.training import train
from fairbench.tables.dataset import Dataset

_SHARE = 0.5  # of the time that is left, for a fit
_FIRST_ROWS = 1000
_LEAST_GROWTH = 1.5
_POWERS = {"svm": 2.3}  # of the rows, that a fit's time is taken to grow with
_USUAL_POWER = 1.2


def train_in_time(data: Dataset, kind: str, settings: dict[str, Any], run: Run) -> tuple[Any, str]:
    """A fitted model, or None if time ran out; and how the limit cut the training, if it did."""

    def fit(rows: Dataset) -> Any:
        return train(rows, kind, **settings)

    if run.max_seconds is None:
        return fit(data), ""
    if kind == "mlp":
        return _network_in_time(fit, data, run)

    for name in ("compose", "ensemble", "impute"):  # so that no fit's time includes their loading
        importlib.import_module(f"sklearn.{name}")
    # Fit on ever more rows, as long as the last fit's time says that the next has room.
    assert data.labels is not None
    places = np.random.default_rng(0).permutation(len(data))
    firsts = ~data.labels.duplicated().to_numpy()  # so that no label is missing
    model, rows, size = None, 0, min(_FIRST_ROWS, len(data))
    report("training")
    while rows < len(data) and (size == len(data) or size >= _LEAST_GROWTH * rows):
        timed = _abandoned_at_limit(partial(fit, data.with_rows((places < size) | firsts)), run)
        if timed is None:
            return None, "The time was up before the model was trained, so nothing was tested."
        (model, seconds), rows = timed, size
        room = _SHARE * max(run.remaining, 0) / seconds
        size = int(min(rows * room ** (1 / _POWERS.get(kind, _USUAL_POWER)), len(data)))
    cut = f"For lack of time, the model was trained on {rows:,} of {len(data):,} training rows."
    return model, cut if rows < len(data) else ""


def _abandoned_at_limit(fit: Callable[[], Any], run: Run) -> tuple[Any, float] | None:
    """The model and its seconds. A fit that outlasts the limit is left to end by itself."""
    start = run.seconds
    with watching(stop=_Alarm(run, 1)), Run().until_stopped():
        return stoppable(fit), max(run.seconds - start, 1e-6)
    if not run.ended():  # so it was Ctrl-C, and there is nothing to keep
        raise Stopped("user")
    return None


class _Alarm(threading.Event):
    """A Stop that also comes when `share` of the time that is left is used."""

    def __init__(self, run: Run, share: float) -> None:
        super().__init__()
        self._run, self._share, self.rang = run, share, False

    @cached_property
    def _reserved(self) -> float:
        """Fixed at the first step, once torch is loaded."""
        return (1 - self._share) * self._run.remaining

    def is_set(self) -> bool:
        self.rang = self._run.remaining < max(self._reserved, 0)
        return self.rang or self._run.ended() is not None


def _network_in_time(fit: Callable[[Dataset], Any], data: Dataset, run: Run) -> tuple[Any, str]:
    alarm, outside = _Alarm(run, _SHARE), contextvars.copy_context()
    with watching(lambda step: outside.run(report, step.stage, step.fraction), alarm):
        model = fit(data)
    return model, "For lack of time, the network's training was ended early." if alarm.rang else ""
