"""Justicia's two approaches: a formula for each group, or formulas that pick the extreme groups.

The slides' plain and conditioned encodings differ only in the coins' probabilities, which are the
population's: "pooled" or "independent". Two things differ from the slides. A test that a group
always passes or always fails is settled as the formula is written, in place of ∃A and unit clauses.
And learning takes each group's own probabilities, by letting the selectors choose among coins.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fairbench.core.errors import InputError
from fairbench.core.messages import Message, Parameter, bare
from fairbench.core.ranges import Count
from fairbench.core.run import StoppedBy, report
from fairbench.core.settings import Settings, setting
from fairbench.core.wording import percent, plural
from fairbench.group.justicia.builder import Builder
from fairbench.group.justicia.coarse import coarsened
from fairbench.group.justicia.linear import FINEST, Inequality
from fairbench.group.justicia.rules import RuleEncoding
from fairbench.group.justicia.trees import TreeEncoding
from fairbench.group.populations import INDEPENDENT
from fairbench.group.task import EXACT, RateBounds, Task
from fairbench.models.structure.forms import Boxes, Clauses, Floats, WeightedSum
from fairbench.ssat.formula import Formula, Kind
from fairbench.ssat.search import BranchAndBound

_WIDTH = 0.005
_KEPT_CLAUSES = 1_000_000


Encoding = TreeEncoding | RuleEncoding | WeightedSum

# The three tasks of one call share a tree's paths, which go when the call's boxes do.
_TREES: WeakKeyDictionary[Boxes, TreeEncoding] = WeakKeyDictionary()


@dataclass(frozen=True, kw_only=True)
class _Justicia(Settings):
    populations: ClassVar[tuple[str, ...]] = INDEPENDENT

    bins: int | None = setting(
        None,
        "Verify a coarse copy of a linear model, as the original does with 4 bins a column",
        Count(1, 1000),
    )
    scale: int = setting(30, "With bins: that copy's largest whole weight", Count(1, 1_000_000))

    def __call__(self, task: Task) -> RateBounds:
        model, columns = task.subject.structure, task.subject.columns
        if isinstance(model, Boxes):
            if model not in _TREES:
                _TREES[model] = TreeEncoding(model, columns)
            return self._bounds(task, _TREES[model])
        if isinstance(model, Clauses):
            return self._bounds(task, RuleEncoding(model, columns))
        if self.bins is None:
            return self._bounds(task, model)
        if (codes := task.subject.codes) is None:
            advice = " are fitted to a table's rows. Leave them out, or pass "
            pooled = Parameter("population", "'pooled'")
            raise InputError(bare("bins"), advice, pooled, " or 'independent'.")
        copy = coarsened(model, columns, codes, self.bins, self.scale)
        agreement = float(np.mean(copy.decide(codes) == model.decide(codes)))
        note = (
            "These rates are not your model's, but those of a copy with "
            f"{plural(self.bins, 'bin')} a column and whole weights up to {self.scale}. The two "
            f"agree on {percent(agreement)} of the table's rows."
        )
        bounds = self._bounds(replace(task, width=task.width or EXACT), copy)
        return replace(bounds, guarantee="none", agreement=agreement, notes=(note, *bounds.notes))

    def _bounds(self, task: Task, encoding: Encoding) -> RateBounds:
        return _refined(task, [_Query(task, encoding, [g]) for g in range(len(task.keys))])


@dataclass(frozen=True, kw_only=True)
class Enumeration(_Justicia):
    """A method for `verify`, Justicia's first: each group's rate from an SSAT formula of its own.

    With `bins`, each equal-width bin weighs its rows' mean, and weights are truncated toward zero.
    The bins are fitted to the verified table, a tie is favorable, and a column falls in exactly one
    bin, so the rates are not the original's digit for digit. Trees and rules need no bins.

    Example:
        >>> import fairbench as fb
        >>> data, method = fb.load("ricci"), fb.Enumeration(bins=4)
        >>> result = fb.verify(fb.train(data, "lr"), data, population="pooled", method=method)
        >>> result.guarantee, result.agreement > 0.8
        ('none', True)
    """


@dataclass(frozen=True, kw_only=True)
class Learning(_Justicia):
    """A method for `verify`, Justicia's second: ∃ picks the most favored group, and ∀ the least.

    Example:
        >>> import fairbench as fb
        >>> data, method = fb.load("ricci"), fb.Learning()
        >>> result = fb.verify(fb.train(data, "dt"), data, population="independent", method=method)
        >>> result.most_favored, result.least_favored
        ('W', 'B')
    """

    def _bounds(self, task: Task, encoding: Encoding) -> RateBounds:
        groups = np.flatnonzero(task.compared).tolist()
        if len(groups) < 2:
            return super()._bounds(task, encoding)
        return replace(_refined(task, [_Query(task, encoding, groups)]), extremes_only=True)


class _GroupRate(NamedTuple):
    """Bounds on a formula's value, a group whose rate lies within them, and the formulas."""

    lower: float
    upper: float
    group: int
    formulas: tuple[Formula, ...] = ()


