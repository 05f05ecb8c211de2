"""The solver against the four-line semantics, in exact fractions."""

import functools
import itertools
import math
import random
import sys
import threading
from fractions import Fraction

import pytest
from group_helpers import slow
from hypothesis import given, settings
from hypothesis import strategies as st

import fairbench as fb
from fairbench.core.run import Run, watching
from fairbench.ssat import Formula, search, solve, sweep, unfold

INSURANCE = [["~F", "I"], ["F", "J"]]


@functools.cache  # each tuning meets the same formulas
def semantics(formula, fixed=()):
    def value(prefix, clauses):
        if not clauses or not all(clauses):
            return Fraction(not clauses)
        (kind, x, p), *rest = prefix
        sides = [y for y in (x, -x) if -y not in fixed]
        values = [value(rest, [c - {-y} for c in clauses if y not in c]) for y in sides]
        if kind == "random":
            return Fraction(p) * values[0] + (1 - Fraction(p)) * values[1]
        return max(values) if kind == "exists" else min(values)

    return float(value(formula.prefix, [set(clause) for clause in formula.clauses]))


def random_formula(rng, most=11):
    """Blocks of any kinds, with certain coins, free variables, tautologies and empty clauses."""
    count = rng.randint(1, most)
    order = rng.sample(range(1, count + 1), count)
    kinds = rng.choice(
        ["r", "re", "er", "ere", "ar", "are", "ea", "ae", "e", "rare", "erera"] * 2 + [""]
    )
    kinds = kinds or [rng.choice("erra") for _ in order]
    prefix = []
    for place, variable in enumerate(order):
        kind = kinds[place * len(kinds) // count]
        p = rng.choice([0, 1, 0.5, 1e-9]) if rng.random() < 0.15 else rng.random()
        if rng.random() > 0.04:
            prefix.append(({"e": "exists", "a": "forall", "r": p}[kind], variable))
    lengths = rng.choices(range(6), [0.05, 2, 15, 40, 30, 15], k=rng.randint(0, 2 * count + 2))
    clauses = [[rng.choice([1, -1]) * rng.choice(order) for _ in range(n)] for n in lengths]
    return Formula(prefix, clauses)


def random_circuit(rng):
    """Gates over coins and a few chosen inputs, with some constraints on them all."""
    chosen, coins, count = rng.randint(0, 2), rng.randint(2, 6), rng.randint(9, 14)
    clauses = []
    for gate in range(chosen + coins + 1, count + 1):
        inputs = rng.sample(range(1, gate), 2)
        for signs in itertools.product([1, -1], repeat=2):
            if rng.random() > 0.02:
                literals = [sign * x for sign, x in zip(signs, inputs, strict=True)]
                clauses.append([*literals, rng.choice([gate, -gate])])
    for _ in range(rng.randint(1, 3)):
        clauses.append([rng.choice([1, -1]) * x for x in rng.sample(range(1, count + 1), 3)])
    prefix = [(rng.choice(["exists", "forall"]), range(1, chosen + 1))]
    prefix += [(rng.random(), chosen + 1 + i) for i in range(coins)]
    return Formula([*prefix, ("exists", range(chosen + coins + 1, count + 1))], clauses)


def hard(count=120):
    rng = random.Random(0)
    variables = range(1, count + 1)
    clauses = [
        [rng.choice([1, -1]) * x for x in rng.sample(variables, 3)] for _ in range(2 * count)
    ]
    return Formula([(0.5, variables)], clauses)


def check(formula, result):
    truth = semantics(formula, ())
    assert result.lower * (1 - 1e-9) <= truth <= result.upper * (1 + 1e-9), formula
    assert (result.guarantee == "exact") == (result.lower == result.upper)
    kind = formula.prefix[0].kind if formula.prefix else "random"
    block = itertools.takewhile(lambda q: q.kind == kind != "random", formula.prefix)
    assert list(result.assignment) == [q.variable for q in block]
    chosen = tuple(x if value else -x for x, value in result.assignment.items())
    reached = semantics(formula, chosen)
    assert result.lower * (1 - 1e-9) <= reached <= result.upper * (1 + 1e-9), formula


@pytest.fixture(params=["usual", "eager", "starved"])
def tuning(request, monkeypatch):
    """Small formulas are sent down the paths that large ones take."""
    if request.param != "usual":
        for name, value in {"_SAT_CLAUSES": 1, "_SWEEP_CLAUSES": 1, "_NARROW": -1}.items():
            monkeypatch.setattr(search, name, value)
    if request.param == "starved":
        monkeypatch.setattr(search, "CACHE_BYTES", 4000)
        monkeypatch.setattr(search, "_LARGE", 4)
        monkeypatch.setattr(sweep, "_MOST_CELLS", 60)
        monkeypatch.setattr(sweep, "_FEW_ROWS", 0)
        monkeypatch.setattr("fairbench.ssat.clauses._PASSES", 0)


@pytest.mark.parametrize(
    ("coins", "expected"),
    [((0.41, 0.93, 0.09), 0.4344), ((0.01, 0.99, 0.18), 0.1881), ((0.82, 0.88, 0.01), 0.7234)],
)
def test_the_slides_insurance_example(coins, expected):
    formula = Formula([*zip(coins, "FIJ", strict=True), ("exists", "A")], [*INSURANCE, ["A"]])
    assert solve(formula).probability == pytest.approx(expected, abs=1e-12)


def test_the_slides_first_example():
    formula = Formula([(0.25, 1), ("exists", [2, 3])], [[1, -2], [-1, 2, 3], [-1]])
    result = solve(formula)
    assert (result.probability, result.lower, result.upper) == (0.75, 0.75, 0.75)
    assert (result.guarantee, result.stopped_by, result.assignment) == ("exact", "done", {})
    assert "probability 0.75." in repr(result)


@pytest.mark.parametrize(("kind", "rate"), [("exists", 0.4631), ("forall", 0.4344)])
def test_the_thesis_learning_example(kind, rate):
    prefix = [(kind, "S"), (0.41, "F"), (0.93, "I"), (0.09, "J")]
    result = solve(Formula(prefix, [["~F", "I", "S"], ["F", "J"]]))
    assert result.probability == pytest.approx(rate, abs=1e-12)
    assert result.to_dict()["assignment"] == {"S": kind == "exists"}


@pytest.mark.parametrize("make", [random_formula, slow(random_circuit)])
def test_random_formulas_match_the_semantics(make, tuning):
    rng, between = random.Random(1), 0
    for _ in range(300):
        formula = make(rng)
        result = solve(formula)
        assert result.guarantee == "exact"
        check(formula, result)
        between += 0 < result.probability < 1
    assert between > 60


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.sampled_from(["exists", "forall", 0, 1]) | st.floats(1e-30, 1), max_size=6),
    st.lists(st.lists(st.integers(-7, 7).filter(bool), max_size=4), max_size=10),
)
@pytest.mark.slow
def test_any_small_formula(kinds, clauses):
    formula = Formula(zip(kinds, itertools.count(1)), clauses)
    check(formula, solve(formula))


