"""Formulas as people write them: `R^0.25 x, ∃ y, (x ∨ ¬y) ∧ (¬x)`, or the same on a keyboard."""

import re

from fairbench.core.errors import InputError, show
from fairbench.ssat.formula import Formula
from fairbench.ssat.sdimacs import parse

MOST_CHARACTERS = 1_000_000

_TOKEN = re.compile(r"\[[^\]\n]*\]|\d*\.\d+(?:e-?\d+)?|\d+e-\d+|\w+|\S")
_SIGNS = {"∃": "exists", "∀": "forall", "∨": "or", "|": "or", "∧": "and", "&": "and"}
_SIGNS |= dict.fromkeys("¬~!-", "not")
_WORDS = {"exists", "forall", "random", "or", "and", "not", "true", "false"}


def is_sdimacs(text: str) -> bool:
    """Whether a line of `text` is an SDIMACS header."""
    return re.search(r"(?m)^[ \t]*p[ \t]+cnf\b", text) is not None


def from_text(text: str) -> Formula:
    """The formula in SDIMACS, in `to_text`'s notation, or as `print` shows one.

    >>> from_text("random 0.25 x, exists y z, (x or not y) and (~x | z)")
    R^0.25 x, ∃ y, ∃ z,
    (x ∨ ¬y) ∧ (¬x ∨ z)
    """
    if len(text) > MOST_CHARACTERS:
        raise InputError(
            f"The formula has more than {MOST_CHARACTERS:,} characters. Save it as SDIMACS, and "
            "use ssat.read(path)."
        )
    if not text.strip():
        raise InputError("Type a formula, such as: random 0.5 x, exists y, (x or y) and (not y)")
    return parse(text) if is_sdimacs(text) else _NotationReader(text).formula()


def to_text(formula: Formula) -> str:
    """The formula in keyboard words, or in SDIMACS where a name could not be read back."""
    names = {q.variable: formula.names.get(q.variable, f"x{q.variable}") for q in formula.prefix}
    odd = (n for n in names.values() if not n or "]" in n or not n.isprintable() or n[0] == "~")
    if next(odd, None) is not None or len(set(names.values())) < len(names):
        return formula.to_sdimacs()

    def spelled(literal: int) -> str:
        name = names[abs(literal)]
        return ("not " if literal < 0 else "") + (name if _is_name(name) else f"[{name}]")

    prefix = [
        f"{q.kind}{'' if q.probability is None else f' {q.probability!r}'} {spelled(q.variable)}"
        for q in formula.prefix
    ]
    clauses = [f"({' or '.join(map(spelled, c))})" if c else "false" for c in formula.clauses]
    parts = (_joined(prefix, ",") + ",") if prefix else "", _joined(clauses or ["true"], " and")
    return "\n".join(filter(None, parts))


def _joined(parts: list[str], separator: str) -> str:
    return (separator + (" " if sum(map(len, parts)) < 70 else "\n")).join(parts)


def _is_name(token: str) -> bool:
    return bool(re.fullmatch(r"[^\W\d]\w*", token)) and token not in _WORDS


class _NotationReader:
    """Recursive descent over the tokens: quantifiers first, then clauses joined by "and"."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._matches = list(_TOKEN.finditer(text))
        self._tokens = [_SIGNS.get(match[0], match[0]) for match in self._matches] + ["", ""]
        self._at = 0

    def formula(self) -> Formula:
        prefix = []
        while (how := self._quantifier()) is not None:
            names = [self._name()]
            while not self._take(",", ":", ";") and self._at_name():
                names.append(self._name())
            prefix.append((how, names))
        clauses = self._clauses()
        known = {name for _, names in prefix for name in names}
        for name in (literal.removeprefix("~") for clause in clauses for literal in clause):
            if name not in known:
                raise InputError(
                    f"{show(name)} has no quantifier. Before the clauses, write one of: exists "
                    f"{name}, forall {name}, random 0.5 {name}. End the quantifiers with a comma."
                )
        return Formula(prefix, clauses)

    def _quantifier(self) -> str | float | None:
        if kind := self._take("exists", "forall"):
            return kind
        if not self._at_coin():
            return None
        self._at += 1
        self._take("^")
        if not re.fullmatch(r"[0-9]*\.?[0-9]+(e-?[0-9]+)?", self._tokens[self._at]):
            raise self._expected("a probability, as in: random 0.5 x")
        self._at += 1
        return float(self._tokens[self._at - 1])

    def _clauses(self) -> list[list[str]]:
        clauses: list[list[str]] = []
        while True:
            if self._take("false"):
                clauses.append([])
            elif self._take("("):
                clauses.append([self._literal()])
                while self._take("or"):
                    clauses[-1].append(self._literal())
                if not self._take(")"):
                    raise self._expected("“or”, or a closing parenthesis")
            elif not self._take("true"):
                clauses.append([self._literal()])
            if not self._tokens[self._at]:
                return clauses
            if not self._take("and"):
                raise self._expected("“and” between clauses, with each “or” inside parentheses")

    def _literal(self) -> str:
        return ("~" if self._take("not") else "") + self._name()

    def _name(self) -> str:
        token = self._tokens[self._at]
        if not self._at_name():
            raise self._expected("a variable's name")
        self._at += 1
        return token[1:-1] if token[0] == "[" else token

    def _at_coin(self) -> bool:
        token, after = self._tokens[self._at : self._at + 2]
        return token == "random" or (token == "R" and bool(re.match(r"[\^.\d]", after)))

    def _at_name(self) -> bool:
        token = self._tokens[self._at]
        return (_is_name(token) and not self._at_coin()) or (len(token) > 2 and token[0] == "[")

    def _take(self, *wanted: str) -> str | None:
        if (token := self._tokens[self._at]) not in wanted:
            return None
        self._at += 1
        return token

    def _expected(self, what: str) -> InputError:
        if self._at >= len(self._matches):
            return InputError(f"The formula ends where it needs {what}.")
        match = self._matches[self._at]
        line = self._text.count("\n", 0, match.start()) + 1
        return InputError(f"Line {line} has {show(match[0])} where it needs {what}.")
