"""The form asks for what a verdict depends on, and keeps people out of what is saved."""

import functools
import json
import os
import pickle
import re
import threading
from pathlib import Path
from unittest.mock import patch

import joblib
import nbformat
import numpy as np
import pandas as pd
import pytest
import skops.io
from helpers import biased, loan_data, loans
from matplotlib.text import Text
from nbclient import NotebookClient
from sklearn.linear_model import LinearRegression, LogisticRegression
from widget_helpers import (
    EXAMPLES,
    assert_same,
    choose,
    control,
    controls,
    from_code,
    parts,
    saved,
    shown,
    tour,
    with_role,
)

import fairbench as fb
from fairbench.widgets import Audit, Groups, Pairs, Repair, Search

pytestmark = pytest.mark.slow

ROLES = {"target": "approved", "favorable": "yes", "protected": "sex"}
TRUST = "Trust this file"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loans().to_csv("loans.csv", index=False)


@pytest.fixture
def groups_only(monkeypatch):
    """The other parts take most of an audit's time."""
    whole = fb.audit
    for home in ("fairbench_widgets.audit", "fairbench"):
        part = functools.wraps(whole)(functools.partial(whole, only="groups"))
        monkeypatch.setattr(f"{home}.audit", part)


def rates(widget):
    widget.run()
    assert_same(widget.result.groups, from_code(widget).groups)
    return widget.result.groups.rates["rate"].tolist()


def asks(widget, label):
    """Run has to end with a question that names this control, marked and in view."""
    with pytest.raises(fb.InputError, match=f"“{label}”"):
        widget.run()
    assert is_marked(widget, label)


def is_marked(widget, label):
    in_view = [p for p in parts(widget, in_view=True) if getattr(p, "description", "") == label]
    return "fairbench-asked" in in_view[0].get_state()["_dom_classes"]


class Marker:
    """Loading its pickle makes a folder, which shows whether the file's code ran."""

    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.usefixtures("groups_only")
def test_trust_is_for_one_file_with_one_content():
    joblib.dump(fb.train(loan_data(), "dt"), "mine.pkl")
    Path("theirs.pkl").write_bytes(pickle.dumps(Marker()))
    audit = Audit("loans.csv", model="mine.pkl", **ROLES)
    assert not audit.ready  # so that Run All waits for it
    asks(audit, TRUST)
    control(audit, TRUST).value = True
    assert rates(audit)

    choose(audit, Model_file="theirs.pkl")
    assert not audit.ready
    asks(audit, TRUST)

    choose(audit, Model_file="mine.pkl")
    control(audit, TRUST).value = True
    os.replace("theirs.pkl", "mine.pkl")
    asks(audit, TRUST)
    assert "has changed since" in with_role(audit, "alert")
    assert (control(audit, TRUST).value, os.path.exists("ran")) == (False, False)


@pytest.mark.usefixtures("groups_only")
def test_a_0_1_column_is_asked_about_and_its_tick_passes_to_no_other():
    rejected = np.r_[np.arange(100) >= 4, np.arange(100) >= 16].astype(int)
    frame = pd.DataFrame({"sex": np.repeat(["F", "M"], 100), "x": 1, "rejected": rejected})
    frame.assign(accepted=1 - rejected).to_csv("d.csv", index=False)
    audit = Audit("d.csv", decisions="accepted", protected="sex")
    assert not audit.ready
    choose(audit, Favorable_decision=(1,))
    assert rates(audit) == [0.04, 0.16]
    control(audit, "Decisions").label = "rejected"
    assert not audit.ready
    choose(audit, Favorable_decision=(0,))
    assert rates(audit) == [0.04, 0.16]


