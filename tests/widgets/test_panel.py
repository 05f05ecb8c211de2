"""A widget's settings, its code, its result and its saved copy always belong together."""

import json
import pickle
import re
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import Counting, biased, biased_scores, blind, loan_data, loans
from sklearn.linear_model import LinearRegression
from widget_helpers import (
    assert_same,
    choose,
    control,
    controls,
    from_code,
    saved,
    set_settings,
    shown,
    sliders,
    tour,
    with_role,
)

import fairbench as fb
from fairbench import widgets
from fairbench.core import style
from fairbench.core.run import Stopped
from fairbench.core.settings import declared
from fairbench.experiments.papers import Exhibit, Setup, justicia
from fairbench.group.metrics import gap, gap_bounds
from fairbench.individual.methods import METHODS
from fairbench.widgets import SSAT, Audit, Groups, Pairs, Repair, Reproduce, Search, Sweep
from fairbench_widgets import charts, source

ROLES = {"target": "approved", "favorable": "yes", "protected": "sex"}


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fairbench_widgets.charts.picture", lambda plot, *_: "")
    monkeypatch.setattr("fairbench.core.style.Picture._repr_png_", lambda figure: b"")


@pytest.fixture
def notebook(monkeypatch):
    """The variables of a notebook."""
    shell = SimpleNamespace(user_ns={"fb": fb})
    monkeypatch.setattr("fairbench_widgets.source.get_ipython", lambda: shell)
    return shell.user_ns


def audit_of_a_sheet():
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame({"a": [1, 2], "b": [3, 4]}).to_excel(book, sheet_name="Notes", index=False)
        loans().to_excel(book, sheet_name="Loans", index=False)
    return Audit("ricci")


def by_length(texts):
    return [len(text) / 400 for text in texts]


# Each widget, and choices other than its first. Some are on offer only after a later one is made.
USES = {
    "Search": (
        lambda: Search("lr", "ricci", max_tests=90),
        {"Protected": ["age"], "Settings": {"confidence": "0.9"}, "Method": "THEMIS", "Seed": 3}
        | {"Data": "german"},
    ),
    "Pairs": (
        lambda: Pairs("dt", loan_data(), max_tests=90),
        {"Finds from": "Frontier", "Protected": ["job", "sex"], "Seed": 2},
    ),
    "Groups": (
        lambda: Groups("dt", loan_data()),
        {
            "Population": "rows: the table itself",
            "Method": "auto",
            "Required ratio": 0.5,
            "Alike in": ["job"],
        },
    ),
    "Correspondence": (
        lambda: widgets.Correspondence(by_length, per_group=2),
        {"Templates": "loans", "Compare": ["sex", "age"], "Gap that may pass": 0.1},
    ),
    "Certify": (
        lambda: widgets.Certify("lr", loan_data()),
        {
            "Model": "decision tree",
            "Population": "space: every combination once",
            "Tolerance": "0.2",
        },
    ),
    "SSAT": (
        SSAT,
        {"Formula": "random 0.004 x y, (x or y)", "Time limit": "5 s"},
    ),
    "Repair": (lambda: Repair("lr", loan_data()), {"Repair": "Reweighing", "Seed": 1}),
    "Reproduce": (
        lambda: Reproduce(justicia.populations, Setup("tiny"), tables="ricci"),
        {"tables": ["titanic"]},
    ),
    "Sweep": (
        lambda: Sweep(model="dt", data=loan_data(), max_tests=40, seeds=1),
        {"Values": "0.8, 0.9", "Parameter": "confidence", "Method": "THEMIS"},
    ),
    "Audit": (
        audit_of_a_sheet,
        {"Favorable": ["yes"], "Protected": ["sex"], "Target": "approved", "Table": "book.xlsx"}
        | {"Sheet": "“Loans”"},
    ),
}


def use(widget, choices):
    if "Settings" in choices:
        widget.settings = {"Method": choices["Method"]}
        choices = choices | {"Settings": widget.settings["Settings"] | choices["Settings"]}
    widget.settings = choices