class _Query:
    """One group's rate; or the highest and the lowest rate of several groups.

    Attributes:
        rates: that one, or those two, as far as they are known.
    """

    def __init__(self, task: Task, encoding: Encoding, groups: Sequence[int]) -> None:
        self._task, self._encoding, self._groups = task, encoding, groups
        self._kinds: list[Kind] = ["exists", "forall"] if len(groups) > 1 else ["exists"]
        self.rates = [_GroupRate(0.0, 1.0, group) for group in groups[:2]]
        self._solved = False
        self._digits = 0  # of a linear model's weights, in the latest formulas
        self._finest = False  # whether more digits would not help, or cannot be afforded
        self._exact = False  # whether enough of them can be afforded for the bounds to meet

    @property
    def width(self) -> float:
        return max(rate.upper - rate.lower for rate in self.rates)

    @property
    def clauses(self) -> int:
        """The size of the formulas that are kept. The ∃ and the ∀ one share their clauses."""
        return sum(len(formula.clauses) for formula in self.rates[0].formulas)

    def is_open(self, width: float) -> bool:
        """Whether solving again could help. A rate that can be exact is open until it is."""
        least = EXACT / 1000 if self._exact else width
        return not self._solved or (not self._finest and self.width > least)

    def solve(self, width: float) -> StoppedBy | None:
        """Write and solve the formulas, and say what ended that early, if anything did."""
        stopped_by: StoppedBy | None = None
        solved: dict[Kind, list[_GroupRate]] = {kind: [] for kind in self._kinds}
        for builder in self._written(width):
            earlier = None
            for kind in self._kinds:
                formula = builder.formula(kind)
                search = BranchAndBound(formula, self._task.run, stopped_by=stopped_by)
                if earlier:
                    search.inherit(earlier)
                lower, upper, selectors = search.solve()
                earlier, stopped_by = search, search.stopped_by
                group = self._groups[builder.selected(selectors)]
                solved[kind].append(_GroupRate(lower, upper, group, (formula,)))
        rates = []
        for kind, sides in solved.items():
            # ∃'s choice reaches the lower bound, and ∀'s stays under the upper one.
            group = sides[0 if kind == "exists" else -1].group
            lower, upper = sorted((sides[0].lower, sides[-1].upper))
            rates.append(_GroupRate(lower, upper, group, tuple(s.formulas[0] for s in sides)))
        if not (stopped_by and self._solved):  # finished, coarser bounds beat unfinished ones
            self.rates = rates if len(rates) == 1 else self._extremes(*rates)
        self._solved = True
        return stopped_by

    def _written(self, width: float) -> list[Builder]:
        """The formula of a tree or a rule. A linear model has one for each bound.

        After a first try, those have enough digits to get near `width`.
        """
        keys, encoding = self._task.keys[self._groups], self._encoding
        marginals = [self._task.network(group).marginals for group in self._groups]
        if not isinstance(encoding, WeightedSum):
            self._finest = True
            encoding.write(builder := Builder(keys), marginals)
            return [builder]
        columns = self._task.subject.columns
        sides = [Inequality(encoding, columns, marginals, upper=upper) for upper in (False, True)]
        first, last = map(min, zip(*(side.digits() for side in sides), strict=True))
        if not self._solved:
            self._digits, self._exact = first, last == FINEST
        elif self._exact:
            self._digits = last
        else:  # each digit about halves the width
            self._digits = min(self._digits + math.ceil(math.log2(self.width / width)), last)
        self._finest = self._digits >= last
        builders = [Builder(keys), Builder(keys)]
        for side, builder in zip(sides, builders, strict=True):
            side.write(builder, self._digits)
        return builders

    def _extremes(self, most: _GroupRate, least: _GroupRate) -> list[_GroupRate]:
        """The extremes as two different groups. All rates lie from least.lower to most.upper."""
        most = most._replace(lower=max(most.lower, least.lower))
        least = least._replace(upper=min(least.upper, most.upper))
        if most.group == least.group:
            other = next(group for group in self._groups if group != least.group)
            most = most._replace(lower=least.lower, group=other)
        # Rounding may have crossed bounds that meet.
        return [rate._replace(lower=min(rate[:2]), upper=max(rate[:2])) for rate in (most, least)]


def _refined(task: Task, queries: Sequence[_Query]) -> RateBounds:
    """Solve all queries, and again with finer weights while the width or the verdict needs it."""
    wanted = width = max(task.width or _WIDTH, task.reached)
    stopped_by: StoppedBy | None = None
    room = _KEPT_CLAUSES if task.given == "everyone" else 0
    with task.run.until_stopped():
        while not stopped_by:
            pending = [query for query in queries if query.is_open(width)]
            if not pending:
                if task.width or width <= EXACT or task.decided(*_gathered(task, queries)):
                    break
                width /= 8
            for done, query in enumerate(pending):
                report("verifying", done / len(pending))
                task.run.check()
                room += query.clauses
                if stopped_by := query.solve(width):
                    break
                if query.clauses > room:
                    query.rates = [rate._replace(formulas=()) for rate in query.rates]
                room -= query.clauses
    stopped_by = stopped_by or task.stopped_by
    lower, upper = _gathered(task, queries)
    notes = []
    if stopped_by == "done" and max(query.width for query in queries) > max(wanted, EXACT):
        cause = f"Bounds of width {wanted:g} would take too large a formula. "
        notes.append(Message(cause, Parameter("method", "'auto'"), " gets closer."))
    formulas = {rate.group: rate.formulas for q in queries for rate in q.rates if rate.formulas}
    return RateBounds(
        lower=lower,
        upper=upper,
        stopped_by=stopped_by,
        notes=tuple(notes),
        formulas=formulas if task.given == "everyone" else {},
    )


def _gathered(task: Task, queries: Sequence[_Query]) -> tuple[Floats, Floats]:
    """The bounds by group, with NaN for those that no query has picked."""
    lower, upper = np.full((2, len(task.keys)), np.nan)
    for query in queries:
        for rate in query.rates:
            lower[rate.group], upper[rate.group] = rate.lower, rate.upper
    return lower, upper
