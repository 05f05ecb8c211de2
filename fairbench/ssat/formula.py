"""A stochastic SAT formula: a prefix of quantifiers, and clauses."""

import hashlib
import itertools
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, NamedTuple, Self, cast

import numpy as np

from fairbench.core.blocks import Block
from fairbench.core.errors import InputError, show, unknown
from fairbench.core.messages import Parameter, bare
from fairbench.core.paths import write_text
from fairbench.core.ranges import Number
from fairbench.core.render import as_html, as_text
from fairbench.core.wording import plural

Kind = Literal["exists", "forall", "random"]
Literals = tuple[int, ...]  # a clause as written: variables by number, negative if negated

MOST_LITERALS = 10_000_000
MOST_VARIABLE = 2**31 - 1
SIGNS = {"exists": "∃", "forall": "∀", "random": "R"}
EMPTY_CLAUSE_COMMENT = "c false: the last two variables and clauses stand in for an empty clause"

_PROBABILITY = Number(0, 1)
_SHOWN = 40
_LINE = 98


class Quantifier(NamedTuple):
    """How one variable gets its value. `probability`, of being true, is for random ones."""

    kind: Kind
    variable: int
    probability: float | None = None


@dataclass(frozen=True, init=False, repr=False)
class Formula:
    """Quantified variables, outermost first, and a conjunction of clauses over them.

    A variable is a name or, throughout, a number from 1. It is negated as "~name" or -number.

    Args:
        prefix: pairs of a quantifier and one variable or a list of them. The quantifier is
            "exists" (maximize), "forall" (minimize), or the probability of being true.
        clauses: lists of literals, at least one of each list to be true.
        names: names for numbered variables.

    Attributes:
        prefix: one `Quantifier` for each variable. Names are numbered in this order.
        clauses: tuples of the variables' numbers, negative where negated.
        names: the variables' names, by number.
        free: numbered variables that only the clauses mention. As in QDIMACS, they are
            existential and outermost, and `prefix` starts with them.

    Example:
        >>> Formula([(0.25, "x"), ("exists", ["y", "z"])], [["x", "~y"], ["~x", "y", "z"], ["~x"]])
        R^0.25 x, ∃ y, ∃ z,
        (x ∨ ¬y) ∧ (¬x ∨ y ∨ z) ∧ (¬x)
    """

    prefix: tuple[Quantifier, ...]
    clauses: tuple[Literals, ...]
    names: Mapping[int, str]
    free: tuple[int, ...]

    def __init__(
        self,
        prefix: Iterable[tuple[str | float, Any]],
        clauses: Iterable[Iterable[int | str]],
        names: Mapping[int, str] | None = None,
    ) -> None:
        entries = list(_entries(prefix))
        numbers = {v: n for n, (_, v, _) in enumerate(entries, 1) if isinstance(v, str)}
        if numbers and (names or not all(isinstance(v, str) for _, v, _ in entries)):
            raise InputError(
                "Variables are either all names, or all numbers with optional ",
                Parameter("names"),
                ".",
            )
        if negated := [name for name in numbers if name.startswith("~")]:
            raise InputError(f"{show(negated[0])} reads as a negation. Drop the ~ in the prefix.")
        quantifiers = [Quantifier(kind, numbers.get(v) or _number(v), p) for kind, v, p in entries]
        names = {n: name for name, n in numbers.items()} if numbers else _checked_names(names)
        by_name = {name: n for n, name in names.items()}
        numbered = _numbered(clauses, by_name, only_names=bool(numbers))
        vars(self).update(_fields(quantifiers, numbered, names))

    @classmethod
    def unchecked(
        cls, prefix: Iterable[Quantifier], clauses: Iterable[Literals], names: Mapping[int, str]
    ) -> Self:
        """A formula of parts that are known to be valid, without the cost of checking them."""
        formula = cls.__new__(cls)
        vars(formula).update(_fields(list(prefix), tuple(clauses), names))
        return formula

    def with_probabilities(self, probabilities: Mapping[Any, float]) -> Self:
        """A copy in which some random variables have other probabilities.

        Args:
            probabilities: the new ones, by each variable's name or number.

        Example:
            >>> Formula([(0.25, "x")], [["x"]]).with_probabilities({"x": 0.5})
            R^0.5 x,
            (x)
        """
        random = [q.variable for q in self.prefix if q.kind == "random"]
        known: dict[Any, int] = {self.names.get(v, v): v for v in random}
        numbers = known | {v: v for v in random}
        changed = {}
        for variable, probability in probabilities.items():
            if variable not in numbers:
                raise unknown("random variable", variable, known)
            _PROBABILITY.check(f"The probability of {show(variable)}", probability)
            changed[numbers[variable]] = float(probability)
        prefix = (
            q._replace(probability=changed.get(q.variable, q.probability))
            for q in self.prefix[len(self.free) :]
        )
        return self.unchecked(prefix, self.clauses, self.names)

    def to_sdimacs(self, path: str | os.PathLike[str] | None = None) -> str:
        """The formula as SDIMACS.

        Args:
            path: a file to write it to as well.

        Returns:
            ASCII text that reads back to the same variables, names, probabilities and clauses.

        Example:
            >>> Formula([(0.25, 1), ("exists", 2)], [[1, -2]]).to_sdimacs().splitlines()
            ['p cnf 2 1', 'r 0.25 1 0', 'e 2 0', '1 -2 0']
        """
        lines = [f"c name {number} {json.dumps(name)}" for number, name in self.names.items()]
        highest = max((q.variable for q in self.prefix), default=0)
        prefix, clauses = list(self.prefix), list(self.clauses)
        if not all(clauses):
            added, forcing = never_true(highest + 1)
            prefix, clauses = prefix + added, [c or (highest + 1,) for c in clauses] + forcing
            highest += len(added)
            lines.append(EMPTY_CLAUSE_COMMENT)
        lines.append(f"p cnf {highest} {len(clauses)}")
        for (kind, p), block in itertools.groupby(prefix, lambda q: (q.kind, q.probability)):
            start = {"exists": "e", "forall": "a"}.get(kind)
            start = start or f"r {np.format_float_positional(p or 0.0, trim='0')}"
            lines.append(" ".join([start, *(str(q.variable) for q in block), "0"]))
        lines += (" ".join(map(str, (*clause, 0))) for clause in clauses)
        text = "\n".join(lines) + "\n"
        if path is not None:
            write_text(path, text)
        return text

    def __hash__(self) -> int:
        return hash((self.prefix, self.clauses))

    def __str__(self) -> str:
        """The whole formula. `repr` and a notebook show the start of a long one."""
        return as_text(self.blocks(None)).replace("\n\n", "\n")

    def __repr__(self) -> str:
        return as_text(self.blocks(_SHOWN)).replace("\n\n", "\n")

    def _repr_html_(self) -> str:
        return as_html(self.blocks(_SHOWN))

    def blocks(self, most: int | None) -> list[Block]:
        """The lines that are shown, with up to `most` variables, clauses and literals in each."""

        def cut(parts: Iterable[str], count: int, noun: str) -> list[str]:
            rest = [f"… ({plural(count - most, f'more {noun}')})"] if most and count > most else []
            return [*itertools.islice(parts, most), *rest]

        def clause(literals: Literals) -> str:
            spelled = cut(map(self.spelled, literals), len(literals), "literal")
            return f"({' ∨ '.join(spelled)})" if literals else "false"

        def quantified(q: Quantifier) -> str:
            power = "" if q.probability is None else f"^{probability_text(q.probability, 4)}"
            return f"{SIGNS[q.kind]}{power} {self.spelled(q.variable)}"

        prefix = cut(map(quantified, self.prefix), len(self.prefix), "variable")
        *clauses, last = cut(map(clause, self.clauses), len(self.clauses), "clause") or ["true"]
        return [*_lines(f"{q}," for q in prefix), *_lines([*(f"{c} ∧" for c in clauses), last])]

    def spelled(self, literal: int) -> str:
        """A literal as it is printed: "¬x", or "[a b]" for a name that is no identifier."""
        name = self.names.get(abs(literal), f"x{abs(literal)}")
        return ("¬" if literal < 0 else "") + (name if name.isidentifier() else f"[{name}]")

    def fingerprint(self) -> str:
        """A hash of the prefix and the clauses that is the same in every process."""
        return hashlib.sha256(repr((self.prefix, self.clauses)).encode()).hexdigest()[:16]


