"""Training inside a time limit, though scikit-learn's classifiers cannot be interrupted."""

import contextvars
import importlib
import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from fairbench.core.detached import stoppable
from fairbench.core.run import Run, report, watching
from fairbench.models.training import train
from fairbench.tables.dataset import Dataset

_SHARE = 0.5  # of the time that is left, for a fit
_FIRST_ROWS = 1000
_LEAST_GROWTH = 1.5
_POWERS = {"svm": 2.3}  # of the rows, that a fit's time is taken to grow with
_USUAL_POWER = 1.2


def train_in_time(
    data: Dataset, kind: str, settings: dict[str, Any], clock: Run
) -> tuple[Any, str]:
    """A fitted model, or None if time ran out; and how the limit cut the training, if it did."""

    def fit(rows: Dataset) -> Any:
        return train(rows, kind, **settings)

    if clock.max_seconds is None:
        return fit(data), ""
    if kind == "mlp":
        return _network_in_time(fit, data, clock)

    for name in ("compose", "ensemble", "impute"):  # so that no fit's time includes their loading
        importlib.import_module(f"sklearn.{name}")
    # Fit on ever more rows, as long as the last fit's time says that the next has room.
    assert data.labels is not None
    places = np.random.default_rng(0).permutation(len(data))
    firsts = ~data.labels.duplicated().to_numpy()  # so that no label is missing
    model, rows, size = None, 0, min(_FIRST_ROWS, len(data))
    report("training")
    while rows < len(data) and (size == len(data) or size >= _LEAST_GROWTH * rows):
        timed = _abandoned_at_limit(partial(fit, data.with_rows((places < size) | firsts)), clock)
        if timed is None:
            return None, "The time was up before the model was trained, so nothing was tested."
        (model, seconds), rows = timed, size
        room = _SHARE * max(clock.remaining, 0) / seconds
        size = int(min(rows * room ** (1 / _POWERS.get(kind, _USUAL_POWER)), len(data)))
    cut = f"For lack of time, the model was trained on {rows:,} of {len(data):,} training rows."
    return model, cut if rows < len(data) else ""


def _abandoned_at_limit(fit: Callable[[], Any], clock: Run) -> tuple[Any, float] | None:
    """The model and its seconds. A fit that outlasts the clock is left to end by itself."""
    start = clock.seconds
    try:
        with watching(stop=_Alarm(clock, 1)):
            return stoppable(fit), max(clock.seconds - start, 1e-6)
    except KeyboardInterrupt:
        if clock.ended():
            return None
        raise


class _Alarm(threading.Event):
    """A Stop that also comes when `share` of the time that is left is used."""

    def __init__(self, clock: Run, share: float) -> None:
        super().__init__()
        self._clock, self._share, self.rang = clock, share, False

    @cached_property
    def _spared(self) -> float:
        """Fixed at the first step, once torch is loaded."""
        return (1 - self._share) * self._clock.remaining

    def is_set(self) -> bool:
        self.rang = self._clock.remaining < max(self._spared, 0)
        return self.rang or self._clock.ended() is not None


def _network_in_time(fit: Callable[[Dataset], Any], data: Dataset, clock: Run) -> tuple[Any, str]:
    alarm, outside = _Alarm(clock, _SHARE), contextvars.copy_context()
    with watching(lambda step: outside.run(report, step.stage, step.fraction), alarm):
        model = fit(data)
    return model, "For lack of time, the network's training was ended early." if alarm.rang else ""