@pytest.mark.usefixtures("groups_only")
def test_a_regressor_takes_a_tolerance_or_a_threshold():
    frame = pd.DataFrame({"male": np.arange(200) % 2, "income": np.arange(200) // 2})
    limit = 10.5 * frame["income"] + 300 * frame["male"]
    skops.io.dump(LinearRegression().fit(frame, limit), "m.skops")
    frame.assign(limit=limit).to_csv("d.csv", index=False)
    audit = Audit("d.csv", target="limit", protected="male", model=Path("m.skops"))
    asks(audit, "Tolerance")
    choose(audit, Tolerance="100")
    audit.run()
    assert audit.result.scores.mean_gap == pytest.approx(300)
    assert from_code(audit).settings["tolerance"] == 100
    choose(audit, Tolerance="", Threshold="600.1", Favorable=(1,))
    assert rates(audit) == (limit > 600.1).groupby(frame["male"]).mean().tolist()
    choose(audit, Model="lr")
    assert np.ptp(rates(audit)) > 0.1


@pytest.mark.usefixtures("groups_only")
def test_scores_blanks_and_two_scales():
    score = np.r_[np.linspace(0, 0.599, 100), np.linspace(0.4, 0.999, 100)]
    frame = pd.DataFrame({"sex": np.repeat(["F", "M"], 100), "x": 1, "score": score})
    frame = frame.assign(failed=(score < 0.3).astype(int), cross=np.where(score >= 0.5, "x", ""))
    frame.to_csv("d.csv", index=False)
    expected = (frame["score"] >= 0.5).groupby(frame["sex"]).mean().tolist()
    audit = Audit("d.csv", target="failed", decisions="score", protected="sex")
    choose(audit, Favorable=(0,))
    audit.run()
    assert audit.result.scores.threshold_gap == from_code(audit).scores.threshold_gap > 0.6
    choose(audit, Threshold="0.5", Favorable_decision=(1,))
    assert control(audit, "1: 0.5 or more").value
    assert rates(audit) == expected
    assert 'favorable={"failed": 0, "score": 1}' in audit.code

    choose(audit, Threshold="")
    control(audit, "Decisions").label = "cross"
    choose(audit, Favorable_decision=("x",))
    asks(audit, "Empty cells mean")
    choose(audit, Empty_cells_mean="no", Favorable_decision=("x",))
    assert rates(audit) == expected


def test_one_label_for_two_columns_that_it_may_not_fit_is_asked_again():
    frame = loans().assign(good=lambda f: (f["approved"] == "yes").astype(int))
    frame = frame.assign(same=frame["good"], opposite=1 - frame["good"])
    roles = {"target": "good", "protected": "sex"}
    assert Audit(frame, decisions="same", favorable=1, **roles).ready
    assert not Audit(frame, decisions="opposite", favorable=1, **roles).ready
    assert Audit(frame, decisions="opposite", favorable={"good": 1, "opposite": 0}, **roles).ready


@pytest.mark.usefixtures("groups_only")
def test_the_models_classes_and_columns_are_asked_for():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=400), "sex": rng.integers(0, 2, 400)})
    frame["w"] = rng.normal(size=400)
    model = LogisticRegression().fit(frame.to_numpy(), frame["x"] + 3 * frame["sex"] > 1.5)
    model.classes_ = np.array([0, 1])
    answers = pd.Series(model.predict(frame.to_numpy()))
    frame["approved"] = answers.map({0: "no", 1: "yes"})
    joblib.dump(model, "m.pkl")
    audit = Audit(frame[["x", "w", "sex", "approved"]], model=Path("m.pkl"), **ROLES)
    control(audit, TRUST).value = True
    control(audit, "The model's classes").value = "No, Yes"
    asks(audit, "The model's columns")
    control(audit, "The model's columns").value = "x, sex, w"
    audit.run()
    expected = answers.groupby(frame["sex"]).mean().tolist()
    assert audit.result.groups.rates["rate"].tolist() == expected
    assert 'classes=["no", "yes"], columns=["x", "sex", "w"]' in audit.code
    choose(audit, Model_file="other.pkl")
    assert "classes" not in audit.code


@pytest.mark.usefixtures("groups_only")
def test_the_limits_reach_the_checks():
    audit = Audit("loans.csv", model=biased, **ROLES)
    limits = {"Required ratio": 0.3, "Rejection ratio": 0.2, "Share who may flip": 0.4}
    choose(audit, **limits, **{"Error-rate gap": 0.15, "Smallest group": "7"})
    audit.run()
    assert set(audit.result.checks["limit"]) == {0.3, 0.2, 0.4, 0.15}
    assert audit.result.settings["min_rows"] == 7
    assert all(name in shown(audit).lower() for name in audit.result.checks["check"])