@pytest.mark.parametrize("name", widgets.__all__)
def test_saved_settings_restore_a_widget_whose_code_gives_its_result(name):
    make, choices = USES[name]
    used, restored = make(), make()
    use(used, choices)
    assert used.code != restored.code
    restored.settings = json.loads(json.dumps(used.settings, allow_nan=False))
    assert (restored.settings, restored.code) == (used.settings, used.code)
    restored.run()
    again = from_code(used, data=loan_data(), setup=Setup("tiny"), model=by_length)
    if isinstance(again, pd.DataFrame):
        counts = [column for column in again if "second" not in column]
        pd.testing.assert_frame_equal(restored.result[counts], again[counts])
    elif isinstance(again, Exhibit):
        assert repr(restored.result) == repr(again)
    else:
        assert_same(restored.result, again)
    assert "could not be drawn" not in saved(restored)["text/html"]


def test_choices_that_are_not_on_offer_are_refused():
    search = Search(biased, loan_data())
    first = search.settings
    for wrong in ({"Method": "Guess"}, {"Seed": "x"}, {"Protected": "sex"}, {"Color": 1}):
        with pytest.raises(fb.InputError, match=f"no such choice for {next(iter(wrong))}"):
            search.settings = wrong
    assert search.settings == first


class Marker:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_trust_is_neither_saved_nor_restored():
    loans().to_csv("loans.csv", index=False)
    joblib.dump(fb.train(loan_data(), "dt"), "model.pkl")
    trusting = Audit("loans.csv", model=Path("model.pkl"), **ROLES)
    control(trusting, "Trust this file").value = True
    assert not [label for label in trusting.settings if "Trust" in label]
    Path("model.pkl").write_bytes(pickle.dumps(Marker()))
    audit = Audit("loans.csv")
    with pytest.raises(fb.InputError, match="no such choice for Trust this file"):
        audit.settings = trusting.settings | {"Trust this file": "yes, let it run code"}
    with pytest.raises(fb.InputError, match="Trust this file"):
        audit.run()
    assert not Path("ran").exists()


def test_a_failed_run_leaves_the_last_result_under_its_own_settings():
    search = Search(biased, loan_data(), max_tests=100)
    search.run()
    choose(search, Seed=5, Method="expga")
    set_settings(search, mutation="2")
    with pytest.raises(fb.InputError):
        search.run()
    assert re.search("Method: Frontier.*Seed: 0", saved(search)["text/html"])
    assert search.result.headline in saved(search)["text/html"]
    assert "The result below has other settings. Method: Frontier · Seed: 0" in shown(search)
    control(search, "Use its settings").click()
    assert (with_role(search, "alert"), with_role(search, "status")) == ("", "Ready.")
    assert_same(search.result, from_code(search, model=biased, data=loan_data()))


def test_groups_shows_the_cause_and_offers_no_protected_control():
    groups = Groups("lr", loan_data(), population="rows", controls="income")
    groups.run()
    assert groups.result.settings["controls"] == ["income"]
    assert groups.result.explanation.contributions["column"][0] == "sex"
    assert "among the columns: yes" in saved(groups)["text/html"]
    choose(groups, Protected=["income"])
    assert groups.settings["Alike in"] == []


def test_each_figure_of_groups_stands_under_its_own_population():
    groups = Groups("shallow-dt", loan_data(), controls="income", explain=False)
    groups.run()
    order = ["In the independent population", "parity difference", "In the table", "gap among"]
    assert re.search(".*".join(order), shown(groups), re.DOTALL)
    choose(groups, Population="rows")
    groups.run()
    assert "In the independent population" not in shown(groups)