def _fields(
    prefix: list[Quantifier], clauses: tuple[Literals, ...], names: Mapping[int, str]
) -> dict[str, Any]:
    """A formula's attributes, with the free variables put in front of the prefix."""
    used = set(map(abs, set(itertools.chain.from_iterable(clauses))))
    free = tuple(sorted(used.difference(q.variable for q in prefix)))
    whole = (*(Quantifier("exists", variable) for variable in free), *prefix)
    names = {q.variable: names[q.variable] for q in whole if q.variable in names}
    return {"prefix": whole, "clauses": clauses, "names": names, "free": free}


def never_true(variable: int) -> tuple[list[Quantifier], list[Literals]]:
    """A prefix and clauses, over `variable` and the next one, that force `variable` to be false.

    It stands in for an empty clause, on which SharpSSAT aborts, as it may on opposite units.
    """
    other = variable + 1
    prefix = [Quantifier("exists", variable), Quantifier("exists", other)]
    return prefix, [(-variable, other), (-variable, -other)]


def check_formula(formula: Any) -> None:
    """Refuse anything but a Formula."""
    if not isinstance(formula, Formula):
        raise InputError(
            f"Expected a Formula, not a {type(formula).__name__}. Get one from ssat.read(path), "
            "ssat.parse(text) or ssat.Formula(prefix, clauses)."
        )


