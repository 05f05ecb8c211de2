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

from fairbench.core.errors import InputError, check_count
from fairbench.core.run import StoppedBy, report
from fairbench.core.settings import setting
from fairbench.core.wording import percent, plural
from fairbench.group.justicia.builder import Builder
from fairbench.group.justicia.coarse import coarsened
from fairbench.group.justicia.linear import FINEST, Inequality
from fairbench.group.justicia.rules import RuleEncoding
from fairbench.group.justicia.trees import TreeEncoding
from fairbench.group.task import EXACT, Bounds, Task
from fairbench.models.structure.forms import Boxes, Clauses, Floats, WeightedSum
from fairbench.ssat.formula import Formula, Kind
from fairbench.ssat.search import Search

_WIDTH = 0.005
_KEPT_CLAUSES = 1_000_000


Encoding = TreeEncoding | RuleEncoding | WeightedSum

# The three tasks of one call share a tree's paths, which go when the call's boxes do.
_TREES: WeakKeyDictionary[Boxes, TreeEncoding] = WeakKeyDictionary()


@dataclass(frozen=True, kw_only=True)
class _Justicia:
    populations: ClassVar[tuple[str, ...]] = ("pooled", "independent", "stated")

    bins: int | None = setting(
        None, "Verify a coarse copy of a linear model, as the original does with 4 bins a column."
    )
    scale: int = setting(30, "With bins: the largest of that copy's whole weights.")

    def __post_init__(self) -> None:
        if self.bins is not None:
            check_count("bins", self.bins, 1, 1000)
        check_count("scale", self.scale, 1, 1_000_000)

    def __call__(self, task: Task) -> Bounds:
        model, columns, rows = task.subject.structure, task.subject.columns, task.subject.rows
        if isinstance(model, Boxes):
            if model not in _TREES:
                _TREES[model] = TreeEncoding(model, columns)
            return self._bounds(task, _TREES[model])
        if isinstance(model, Clauses):
            return self._bounds(task, RuleEncoding(model, columns))
        if self.bins is None:
            return self._bounds(task, model)
        if rows is None:
            raise InputError(
                "bins are fitted to a table's rows. Leave them out, or pass population='pooled' "
                "or 'independent'."
            )
        copy = coarsened(model, columns, rows, self.bins, self.scale)
        agreement = float(np.mean(copy.decide(rows) == model.decide(rows)))
        note = (
            "These rates are not your model's, but those of a copy with "
            f"{plural(self.bins, 'bin')} a column and whole weights up to {self.scale}. The two "
            f"agree on {percent(agreement)} of the table's rows."
        )
        bounds = self._bounds(replace(task, width=task.width or EXACT), copy)
        return replace(bounds, guarantee="none", agreement=agreement, notes=(note, *bounds.notes))

    def _bounds(self, task: Task, encoding: Encoding) -> Bounds:
        return _refined(task, [_Question(task, encoding, [g]) for g in range(len(task.keys))])


@dataclass(frozen=True, kw_only=True)
class Enumeration(_Justicia):
    """Justicia's first approach: each group's rate from a formula of its own."""


@dataclass(frozen=True, kw_only=True)
class Learning(_Justicia):
    """Justicia's second approach: ∃ picks the most favored group, and ∀ the least favored."""

    def _bounds(self, task: Task, encoding: Encoding) -> Bounds:
        groups = np.flatnonzero(task.compared).tolist()
        if len(groups) < 2:
            return super()._bounds(task, encoding)
        return replace(_refined(task, [_Question(task, encoding, groups)]), extremes_only=True)


class _Answer(NamedTuple):
    """Bounds on the value, a group whose rate lies within them, and the two bounds' formulas."""

    lower: float
    upper: float
    group: int
    formulas: tuple[Formula, ...] = ()