@pytest.mark.parametrize("interrupt", [False, True])
@pytest.mark.slow
def test_bounds_and_assignment_hold_wherever_the_search_ends(interrupt, tuning, monkeypatch):
    def ended(self):
        if next(looks) < patience:
            return None
        if interrupt:
            raise KeyboardInterrupt
        return "time"

    monkeypatch.setattr(Run, "ended", ended)
    rng, informative = random.Random(2), 0
    for _ in range(200):
        formula = rng.choice([random_formula, random_circuit])(rng)
        looks, patience = itertools.count(), rng.randint(0, 8)
        result = solve(formula)
        check(formula, result)
        if result.guarantee != "exact":
            assert result.stopped_by == ("user" if interrupt else "time")
            informative += result.upper - result.lower < 1
    assert informative > 10


def test_time_and_stop_end_a_hard_formula():
    result = solve(hard(), max_seconds=0.05)
    assert (result.guarantee, result.stopped_by) == ("bounded", "time")
    assert "Time ran out" in result.headline
    stop = threading.Event()
    with watching(lambda progress: progress.counts and stop.set(), stop):
        result = solve(hard())
    assert result.stopped_by == "user"
    assert 0 < result.lower < result.probability < result.upper < 1


def test_time_ends_a_hard_sat_call():
    holes = range(13)
    nests = [[1 + 13 * pigeon + hole for hole in holes] for pigeon in range(14)]
    apart = [[-a[h], -b[h]] for a, b in itertools.combinations(nests, 2) for h in holes]
    result = solve(Formula([], nests + apart), max_seconds=0.1)
    assert (result.lower, result.upper, result.stopped_by) == (0, 1, "time")


