import _thread
import dataclasses
import html
import json
import re
import threading
import time
from typing import Annotated
from unittest.mock import patch

import joblib
import pandas as pd
import pytest
import sklearn
from helpers import Counting, biased, blind, loan_data, loans, true_set, unprotected
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from widget_helpers import (
    EXAMPLES,
    assert_same,
    choose,
    control,
    controls,
    from_code,
    parts,
    set_settings,
    shown,
    sliders,
    tab_bars,
    tour,
    with_role,
)

import fairbench as fb
from fairbench.core.ranges import Count
from fairbench.core.run import Run
from fairbench.core.settings import declared, setting
from fairbench.individual.methods import METHODS
from fairbench.widgets import SSAT, Audit, Correspondence, Groups, Pairs, Repair, Search, Sweep
from fairbench_widgets.arguments import Arguments
from fairbench_widgets.calls import Call, Given
from fairbench_widgets.charts import picture
from fairbench_widgets.controls import USERS
from fairbench_widgets.panel import Panel
from fairbench_widgets.search_traces import Traces
from fairbench_widgets.views import HtmlView

pytestmark = pytest.mark.slow

MARKUP = """<img src=x> $a$ "b" 'c'"""
SEARCH_CONTROLS = [
    "Data",
    "Model",
    "Method",
    "Tests",
    "Time limit",
    "Seed",
    "Protected",
    "Settings",
]


@pytest.fixture(autouse=True)
def charts(monkeypatch):
    """Drawing is most of a widget's time, so tests skip it unless they call this."""
    monkeypatch.setattr("fairbench_widgets.charts.picture", lambda plot, *_: "")
    return lambda: monkeypatch.setattr("fairbench_widgets.charts.picture", picture)


def one_at_a_time(oracle, rng):
    while True:
        oracle.test(oracle.space.sample(1, rng))


def test_it_waits_for_run_and_offers_every_method():
    model = Counting(biased)
    search = Search(model, loan_data())
    assert (search.result, model.rows) == (None, 0)
    assert {name for _, name in control(search, "Method").options} >= set(METHODS)


def test_the_run_button_searches_the_users_own_model():
    search = Search(biased, loan_data(), "themis")
    control(search, "Run").click()
    result = search.wait()
    assert set(unprotected(result.inputs)) == true_set(biased)
    assert result.headline in shown(search)
    assert f"Pairs 1 to 6 of {result.found}" in tour(search)


@pytest.mark.parametrize("users", [True, False])
def test_shown_code_gives_the_same_result(users):
    names = {"model": biased, "data": loan_data(), "method": fb.Frontier(max_changes=1)}
    search = Search(**names, max_tests=150) if users else Search("lr", "titanic", max_tests=150)
    choose(search, Seed=7, **({} if users else {"Data": "german", "Method": "themis"}))
    search.run()
    exec(search.code, names)
    assert (search.result.tests, search.result.seed) == (150, 7)
    assert search.result.found
    pd.testing.assert_frame_equal(names["result"].inputs, search.result.inputs)


def test_stop_keeps_what_was_found_and_the_next_run_is_whole():
    asked, released = threading.Event(), threading.Event()

    def pausing(frame):
        if model.rows >= 200:
            asked.set()
            assert released.wait(60)
        return biased(frame)

    model = Counting(pausing)
    search = Search(model, loan_data(), one_at_a_time, max_tests=120, max_seconds=None).start()
    assert asked.wait(60)
    assert "Searching" in shown(search)
    assert all(control(search, label).disabled for label in SEARCH_CONTROLS)
    search.start()  # a second click starts nothing
    control(search, "Stop").click()
    released.set()
    result = search.wait()
    assert (result.stopped_by, result.tests, result.queries) == ("user", 100, model.rows)
    assert set() < set(unprotected(result.inputs)) < true_set(biased)
    assert search.start().wait().tests == 120


