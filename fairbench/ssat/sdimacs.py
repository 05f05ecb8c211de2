"""Reading SDIMACS: DIMACS CNF with a prefix, the format of other SSAT solvers.

c name 1 "rain"     a comment; this form names a variable
p cnf 2 1           the highest variable, and the number of clauses
r 0.25 1 0          random variables, each true with this probability
e 2 0               existential ones; `a` for universal ones
1 -2 0              a clause

Blocks may share a line, and a line of % ends the file.
"""

import io
import itertools
import json
import os
import re
from collections.abc import Iterable

from fairbench.core.errors import InputError, show
from fairbench.core.paths import user_path
from fairbench.core.run import long_call
from fairbench.core.wording import plural
from fairbench.ssat.formula import (
    EMPTY_CLAUSE_COMMENT,
    MOST_LITERALS,
    MOST_VARIABLE,
    Formula,
    Kind,
    Literals,
    Quantifier,
    never_true,
    too_large,
)

MOST_BYTES = 256 * 2**20

_KINDS: dict[str, Kind] = {"e": "exists", "a": "forall", "r": "random"}
_NAME = re.compile(r'c name ([0-9]{1,10}) ("(?:[^"\\\0-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*")')
_JOINED = re.compile(r"(?<=\s0)(?=[ear]\s)")
_WHOLE = re.compile(r"[-+]?[0-9]{1,18}")
_DECIMAL = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_HEADER = "'p cnf VARIABLES CLAUSES'"