class _Question:
    """One group's rate, or the highest and the lowest rate of several groups."""

    def __init__(self, task: Task, encoding: Encoding, groups: Sequence[int]) -> None:
        self._task, self._encoding, self._groups = task, encoding, groups
        self._kinds: list[Kind] = ["exists", "forall"] if len(groups) > 1 else ["exists"]
        self._digits: int | None = None
        self.answers = [_Answer(0.0, 1.0, group) for group in groups[:2]]
        self._asked = self._final = self._exact = False

    @property
    def width(self) -> float:
        return max(answer.upper - answer.lower for answer in self.answers)

    def is_open(self, width: float) -> bool:
        """Whether asking again could help. What can be had exactly is, whatever the width."""
        least = EXACT / 1000 if self._exact else width
        return not self._asked or (not self._final and self.width > least)

    def ask(self, width: float) -> StoppedBy | None:
        """Write and solve the formulas; if asked before, finely enough to get near `width`."""
        stopped_by: StoppedBy | None = None
        solved: dict[Kind, list[_Answer]] = {kind: [] for kind in self._kinds}
        for builder in self._written(width):
            earlier = None
            for kind in self._kinds:
                search = Search(builder.formula(kind), self._task.clock, stopped_by=stopped_by)
                if earlier:
                    search.inherit(earlier)
                value, earlier = search.run(), search
                stopped_by = search.stopped_by
                group = self._groups[builder.selected(search.assignment(value))]
                solved[kind].append(_Answer(*search.bounds(value), group, (search.formula,)))
        answers = []
        for kind, sides in solved.items():
            # ∃'s choice reaches the lower bound, and ∀'s stays under the upper one.
            group = sides[0 if kind == "exists" else -1].group
            lower, upper = sorted((sides[0].lower, sides[-1].upper))
            answers.append(_Answer(lower, upper, group, tuple(own.formulas[0] for own in sides)))
        if not (stopped_by and self._asked):
            self.answers = answers if len(answers) == 1 else self._apart(*answers)
        self._asked = True
        return stopped_by

    def _written(self, width: float) -> list[Builder]:
        """The formula of a tree or a rule; for a linear model, one for each bound."""
        keys, encoding = self._task.keys[self._groups], self._encoding
        marginals = [self._task.people(group).marginals for group in self._groups]
        if not isinstance(encoding, WeightedSum):
            self._final = True
            encoding.write(builder := Builder(keys), marginals)
            return [builder]
        columns = self._task.subject.columns
        sides = [Inequality(encoding, columns, marginals, upper=upper) for upper in (False, True)]
        first, last = map(min, zip(*(side.digits() for side in sides), strict=True))
        if self._digits is None:
            self._digits, self._exact = first, last == FINEST
        elif self._exact:
            self._digits = last
        else:  # each digit about halves the width
            self._digits = min(self._digits + math.ceil(math.log2(self.width / width)), last)
        self._final = self._digits >= last
        builders = [Builder(keys), Builder(keys)]
        for side, builder in zip(sides, builders, strict=True):
            side.write(builder, self._digits)
        return builders

    def _apart(self, most: _Answer, least: _Answer) -> list[_Answer]:
        """The extremes as two different groups. All rates lie from least.lower to most.upper."""
        most = most._replace(lower=max(most.lower, least.lower))
        least = least._replace(upper=min(least.upper, most.upper))
        if most.group == least.group:
            other = next(group for group in self._groups if group != least.group)
            most = most._replace(lower=least.lower, group=other)
        return [
            answer._replace(lower=min(answer[:2]), upper=max(answer[:2]))
            for answer in (most, least)
        ]


def _refined(task: Task, questions: Sequence[_Question]) -> Bounds:
    """Ask all questions, and again with finer weights while the width or the verdict needs it."""
    wanted = width = max(task.width or _WIDTH, task.reached or 0)
    stopped_by: StoppedBy | None = None
    room = _KEPT_CLAUSES if task.given == "everyone" else 0
    try:
        while not stopped_by:
            pending = [q for q in questions if q.is_open(width)]
            if not pending:
                lower, upper = _gathered(task, questions)
                known = replace(task, compared=task.compared & ~np.isnan(lower))
                if task.width or width <= EXACT or known.decided(lower, upper):
                    break
                width /= 8
            for done, question in enumerate(pending):
                report("verifying", done / len(pending))
                room += _clauses(question)
                if stopped_by := task.clock.ended() or question.ask(width):
                    break
                if _clauses(question) > room:
                    question.answers = [own._replace(formulas=()) for own in question.answers]
                room -= _clauses(question)
    except KeyboardInterrupt:
        stopped_by = "user"
    lower, upper = _gathered(task, questions)
    notes = []
    if not stopped_by and max(q.width for q in questions) > max(wanted, EXACT):
        notes.append(
            f"Bounds of width {wanted:g} would take too large a formula. method='auto' gets closer."
        )
    formulas = {own.group: own.formulas for q in questions for own in q.answers if own.formulas}
    return Bounds(
        lower=lower,
        upper=upper,
        stopped_by=stopped_by or "done",
        notes=tuple(notes),
        formulas=formulas if task.given == "everyone" else {},
    )


def _clauses(question: _Question) -> int:
    return sum(len(formula.clauses) for formula in question.answers[0].formulas)


def _gathered(task: Task, questions: Sequence[_Question]) -> tuple[Floats, Floats]:
    lower, upper = np.full((2, len(task.keys)), np.nan)
    for question in questions:
        for answer in question.answers:
            lower[answer.group], upper[answer.group] = answer.lower, answer.upper
    return lower, upper