@pytest.mark.parametrize("blocking", [True, False])
def test_interrupting_the_kernel_stops_a_run_and_keeps_its_finds(blocking):
    def interrupting(frame):
        if model.rows >= 200 and not pressed:
            pressed.append(True)
            _thread.interrupt_main()
            while not Run().ended():  # on the main thread, the interrupt ends this loop
                time.sleep(0.01)
        return biased(frame)

    model, pressed = Counting(interrupting), []
    search = Search(model, loan_data(), one_at_a_time, max_tests=120, max_seconds=None)
    if blocking:
        search.run()
    else:
        search.start().wait()
    assert search.result.stopped_by == "user"
    assert 0 < search.result.found < search.result.tests <= 100
    assert "What was reached is kept" in with_role(search, "status")


def test_stop_does_not_wait_for_training_and_the_next_run_takes_it_up(monkeypatch):
    begun, released, trainings = threading.Event(), threading.Event(), []

    def train(data, kind):
        trainings.append(kind)
        begun.set()
        assert released.wait(60)
        assert Run().ended() is None  # or a network would be left half trained
        return biased

    monkeypatch.setattr("fairbench.train", train)
    search = Search("svm", loan_data()).start()
    assert begun.wait(60)
    search.stop()
    assert search.wait() is None
    assert "Stopped before there was a result" in shown(search)
    released.set()
    search.run()
    assert (trainings, search.result.stopped_by) == (["svm"], "done")


def test_a_failing_model_is_explained_in_place_and_its_finds_are_kept():
    def failing(frame):
        if model.rows > 200:
            raise RuntimeError("<b>out of order</b>")
        return biased(frame)

    model = Counting(failing)
    search = Search(model, loan_data(), one_at_a_time)
    with pytest.raises(fb.InputError, match="out of order"):
        search.run()
    assert "&lt;b&gt;out of order" in shown(search)
    assert search.result.tests == 100
    assert not control(search, "Run").disabled