def test_a_file_is_read_as_the_form_says_and_the_next_one_is_not():
    loans().to_csv("bare.data", index=False, header=False, sep=" ")
    audit = Audit("bare.data")
    assert is_marked(audit, "Column names")
    choose(audit, Column_names=", ".join(loans()))
    assert "400 rows and 5 columns" in shown(audit)
    choose(audit, Column_names="", Header="none", Rows_above_the_header="1", Separator=" ")
    assert "399 rows and 5 columns" in shown(audit)
    choose(audit, Table="loans.csv")
    assert "400 rows and 5 columns" in shown(audit)
    assert with_role(audit, "alert") == ""


def test_a_parquet_folder_is_offered_and_read_again_when_a_part_is_added():
    loans().to_parquet("parts", partition_cols=["job"])
    loans().to_stata("loans.dta", write_index=False)
    audit = Audit("parts", model="lr", **ROLES)
    assert {"parts", "loans.dta"} <= set(dict(control(audit, "Tables here").options))
    assert "400 rows" in shown(audit)
    loans().to_parquet("parts", partition_cols=["job"])
    names = {}
    exec(audit.code.split("train, test")[0], names)
    choose(audit, Encoding=" ")
    assert (len(names["data"]), "800 rows" in shown(audit)) == (800, True)


def named_people():
    frame = loans(120)
    return frame.assign(name=[f"Zed{n}" for n in range(120)], nick=[f"Qu{n}x" for n in range(120)])


def names_in(text):
    return set(re.findall(r"Zed\d+|Qu\d+x", text))


def pictured(widget):
    """The widget's saved copy and settings, with the text in its figures."""
    texts = []

    def png(figure):
        texts.extend(text.get_text() for text in figure.findobj(Text))
        return b""

    with patch("fairbench.core.style.Picture._repr_png_", png):
        return " ".join([*saved(widget).values(), json.dumps(widget.settings), *texts])


def test_an_audit_saves_people_only_on_request():
    audit = Audit(named_people(), model=biased, id="name", **ROLES)
    audit.run()
    assert not names_in(pictured(audit))
    assert any(name.startswith("Zed") for name in names_in(tour(audit)))
    for ticked, stem in ((False, "public"), (True, "private")):
        choose(audit, **{EXAMPLES: ticked, "Save as": stem})
        for kind in ("report", "result"):
            control(audit, f"Save {kind}").click()
        for suffix in (".html", ".json"):
            assert bool(names_in(Path(stem + suffix).read_text("utf-8"))) == ticked
        assert Path(f"{stem}.db").exists() == ticked
    for path in (audit.save_report(), audit.save_result()):
        assert not names_in(path.read_text("utf-8"))
    pairs = pd.read_csv(audit.save_pairs())
    flipping = named_people().loc[audit.result.flips.inputs.index, "name"]
    assert pairs.loc[pairs["source"] == "flips", "name"].tolist() == flipping.tolist()


def test_pairs_carry_the_id_and_their_picture_only_on_request():
    data = fb.Dataset(named_people(), id="name", ignore="nick", **ROLES)
    pairs = Pairs(biased, data)
    pairs.run()
    first = set(data.frame.loc[pairs.result.inputs.index[:6], "name"])
    assert names_in(shown(pairs)) == first
    assert not names_in(pictured(pairs))
    control(pairs, "People's rows in the saved notebook").value = True
    assert names_in(pictured(pairs)) & set(data.frame.loc[pairs.result.inputs.index, "name"])
    choose(pairs, Finds_from="themis")
    pairs.run()
    control(pairs, "Where").label = "origin"
    choose(pairs, Value="generated")
    assert 0 < len(pairs.selection) == (~pairs.result.real).sum()


@pytest.mark.parametrize("rows", [1, 20])
def test_the_picture_of_groups_names_none_that_points_to_a_person(rows):
    frame = loans().assign(town=["Zed1"] * rows + ["Oslo"] * (200 - rows) + ["Rome"] * 200)
    frame["case"] = [0] * rows + list(range(rows, 400))
    data = fb.Dataset(frame, **ROLES | {"protected": "town", "id": "case"})
    groups = Groups(biased, data, population="rows")
    groups.run()
    assert "Oslo" in (text := pictured(groups))
    assert "Share of the group" in text  # the chart, of the other groups
    assert names_in(tour(groups))
    pairs = Pairs(biased, data)
    pairs.run()
    assert not names_in(text + pictured(pairs))


