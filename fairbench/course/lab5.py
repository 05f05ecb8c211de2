"""The checks of lab 5, stochastic SAT."""

import copy
import itertools
from collections.abc import Set
from typing import Any

import numpy as np
import pandas as pd

from fairbench import ssat
from fairbench.course.checking import Function, check, close, need, number, seen, two

Clauses = list[list[str]]
Prefix = list[tuple[str | float, str]]
_EQUAL = [["x", "~y"], ["~x", "y"]]


@check
def check_substitute(substitute: Function) -> str:
    """Satisfied clauses go, false literals go, and the rest stays."""
    cases: list[tuple[Clauses, bool, Clauses, str]] = [
        ([["a", "b"], ["c"]], True, [["c"]], "A clause with a true literal is satisfied: drop it."),
        ([["~a", "b"]], True, [["b"]], "A false literal cannot help, but the rest of it can."),
        ([["~a", "b"], ["a", "c"]], False, [["c"]], "When a is false, ~a is the true literal."),
        (
            [["a"], ["b"]],
            False,
            [[], ["b"]],
            "A clause that has lost all its literals can never hold. Keep it, empty: it is how "
            "the evaluator sees that the formula is false.",
        ),
        ([["ab", "~ba"]], True, [["ab", "~ba"]], "Compare whole names, not parts of them."),
    ]
    for clauses, truth, wanted, hint in cases:
        given = copy.deepcopy(clauses)
        got = _clauses(substitute(given, "a", truth))
        need(
            given == clauses,
            "You changed `clauses` itself, and the evaluator needs it again for the other value. "
            "Build new lists.",
        )
        need(
            sorted(map(sorted, got)) == sorted(map(sorted, wanted))
            or (got == [[]] and [] in wanted),  # beside an empty clause, no other matters
            f"{clauses} with a={truth} should become {wanted}, and you give {got}. {hint}",
        )
    return "No clauses left means true; an empty clause means false."


@check
def check_evaluate(evaluate: Function) -> str:
    """Each of the four rules, then random formulas against the library's solver."""
    cases: list[tuple[Prefix, Clauses, str]] = [
        ([], [], "Rule 1: with no clause left, nothing can fail."),
        ([], [[]], "Rule 1: an empty clause cannot be satisfied."),
        ([("exists", "x")], [["~x"]], "Rule 2: ∃ takes the better of its two branches."),
        ([("forall", "x")], [["x"]], "Rule 3: ∀ takes the worse of its two branches."),
        ([(0.3, "x")], [["x"]], "Rule 4: p is the chance that the variable is true."),
        ([(0.3, "y"), ("exists", "x")], _EQUAL, "Here x is chosen after y has been seen."),
        ([("exists", "x"), (0.3, "y")], _EQUAL, "Here x is chosen before y is tossed."),
    ]
    rng = np.random.default_rng(0)
    for _ in range(40):
        kinds: list[str | float] = ["exists", "forall", 0.2, 0.5, 0.9]
        prefix = [(kinds[rng.integers(5)], name) for name in "abcde"]
        clauses = [
            ["~" * rng.integers(2) + "abcde"[i] for i in rng.permutation(5)[:3]] for _ in range(4)
        ]
        cases.append((prefix, clauses, "Does each branch get the whole rest of the prefix?"))
    for prefix, clauses, hint in cases:
        wanted = (
            ssat.solve(ssat.Formula(prefix, clauses)).probability if prefix else float(not clauses)
        )
        given = list(prefix)
        got = number(evaluate(given, copy.deepcopy(clauses)), "The value")
        need(given == prefix, "You changed `prefix` itself, as `pop` does. Slice it instead.")
        need(
            close(got, wanted),
            f"With the prefix {prefix} and the clauses {clauses} you get {got:.4g}, and should "
            f"get {wanted:.4g}. {hint}",
        )
    return "You agree with the library's solver on 40 random formulas."


