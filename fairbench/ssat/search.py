"""The search: the four-line semantics, with what makes it fast.

It branches, propagates, splits into components and caches them, as the solver SharpSSAT does.
Each node is also told the window of values that can still matter to its ancestors, and gives up
once its bounds leave it, as alpha-beta search does in games of
chance. Every node returns bounds, so an early end needs no treatment of its own.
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
    Clauses,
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
_SWEEP_CLAUSES = 64
_LARGE = 400
_ROUNDING = 1e-12
_NARROW = 10
_CONFLICTS = 2000  # between two looks at the clock


class Value(NamedTuple):
    """Bounds on a probability.

    `choice` holds literals of the leading block, in nested lists. For ∃ they reach at least
    `lower`; for ∀, at most `upper`.
    """

    lower: float
    upper: float
    choice: Any = ()


_UNKNOWN = Value(0.0, 1.0)

# A step yields the steps that it would call, and is sent their values: the stack is a list.
Step = Generator["Step", Value, Value]


class Cache:
    """Components' bounds in two generations, the older of which is dropped to make room."""

    def __init__(self) -> None:
        self._new: dict[Clauses, Value] = {}
        self._old: dict[Clauses, Value] = {}
        self._bytes = 0

    def get(self, clauses: Clauses) -> Value | None:
        return self._new.get(clauses) or (self._old.get(clauses) if self._old else None)

    def put(self, clauses: Clauses, value: Value) -> None:
        # An upper estimate: entries share most of their clauses.
        self._bytes += 400 + 100 * len(clauses) + 60 * sum(map(len, clauses))
        if self._bytes > CACHE_BYTES / 2:
            self._old, self._new, self._bytes = self._new, {}, 0
        self._new[clauses] = value

    def forget(self, last: int) -> None:
        """Drop the components that hold a variable up to `last`."""
        outer = frozenset(range(-last, last + 1))
        self._old, self._new = (
            {key: value for key, value in own.items() if all(map(outer.isdisjoint, key))}
            for own in (self._old, self._new)
        )


