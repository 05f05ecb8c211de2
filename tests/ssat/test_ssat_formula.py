"""Building, printing, reading and writing formulas, and `fairbench solve`."""

import json
import pickle
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairbench as fb
from fairbench.cli import main
from fairbench.core.run import Run
from fairbench.ssat import Formula, parse, read, solve

SLIDE = "c the first example\np cnf 3 3\nr 0.25 1 0\ne 2 3 0\n1 -2 0\n-1 2 3 0\n-1 0\n"


def test_names_numbers_and_text_give_the_same_formula():
    prefix, names = [(0.25, "x"), ("exists", ["y", "z"])], {1: "x", 2: "y", 3: "z"}
    named = Formula(prefix, [["x", "~y"], ["~x", "y", "z"], ["~x"]])
    read_in = parse(SLIDE)
    assert named == Formula(read_in.prefix, read_in.clauses, names) != read_in
    assert len({named, pickle.loads(pickle.dumps(named))}) == 1
    assert solve(named.with_probabilities({"x": 0.4})).probability == 0.6
    with pytest.raises(fb.InputError, match="no random variable 'y'"):
        named.with_probabilities({"y": 0.4})


def test_printing():
    formula = Formula([("forall", "<b>"), (0.99999, "a b")], [["~<b>", "a b"], []])
    assert str(formula) == "∀ [<b>], R^0.99999 [a b],\n(¬[<b>] ∨ [a b]) ∧ false"
    assert "<b>" not in formula._repr_html_()
    long = Formula([], [[i] for i in range(1, 101)])
    assert "60 more clauses" in " ".join(repr(long).split())
    assert "(x100)" in str(long)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.sampled_from(["exists", "forall"]) | st.floats(0, 1), min_size=5, max_size=5),
    st.lists(st.lists(st.integers(-5, 5).filter(bool), max_size=4), max_size=6),
    st.lists(st.text(), max_size=5, unique=True),
)
@pytest.mark.slow
def test_sdimacs_round_trip(kinds, clauses, names):
    formula = Formula(zip(kinds, [3, 1, 2, 5, 4], strict=True), clauses, dict(enumerate(names, 1)))
    assert parse(formula.to_sdimacs()) == formula


def test_files_as_others_write_them(tmp_path):
    path = tmp_path / "f.sdimacs"
    text = "c caf\xe9\r\n\r\np  cnf 3 3 \r\nr\t2.5e-1 1 0\r\ne 2 3 0\r\n1\r\n-2 0 -1 2 3 0\r\n-1 0"
    path.write_bytes(b"\xef\xbb\xbf" + text.encode("latin-1"))
    assert read(path) == parse(SLIDE)
    assert parse(SLIDE).to_sdimacs(path) == path.read_text() == SLIDE.partition("\n")[2]


def test_free_variables_are_existential_and_outermost():
    result = solve(parse("p cnf 2 2\nr 0.3 1 0\n1 2 0\n-1 -2 0"))
    assert (result.probability, result.assignment) == (0.7, {2: True})
    assert "Not quantified" in result.notes[0]


def test_blocks_may_share_a_line_and_a_percent_sign_ends_the_file():
    formula = parse("p cnf 3 1\nr 0.5 1 0 r 0.2 2 0 a 3 0\n1 2 3 0\n%\n0\n")
    assert solve(formula).probability == pytest.approx(0.6)


def test_a_block_may_start_right_after_the_zero_of_another():
    formula = parse("p cnf 10 1\nr 0.5 1 0r 0.85 10 0e 2 0\n1 10 0\n")
    assert solve(formula).probability == pytest.approx(1 - 0.5 * 0.15)
    assert parse("p cnf 1 1\nr 0e-3 1 0\n1 0").prefix[0].probability == 0


@pytest.mark.parametrize("prefix", [[], [(0.5, 2), ("forall", 1)]])
def test_an_empty_clause_is_exported_in_a_form_that_other_solvers_take(prefix):
    formula = Formula(prefix, [[], *([[-2, 1]] if prefix else []), []])
    lines = formula.to_sdimacs().splitlines()
    as_others_read_it = parse("\n".join(line for line in lines if line[0] != "c"))
    assert all(as_others_read_it.clauses)
    assert not any(len(clause) == 1 and clause[0] < 0 for clause in as_others_read_it.clauses)
    assert (solve(as_others_read_it).probability, as_others_read_it.free) == (0, ())
    assert parse("\n".join(lines)) == formula
    assert parse(f"{lines[0]}\n{SLIDE}") == parse(SLIDE)