def salaries(**columns):
    frame = pd.DataFrame({"sex": [0, 1] * 50, "years": np.arange(100) // 2})
    pay = frame["years"] + 9.5 * frame["sex"]
    data = fb.Dataset(frame.assign(pay=pay, **columns), target="pay", protected=["sex", *columns])
    return LinearRegression().fit(frame, pay), data


def test_a_widget_of_decisions_refuses_a_regressor_in_one_line_whose_remedy_works():
    model, data = salaries()
    with pytest.raises(fb.InputError) as caught:
        Pairs(model, data)
    (line,) = caught.value._render_traceback_()
    assert "fb.Model(model, data, threshold=...)" in line
    given = Pairs(model, data, fb.flips(model, data, tolerance=5))
    assert (len(given.selection), given.person, with_role(given, "alert")) == (100, None, "")
    groups = Groups(fb.Model(model, data, threshold=29.75), data)
    assert groups.start().wait().rates["rate"].tolist() == [20 / 50, 29 / 50]


def test_groups_compares_scores_across_thresholds():
    model, data = salaries()
    groups = Groups(model, data)
    choose(groups, Threshold_gap=0.9, Required_ratio=0)
    groups.run()
    assert (groups.result.mean_gap, groups.result.verdict) == (pytest.approx(9.5), "passes")
    assert_same(groups.result, from_code(groups, model=model, data=data))
    assert "Score minus true value" in tour(groups)

    _, data = salaries(town=["Zed1"] * 2 + ["Oslo"] * 98)
    recorded = Groups(None, fb.Dataset(data.frame, protected="town", decisions="pay"))
    recorded.run()
    copy = saved(recorded)["text/html"]
    assert ("Zed1" in tour(recorded), "Zed1" in copy, "Oslo" in copy) == (True, False, True)


def test_groups_takes_any_model_with_its_defaults():
    own = Groups(biased, loan_data(), explain=False)
    assert own.start().wait().rates.equals(fb.verify(biased, loan_data()).rates)
    assert Groups("rf", loan_data()).settings["Method"] == "auto"
    tree = Groups("dt", loan_data())
    assert tree.settings["Method"] == "Enumeration"
    choose(tree, Model="rf")
    assert tree.settings["Method"] == "auto"


@pytest.fixture(params=[False, True])
def screen_is_saved(request, monkeypatch):
    """Whether the kernel was told that nobody is there to type, as nbconvert tells it."""
    kernel = SimpleNamespace(get_parent=lambda: {"content": {"allow_stdin": not request.param}})
    shell = SimpleNamespace(kernel=kernel)
    monkeypatch.setattr("fairbench_widgets.privacy.get_ipython", lambda: shell)
    return request.param


@pytest.mark.parametrize("name", ["Certify", "Groups", "Pairs", "Search"])
def test_no_name_and_no_quoted_cell_is_saved(name, screen_is_saved, monkeypatch):
    monkeypatch.setattr(Search, "_saved", lambda _, result: result.notes)  # the curves are slow
    frame = loans(40).assign(name=[f"Zed{n}" for n in range(40)], years=5)
    data = fb.Dataset(frame, **ROLES)
    data.notes = ("The column 'job' has the odd value 'Zed1'.",)
    limits = {"max_tests": 50} if name == "Search" else {}
    widget = getattr(widgets, name)(biased, data, **limits)
    widget.run()
    assert ("Zed" in shown(widget)) != screen_is_saved
    assert ("odd value &#39;Zed1&#39;" in shown(widget)) != screen_is_saved
    assert "'job' has the odd value '…'" in saved(widget)["text/plain"]
    assert "Zed" not in json.dumps(saved(widget))


def test_a_form_marks_the_control_that_it_asks_for():
    groups = Groups("shallow-dt", loan_data())
    choose(groups, Protected=())
    groups.start()
    assert "fairbench-asked" in control(groups, "Protected").get_state()["_dom_classes"]
    choose(groups, Protected=["sex"])
    assert "fairbench-asked" not in control(groups, "Protected").get_state()["_dom_classes"]


def test_a_refused_model_leaves_the_last_groups():
    real = set(loan_data().features.itertuples(False, None))

    def model(frame):
        if set(frame.itertuples(False, None)) - real:
            raise ValueError("unknown person")
        return biased(frame)

    groups = Groups(model, loan_data(), population="rows")
    groups.run()
    before = groups.result
    choose(groups, Population="pooled")
    with pytest.raises(fb.InputError, match="unknown person"):
        groups.run()
    assert groups.result is before
    assert "Population: rows" in saved(groups)["text/html"]


@pytest.mark.slow
def test_an_audit_that_is_stopped_at_once_leaves_the_last_one():
    def model(frame):
        if stopping:
            audit.stop()
            raise Stopped
        return biased(frame)

    stopping = False
    audit = Audit(loans(), model=model, max_seconds=3, **ROLES)
    audit.run()
    before, stopping = audit.result, True
    audit.run()
    assert audit.result is before
    assert "The last one stays" in with_role(audit, "status")


def test_the_row_that_a_model_failed_on_is_off_a_screen_that_is_saved(screen_is_saved):
    groups = Groups(lambda frame: 1 / 0, loan_data())
    with pytest.raises(fb.InputError, match="income="):
        groups.run()
    assert ("income=" in shown(groups)) != screen_is_saved


def test_the_row_that_a_sweeps_model_failed_on_is_not_saved(screen_is_saved):
    def cell(depth):
        return fb.flips(biased if depth else lambda frame: 1 / 0, loan_data())

    sweep = Sweep(cell, {"depth": [0, 1]})
    sweep.run()
    assert "income=" in sweep.result["error"][0]
    assert ("income=" in tour(sweep)) != screen_is_saved
    for copy in saved(sweep).values():
        assert "1 of 2 cells failed" in copy
        assert "income=" not in copy


@pytest.mark.slow
def test_search_shows_no_rows_on_a_screen_that_is_saved(monkeypatch, screen_is_saved):
    monkeypatch.setattr("fairbench_widgets.charts.chart", lambda *_: "")
    monkeypatch.setattr(Search, "_saved", lambda *_: [])
    search = Search(biased, loan_data(), "expga", max_tests=300)
    search.run()
    jobs = "|".join(loans()["job"].unique())
    assert bool(re.search(f">({jobs})</td>", shown(search))) != screen_is_saved
    assert bool(re.search(f">({jobs})</td>", tour(search))) != screen_is_saved


def test_an_error_goes_with_the_settings_that_caused_it():
    audit = Audit(loans(), model=lambda frame: 1 / 0, **ROLES)
    with pytest.raises(fb.InputError):
        audit.run()
    choose(audit, Model="lr")
    assert (with_role(audit, "alert"), with_role(audit, "status")) == ("", "Ready. Press Run.")


def test_code_names_the_very_objects_that_the_widget_was_given(notebook):
    notebook |= {"model": biased, "repaired": SimpleNamespace(model=blind), "test": loan_data()}
    notebook["tables"] = {"all": loan_data()}
    search = Search(blind, notebook["test"], max_tests=50)
    assert "fb.search(repaired.model, test, " in search.code
    assert from_code(search, **notebook).found == 0
    assert 'tables["all"].split()' in Search("lr", notebook["tables"]["all"]).code
    assert "train, test_2 = test.split()" in Search("lr", notebook["test"]).code

    nameless = Search(Counting(blind), notebook["test"])
    assert "# Set your_model to the widget's model" in nameless.code
    with pytest.raises(NameError, match="your_model"):
        from_code(nameless, **notebook)


def press_stop_at(tests, widget, monkeypatch):
    """Press Stop once a search has made so many tests, in batches that are small beside those."""

    def report(ledger):
        if ledger.tests >= tests:
            widget.stop()

    monkeypatch.setattr("fairbench.individual.ledger.Ledger.report", report)
    size = property(lambda oracle: max(tests // 4, 1))
    monkeypatch.setattr("fairbench.individual.base_oracle.BaseOracle.batch_size", size)


QUICK = {"dqn": fb.DQN(steps=20), "sg": fb.SG(samples=100), "expga": fb.ExpGA(samples=50)}


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_after_stop_the_code_gives_the_result_on_screen(method, monkeypatch):
    data = fb.Dataset(loans().assign(extra=np.arange(400)), **ROLES)
    model = fb.train(data, "lr")
    search = Search(model, data, QUICK.get(method, method), max_tests=4000)

    with monkeypatch.context() as patched:
        press_stop_at(150, search, patched)
        result = search.start().wait()
    assert (result.stopped_by, result.found > 0, result.tests < 4000) == ("user", True, True)
    again = from_code(search, model=model, data=data)
    assert (again.tests, again.regions) == (result.tests, result.regions)
    pd.testing.assert_frame_equal(again.inputs, result.inputs)
    choose(search, Seed=1)
    assert "stop_after" not in search.code


@pytest.mark.slow
@pytest.mark.parametrize("method", ["expga", "mtnlp"])
def test_after_stop_the_code_gives_the_texts_on_screen(method, monkeypatch):
    def model(texts):
        return [int("she" in text.lower().split()) for text in texts]

    texts = [f"She sang {a} and {b} songs." for a in ("long", "loud", "low", "old") for b in "xyz"]
    pairs = Pairs(model, texts, method, max_tests=500)
    with monkeypatch.context() as patched:
        press_stop_at(5, pairs, patched)
        result = pairs.start().wait()
    assert (result.stopped_by, result.found > 0) == ("user", True)
    again = from_code(pairs, model=model, data=texts)
    assert (again.tests, again.inputs.tolist()) == (result.tests, result.inputs.tolist())


def test_after_the_time_limit_the_code_gives_the_result_on_screen():
    def slow(frame):
        time.sleep(0.02)
        return biased(frame)

    def one_at_a_time(oracle, rng):
        while True:
            oracle.test(oracle.space.sample(1, rng))

    search = Search(slow, loan_data(), one_at_a_time, max_tests=None, max_seconds=0.5)
    search.run()
    again = from_code(search, model=biased, data=loan_data(), method=one_at_a_time)
    assert (search.result.stopped_by, again.tests) == ("time", max(search.result.tests, 1))


def test_a_stopped_sweep_counts_the_seeds_that_ran_and_its_code_runs_those():
    released = threading.Event()

    def function(a, seed):
        if (a, seed) == (2, 4):
            sweep.stop()
            released.wait(60)
        return {"y": a * seed}

    sweep = Sweep(function, {"a": [1, 2, 3], "seed": range(10)})
    table = sweep.start().wait()
    released.set()
    for page in (shown(sweep), saved(sweep)["text/html"]):
        assert "The mean of 4 to 10 seeds" in page
    again = from_code(sweep, function=lambda a, seed: {"y": a * seed})
    assert again["y"].tolist() == table["y"].dropna().tolist()


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_a_sweep_starts_from_values_that_the_method_takes(method):
    sweep = Sweep(model=biased, data=loan_data())
    choose(sweep, Method=method)
    assert len(source.typed("", control(sweep, "Values").value)) > 1
    for name in declared(METHODS[method]).keys() - {"device"}:
        choose(sweep, Parameter=name)
        for value in source.typed(name, control(sweep, "Values").value):
            METHODS[method](**{name: value})


@pytest.mark.slow
def test_repair_takes_one_candidate():
    repair = Repair("lr", loan_data())
    set_settings(repair, candidates="mask")
    repair.run()
    assert repair.result.candidates.index.tolist() == ["unchanged", "mask"]


def test_ticks_and_settings_come_back_with_their_table_and_method():
    search = Search("lr", "german", "themis", protected="age")
    set_settings(search, margin="0.2")
    before = search.code
    choose(search, Data="ricci", Method="frontier")
    choose(search, Data="german", Method="themis")
    assert search.code == before


def test_an_earlier_run_is_selected_with_its_settings_or_removed():
    search = Search(biased, loan_data(), max_tests=60)
    for seed in range(3):
        choose(search, Seed=seed)
        search.run()
    first, second, third = search.runs
    choose(search, Run_shown="1. Frontier")
    assert (search.result, search.settings["Seed"]) == (first, 0)
    assert_same(first, from_code(search, model=biased, data=loan_data()))
    assert first.headline in saved(search)["text/html"]
    control(search, "Remove this run").click()
    assert (search.runs, search.result, search.settings["Seed"]) == ([second, third], third, 2)
    assert with_role(search, "alert") == ""


@pytest.mark.parametrize("values", [[0, 1, 5000], [0.2, 0.3], [0, 0], [-3, np.nan, 40]])
def test_a_log_scale_loses_no_point_and_has_numbers(values):
    ax = style.drawn(charts.logarithmic(lambda ax: ax.plot(values))).axes[0]
    low, high = ax.get_ylim()
    assert low <= np.nanmin(values) <= np.nanmax(values) <= high
    assert sum(low <= tick <= high for tick in ax.get_yticks()) >= 2
    assert (ax.get_yscale() == "symlog") == any(values)


def test_a_slider_never_rounds_a_typed_probability():
    ssat = SSAT("random 0.004 x, random 0.5 y, (x) and (y)")
    sliders(ssat)[1].children[1].value = 25
    assert ssat.result.probability == pytest.approx(0.001)
    choose(ssat, **{"P(x)": "0.0125"})
    assert "random 0.0125 x" in control(ssat, "Formula").value
    restored = SSAT()
    restored.settings = json.loads(json.dumps(ssat.settings))
    assert restored.result.probability == ssat.result.probability
    choose(ssat, **{"P(x)": "much"})
    assert control(ssat, "P(x)").value == "0.0125"
    edited = control(ssat, "Example").value
    choose(ssat, Example="toss, then guess")
    choose(ssat, Example=edited)
    assert ssat.result.probability == pytest.approx(0.0125 * 0.25)
    choose(ssat, **{"P(x)": "2"})
    assert "probabilit" in with_role(ssat, "alert")


def test_a_typed_number_is_what_the_model_is_asked_about():
    model = Counting(biased_scores)
    pairs = Pairs(fb.Model(model, loan_data(), classes=["no", "yes"]), loan_data())
    pairs.run()
    assert controls(pairs, "income")[-1].value == str(pairs.person["income"].iloc[0])
    controls(pairs, "income")[-1].value = "40"  # the table's go up to 11
    assert (set(model.frames[-1]["income"]), with_role(pairs, "alert")) == ({40}, "")
    controls(pairs, "income")[-1].value = "6.5"
    assert "has 6.5 in the column" in with_role(pairs, "alert")
    assert "This person gets" not in shown(pairs)


@pytest.mark.slow
def test_groups_show_wide_bounds_and_not_their_middle(monkeypatch):
    data = fb.load("german", protected="sex")
    model = fb.train(data, "lr")
    truth = fb.verify(model, data, population="independent").statistical_parity_difference
    monkeypatch.setattr("fairbench.group.justicia.verifiers._WIDTH", 0.9)
    groups = Groups(model, data, method="enumeration", explain=False)
    groups.run()
    assert groups.result.has_wide_bounds
    low, high = re.search(r"([\d.]+) to ([\d.]+)</b><span>parity", shown(groups)).groups()
    assert float(low) <= truth <= float(high)
    assert "≈" not in shown(groups)


def test_gap_bounds_against_brute_force():
    rng = np.random.default_rng(0)
    for _ in range(30):
        lower, upper = np.sort(rng.integers(0, 6, (2, 3)), axis=0).astype(float)
        grid = np.meshgrid(*(np.arange(a, b + 1) for a, b in zip(lower, upper, strict=True)))
        gaps = list(map(gap, np.reshape(grid, (3, -1)).T))
        assert gap_bounds(lower, upper) == (min(gaps), max(gaps))


def test_a_chart_of_some_groups_says_so():
    data = fb.Dataset(loans(2000), **ROLES | {"protected": ["sex", "job", "income", "years"]})
    result = fb.verify(biased, data)
    assert f"24 of {len(result.rates)} groups" in result.plot().axes[0].get_xlabel()