@long_call("reading the formula")
def read(path: str | os.PathLike[str]) -> Formula:
    """Read a formula from an SDIMACS file.

    Args:
        path: the file, of up to 256 MiB.

    Returns:
        The formula. A malformed file is refused with its line and the cause.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = Formula([(0.25, "rain")], [["~rain"]]).to_sdimacs(f"{folder}/f.sdimacs")
        ...     read(f"{folder}/f.sdimacs")
        R^0.25 rain,
        (¬rain)
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"read takes a file's path, not a {type(path).__name__}.")
    if isinstance(path, str) and "\n" in path:
        raise InputError("read takes a file's path. For SDIMACS text, use ssat.parse(text).")
    try:
        file = user_path(path)
        if file.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is larger than the limit of {MOST_BYTES >> 20} MiB.")
        with file.open(encoding="utf-8-sig", errors="replace") as lines:
            return _SdimacsReader(f"{path}, line").formula(lines)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def parse(text: str) -> Formula:
    r"""Read a formula from SDIMACS text.

    Args:
        text: the header, the prefix and the clauses.

    Returns:
        The formula. Malformed text is refused with its line and the cause.

    Example:
        >>> parse("p cnf 2 1\nr 0.25 1 0\ne 2 0\n1 -2 0")
        R^0.25 x1, ∃ x2,
        (x1 ∨ ¬x2)
    """
    if not isinstance(text, str):
        raise InputError(f"parse takes text, not a {type(text).__name__}. For a file, use read.")
    return _SdimacsReader("Line").formula(io.StringIO(text, newline=None))


class _SdimacsReader:
    """One pass over the lines. The header's counts are checked, and allocate nothing."""

    def __init__(self, place: str) -> None:
        self.place, self.line = place, 1
        self.header: tuple[int, int, int] | None = None  # variables, clauses, line
        self.prefix: list[Quantifier] = []
        self.quantified_on: dict[int, int] = {}
        self.names: dict[int, str] = {}
        self.named: set[str] = set()
        self.clauses: list[Literals] = []
        self.unfinished: list[int] = []
        self.size = 0
        self.had_empty_clause = False

    def formula(self, lines: Iterable[str]) -> Formula:
        for number, line in enumerate(map(str.strip, lines), 1):
            if line == "%":  # how SATLIB's files end
                break
            if line:
                self.line = number
                self._take(line)
        if self.header is None:
            raise self._error(f"there is no header. Start with {_HEADER}.")
        if self.unfinished:
            raise self._error("the last clause does not end with 0. Is the file cut short?")
        _, claimed, self.line = self.header
        if len(self.clauses) != claimed:
            raise self._error(
                f"the header announces {plural(claimed, 'clause')}, and {len(self.clauses):,} "
                "followed. Correct the header, or fetch the whole file."
            )
        if self.had_empty_clause:
            self._restore_empty_clauses()
        return Formula.unchecked(self.prefix, self.clauses, self.names)

    def _restore_empty_clauses(self) -> None:
        """Undo what `to_sdimacs` wrote for them. With either form, the value is 0."""
        false = self.prefix[-2].variable if len(self.prefix) > 1 else 0
        prefix, clauses = never_true(false)
        if (self.prefix[-2:], self.clauses[-2:]) == (prefix, clauses) and (false,) in self.clauses:
            del self.prefix[-2:]
            self.clauses = [() if clause == (false,) else clause for clause in self.clauses[:-2]]

    def _take(self, line: str) -> None:
        if line.startswith("c"):
            self.had_empty_clause |= line == EMPTY_CLAUSE_COMMENT
            if match := _NAME.fullmatch(line):
                self._name(int(match[1]), json.loads(match[2]))
            return
        # The public Tiger benchmarks start a block right after the 0 that ends another.
        first, *rest = words = (_JOINED.sub(" ", line) if line[0] in _KINDS else line).split()
        if first == "p":
            self._header(rest)
        elif self.header is None:
            raise self._error(f"expected the header {_HEADER}, and found {_brief(line)}.")
        elif first in _KINDS:
            starts = [place for place, word in enumerate(words) if word in _KINDS]
            for start, end in itertools.pairwise([*starts, len(words)]):
                self._block(_KINDS[words[start]], words[start + 1 : end])
        elif first == "t":
            raise self._error("threshold quantifiers are not supported. Use only r, e and a.")
        else:
            for literal in self._literals(words):
                if literal:
                    self.unfinished.append(literal)
                else:
                    self.clauses.append(tuple(self.unfinished))
                    self.unfinished.clear()

    def _name(self, variable: int, name: str) -> None:
        if variable in self.names or name in self.named:
            raise self._error(f"variable {variable} or {_brief(name)} was named before. Keep one.")
        self.names[variable] = name
        self.named.add(name)

    def _header(self, words: list[str]) -> None:
        if self.header is not None:
            raise self._error(f"a second header, after that on line {self.header[2]}. Keep one.")
        counts = [int(word) for word in words[1:] if _WHOLE.fullmatch(word)]
        if words[:1] != ["cnf"] or len(words) != 3 or len(counts) != 2 or min(counts) < 0:
            raise self._error(f"the header must be {_HEADER}, with two whole numbers.")
        if counts[1] > MOST_LITERALS:
            raise self._error(f"{counts[1]:,} clauses are past the limit of {MOST_LITERALS:,}.")
        self.header = counts[0], counts[1], self.line

    def _block(self, kind: Kind, words: list[str]) -> None:
        if self.clauses or self.unfinished:
            raise self._error("a quantifier after a clause. Move it above the first clause.")
        probability = None
        if kind == "random":
            text, *words = words or [""]
            if not _DECIMAL.fullmatch(text) or (probability := float(text)) > 1:
                raise self._error(f"'r' needs a probability from 0 to 1, not {_brief(text)}.")
        *variables, last = self._literals(words) or [1]
        if last:
            raise self._error("a quantifier's line must end with 0.")
        if probability is not None and not variables:
            raise self._error("'r' needs a probability and then variables, as in 'r 0.5 1 2 0'.")
        for variable in variables:
            if variable <= 0:
                raise self._error(f"a quantifier takes variables from 1, not {variable}.")
            if variable in self.quantified_on:
                first = self.quantified_on[variable]
                raise self._error(f"variable {variable} was quantified on line {first}. Keep one.")
            self.quantified_on[variable] = self.line
            self.prefix.append(Quantifier(kind, variable, probability))

    def _literals(self, words: list[str]) -> list[int]:
        assert self.header is not None
        if wrong := next(itertools.filterfalse(_WHOLE.fullmatch, words), None):
            raise self._error(f"expected a variable's number, and found {_brief(wrong)}.")
        literals = list(map(int, words))
        self.size += len(literals) - literals.count(0)
        if self.size > MOST_LITERALS:
            raise too_large()
        highest = max(map(abs, literals), default=0)
        if highest > MOST_VARIABLE:
            raise self._error(f"variable {highest} is past the limit of {MOST_VARIABLE:,}.")
        if highest > self.header[0]:
            raise self._error(
                f"variable {highest} is above the {self.header[0]:,} that the header announces. "
                "Correct one of them."
            )
        return literals

    def _error(self, cause: str) -> InputError:
        return InputError(f"{self.place} {self.line}: {cause}")


def _brief(text: str) -> str:
    return show(text if len(text) <= 40 else text[:40] + "…")
