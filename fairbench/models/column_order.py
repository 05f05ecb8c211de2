"""Whether a model that keeps no column names is given its columns in the order of its training.

The evidence is what it has kept of each column's values, and which order fits the true labels.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, listing
from fairbench.models.answers import Answer, Floats
from fairbench.models.backends import Backend, Estimator, Function, Method, backend_for
from fairbench.models.backends.base import COLUMNS
from fairbench.models.backends.torch_module import TorchModule
from fairbench.models.calling import Called, call_in_batches
from fairbench.models.estimators import ESTIMATOR_LIBRARIES, held_by, package_of
from fairbench.models.lineage import stock_name, unwrap
from fairbench.tables.dataset import Dataset

Order = tuple[int, ...]  # for each of the model's inputs, the position of the column that it gets
Ask = Callable[[pd.DataFrame], Answer]

_WRAPPERS = (Function, Estimator)  # the backends of a user's own code
_ROWS, _SCREENING_ROWS = 4000, 256
_MOST_ORDERS, _FINALISTS = 60, 4
_BEYOND_NOISE = 3  # times the answers that change when the same rows are asked about again
_LEAST_GAIN = 0.005  # in AUC
# In standard errors. A verdict hangs on the protected columns, so a hint is enough for those.
_A_HINT, _CLEARLY, _SURELY = 1.0, 2.0, 3.0
_LEAST_SKILL = 0.1  # the share of a constant guess's squared error that a trained model removes


def check_column_order(called: Called, ask: Ask, data: Dataset, *, ranks: bool) -> None:
    """Ask for `columns` if the model goes by position, and another order is likelier.

    A function that turns out to go by position is marked so in its backend.

    Args:
        ask: gives the model's answer to a frame of the backend's columns.
        ranks: whether it gives one number a row, which should rise with the table's target.
    """
    backend = called.backend
    names = backend.columns.tolist()
    if len(names) < 2 or names == sorted(name for name in names if isinstance(name, int)):
        return  # a table whose columns are numbered is itself an array
    if backend.by_position:
        owner = backend.owner if isinstance(backend, Method) else backend
        model, fitted = owner.model, isinstance(owner, Estimator)
    elif (inner := _inner_backend(backend)) and _goes_by_position(called, data.frame[names]):
        # The function may scale the values first, so those that `inner` has kept show nothing.
        model, fitted, backend.by_position = backend.model, not isinstance(inner, TorchModule), True
    else:
        return
    _check_order(model, _ranking(ask) if ranks else ask, names, data, fitted=fitted, halved=ranks)


def _inner_backend(backend: Backend) -> Backend | None:
    """That of a model inside a user's function or class, which another order could mislead."""
    is_users = package_of(backend.model) not in ESTIMATOR_LIBRARIES
    for part in held_by(backend.model) if is_users and type(backend) in _WRAPPERS else ():
        if TorchModule.accepts(part) or package_of(part) in ESTIMATOR_LIBRARIES - {"fairbench"}:
            with suppress(InputError):  # it is no classifier of these columns
                inner = backend_for(part, backend.columns)
                is_permuted = not inner.columns.equals(backend.columns)
                if inner.by_position or (is_permuted and {*inner.columns} == {*backend.columns}):
                    return inner
    return None


