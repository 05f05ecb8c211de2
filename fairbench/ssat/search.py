"""The solver's search: depth-first over the prefix, with bounds.

The semantics is that a formula's value is the maximum (∃), the minimum (∀) or the weighted mean
(R) over its first variable's two values. The search branches so, and like the solver SharpSSAT it
propagates, splits into components and caches them. Each node is also given the window from `floor`
to `ceiling` of values that can still matter to its ancestors, and gives up once its bounds leave
it, as alpha-beta search does in games of chance. Every node returns bounds, so after an early end
the open nodes just combine what they have.
"""

import math
from collections import Counter
from collections.abc import Generator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from fairbench.core.run import Run, StoppedBy, report
from fairbench.ssat.clauses import (
    Clause,
    ClauseSet,
    Prefix,
    components,
    exclusive,
    narrow,
    resolved,
    simplify,
)
from fairbench.ssat.formula import Formula
from fairbench.ssat.sweep import Sweeper

CACHE_BYTES = 2**30
MOST_HELD = 2**26  # clauses, summed over the open branches

_SAT_CLAUSES = 8  # fewer are quicker to search than to hand over
_SWEEP_CLAUSES = 64  # likewise
_LARGE = 400  # clauses, from which branching aims to halve a component
_NARROW = 10  # variables across a cut, up to which branching keeps the formula's order
_ROUNDING = 1e-12
_CONFLICTS = 2000  # between two looks at the clock


class Value(NamedTuple):
    """Bounds on a probability.

    `choice` holds literals of the leading block, in nested lists. For ∃ they reach at least
    `lower`; for ∀, at most `upper`.
    """

    lower: float
    upper: float
    choice: Any = ()


class Solution(NamedTuple):
    """Bounds on a formula's value, equal where rounding alone would part them.

    `assignment` has the leading block's values by the formula's numbers; false where either does.
    """

    lower: float
    upper: float
    assignment: dict[int, bool]


_UNKNOWN = Value(0.0, 1.0)

# A step yields the steps that it would call, and is sent their values. The stack is then a list,
# which no recursion limit bounds.
Step = Generator["Step", Value, Value]


class ComponentCache:
    """Components' bounds in two generations, the older of which is dropped to make room."""

    def __init__(self) -> None:
        self._new: dict[ClauseSet, Value] = {}
        self._old: dict[ClauseSet, Value] = {}
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._new) + len(self._old)

    def get(self, clauses: ClauseSet) -> Value | None:
        return self._new.get(clauses) or (self._old.get(clauses) if self._old else None)

    def put(self, clauses: ClauseSet, value: Value) -> None:
        # An upper estimate: entries share most of their clauses.
        self._bytes += 400 + 100 * len(clauses) + 60 * sum(map(len, clauses))
        if self._bytes > CACHE_BYTES / 2:
            self._old, self._new, self._bytes = self._new, {}, 0
        self._new[clauses] = value

    def forget(self, last: int) -> None:
        """Drop the components that hold a variable up to `last`."""
        outer = frozenset(range(-last, last + 1))
        self._old, self._new = (
            {key: value for key, value in entries.items() if all(map(outer.isdisjoint, key))}
            for entries in (self._old, self._new)
        )