def test_an_error_on_the_thread_is_shown_and_raised_by_wait():
    search = Search(biased, loan_data(), lambda oracle, rng: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        search.start().wait()
    assert "That ended with ZeroDivisionError" in shown(search)


def test_a_bad_setting_loses_no_result():
    search = Search(biased, loan_data())
    search.run()
    before = search.result
    choose(search, Seed=-1)
    control(search, "Run").click()
    assert "“Seed” must be a whole number" in shown(search)
    assert search.result is before
    choose(search, Seed=0, Method="expga")
    set_settings(search, mutation="2")
    with pytest.raises(fb.InputError, match="mutation must be"):
        search.start().wait()
    assert (search.result, search.runs) == (before, [before])
    assert before.headline in shown(search)


def test_a_run_has_the_notebooks_configuration_of_scikit_learn():
    data = fb.Dataset(loans()[["income", "sex", "approved"]], target="approved", protected="sex")
    with sklearn.config_context(transform_output="pandas"):
        by_name = make_column_transformer((OneHotEncoder(sparse_output=False), ["sex"]))
        model = make_pipeline(SimpleImputer(strategy="most_frequent"), by_name, GaussianNB())
        pairs = Pairs(model.fit(data.features, data.labels), data)
        assert pairs.start().wait().tests == len(data)


def test_own_model_is_held_to_its_table():
    search = Search(biased, loan_data())
    choose(search, Model="lr", Data="german")
    choose(search, Model=USERS)
    assert control(search, "Data").value == USERS
    assert control(search, "Data").disabled


def test_nothing_found_is_not_called_fair():
    search = Search(blind, loan_data(), max_tests=100)
    search.run()
    assert "none found in 100 tests" in shown(search)
    assert "<table" not in tour(search)


def test_settings_come_from_the_method_with_their_help():
    search = Search(biased, loan_data(), fb.ExpGA(population=20, seeding="random"))
    inputs = {c.description: c for c in control(search, "Settings").inputs}
    assert list(inputs) == [field.name for field in dataclasses.fields(fb.ExpGA)]
    assert (inputs["population"].value, inputs["seeding"].value) == ("20", "random")
    assert "lime" in inputs["seeding"].options
    assert "The size of LIME&#39;s sample" in shown(search)
    assert inputs["population"].tooltip == repr(declared(fb.ExpGA)["population"].allowed)
    set_settings(search, generations="3", fitness="new")
    search.run()
    wanted = fb.ExpGA(population=20, seeding="random", generations=3, fitness="new")
    assert search.result.settings["method"] == dataclasses.asdict(wanted)
    assert_same(search.result, from_code(search, model=biased, data=loan_data()))


def test_a_preset_is_spelled_out_in_the_code_but_not_in_the_summary():
    search = Search(biased, loan_data())
    choose(search, Method="DQN, tuned")
    set_settings(search, steps="9")
    assert control(search, "Settings").summary() == "steps=9"
    with patch("fairbench.search", lambda model, data, method, **limits: method):
        method = from_code(search, model=biased, data=None)
    assert method == dataclasses.replace(fb.DQN.tuned(), steps=9)


def test_a_users_own_settings_get_controls_too():
    @dataclasses.dataclass(frozen=True)
    class Draws:
        count: int = setting(5, "How many to draw")

        def __call__(self, oracle, rng):
            oracle.test(oracle.space.sample(self.count, rng))

    search = Search(biased, loan_data(), Draws())
    set_settings(search, count="9")
    search.run()
    assert search.result.proposals == 9
    assert_same(search.result, from_code(search, model=biased, data=loan_data(), method=Draws()))


def test_runs_stand_side_by_side_and_methods_show_their_workings(charts):
    search = Search(biased, loan_data(), fb.DQN(episodes=3, steps=10), max_tests=200)
    set_settings(search, rewards="7, -1, -2")
    charts()
    search.run()
    assert "new find (+7)" in tour(search)  # matplotlib repeats each text in a comment
    choose(search, Method="expga")
    set_settings(search, samples="200")
    search.run()
    page = tour(search)
    assert [run.method for run in search.runs] == ["dqn", "expga"]
    for part in ("1. DQN", "rewards=(7, -1, -2)", "2. ExpGA", "Candidate seeds", "Mean fitness"):
        assert part in page
    assert ">protected<" not in page  # a column only for what differs
    control(search, "Remove the others").click()
    assert search.runs == [search.result]


def test_pairs_are_filtered_sorted_and_paged():
    pairs = Pairs(biased, loan_data())
    pairs.run()
    assert_same(pairs.result, from_code(pairs, model=biased, data=loan_data()))
    inputs = pairs.result.inputs
    choose(pairs, Test="at least", Value="6")
    control(pairs, "Add another test").click()
    choose(pairs, Change="sex: F → M", Order=True)
    control(pairs, "Sort by").label = "years"
    kept = inputs[(inputs["income"] >= 6) & (inputs["sex"] == "F")]
    kept = kept.sort_values("years", ascending=False, kind="stable")
    pd.testing.assert_frame_equal(pairs.selection, kept)
    choose(pairs, Page=2)
    assert f"Pairs 7 to 12 of {len(kept)} (filtered from {len(inputs)})" in shown(pairs)
    controls(pairs, "Edit")[1].click()
    pd.testing.assert_frame_equal(pairs.person, kept.iloc[[7]])
    choose(pairs, Value="many")
    assert "needs a value such as" in shown(pairs)
    control(pairs, "Clear filters").click()
    assert (len(pairs.selection), with_role(pairs, "alert")) == (len(inputs), "")


def test_editing_a_person_changes_the_twins_decisions():
    result = fb.search(biased, loan_data(), max_tests=200)
    pairs = Pairs(biased, loan_data(), result)
    assert "but the twin gets" in shown(pairs)
    control(pairs, "Why? Explain with LIME").click()
    assert fb.explain(biased, loan_data(), pairs.person).headline in shown(pairs)
    controls(pairs, "income")[-1].value, controls(pairs, "years")[-1].value = "11", "9"
    assert "This person gets yes (favorable), and so does the twin." in shown(pairs)
    assert "estimates" not in shown(pairs)  # they were about the person before
    assert Pairs(result).person is None
    assert "Pairs 1 to 6" in tour(Pairs(result))


def test_text_pairs():
    def model(texts):
        return [int("she" in text.lower().split()) for text in texts]

    texts = [f"She sang <b>{word}</b> and well." for word in ("long", "loud", "low")]
    pairs = Pairs(model, texts, "mtnlp", max_tests=20)
    pairs.run()
    assert_same(pairs.result, from_code(pairs, model=model, data=texts))
    assert "<mark>She → He</mark> sang &lt;b&gt;" in tour(pairs)
    choose(pairs, Value="LOUD")
    assert 0 < len(pairs.selection) == pairs.result.inputs.str.contains("loud").sum()
    choose(pairs, Text="Then he left.")
    assert "This text gets label 0, but the twin gets label 1." in shown(pairs)
    choose(pairs, Text="Then she left.")
    control(pairs, "Why? Explain with LIME").click()
    assert "word “she” weighs most" in shown(pairs)


def test_groups_follow_the_ticks_and_show_the_formula():
    groups = Groups("shallow-dt", loan_data())
    control(groups, "Protected").inputs[-1].value = True
    groups.run()
    assert groups.result.rates.index.names == ["sex", "job"]
    assert_same(groups.result, from_code(groups, data=loan_data()))
    tour(groups)
    control(groups, "Group").label = "sex=M, job=cook"
    assert str(groups.result.formula(("M", "cook"))).splitlines()[0] in shown(groups)
    choose(groups, Population="rows")
    assert control(groups, "Method").value == "auto"
    choose(groups, Method="learning")
    groups.run()
    assert groups.result.settings["population"] == "independent"
    choose(groups, Protected=())
    groups.start()
    assert "Under Protected, tick at least one" in shown(groups)


def test_ssat_follows_its_text_and_its_sliders():
    ssat = SSAT()
    assert ssat.start().wait().probability == pytest.approx(0.4344)
    sliders(ssat)[1].value = 1.0
    assert ssat.result.probability == pytest.approx(0.41 + 0.59 * 0.09)
    assert "random 1.0 I" in control(ssat, "Formula").value
    assert_same(ssat.result, from_code(ssat))
    control(ssat, "Formula").value = "random 0.5 x, (x or"
    assert "ends where it needs" in shown(ssat)
    control(ssat, "Formula").value = "p cnf 2 1\nr 0.5 1 2 0\n1 2 0"
    assert (ssat.result.probability, with_role(ssat, "alert")) == (0.75, "")
    assert "mean = 0.75" in tour(ssat)
    assert_same(ssat.result, from_code(ssat))


def test_a_large_formula_stays_out_of_the_page():
    formula = fb.ssat.Formula([(0.9999, range(1, 3001))], [[n] for n in range(1, 3001)])
    ssat = SSAT(formula)
    assert (control(ssat, "Formula").value, len(sliders(ssat))) == ("", 9)
    sliders(ssat)[0].value = 0.5
    ssat.run()
    assert ssat.result.probability == pytest.approx(0.5 * 0.9999**2999)
    assert_same(ssat.result, from_code(ssat, formula=formula))
    assert "too large to draw" in shown(ssat)


def test_a_sweep_of_a_methods_settings():
    method = fb.ExpGA(seeding="random", population=10)
    sweep = Sweep(model=biased, data=loan_data(), method=method, max_tests=30, seeds=2)
    choose(sweep, Values="0.1, 0.5", Second_parameter="fitness", Its_values="hit, flat")
    sweep.run()
    again = from_code(sweep, model=biased, data=loan_data())
    columns = ["mutation", "fitness", "seed", "found", "regions", "queries"]
    assert len(sweep.result) == 8
    pd.testing.assert_frame_equal(sweep.result[columns], again[columns])
    choose(sweep, Values="0.1, 5")
    with pytest.raises(fb.InputError, match="mutation must be"):
        sweep.run()


def test_a_sweep_keeps_its_cells_on_stop_and_explains_failures(charts):
    released = threading.Event()

    def function(a, b):
        if a == 3:
            sweep.stop()
            released.wait(60)
        return {"y": b / a}

    charts()
    sweep = Sweep(function, {"a": range(4), "b": [2, 4]})
    assert sweep.start().wait()["y"].dropna().tolist() == [2, 4, 1, 2]
    released.set()
    page = tour(sweep)
    for part in ("What was reached is kept", "ZeroDivisionError", "2 of 8 cells to go", "heat map"):
        assert part in page
    choose(sweep, a="1, 2")
    assert from_code(sweep, function=function).equals(sweep.start().wait())


@pytest.mark.parametrize("users", [True, False])
def test_repair(users, charts):
    train, test = loan_data().split()
    names = {"model": fb.train(train, "lr"), "data": train, "holdout": test}
    few = fb.AutoRepair(candidates=[["unaware", "reweighing"]])
    repair = Repair(**names, method="mask") if users else Repair("lr", loan_data(), few)
    charts()
    repair.run()
    assert_same(repair.result, from_code(repair, **names if users else {"data": loan_data()}))
    page = tour(repair)
    assert "→ 0%" in page if users else "unaware + reweighing" in page
    assert ("Frontier" in tab_bars(repair)[0].options) != users


def test_a_click_on_the_frontier_gives_that_model_without_another_search(monkeypatch):
    def make():
        return Repair("lr", loan_data(), fb.AutoRepair(candidates=["unaware", "mask"]))

    repair, restored = make(), make()
    repair.run()
    (point,) = [each for each in parts(repair) if getattr(each, "tooltip", "") == "mask"]
    with monkeypatch.context() as patch:
        patch.setattr(fb.AutoRepair, "__call__", None)
        point.click()
        assert repair.wait().method == "mask"
    assert repair.result.comparison.loc["after", "flip_ratio"] == 0
    assert repair.code.endswith('result = search.pick("mask")')
    restored.settings = repair.settings
    assert restored.start().wait().comparison.equals(repair.result.comparison)
    repair.settings = {"Seed": 1}
    assert "pick" not in repair.code


@pytest.fixture
def people(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = loans(120)
    frame.assign(id=range(120), past=blind(frame)).to_csv(name := f" {MARKUP}.csv", index=False)
    return name


def test_an_audit_asks_for_what_is_missing_and_saves_without_overwriting(people, tmp_path):
    audit = Audit("nowhere.csv", model="lr", max_seconds=600)
    assert "There is no file nowhere.csv" in shown(audit)
    choose(audit, Table=people)
    assert "120 rows and 7 columns" in shown(audit)
    for asked, label, value in [
        ("Under Target", "Target", 4),
        ("Under Favorable", "Favorable", ("yes",)),
        ("Under Protected", "Protected", ("sex",)),
    ]:
        assert asked in with_role(audit, "status")
        control(audit, "Run").click()
        assert asked in with_role(audit, "alert")
        assert not audit.ready
        choose(audit, **{label: value})
        assert asked not in shown(audit)
    choose(audit, Ignore=("id", "past"), Seed=3, Threshold="0.4")
    audit.run()
    assert audit.result.settings["threshold"] == 0.4
    assert "This audits a stand-in" in tour(audit)
    for section in audit.result.sections():
        tab_bars(audit)[0].value = section.name
        assert section.title in html.unescape(shown(audit))
    assert_same(audit.result.groups, (again := from_code(audit)).groups)
    assert_same(audit.result.flips, again.flips)

    (tmp_path / "audit.html").write_text("mine")
    control(audit, EXAMPLES).value = True
    for kind in ("report", "pairs", "result"):
        control(audit, f"Save {kind}").click()
    assert (tmp_path / "audit.html").read_text() == "mine"
    assert "Fairness audit" in (tmp_path / "audit-2.html").read_text()
    pairs = pd.read_csv(tmp_path / "audit-pairs.csv")
    assert (pairs["source"] == "search").sum() == audit.result.search.found > 0
    assert json.loads((tmp_path / "audit.json").read_text())["headline"] == audit.result.headline
    loading = re.search(r"fb\.Store\S+", html.unescape(shown(audit)))[0]
    assert eval(loading).headline == audit.result.headline


def test_an_audit_of_recorded_decisions_and_of_a_saved_model(people, tmp_path):
    roles = {"target": "approved", "favorable": "yes", "protected": "sex"}
    audit = Audit(people, decisions="past", max_seconds=600, **roles)
    audit.run()
    assert audit.result.settings["decisions"] == "past"
    assert_same(audit.result, from_code(audit))
    assert control(audit, "Save pairs").layout.display == "none"  # there are no pairs to save

    joblib.dump(fb.train(loan_data(), "dt"), " model.joblib")
    choose(audit, Model="file", Model_file=" model.joblib")
    choose(audit, Ignore=("id", "past"))
    with pytest.raises(fb.InputError, match="allow that with “Trust this file”"):
        audit.run()
    control(audit, "Trust this file").value = True
    audit.run()
    assert_same(audit.result.flips, from_code(audit).flips)

    (tmp_path / "narrow.csv").write_text("sex,approved\nF,no\nM,yes\n")
    control(audit, "Show code").value = True
    choose(audit, Model="recorded", Table="narrow.csv")
    assert (control(audit, "Target").label, with_role(audit, "alert")) == ("approved", "")
    assert "# Under Decisions, choose" in shown(audit)


def test_an_audit_of_a_bundled_table_with_other_roles():
    audit = Audit("ricci", target="Position", favorable="Captain", model="lr", max_seconds=5)
    assert audit.ready
    names = {}
    exec(audit.code.split("train, test")[0], names)
    assert (names["data"].target, names["data"].favorable) == ("Position", "Captain")


def test_a_message_names_the_control_if_the_widget_has_one():
    few = fb.Dataset(loans(40), target="approved", favorable="yes", protected="sex")
    groups = Groups(biased, few, population="rows")
    groups.run()
    assert "“Smallest group” leaves" in shown(groups)
    assert any("min_rows leaves" in note for note in groups.result.notes)
    sampled = Groups(biased, few, method="enumeration")
    with pytest.raises(fb.InputError, match="“auto” under “Method”"):
        sampled.run()
    repair = Repair("lr", loan_data(), "reductions")
    set_settings(repair, min_rows="0")  # the method's setting, and not the call's
    with pytest.raises(fb.InputError, match=r"^min_rows must be"):
        repair.run()


def test_a_click_shows_no_progress_bar_beside_the_widget(monkeypatch):
    pairs = Pairs(biased, loan_data(), fb.flips(biased, loan_data()))
    monkeypatch.setattr("fairbench.core.run.ProgressBar", None)
    control(pairs, "Why? Explain with LIME").click()
    assert "estimates" in shown(pairs)


def test_a_new_widget_needs_only_its_controls_views_and_call():
    def squares(min_rows: Annotated[int, Count(1, 9)] = 3):
        return fb.verify(biased, loan_data(), min_rows=min_rows**2)

    class Squares(Panel):
        def __init__(self):
            self._arguments = Arguments(squares, "min_rows")
            view = HtmlView(lambda result: f"<p>From {result.settings['min_rows']} rows</p>")
            super().__init__("Squares", "of a number", self._arguments.labeled(), [view])

        def _call(self):
            return Call(Given(squares, "squares"), **self._arguments.keywords())

    widget = Squares()
    assert (widget.settings, widget.code[-18:]) == ({"Smallest group": 3}, "result = squares()")
    choose(widget, Smallest_group=10)
    control(widget, "Run").click()
    refusal = "“Smallest group” must be a whole number from 1 to 9, not 10."
    assert with_role(widget, "alert") == refusal
    choose(widget, Smallest_group=4)
    widget.run()
    assert "From 16 rows" in shown(widget)
    assert widget.code.endswith("result = squares(min_rows=4)")


def test_search_saves_a_method_that_records_a_count_of_generations():
    search = Search(biased, loan_data(), "fairsift", max_tests=200)
    search.run()
    assert search.result.details["generations"] >= 1
    (traces,) = (part for part in parts(search) if isinstance(part, Traces))
    assert traces.figures()  # those of the saved copy


@pytest.mark.parametrize("widget", [Search, Pairs, Groups])
def test_names_and_values_stay_text(widget, charts):
    frame = loans(100).assign(sex=lambda f: f["sex"] + MARKUP).rename(columns={"income": MARKUP})
    data = fb.Dataset(frame, target="approved", favorable="yes", protected=MARKUP)
    panel = widget("dt", data, protected=["sex", MARKUP])
    control(panel, "Show code").value = True
    charts()
    panel.run()
    page = re.sub("<!--.*?-->", "", tour(panel))
    assert "&lt;img src=x&gt;" in page
    assert "<img" not in page
    assert from_code(panel, data=data).settings["protected"] == ["sex", MARKUP]


@pytest.mark.parametrize("widget", [Search, Pairs, Groups, SSAT, Repair, Sweep, Audit])
def test_each_opens_with_no_arguments(widget):
    panel = widget()
    assert (panel.result, with_role(panel, "alert")) == (None, "")
    compile(panel.code, "shown", "exec")


@pytest.mark.parametrize(
    ("widget", "arguments"),
    [
        (Search, {"model": "forest"}),
        (Search, {"model": 3}),
        (Search, {"data": "adlut"}),
        (Search, {"data": loans()}),
        (Search, {"method": "guess"}),
        (Search, {"protected": "colour"}),
        (Search, {"max_tests": 0}),
        (Search, {"seed": -1}),
        (Pairs, {"finds": 3}),
        (Pairs, {"data": "sst", "attribute": "age"}),
        (Groups, {"population": "all"}),
        (SSAT, {"formula": "x or"}),
        (SSAT, {"formula": 3}),
        (Repair, {"model": biased, "data": loan_data()}),
        (Sweep, {"grid": {"speed": [1]}}),
        (Sweep, {"function": dict, "grid": dict.fromkeys("abc", (1, 2))}),
        (Audit, {"table": "ricci", "target": "Failed"}),
        (Audit, {"table": 3}),
        (Audit, {"table": "ricci", "model": "forest"}),
    ],
)
def test_bad_arguments_are_refused_at_once(widget, arguments):
    with pytest.raises(fb.InputError):
        widget(**arguments)


def test_correspondence_asks_what_suits_the_templates_and_saves_a_report(tmp_path, monkeypatch):
    panel = Correspondence()
    choose(panel, Templates="tenancy")
    assert "Should the landlord" in panel.code
    choose(panel, Question="Is {this} fine?", Templates="loan", Compare=("age", "race"))
    assert "Is {{this}} fine?" in panel.code
    assert '{"race": None, "age": [28, 58]}' in panel.code
    choose(panel, Compare=())
    with pytest.raises(fb.InputError):
        panel.run()
    assert "Under Compare, tick" in with_role(panel, "alert")

    monkeypatch.chdir(tmp_path)
    templates = [f"{MARKUP} {n} {{name}}" for n in range(3)]
    names = {"a": ["Al", "Bo"], "b": ["Cyrus", "Diane"]}
    panel = Correspondence(lambda texts: [len(t) / 99 for t in texts], templates, names=names)
    panel.run()
    page = re.sub("<!--.*?-->", "", tour(panel))
    assert ("&lt;img src=x&gt;" in page, "<img" in page) == (True, False)
    control(panel, "Save report").click()
    assert "src=x" not in (tmp_path / "correspondence.html").read_text()