def _goes_by_position(model: Called, features: pd.DataFrame) -> bool:
    """Whether its answers change when its columns move with their names, and not just by chance."""
    rows = features.iloc[:: len(features) // _SCREENING_ROWS + 1]
    order = np.arange(rows.shape[1])
    is_text = np.array([dtype.kind == "O" for dtype in rows.dtypes])
    for alike in (is_text, ~is_text):
        order[alike] = np.roll(order[alike], 1)

    def answers(frame: pd.DataFrame) -> NDArray[Any]:
        parts = call_in_batches(model, model.backend.labels, frame).by_input().values()
        return np.column_stack(list(parts))

    try:
        given = answers(rows)
        moved = np.count_nonzero(answers(rows.iloc[:, order]) != given)
        return bool(moved and moved > _BEYOND_NOISE * np.count_nonzero(answers(rows) != given))
    except Exception:  # it checks the names itself, or the call that follows reports it
        return False


def _check_order(
    model: Any, ask: Ask, names: list[Any], data: Dataset, *, fitted: bool, halved: bool
) -> None:
    """Weigh the evidence for and against the order of `names`.

    Args:
        fitted: whether the model is known to have been fitted, so that something has to speak for
            this order. Any other may be written for this table, and only sure evidence counts.
        halved: whether `ask` tells the target's upper half from its lower, and not its labels.
    """
    features = data.frame[names]
    fits, used = _fits(model, features) or (None, None)
    if fits is not None and _is_the_only_order(fits, used):
        return
    suggested = None if fits is None else _order_that_fits(fits)
    try:
        trial = _Trial.of(ask, features, data, halved=halved)
    except InputError:
        return  # the call that follows reports it
    if suggested is not None and not (trial and trial.gain(suggested).is_below(-_CLEARLY)):
        raise _question("The values that it was fitted on suggest", names, suggested)
    parts = {part for column in data.space.protected_columns for part in column.parts}
    protected = [place for place, name in enumerate(names) if name in parts]
    orders = _rival_orders(features, protected)
    if fits is not None and fits.diagonal().all():
        orders = [order for order in orders if fits[range(len(order)), order].all()]
    for order, gain in trial.finalists(orders) if trial else ():
        moves_protected = any(order[place] != place for place in protected)
        errors = _A_HINT if fitted and moves_protected else _SURELY
        better = gain.value >= _LEAST_GAIN and gain.is_above(errors)
        if trial and better and (fitted or trial.skill(order) >= _LEAST_SKILL):
            raise _question("It fits the table's labels better with", names, order)
    if fitted and not (trial and trial.beats_chance):
        raise _question("Neither the table's labels nor the model confirm", names)


def _ranking(ask: Ask) -> Ask:
    """A regressor as a classifier of the target's lower and upper half, by its answers' ranks."""

    def ranked(rows: pd.DataFrame) -> Answer:
        labels, scores, *_ = ask(rows)
        rank = pd.Series(labels if scores is None else scores[:, -1]).rank(pct=True).to_numpy()
        return Answer(labels, np.column_stack([1 - rank, rank]), np.arange(2))

    return ranked


def _question(finding: str, names: Sequence[Any], order: Order | None = None) -> InputError:
    given = listing(names, 24)
    finding += f" {given}" if order is None else f" {listing([names[p] for p in order], 24)}"
    return InputError(
        f"The model does not keep its columns' names. {finding}",
        "" if order is None else f", where the table has {given}",
        ". List them in the order that it was fitted on, with ",
        COLUMNS,
        ".",
    )


def _fits(model: Any, features: pd.DataFrame) -> tuple[NDArray[np.bool_], Any] | None:
    """For each input and each column, whether the first step may have been fitted on that one.

    Also which inputs it uses, if not all. None if it has kept nothing of their values.
    """
    if any(dtype.kind not in "fiub" for dtype in features.dtypes):
        return None
    steps, final, _ = unwrap(model)
    first, numbers = [*steps, final][0], features.astype(float)
    low, high, kind = numbers.min().to_numpy(), numbers.max().to_numpy(), stock_name(first)
    if kind == "StandardScaler" and first.var_ is not None:
        means, spreads = numbers.mean().to_numpy(), numbers.std(ddof=0).to_numpy()
        return _alike(first.mean_, np.sqrt(first.var_), means, spreads), True
    if kind == "MinMaxScaler":
        return _alike(first.data_min_, first.data_range_, low, high - low), True
    trees: list[Any] = [getattr(each, "tree_", None) for each in np.ravel(_members(first))]
    if not kind or any(tree is None for tree in trees):
        return None
    inputs = np.concatenate([tree.feature for tree in trees])
    cuts = np.concatenate([tree.threshold for tree in trees])
    typical = pd.Series(cuts).groupby(inputs).median().reindex(range(len(low))).to_numpy()[:, None]
    return np.isnan(typical) | ((low <= typical) & (typical < high)), ~np.isnan(typical[:, 0])


def _members(estimator: Any) -> list[Any]:
    """The trees of an ensemble whose trees each take all columns; else the estimator alone."""
    kinds = ("RandomForestClassifier", "ExtraTreesClassifier", "GradientBoostingClassifier")
    kind = stock_name(estimator).replace("Regressor", "Classifier")
    return list(estimator.estimators_) if kind in kinds else [estimator]


def _alike(center: Any, spread: Any, centers: Floats, spreads: Floats) -> NDArray[np.bool_]:
    """Whether two samples could be of one column, by where they lie and how widely they spread."""
    wider, narrower = np.maximum.outer(spread, spreads), np.minimum.outer(spread, spreads)
    return np.asarray((abs(center[:, None] - centers) <= wider / 2) & (wider <= 2 * narrower))


def _is_the_only_order(fits: NDArray[np.bool_], used: Any) -> bool:
    from scipy.sparse.csgraph import connected_components

    # Another order moves columns round a cycle. Inputs that are never used may trade places.
    _, cycle = connected_components(fits, connection="strong")
    movable = np.bincount(cycle)[cycle] > 1
    return bool(fits.diagonal().all() and not (movable & used).any())


def _order_that_fits(fits: NDArray[np.bool_]) -> Order | None:
    """The nearest order that fits, if there is one and the table's does not."""
    from scipy.optimize import linear_sum_assignment

    inputs, order = linear_sum_assignment(len(fits) * fits + np.eye(len(fits)) / 2, maximize=True)
    return tuple(order) if fits[inputs, order].all() and (inputs != order).any() else None


def _rival_orders(features: pd.DataFrame, protected: list[int]) -> list[Order]:
    """The likeliest slips, and first those that move a protected column."""
    names, places = features.columns.tolist(), list(range(features.shape[1]))
    others = [place for place in places if place not in protected]

    def swapped(pair: tuple[int, int]) -> list[int]:
        return [sum(pair) - place if place in pair else place for place in places]

    def orders() -> Iterator[Sequence[int]]:
        yield from (places[::-1], protected + others, others + protected)
        yield sorted(places, key=lambda place: str(names[place]))
        yield from (swapped((place, other)) for other in places for place in protected)
        yield from map(swapped, combinations(others, 2))

    is_text = np.array([dtype.kind == "O" for dtype in features.dtypes])
    possible = (tuple(each) for each in orders() if (is_text[list(each)] == is_text).all())
    return [each for each in dict.fromkeys(islice(possible, _MOST_ORDERS)) if list(each) != places]


class _Difference(NamedTuple):
    """A difference in AUC, with its standard error."""

    value: float
    error: float

    def is_above(self, errors: float) -> bool:
        return self.value > errors * self.error

    def is_below(self, errors: float) -> bool:
        return self.value < errors * self.error


class _Trial:
    """Compares orders by how well the model's answers rank some labeled rows.

    That is each class's AUC, averaged, with standard errors after DeLong et al., Biometrics 1988.
    Unlike accuracy, it does not reward an order under which the model always gives one answer.
    """

    def __init__(self, ask: Ask, rows: pd.DataFrame, labels: Any, classes: list[Any]) -> None:
        self._ask, self._rows, self._classes = ask, rows, classes
        self._truth = np.asarray(labels, dtype=object)[:, None] == np.array(classes, dtype=object)
        self._given = self._signals(tuple(range(rows.shape[1])), len(rows))

    @classmethod
    def of(
        cls, ask: Ask, features: pd.DataFrame, data: Dataset, *, halved: bool
    ) -> "_Trial | None":
        """The trial on the table's labeled rows, if they have several labels."""
        if data.labels is None or len(data.classes) < 2:
            return None
        rows = np.random.default_rng(0).permutation(np.flatnonzero(data.labels.notna()))[:_ROWS]
        labels = data.labels.take(rows)
        if halved:
            places = pd.Index(data.classes).get_indexer(labels)
            upper = places > min(np.median(places), places.max() - 1)
            return cls(ask, features.take(rows), upper.astype(int), [0, 1])
        return cls(ask, features.take(rows), labels, data.classes)

    @property
    def beats_chance(self) -> bool:
        return self._difference(self._given, 0 * self._given).is_above(_CLEARLY)

    def finalists(self, orders: list[Order]) -> list[tuple[Order, _Difference]]:
        """The orders that do best on a few rows, each with its gain on all; the highest first."""
        orders = sorted(orders, key=lambda order: -self.gain(order, _SCREENING_ROWS).value)
        gains = {order: self.gain(order) for order in orders[:_FINALISTS]}
        return sorted(gains.items(), key=lambda each: -each[1].value)

    def skill(self, order: Order) -> float:
        """The Brier skill score of the model's probabilities under an order."""
        errors = np.square(self._signals(order, _ROWS) - self._truth).sum(axis=1).mean()
        return float(1 - errors / self._truth.var(axis=0).sum())

    def gain(self, order: Order, count: int = _ROWS) -> _Difference:
        """How much better an order fits than the table's, on the first `count` rows."""
        try:
            return self._difference(self._signals(order, count), self._given[:count])
        except InputError:
            return _Difference(-1.0, 0.0)

    def _signals(self, order: Order, count: int) -> Floats:
        """How much the model leans to each of the table's classes, shape (rows, classes)."""
        rows = self._rows.iloc[:count, list(order)].set_axis(self._rows.columns, axis=1)
        labels, scores, classes, *_ = self._ask(rows)
        if scores is None or classes is None:
            known = set(labels.tolist()) <= set(self._classes)
            classes = np.array(self._classes if known else range(len(self._classes)), dtype=object)
            scores = labels[:, None] == classes
        places = pd.Index(classes, dtype=object).get_indexer(self._classes)
        if (places < 0).any() and len(classes) == len(places):  # the model has other names for them
            places = np.arange(len(places))
        return np.where(places >= 0, scores[:, places], 0.0)

    def _difference(self, signals: Floats, others: Floats) -> _Difference:
        from scipy.stats import rankdata

        def ranked_rightly(signal: Floats, holds: NDArray[np.bool_]) -> Floats:
            """For each row, the share of the other side that it is rightly ranked against."""
            shares = rankdata(signal)
            for side in (holds, ~holds):
                shares[side] = (shares[side] - rankdata(signal[side])) / np.count_nonzero(~side)
            return np.asarray(np.where(holds, shares, 1 - shares))

        value, influence = 0.0, np.zeros(len(signals))
        places = range(len(self._classes)) if len(self._classes) > 2 else [1]  # 0 mirrors 1
        for place in places:
            holds = self._truth[: len(signals), place]
            if holds.any() and not holds.all():
                gains = ranked_rightly(signals[:, place], holds)
                gains -= ranked_rightly(others[:, place], holds)
                value += (mean := gains[holds].mean())
                influence += (gains - mean) / np.where(holds, holds.sum(), (~holds).sum())
        return _Difference(value / len(places), float(np.linalg.norm(influence)) / len(places))
