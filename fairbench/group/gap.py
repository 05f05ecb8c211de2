"""`explain_gap`: the gap between two groups' rates, split among the columns by Shapley values.

A set of columns is worth the rate of people who have the first group's values in those columns, and
the second group's in the others. With no column that is the second group's rate, and with all it is
the first's. For a model that adds up its columns' effects, the Shapley values of this game are the
Kitagawa-Oaxaca-Blinder decomposition.

They are sampled. A walk turns a row of the second group into a row of the first, a column at a time
in random order, and credits each change of the decision to the column that made it. The walks are
stratified by the two rows' decisions, so any number of them adds up to the gap exactly. The
intervals allow for the sample of walks and for the table's size, and take the two groups as given.
"""

from typing import Annotated, Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, show
from fairbench.core.intervals import difference_interval
from fairbench.core.messages import Parameter, bare
from fairbench.core.pacing import Pacer
from fairbench.core.ranges import Count, Seconds, Seed
from fairbench.core.run import Run, long_call, report
from fairbench.core.settings import checked
from fairbench.core.wording import percent
from fairbench.group.counting import Decisions, decide, favored_by
from fairbench.group.gap_result import GapExplanation
from fairbench.group.metrics import compared_groups, share
from fairbench.group.result import position_of
from fairbench.models.adapter import Model, table_for
from fairbench.models.confirmation import check_steady
from fairbench.models.structure.forms import Floats, Mask, Positions
from fairbench.tables.columns import Column, frame_of
from fairbench.tables.dataset import Dataset, check_dataset, roles_of
from fairbench.tables.groups import Grouping

_FIRST_WALKS = 32  # fewer give no intervals
_MOST_CELLS = 2**22  # in the inputs of the walks that are under way


@long_call("causes")
@checked
def explain_gap(
    model: Any,
    data: Dataset,
    *,
    between: Any = None,
    min_rows: Annotated[int | None, Count(1)] = None,
    walks: Annotated[int, Count(100, 1_000_000)] = 10_000,
    max_seconds: Seconds = 60,
    seed: Seed = 0,
) -> GapExplanation:
    """Split the gap between two groups' rates of the favorable label among the columns.

    A column has a part in the gap if it differs between the groups and the model acts on that.
    The parts are Shapley values, and add up to the gap in the table's rows exactly.

    Args:
        model: a fitted model or a function.
        data: the table. For the groups of one of its attributes, pass `data.with_protected(name)`.
        between: two groups; the gap is the first one's rate minus the second's. By default the
            groups with the highest and the lowest rate.
        min_rows: smaller groups are not chosen; see `verify`.
        walks: the size of the sample. Each asks the model about fewer inputs than it has columns.
        max_seconds: a time limit.
        seed: for the sample.

    Returns:
        The `gap`, and the columns' `contributions` with 95% intervals. After a time-out, Stop or
        Ctrl-C they rest on the walks so far, and have wider intervals.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("ricci")
        >>> result = fb.explain_gap(fb.train(data, "dt"), data, between=("W", "B"))
        >>> round(result.gap, 2), result.contributions["column"].tolist()[:2]
        (0.27, ['Written', 'Oral'])
    """
    run = Run(max_seconds)
    check_dataset(data)
    if model is None:
        raise InputError(
            "Splitting a gap takes a model to ask. For recorded decisions, compare people who are "
            "alike in some columns, with ",
            Parameter("controls", python="fb.verify(None, data, controls=[...])"),
            ".",
        )
    data = table_for(model, data)
    adapted, grouping = Model(model, data), run.insist(lambda: Grouping.of(data))
    named = None if between is None else _named(between, grouping.keys)
    counting = run.share(0.5)  # if that is too short for all rows, the gap is that of a sample
    decisions = decide(adapted, data, counting)
    run.stopped_by, run.failure = counting.stopped_by, counting.failure
    rows, favored = grouping.count(decisions.decided), grouping.count(decisions.favored)
    too_few = rows[named].min() == 0 if named else compared_groups(rows, min_rows).sum() < 2
    if run.stopped_by and too_few:
        limit = bare("max_queries" if run.stopped_by == "queries" else "max_seconds")
        raise run.failure or InputError(
            "The work ended before two groups had a rate. Raise ", limit, "."
        )
    groups = named or _extremes(favored, rows, min_rows)
    members = [np.flatnonzero(decisions.decided & (grouping.member == group)) for group in groups]
    walker = _Walker(adapted, data, decisions, members, walks, np.random.default_rng(seed))
    if run.stopped_by in (None, "time", "queries"):
        with run.until_failed():
            if decisions.repeatable:
                walker.walk(run)
            check_steady(adapted, data)
    settings = adapted.settings() | roles_of(data, decisions.favorable)
    settings |= {"between": between, "min_rows": min_rows, "walks": walks}

    def result() -> GapExplanation:
        (k1, k2), (n1, n2) = favored[groups], rows[groups]
        rates = {"rows": rows[groups], "favored": favored[groups], "rate": [k1 / n1, k2 / n2]}
        lower, upper = difference_interval(k1, n1, k2, n2)
        return GapExplanation(
            rates=pd.DataFrame(rates, index=grouping.keys[groups]),
            gap=float(k1 / n1 - k2 / n2),
            gap_bounds=(float(lower), float(upper)),
            contributions=walker.contributions(),
            walks=walker.done,
            guarantee="estimated",
            stopped_by=run.stopped_by or "done",
            settings=settings | {"max_seconds": max_seconds},
            seed=seed,
            data_hash=data.hash,
            notes=(*decisions.notes, *walker.notes(), *data.notes, *adapted.notes),
            seconds=run.seconds,
        )

    return run.finish(result)