@check
def check_encode(encode: Function) -> str:
    """The clauses hold exactly where the tree says True."""
    rng = np.random.default_rng(0)

    def grow(names: list[str]) -> Any:
        if not names or rng.random() < 0.15:
            return bool(rng.integers(2))
        test, *rest = rng.permutation(names).tolist()
        return test, grow(rest), grow(rest)

    trees = [("a", True, False), ("a", ("b", True, False), True), True, False]
    for tree in trees + [grow(list("abcd")) for _ in range(25)]:
        clauses = _clauses(encode(tree))
        names = {literal.removeprefix("~") for clause in clauses for literal in clause}
        need(
            names <= set("abcd"),
            f"For the tree {tree} your clauses {clauses} name a test that it lacks. The negation "
            "of '~a' is 'a'.",
        )
        for values in itertools.product((True, False), repeat=4):
            person = dict(zip("abcd", values, strict=True))
            node = tree
            while isinstance(node, tuple):
                node = node[1 if person[node[0]] else 2]
            true = {name if value else f"~{name}" for name, value in person.items()}
            holds = all(true.intersection(clause) for clause in clauses)
            need(
                holds == node,
                f"For the tree {tree} you give {clauses}. For {person} the tree says {node}, but "
                f"the clauses say {holds}. Each False leaf needs a clause that says 'not this "
                "path'. By De Morgan's law, not (a and not b) is (~a or b): every sign turns. "
                "True leaves need no clause, and nothing may be left from an earlier call.",
            )
    return "The clauses and the tree agree on every person, for 29 trees."


@check
def check_group_rate(group_rate: Function) -> str:
    """Each column is a coin with the group's own frequency."""
    rows = pd.DataFrame({"a": [1, 1, 1, 0, 0], "b": [1, 1, 0, 0, 0], "c": [1] * 5})
    got = number(group_rate([["a"], ["b"]], rows), "The rate")
    case = f"In five rows, a holds in 3, b in 2, and both in 2. For (a and b) you get {got:.3f}."
    need(
        not close(got, 0.4),
        f"{case} That is the count. The formula knows each column's frequency and nothing about "
        "how they go together, so it should give 0.6 × 0.4.",
    )
    need(close(got, 0.24), f"{case} With a coin for each column, at its mean, it is 0.6 × 0.4.")
    got = number(group_rate([["~a", "b"], ["c"]], rows), "The rate")
    need(
        close(got, 0.64),
        f"For (~a or b) and c, with the means 0.6, 0.4 and 1, you get {got:.3f} and should get "
        "0.64. Give every column of `rows` a coin.",
    )
    return "The value is exact, for a population whose columns are independent."


@check
def check_extremes(extremes: Function) -> str:
    """The group is chosen before the coins are tossed."""
    cases: list[tuple[Clauses, list[str], tuple[float, float]]] = [
        (_EQUAL, ["x"], (0.3, 0.7)),
        ([["x", "y"], ["~w", "z"], ["w", "~y", "z"]], ["x", "w"], (0.18, 0.88)),
    ]
    for clauses, protected, wanted in cases:
        pair = two(extremes(clauses, {"y": 0.3, "z": 0.6}, protected), "the lowest and highest")
        got = tuple(round(number(rate, "A rate"), 9) for rate in pair)
        hint = "Each protected variable needs a quantifier: one kind minimizes, one maximizes."
        if close(got, wanted[::-1]):
            hint = "The lowest comes first, and it is ∀ that minimizes."
        elif got[0] < wanted[0] and got[1] > wanted[1]:
            hint = (
                "No group has such rates. Your formula picks a group for each person, after "
                "seeing the coins. Where in the prefix must a choice stand to hold for everybody?"
            )
        need(
            close(got, wanted),
            f"For {clauses}, with {protected} protected and the coins y=0.3 and z=0.6, you get "
            f"{got} and should get {wanted}. {hint}",
        )
    return "Two formulas find the extreme groups, however many groups there are."


def _clauses(value: Any) -> Clauses:
    need(
        isinstance(value, list | tuple | Set)
        and all(isinstance(clause, list | tuple | Set) for clause in value)
        and all(isinstance(literal, str) for clause in value for literal in clause),
        f"The result should be a list of clauses, each a list of strings, but {seen(value)}",
    )
    return [list(clause) for clause in value]