def test_a_search_deeper_than_the_recursion_limit():
    # Coins that are mostly true, of which no two neighbors may be false; a recurrence counts them.
    count, p = 400, 0.99
    prefix = [pair for i in range(1, count + 1) for pair in ((p, i), ("exists", count + i))]
    formula = Formula(prefix, [[i, i + 1] for i in range(1, count)])
    true, false = p, 1 - p
    for _ in range(count - 1):
        true, false = p * (true + false), (1 - p) * true
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(150)
    try:
        result = solve(formula)
    finally:
        sys.setrecursionlimit(limit)
    assert result.probability == pytest.approx(true + false)


def test_long_chains_and_clauses():
    variables = range(1, 20_001)
    chain = [[1], *([-i, i + 1] for i in variables[:-1])]
    assert solve(Formula([(0.9999, variables)], chain)).probability == pytest.approx(0.9999**20_000)
    wide = Formula([(1e-4, variables)], [variables])
    assert solve(wide).probability == pytest.approx(1 - (1 - 1e-4) ** 20_000)


def test_a_counter_is_swept_in_one_node():
    """At least 20 heads in 40 tosses. Gate (i, k) says that the first i hold k heads or more."""
    tosses, p = 40, 0.4
    gate = {key: tosses + n for n, key in enumerate(itertools.product(range(41), range(21)), 1)}
    clauses = [[gate[i, 0]] for i in range(41)] + [[-gate[0, k]] for k in range(1, 21)]
    for i, k in itertools.product(range(1, 41), range(1, 21)):
        output, same, less = gate[i, k], gate[i - 1, k], gate[i - 1, k - 1]
        clauses += [
            [-i, -less, output],
            [-i, less, -output],
            [i, -same, output],
            [i, same, -output],
        ]
    prefix = [(p, range(1, 41)), ("exists", list(gate.values()))]
    result = solve(Formula(prefix, [*clauses, [gate[40, 20]]]))
    truth = sum(math.comb(40, k) * p**k * (1 - p) ** (40 - k) for k in range(20, 41))
    assert (result.probability, result.nodes) == (pytest.approx(truth, rel=1e-12), 1)


def test_the_cache_stays_within_its_size(monkeypatch):
    monkeypatch.setattr(search, "CACHE_BYTES", 100_000)
    solver = search.BranchAndBound(hard(24), Run())
    bounded = solver.solve().lower
    assert len(solver.cache) < 100_000 / 500 < solver.nodes
    monkeypatch.undo()
    assert bounded == pytest.approx(solve(hard(24)).probability)


def test_a_search_that_outgrows_its_memory_ends_with_bounds(monkeypatch):
    truth = solve(hard(24)).probability
    monkeypatch.setattr(search, "MOST_HELD", 200)
    result = solve(hard(24))
    assert result.lower <= truth < result.upper
    assert (result.stopped_by, result.guarantee) == ("stall", "bounded")


def test_the_evaluation_tree_has_the_formulas_value():
    rng = random.Random(3)
    for _ in range(100):
        formula = random_formula(rng, most=6)
        assert unfold(formula).value == pytest.approx(semantics(formula))
    with pytest.raises(fb.InputError, match="smaller formula"):
        unfold(hard())


def test_plots_show_the_value():
    formula = Formula([("forall", "$a$"), (0.3, "x")], [["$a$", "x"]])
    legend = solve(formula).plot().axes[0].get_legend()
    assert [text.get_text() for text in legend.texts] == ["satisfied: 0.3", "not satisfied: 0.7"]
    assert "∀ [\\$a\\$]\nmin = 0.3" in [t.get_text() for t in unfold(formula).plot().axes[0].texts]


def test_the_trees_chosen_branches_are_those_of_the_best_assignment():
    formula = Formula([("forall", "a"), (0.3, "x")], [["a", "x"]])
    tree = unfold(formula)
    assert solve(formula).assignment == {"a": False}
    assert [branch.chosen for branch in tree.branches] == [False, True]
    assert [branch.chosen for branch in tree.if_false.branches] == [False, False]


def test_ctrl_c_after_the_search_keeps_its_value(monkeypatch):
    fingerprint, calls = Formula.fingerprint, itertools.count()

    def interrupted(self):
        if next(calls) == 0:
            raise KeyboardInterrupt
        return fingerprint(self)

    monkeypatch.setattr(Formula, "fingerprint", interrupted)
    result = solve(Formula([(0.25, "x")], [["x"]]))
    assert (result.probability, result.stopped_by) == (0.25, "done")