def test_a_notebook_that_is_run_unattended_holds_people_only_on_request():
    named_people().to_csv("people.csv", index=False)
    cell = f"""
import fairbench as fb
from fairbench.widgets import Audit, Pairs
rule = lambda f: (f["income"] + 3 * (f["sex"] == "M") > 7).map({{True: "yes", False: "no"}})
roles = {ROLES} | {{"id": "name"}}
display(Audit("people.csv", **roles))
Audit("people.csv", model=rule, **roles).run()
data = fb.Dataset(fb.read_table("people.csv"), **roles)
(pairs := Pairs(rule, data)).run()
assert len(pairs.selection) == pairs.result.found > 0
other = data.frame.assign(name=data.frame["name"].str.replace("Zed", "Asked"), nick=0)
Pairs(rule, fb.Dataset(other, **roles), examples=True).run()
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)])
    file = json.dumps(NotebookClient(notebook, timeout=600).execute())
    assert re.search(r"Asked\d", json.dumps(notebook.metadata.widgets))
    assert not names_in(file)


def test_repair_asks_for_a_favorable_label_that_is_only_assumed():
    frame = loans()
    frame["refused"] = (frame.pop("approved") == "no").astype(int)
    data = fb.Dataset(frame, target="refused", protected="sex")
    train, test = data.split()
    names = {"model": fb.train(train, "lr"), "data": train, "holdout": test}
    repair = Repair(**names, method="mask")
    with pytest.raises(fb.InputError, match="Under Favorable"):
        repair.run()
    choose(repair, Favorable=(0,))
    repair.run()
    assert repair.result.settings["favorable"] == 0
    assert_same(repair.result, from_code(repair, **names))
    with pytest.raises(LookupError):
        controls(Repair("lr", loan_data()), "Favorable")


@pytest.mark.parametrize("widget", ["audit", "search", "groups", "pairs"])
def test_stop_ends_a_run_whose_model_hangs(widget, monkeypatch):
    monkeypatch.setattr("fairbench.core.deadline.GRACE_SECONDS", 0.05)
    hanging, released = threading.Event(), threading.Event()
    real = set(loan_data().features.itertuples(False, None))

    def model(frame):
        if set(frame.itertuples(False, None)) - real:  # it answers for the table's rows alone
            hanging.set()
            released.wait(120)
        return biased(frame)

    panel = {
        "audit": lambda: Audit("loans.csv", model=model, max_seconds=600, **ROLES),
        "search": lambda: Search(model, loan_data(), max_seconds=None),
        "groups": lambda: Groups(model, loan_data(), population="pooled", max_seconds=None),
        "pairs": lambda: Pairs(model, loan_data()),
    }[widget]().start()
    assert hanging.wait(60)
    control(panel, "Stop").click()
    result = panel.wait()
    assert with_role(panel, "status").startswith("Stopped")
    assert not control(panel, "Run").disabled
    assert widget != "audit" or result.groups.rates["rows"].sum() == 400
    released.set()


@pytest.mark.usefixtures("groups_only")
def test_the_model_is_held_to_its_queries_and_batches():
    batches = []

    def lender(rows):
        batches.append(len(rows))
        return biased(rows)

    audit = Audit("loans.csv", model=lender, **ROLES)
    control(audit, "Rows at once").value = "0"
    asks(audit, "Rows at once")
    control(audit, "Queries").value, control(audit, "Rows at once").value = "300", "40"
    batches.clear()
    audit.run()
    assert audit.result.groups.stopped_by == "queries"
    assert max(batches) <= 40
    assert sum(batches) <= 300
    assert "max_queries=300, batch_size=40" in audit.code


def test_a_paid_model_is_not_asked_before_run():
    prompts = []
    answers = {"Yes": "yes", "No": "no"}
    model = fb.text.Prompted(
        lambda p: prompts.append(p) or "Yes", "{sex}?", answers, max_queries=900
    )
    assert Audit("loans.csv", model=model, **ROLES).ready
    assert not prompts