class BranchAndBound:
    """One search of one formula.

    Args:
        stage: the name under which to report progress, if any.
        stopped_by: why an earlier search ended, if this one is to end at once too.

    Attributes:
        stopped_by: why it ended early. "stall" is its memory limit, which does not end the run.
    """

    def __init__(
        self,
        formula: Formula,
        run: Run,
        stage: str | None = None,
        stopped_by: StoppedBy | None = None,
    ) -> None:
        self.formula, self.run = formula, run
        self.prefix = Prefix(formula)
        self.stage, self.stopped_by = stage, stopped_by
        self.nodes = 0
        self.cache, self.sweeper = ComponentCache(), Sweeper(self.prefix)
        self._sweep_credit = 3
        self._held = 0

    def inherit(self, earlier: "BranchAndBound") -> None:
        """Reuse the work on a formula that differs only in its leading block's quantifier."""
        self.cache, self.sweeper = earlier.cache, earlier.sweeper
        self.cache.forget(max(self.prefix.leading, earlier.prefix.leading))

    def solve(self) -> Solution:
        """Search until the bounds meet, or until the run ends."""
        stack = [self._root()]
        value: Any = None
        while stack:
            with self.run.until_stopped():
                while stack:
                    try:
                        stack.append(stack[-1].send(value))
                        value = None
                    except StopIteration as finished:
                        value = finished.value
                        stack.pop()
            if stack:
                # Ctrl-C broke the top step. 0 and 1 bound it, and the step below awaits that.
                self.stopped_by, value = self.run.stopped_by, _UNKNOWN
                stack.pop()
        return self.run.insist(lambda: self._solution(value))

    def _solution(self, value: Value) -> Solution:
        lower, upper = min(value.lower, 1.0), min(value.upper, 1.0)
        true, nested = set(), [value.choice]
        while nested:
            for item in nested.pop():
                if isinstance(item, int):
                    true.add(item)
                else:
                    nested.append(item)
        chosen = {self.prefix.original[v]: v in true for v in range(1, self.prefix.leading + 1)}
        return Solution(upper if upper - lower <= _ROUNDING * upper else lower, upper, chosen)

    @cached_property
    def _in_order(self) -> bool:
        return narrow(self.formula, _NARROW)

    def _ended(self) -> bool:
        self.stopped_by = self.stopped_by or self.run.ended()
        return self.stopped_by is not None

    def _root(self) -> Step:
        impossible = {literal for literal, p in self.prefix.weight.items() if p == 0}
        clauses = self.prefix.renumbered(self.formula)
        # From -1 to 2 is a window that no value leaves.
        return (yield self._given(clauses, {-literal for literal in impossible}, -1, 2, True))

    def _given(
        self, clauses: Sequence[Clause], true: set[int], floor: float, ceiling: float, sweep: bool
    ) -> Step:
        """The value once the literals `true` are set: a product over the components left.

        `sweep` is whether a sweep is worth trying, which it is not below one that failed.
        """
        if self.stopped_by:
            return Value(0.0, 1.0, self._leading(true))
        upper, literals, clauses = simplify(self.prefix, clauses, true)
        lower, choice, parts = upper, self._leading(literals), components(clauses)
        for part in parts:
            if upper <= floor or not upper:
                return Value(0.0, upper, choice)
            # The parts still to come may be worth anything from 0 to 1.
            part_floor = floor / upper
            part_ceiling = ceiling / lower if part is parts[-1] and lower else 2
            value = self.cache.get(part)
            if value is None or (
                value.lower < value.upper
                and value.upper > part_floor
                and value.lower < part_ceiling
            ):
                if value is not None:  # met before: settle it, so that it is searched only twice
                    part_floor, part_ceiling = -1, 2
                value = yield self._component(part, part_floor, part_ceiling, sweep)
            lower, upper = lower * value.lower, upper * value.upper
            if value.choice:
                choice.append(value.choice)
        return Value(lower, upper, choice)

    def _leading(self, literals: Any) -> list[Any]:
        last = self.prefix.leading
        return [literal for literal in literals if -last <= literal <= last] if last else []

    def _component(self, clauses: ClauseSet, floor: float, ceiling: float, sweep: bool) -> Step:
        """Bounds that meet, unless they show the value to be outside `floor` to `ceiling`."""
        self.nodes += 1
        if self._ended():
            return _UNKNOWN
        if self.stage and not self.nodes % 1024:
            report(self.stage, None, nodes=self.nodes)
        prefix = self.prefix
        counts = Counter(chain.from_iterable(clauses))
        first = min(map(abs, counts))
        kind, end = prefix.kind[first], prefix.block_end[first]
        value = None
        # Shortcuts for components that are all R, all ∃, or R before ∃.
        if kind == "random" and counts.keys() <= prefix.weight.keys():
            value = self._summed(clauses) if exclusive(clauses, counts) else None
        elif len(clauses) >= _SAT_CLAUSES and prefix.existential.issuperset(counts):
            value = self._satisfiable(clauses)
        elif kind == "random" and end + 1 == prefix.innermost:
            if sweep and len(clauses) >= _SWEEP_CLAUSES and max(counts) > end:
                value, sweep = self._swept(clauses), False
            if (
                value is None
                and (shorter := resolved(clauses, counts, prefix.innermost)) is not None
            ):
                value = yield self._given(shorter, set(), floor, ceiling, sweep)
        if value is None and kind == "exists" and floor > 0:
            # No choice in this block does better than the clauses that it cannot touch.
            later = [c for c in clauses if min(map(abs, c)) > end]
            if later:
                bound = yield self._given(later, set(), floor, 2, sweep)
                if bound.upper <= floor:
                    value = Value(0.0, bound.upper)
        if value is None:
            literal = self._branching(clauses, counts, end)
            branch = {"random": self._mean, "exists": self._max, "forall": self._min}[kind]
            del counts  # a deep search would hold one for each level
            self._held += len(clauses)
            if self._held > MOST_HELD:
                self.stopped_by = self.stopped_by or "stall"
            value = yield from branch(clauses, literal, floor, ceiling, sweep)
            self._held -= len(clauses)
        self.cache.put(clauses, value)
        return value

    def _branching(self, clauses: ClauseSet, counts: Counter[int], end: int) -> int:
        """The outermost block's busiest variable, as the literal that satisfies more clauses.

        A narrow formula, such as a plan's steps, goes in its own order: few states arise there.
        """
        if len(clauses) < _LARGE and self._in_order:
            return min(map(abs, counts))
        for clause in clauses:
            if len(clause) == 2:
                for literal in clause:
                    counts[literal] += 1
        get = counts.get
        score = {v: get(v, 0) + get(-v, 0) for v in map(abs, counts) if v <= end}
        best = max(score.values())
        tied = sorted(v for v, points in score.items() if points == best)
        # In a long chain, the middle variable halves it.
        variable = tied[len(tied) // 2 if len(clauses) >= _LARGE else 0]
        return variable if get(variable, 0) >= get(-variable, 0) else -variable

    def _max(self, clauses: ClauseSet, x: int, floor: float, ceiling: float, sweep: bool) -> Step:
        one = yield self._given(clauses, {x}, floor, ceiling, sweep)
        if one.lower >= min(ceiling, 1):
            return Value(one.lower, 1.0, one.choice)
        other = yield self._given(clauses, {-x}, max(floor, one.lower), ceiling, sweep)
        best = other if other.lower > one.lower else one
        return Value(best.lower, max(one.upper, other.upper), best.choice)

    def _min(self, clauses: ClauseSet, x: int, floor: float, ceiling: float, sweep: bool) -> Step:
        one = yield self._given(clauses, {-x}, floor, ceiling, sweep)
        if one.upper <= max(floor, 0):
            return Value(0.0, one.upper, one.choice)
        other = yield self._given(clauses, {x}, floor, min(ceiling, one.upper), sweep)
        worst = other if other.upper < one.upper else one
        return Value(min(one.lower, other.lower), worst.upper, worst.choice)

    def _mean(self, clauses: ClauseSet, x: int, floor: float, ceiling: float, sweep: bool) -> Step:
        weight = self.prefix.weight
        x = x if weight[x] >= weight[-x] else -x
        p, q = weight[x], weight[-x]
        one = yield self._given(clauses, {x}, (floor - q) / p, ceiling / p, sweep)
        lower, upper = p * one.lower, p * one.upper
        other = _UNKNOWN
        if upper + q > floor and lower < ceiling:
            other = yield self._given(
                clauses, {-x}, (floor - upper) / q, (ceiling - lower) / q, sweep
            )
        return Value(lower + q * other.lower, upper + q * other.upper)

    def _summed(self, clauses: ClauseSet) -> Value | None:
        """The value of exclusive clauses on random variables, whose chances of failing add up."""
        weight = self.prefix.weight
        if len(clauses) == 1:
            value = 0.0
            for literal in clauses[0]:
                value += (1 - value) * weight[literal]
            return Value(value, value)
        value = 1 - math.fsum([math.prod([weight[-x] for x in clause]) for clause in clauses])
        # A small difference would have lost its digits, so that case is left to branching.
        return Value(value, value) if value > 1e-3 else None

    def _swept(self, clauses: ClauseSet) -> Value | None:
        """The value by a sweep, which is given up on a formula where it mostly fails."""
        if self._sweep_credit <= 0:
            return None
        value = self.sweeper.count(clauses, self._ended)
        self._sweep_credit += -1 if value is None else 1
        return None if value is None else Value(value, value)

    def _satisfiable(self, clauses: ClauseSet) -> Value:
        """Clauses on ∃ variables alone are plain SAT."""
        from pysat.solvers import Glucose4

        variables = sorted(set(map(abs, chain.from_iterable(clauses))))
        dense = {sign * v: sign * n for n, v in enumerate(variables, 1) for sign in (1, -1)}
        with Glucose4(bootstrap_with=[[dense[x] for x in c] for c in clauses]) as solver:
            while not self._ended():
                solver.conf_budget(_CONFLICTS)
                # Expecting an interrupt keeps PySAT from taking over Ctrl-C, and frees the GIL.
                found = solver.solve_limited(expect_interrupt=True)
                if found:
                    true = (variables[n - 1] for n in solver.get_model() if n > 0)
                    return Value(1.0, 1.0, self._leading(true))
                if found is not None:
                    return Value(0.0, 0.0)
        return _UNKNOWN