def test_a_billion_variables_allocate_nothing():
    text = "p cnf 1000000000 9\nr 0.5 999999999 0\ne 1000000000 0\n" + "999999999 0\n" * 9
    solve(parse(text))
    tracemalloc.start()
    result = solve(parse(text))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.probability == 0.5
    assert peak < 1_000_000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: there is no header"),
        ("c x|sex,age", "2: expected the header"),
        ("p cnf 2", "1: the header must be"),
        ("p cnf -2 1", "1: the header must be"),
        ("p wcnf 2 1", "1: the header must be"),
        ("p cnf 2 1000000000", "1: .* past the limit"),
        ("p cnf 2 1|p cnf 2 1", "2: a second header"),
        ("c|p cnf 2 2|1 0", "2: the header announces 2 clauses, and 1 followed"),
        ("p cnf 2 1|1 0|2 0", "1: the header announces 1 clause, and 2"),
        ("p cnf 2 1|1 2||", "2: the last clause does not end"),
        ("p cnf 2 1|1 3 0", "2: variable 3 is above"),
        ("p cnf 9999999999 1|9999999999 0", "2: .* past the limit"),
        ("p cnf 2 1|1 x 0", "2: .* found 'x'"),
        ("p cnf 2 1|1 " + "9" * 5000 + " 0", "2: .* found '9999"),
        ("p cnf 2 1|1 0|e 2 0", "3: a quantifier after a clause"),
        ("p cnf 2 0|e 1 0|a 1 0", "3: variable 1 was quantified on line 2"),
        ("p cnf 2 0|e -1 0", "2: a quantifier takes variables from 1"),
        ("p cnf 2 0|e 1 2", "2: .* must end with 0"),
        ("p cnf 2 0|e 1 a 2 0", "2: .* must end with 0"),
        ("p cnf 2 0|t > 0.5", "2: threshold quantifiers are not supported"),
        ("p cnf 2 0|r 1 0", "2: 'r' needs a probability and then variables"),
        *((f"p cnf 2 0|r {p} 1 0", "2: 'r' needs") for p in ("1.5", "-0.1", "nan", "0,5")),
        ('c name 1 "a"|c name 2 "a"', "2: .* named before"),
    ],
)
def test_malformed_text_names_the_line_and_the_cause(text, message):
    with pytest.raises(fb.InputError, match=f"^Line {message}"):
        parse(text.replace("|", "\n"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((SLIDE, []), "ssat.parse"),
        ((["exists", "x"], []), "must be a pair"),
        (([("some", "x")], []), "no quantifier 'some'"),
        (([(1.5, "x")], []), "probability of 'x' must be"),
        (([(0.5, "x"), ("exists", ["x"])], []), "quantified twice"),
        (([(0.5, ["x", 2])], []), "either all names"),
        (([(0.5, "~x")], []), "reads as a negation"),
        (([(0.5, 0)], []), "0 is no variable"),
        (([(0.5, "rain")], [["-rain"]]), "Did you mean 'rain'.*Negate"),
        (([(0.5, "rain")], ["rain"]), "must be a list of literals"),
        (([], [["x"]]), "not in the prefix"),
        (([], [[1, 0]]), "0 is no literal"),
        (([], [[1.5]]), "no literal"),
        (([], [[1, 2]], {1: "a", 2: "a"}), "same name"),
    ],
)
def test_bad_formulas_are_refused(arguments, message):
    with pytest.raises(fb.InputError, match=message):
        Formula(*arguments)


def test_bad_calls_are_refused(tmp_path, monkeypatch):
    for call, message in (
        (lambda: solve(SLIDE), "ssat.parse"),
        (lambda: read(SLIDE), "ssat.parse"),
        (lambda: read(tmp_path), "Cannot read"),
        (lambda: solve(parse(SLIDE), max_seconds=0), "max_seconds"),
        (lambda: parse(SLIDE).to_sdimacs(tmp_path / "no" / "f"), "Cannot write"),
    ):
        with pytest.raises(fb.InputError, match=message):
            call()
    for module in ("formula", "sdimacs"):
        monkeypatch.setattr(f"fairbench.ssat.{module}.MOST_LITERALS", 5)
    for call in (lambda: parse(SLIDE), lambda: Formula([], [range(1, 10**9)])):
        with pytest.raises(fb.InputError, match="more than 5 literals"):
            call()


def test_the_command(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Formula([("forall", "a"), (0.3, ["x", "y"])], [["a", "x"], ["~a", "y"]]).to_sdimacs("f")
    assert main(["solve", "f", "--json", "out.json"]) == 0
    assert "probability 0.3." in capsys.readouterr().out
    assert json.loads((tmp_path / "out.json").read_text())["assignment"].keys() == {"a"}
    for arguments, message in (
        ("out.json", "out.json, line 1: expected the header"),
        ("absent", "Cannot read absent"),
        ("f --json f", "would overwrite the formula"),
        ("f --max-seconds 0", "--max-seconds must be"),
    ):
        assert main(["solve", *arguments.split()]) == 2
        assert message in capsys.readouterr().err
    monkeypatch.setattr(Run, "ended", lambda self: "user")
    assert main(["solve", "f", "--json", "-"]) == 130
    assert json.loads(capsys.readouterr().out)["guarantee"] == "bounded"