def too_large() -> InputError:
    """The error for a formula past the limit."""
    return InputError(
        f"The formula has more than {MOST_LITERALS:,} literals, which is the limit. "
        "Solve a smaller one."
    )


def _lines(parts: Iterable[str]) -> list[str]:
    """Lines that break between parts. A clause too long for one breaks between literals."""
    lines: list[str] = []
    for part in parts:
        if lines and len(lines[-1]) + len(part) < _LINE:
            lines[-1] += f" {part}"
        elif len(part) >= _LINE and " ∨ " in part:
            first, *rest = part.split(" ∨ ")
            start, *more = _lines([first, *(f"∨ {literal}" for literal in rest)])
            lines += [start, *(f"  {line}" for line in more)]
        else:
            lines.append(part)
    return lines


def probability_text(probability: float, digits: int) -> str:
    """So many digits, unless they would make a probability look certain."""
    text = f"{probability:.{digits}g}"
    return repr(probability) if text == "1" and probability < 1 else text


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _entries(prefix: Any) -> Iterator[tuple[Kind, Any, float | None]]:
    """The user's prefix, checked, as a kind, a name or number, and a probability per variable."""
    if not _is_list(prefix):
        raise InputError(
            bare("prefix"),
            " must be a list of pairs, such as [(0.5, 'x'), ('exists', ['y', 'z'])], not "
            f"{show(prefix)}. For SDIMACS, use ssat.parse(text) or ssat.read(path).",
        )
    seen = set()
    for entry in prefix:
        if isinstance(entry, Quantifier):
            entry = (entry.probability if entry.kind == "random" else entry.kind, entry.variable)
        if not isinstance(entry, tuple | list) or len(entry) != 2:
            raise InputError(
                f"{show(entry)} in the prefix must be a pair, such as (0.5, 'x') or "
                "('exists', ['y', 'z'])."
            )
        how, variables = entry
        if not isinstance(how, str):
            _PROBABILITY.check(f"The probability of {show(variables)}", how)
        elif how not in ("exists", "forall"):
            raise InputError(
                f"There is no quantifier {show(how)}. Use 'exists', 'forall' or a probability."
            )
        kind, probability = (how, None) if isinstance(how, str) else ("random", float(how))
        for variable in variables if _is_list(variables) else [variables]:
            if (variable if isinstance(variable, str) else _number(variable)) in seen:
                raise InputError(f"Variable {show(variable)} is quantified twice. Keep one.")
            seen.add(variable)
            yield cast(Kind, kind), variable, probability


def _number(value: Any, *, signed: bool = False) -> int:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or not 1 <= (abs(int(value)) if signed else int(value)) <= MOST_VARIABLE:
        raise InputError(
            f"{show(value)} is no {'literal' if signed else 'variable'}. Use a name, or a whole "
            f"number from 1 to {MOST_VARIABLE:,}{', negative for a negation' if signed else ''}."
        )
    return int(value)


def _checked_names(names: Any) -> dict[int, str]:
    if names is None:
        return {}
    if not isinstance(names, Mapping) or not all(isinstance(n, str) for n in names.values()):
        raise InputError(
            bare("names"), " must be a dict from numbers to text, such as {1: 'rain'}."
        )
    if len(set(names.values())) < len(names):
        raise InputError("Two variables have the same name. Rename one.")
    return {_number(number): name for number, name in names.items()}


def _numbered(
    clauses: Any, numbers: Mapping[str, int], *, only_names: bool
) -> tuple[Literals, ...]:
    def literal(value: Any) -> int:
        if not isinstance(value, str) and not only_names:
            return _number(value, signed=True)
        if isinstance(value, str) and value in numbers:
            return numbers[value]
        if isinstance(value, str) and value.startswith("~") and value[1:] in numbers:
            return -numbers[value[1:]]
        if not numbers:
            raise InputError(f"{show(value)} is not in the prefix. Quantify it there.")
        raise InputError(f"{unknown('variable', value, numbers)} Negate one as '~name'.")

    found, size = [], 0
    for clause in clauses if _is_list(clauses) else [clauses]:
        if not _is_list(clause):
            raise InputError(
                f"Each clause must be a list of literals, such as ['x', '~y'], not {show(clause)}."
            )
        found.append(tuple(map(literal, itertools.islice(clause, MOST_LITERALS + 1))))
        if (size := size + max(len(found[-1]), 1)) > MOST_LITERALS:
            raise too_large()
    return tuple(found)