class Search:
    """One run on one formula. Progress is reported under the name `stage`, if there is one."""

    def __init__(
        self,
        formula: Formula,
        clock: Run,
        stage: str | None = None,
        stopped_by: StoppedBy | None = None,
    ) -> None:
        self.formula, self.clock = formula, clock
        self.prefix = Prefix(formula)
        self.stage, self.stopped_by = stage, stopped_by
        self.nodes = 0
        self._cache = Cache()
        self._sweeper = Sweeper(self.prefix)
        self._sweep_credit = 3
        self._held = 0

    def inherit(self, earlier: "Search") -> None:
        """Reuse the work on a formula that differs only in its leading block's quantifier."""
        self._cache, self._sweeper = earlier._cache, earlier._sweeper
        self._cache.forget(max(self.prefix.leading, earlier.prefix.leading))

    def run(self) -> Value:
        """The formula's value. Its bounds meet, up to rounding, unless the run was stopped."""
        stack = [self._root()]
        value: Any = None
        while stack:
            try:
                while stack:
                    try:
                        stack.append(stack[-1].send(value))
                        value = None
                    except StopIteration as finished:
                        stack.pop()
                        value = finished.value
            except KeyboardInterrupt:
                # Whatever the top step was doing, 0 and 1 bound it, and the one below awaits it.
                self.stopped_by, value = "user", _UNKNOWN
                del stack[-1:]
        return Value(*value)

    def bounds(self, value: Value) -> tuple[float, float]:
        """The run's bounds, as one number where rounding alone parts them."""
        lower, upper = min(value.lower, 1.0), min(value.upper, 1.0)
        return (upper if upper - lower <= _ROUNDING * upper else lower), upper

    def assignment(self, value: Value) -> dict[int, bool]:
        """The leading block's values, by the formula's numbers. Those that are free are false."""
        true, nested = set(), [value.choice]
        while nested:
            for item in nested.pop():
                if isinstance(item, int):
                    true.add(item)
                else:
                    nested.append(item)
        return {self.prefix.original[v]: v in true for v in range(1, self.prefix.leading + 1)}

    @cached_property
    def _in_order(self) -> bool:
        return narrow(self.formula, _NARROW)

    def _ended(self) -> bool:
        self.stopped_by = self.stopped_by or self.clock.ended()
        return self.stopped_by is not None

    def _root(self) -> Step:
        certain = {literal for literal, p in self.prefix.weight.items() if p == 0}
        clauses = self.prefix.renumbered(self.formula)
        return (yield self._given(clauses, {-literal for literal in certain}, -1, 2, True))

    def _given(
        self, clauses: Sequence[Clause], true: set[int], floor: float, ceiling: float, sweep: bool
    ) -> Step:
        """The value once the literals `true` are set: a product over the components left."""
        if self.stopped_by:
            return Value(0.0, 1.0, self._leading(true))
        upper, literals, clauses = simplify(self.prefix, clauses, true)
        lower, choice, parts = upper, self._leading(literals), components(clauses)
        for part in parts:
            if upper <= floor or not upper:
                return Value(0.0, upper, choice)
            # The parts still to come may be worth anything from 0 to 1.
            own_floor = floor / upper
            own_ceiling = ceiling / lower if part is parts[-1] and lower else 2
            value = self._cache.get(part)
            if value is None or (
                value.lower < value.upper and value.upper > own_floor and value.lower < own_ceiling
            ):
                if value is not None:  # met before: settle it, so that it is searched only twice
                    own_floor, own_ceiling = -1, 2
                value = yield self._component(part, own_floor, own_ceiling, sweep)
            lower, upper = lower * value.lower, upper * value.upper
            if value.choice:
                choice.append(value.choice)
        return Value(lower, upper, choice)

    def _leading(self, literals: Any) -> list[Any]:
        last = self.prefix.leading
        return [literal for literal in literals if -last <= literal <= last] if last else []

    def _component(self, clauses: Clauses, floor: float, ceiling: float, sweep: bool) -> Step:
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
            branch = {"random": self._mean, "exists": self._best, "forall": self._worst}[kind]
            del counts  # a deep search would hold one for each level
            self._held += len(clauses)
            if self._held > MOST_HELD:
                self.stopped_by = self.stopped_by or "stall"
            value = yield from branch(clauses, literal, floor, ceiling, sweep)
            self._held -= len(clauses)
        self._cache.put(clauses, value)
        return value

    def _branching(self, clauses: Clauses, counts: Counter[int], end: int) -> int:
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
        tied = sorted(v for v, own in score.items() if own == best)
        # In a long chain, the middle variable halves it.
        variable = tied[len(tied) // 2 if len(clauses) >= _LARGE else 0]
        return variable if get(variable, 0) >= get(-variable, 0) else -variable

    def _best(self, clauses: Clauses, x: int, floor: float, ceiling: float, sweep: bool) -> Step:
        one = yield self._given(clauses, {x}, floor, ceiling, sweep)
        if one.lower >= min(ceiling, 1):
            return Value(one.lower, 1.0, one.choice)
        other = yield self._given(clauses, {-x}, max(floor, one.lower), ceiling, sweep)
        best = other if other.lower > one.lower else one
        return Value(best.lower, max(one.upper, other.upper), best.choice)

    def _worst(self, clauses: Clauses, x: int, floor: float, ceiling: float, sweep: bool) -> Step:
        one = yield self._given(clauses, {-x}, floor, ceiling, sweep)
        if one.upper <= max(floor, 0):
            return Value(0.0, one.upper, one.choice)
        other = yield self._given(clauses, {x}, floor, min(ceiling, one.upper), sweep)
        worst = other if other.upper < one.upper else one
        return Value(min(one.lower, other.lower), worst.upper, worst.choice)

    def _mean(self, clauses: Clauses, x: int, floor: float, ceiling: float, sweep: bool) -> Step:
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

    def _summed(self, clauses: Clauses) -> Value | None:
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

    def _swept(self, clauses: Clauses) -> Value | None:
        """The value by a sweep, which is given up on a formula where it mostly fails."""
        if self._sweep_credit <= 0:
            return None
        value = self._sweeper.count(clauses, self._ended)
        self._sweep_credit += -1 if value is None else 1
        return None if value is None else Value(value, value)

    def _satisfiable(self, clauses: Clauses) -> Value:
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