def _named(between: Any, keys: pd.Index) -> list[int]:
    if not isinstance(between, list | tuple) or len(between) != 2:
        raise InputError(bare("between"), f" must be a list of two groups, not {show(between)}.")
    first, second = (position_of(group, keys) for group in between)
    if first == second:
        raise InputError(bare("between"), " names one group twice. Name two different ones.")
    return [first, second]


def _extremes(favored: Positions, rows: Positions, min_rows: int | None) -> list[int]:
    """The compared groups with the highest and with the lowest rate."""
    compared = np.flatnonzero(compared_groups(rows, min_rows))
    if len(compared) < 2:
        advice = (" Lower ", bare("min_rows"), ".") if len(rows) > 1 else ()
        raise InputError("There are not two groups to compare.", *advice)
    order = compared[np.argsort(share(favored, rows)[compared], kind="stable")]
    return [int(order[-1]), int(order[0])]


class _Walker:
    """Walks from rows of the second group, the starts, to rows of the first, the ends.

    A walk's credits add up to its end's decision minus its start's. Each of those four cases is
    sampled by itself and weighted by its share of all pairs of rows, so that any number of walks
    adds up to the gap.

    Attributes:
        done: the number of walks that are finished.
    """

    def __init__(
        self,
        model: Model,
        data: Dataset,
        decisions: Decisions,
        members: list[Positions],
        walks: int,
        rng: np.random.Generator,
    ) -> None:
        self._model, self._space, self._decisions, self._rng = model, data.space, decisions, rng
        self._sizes = [len(rows) for rows in members]
        features, columns = data.features, data.space.columns
        self._names = features.columns
        # Each of the table's columns with the rows as its levels, and the attribute that it holds.
        self._parts = [
            (Column(part, features[part], False), place)
            for place, column in enumerate(columns)
            for part in column.parts
        ]
        self._is_read = np.array([not set(c.parts).isdisjoint(model.columns) for c in columns])
        self._ends, self._starts, self._cases, self._shares = self._pairs(members, walks)
        self._credits: list[Floats] = []
        self.done = 0
        self._joint_walks = 0  # in which several columns moved in one step

    def _pairs(
        self, members: list[Positions], walks: int
    ) -> tuple[Positions, Positions, Positions, Floats]:
        """The walks' ends, starts and cases, in which each row comes up about equally often."""
        favored, rng = self._decisions.favored, self._rng
        ends, starts = ([rows[favored[rows]], rows[~favored[rows]]] for rows in members)
        cases = [(end, start) for end in ends for start in starts if len(end) and len(start)]
        shares = np.array([len(end) * len(start) for end, start in cases]) / np.prod(self._sizes)
        counts = 1 + np.diff(np.rint(shares.cumsum() * (walks - len(cases))), prepend=0).astype(int)

        def drawn(rows: Positions, count: int) -> Positions:
            return rng.permutation(np.resize(rng.permutation(rows), count))

        # Any first few walks hold every case, and then each in proportion.
        order = np.argsort(np.concatenate([np.arange(count) / count for count in counts]))
        end, start = (
            np.concatenate(list(map(drawn, side, counts))) for side in zip(*cases, strict=True)
        )
        return end[order], start[order], np.repeat(np.arange(len(cases)), counts)[order], shares

    def walk(self, run: Run) -> None:
        """Take the walks, a batch at a time. Raises `Stopped`, and keeps the finished ones."""
        pacer, width = Pacer(run, len(self._names), first=256), len(self._is_read)
        most = max(_MOST_CELLS // (width * len(self._names)), 1)
        while self.done < len(self._ends):
            run.check()
            report("causes", self.done / len(self._ends))
            batch = slice(self.done, self.done + min(max(pacer.rows // width, 1), most))
            credits = self._credit(self._ends[batch], self._starts[batch], pacer, run)
            self._credits.append(credits)
            self.done += len(credits)

    def _credit(self, ends: Positions, starts: Positions, pacer: Pacer, run: Run) -> Floats:
        """What each column adds to the decision in each walk, shape (walks, columns)."""
        steps, width = self._steps(ends, starts), len(self._is_read)
        matters = self._differ(ends, starts) & self._is_read
        moving = np.zeros((len(ends), width + 1))  # how many such columns move in each step
        np.add.at(moving, (np.nonzero(matters)[0], steps[matters]), 1)
        walk, step = np.nonzero(moving)
        is_first, is_last = np.diff(walk, prepend=-1) > 0, np.diff(walk, append=len(ends)) > 0
        after = self._decisions.favored[ends[walk]].astype(float)
        asked = walk[~is_last]
        inputs = self._mixed(ends[asked], starts[asked], steps[asked] <= step[~is_last, None])
        after[~is_last] = favored_by(self._model, inputs, self._decisions.favorable, pacer, run)
        before = np.where(is_first, self._decisions.favored[starts[walk]], np.roll(after, 1))
        self._joint_walks += len(np.unique(walk[moving[walk, step] > 1]))
        by_step = np.zeros_like(moving)
        by_step[walk, step] = (after - before) / moving[walk, step]
        return np.asarray(np.take_along_axis(by_step, steps, axis=1) * matters)

    def _steps(self, ends: Positions, starts: Positions) -> Positions:
        """The step in which each column moves, shape (walks, columns).

        A column whose move would give an invalid input waits, and moves with a later one.
        """
        width = len(self._is_read)
        turns = self._rng.random((len(ends), width)).argsort(axis=1)
        if self._space.valid is None:
            return turns
        steps = np.full_like(turns, width)
        for step in range(width):
            due, moved = turns == step, steps < width
            alone, together = (
                self._space.allows(self._mixed(ends, starts, columns))[:, None]
                for columns in (moved | due, turns <= step)
            )
            steps[np.where(alone, due, together & (turns <= step) & ~moved)] = step
        return steps

    def _differ(self, ends: Positions, starts: Positions) -> Mask:
        differ = np.zeros((len(ends), len(self._is_read)), dtype=bool)
        for part, place in self._parts:
            codes = pd.factorize(part.levels.take(np.concatenate([ends, starts])))[0]
            differ[:, place] |= codes[: len(ends)] != codes[len(ends) :]
        return differ

    def _mixed(self, ends: Positions, starts: Positions, moved: Mask) -> pd.DataFrame:
        """Inputs with the end's values in the columns that have `moved`, and else the start's."""
        arrays: dict[Any, Any] = {}
        for part, place in self._parts:
            arrays |= part.decode(np.where(moved[:, place], ends, starts))
        return frame_of(arrays, self._names)

    def contributions(self) -> pd.DataFrame:
        """`GapExplanation.contributions`."""
        names, done = self._space.names, self.done
        mean = margin = np.full(len(names), np.nan)
        if done >= _FIRST_WALKS:
            credits, cases = np.concatenate(self._credits)[:done], self._cases[:done]
            weights = (self._shares / np.bincount(cases))[cases]
            mean = weights @ credits
            margin = self._margin(credits, weights, cases) * self._is_read
        table = pd.DataFrame({"column": pd.Series(names, dtype=object), "contribution": mean})
        table["lower"], table["upper"] = mean - margin, mean + margin
        table["protected"] = np.isin(np.arange(len(names)), self._space.protected)
        table["read"] = self._is_read
        order = np.lexsort([~self._is_read, -np.abs(mean)])
        return table.take(order).reset_index(drop=True)

    def _margin(self, credits: Floats, weights: Floats, cases: Positions) -> Floats:
        """Half a 95% interval, which allows both for the sample of walks and for that of rows.

        Walks that share a row are correlated, so the variance within the cases is clustered by
        their ends and by their starts (Cameron, Gelbach and Miller, "Robust Inference with Multiway
        Clustering"). The cases' shares vary with the rows alone.
        """
        from scipy.special import stdtrit

        def sums(values: Floats, by: Any) -> Floats:
            return np.asarray(pd.DataFrame(values).groupby(by).sum())

        weighted = weights[:, None] * credits
        within = weighted - (sums(weighted, cases) / np.bincount(cases)[:, None])[cases]
        variance = alone = (within**2).sum(axis=0)
        for all_rows, size in zip((self._ends, self._starts), self._sizes, strict=True):
            rows = all_rows[: len(cases)]
            shared = np.maximum((sums(within, rows) ** 2).sum(axis=0) - alone, 0)
            shares, parts = (sums(v, self._decisions.favored[rows]) for v in (weights, weighted))
            between = (shares * (parts / shares - parts.sum(axis=0)) ** 2).sum(axis=0)
            # One more row, unlike any that were seen, allows for a column that seldom decides.
            unseen = 1 / min(size, len(cases)) ** 2
            variance = variance + (size * shared + between) / max(size - 1, 1) + unseen
        return np.asarray(stdtrit(max(min(self._sizes) - 1, 1), 0.975) * np.sqrt(variance))

    def notes(self) -> list[str]:
        if not self._joint_walks or not self.done:
            return []
        return [
            f"In {percent(min(self._joint_walks / self.done, 1))} of the walks, some columns could "
            "only change together, to keep the inputs valid. They share their credit equally."
        ]
