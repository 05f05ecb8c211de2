"""Whatever the Audit form refuses, one of its controls puts right, and no message speaks Python."""

import functools
import html
import re
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from helpers import biased, loans
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from widget_helpers import assert_same, choose, control, from_code, parts, shown, with_role

import fairbench as fb
from fairbench.widgets import Audit

pytestmark = pytest.mark.slow

ROLES = {"target": "approved", "favorable": "yes", "protected": "sex"}
PYTHON = re.compile(r"\w=|fb\.|\w\(|\w_\w|DataFrame|pandas|skops\.io|\b(None|True|False)\b")
LOANS = loans()
RATES = (LOANS["approved"] == "yes").groupby(LOANS["sex"]).mean().tolist()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The parts after these two take most of an audit's time."""
    monkeypatch.chdir(tmp_path)
    whole = fb.audit
    part = functools.wraps(whole)(functools.partial(whole, only=["groups", "flips"]))
    for home in ("fairbench_widgets.audit", "fairbench"):
        monkeypatch.setattr(f"{home}.audit", part)


def in_view(widget):
    return {getattr(part, "description", ""): part for part in parts(widget, in_view=True)}


def asks(widget, label):
    """Run has to end with a question in words, which names this control, in view."""
    with pytest.raises(fb.InputError):
        widget.run()
    message = with_role(widget, "alert")
    assert label in message
    assert label in in_view(widget)
    assert not PYTHON.search(message), message


def rates(widget, **names):
    widget.run()
    assert_same(widget.result.groups, from_code(widget, **names).groups)
    return widget.result.groups.rates["rate"].tolist()


def coded(frame):
    return frame.assign(sex=(frame["sex"] == "M") * 1).drop(columns="job")


def save_tree(frame, labels):
    """It answers exactly as the table says."""
    skops.io.dump(DecisionTreeClassifier(random_state=0).fit(frame, labels), "model.skops")
    return Path("model.skops")


def test_the_first_offer_is_the_tables_own_outcomes():
    LOANS.to_csv("loans.csv", index=False)
    audit = Audit()
    assert "own outcomes" in control(audit, "Model").label
    control(audit, "Tables here").label = "loans.csv"
    control(audit, "Target").label = "approved"
    choose(audit, Favorable=("yes",), Protected=("sex",))
    assert rates(audit) == RATES
    assert (audit.result.flips, audit.result.settings["decisions"]) == (None, "approved")
    choose(audit, Alike_in=("job",))
    assert rates(audit) == RATES
    assert audit.result.groups.settings["controls"] == ["job"]
    choose(audit, Model="lr")
    assert audit.ready


def test_a_bundled_tables_own_outcomes():
    table = fb.load("german", protected="sex").frame
    expected = (table["credit"] == 1).groupby(table["sex"]).mean().tolist()
    assert rates(Audit("german", protected="sex")) == expected


def test_the_list_has_the_files_at_hand_and_finds_new_ones():
    for name in ("a.csv", "sub/b.XLSX", "sub/~$b.XLSX", ".hidden/c.csv", "notes.md", "m.skops"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("sex,x\nF,1\nM,2\n")
    audit = Audit("a.csv")
    files = control(audit, "Tables here")
    assert [label for label, _ in files.options[1:4]] == ["a.csv", "sub/b.XLSX", "adult (bundled)"]
    assert "m.skops" in dict(control(audit, "Models here").options)
    Path("new.csv").touch()
    files.index = len(files.options) - 1
    assert (files.label, "new.csv" in dict(files.options)) == ("a.csv", True)
    files.label = "ricci (bundled)"
    assert "118 rows" in shown(audit)


def test_amounts_and_a_last_line_are_asked_about_and_the_given_roles_wait():
    table = LOANS.assign(pay=[f"{75 + n % 20},{130 + n}" for n in range(400)])
    Path("hr.csv").write_text(table.to_csv(index=False) + "Source: HR system\n")
    audit = Audit("hr.csv", **ROLES)
    asks(audit, "Rows below the table")
    choose(audit, Rows_below_the_table="1")
    asks(audit, "Decimal mark")
    control(audit, "Decimal mark").label = "point"
    assert ">75130<" in shown(audit).replace(",", "")
    assert "Read as numbers: income, years and pay." in shown(audit)
    (again := Audit("ricci")).settings = audit.settings
    assert again.code == audit.code
    assert rates(audit) == RATES


def test_sheets_are_offered_as_they_are_named_and_a_year_may_head_a_column():
    with pd.ExcelWriter("hr.xlsx") as book:
        LOANS[:9].to_excel(book, sheet_name="Data", index=False)
        LOANS.rename(columns={"years": 2020}).to_excel(book, sheet_name="Data ", index=False)
    LOANS.to_csv("loans.csv", index=False)
    audit = Audit("hr.xlsx", **ROLES)
    asks(audit, "Sheet")
    control(audit, "Sheet").label = "“Data ”"
    assert rates(audit) == RATES
    choose(audit, Model="lr")
    assert rates(audit)
    choose(audit, Table="loans.csv")
    assert ("Sheet" in in_view(audit), audit.ready) == (False, True)


@pytest.mark.parametrize("model", [None, "dt"])
def test_blanks_that_mean_no(model):
    LOANS.to_csv("whole.csv", index=False)
    LOANS.replace({"approved": {"no": None}}).to_csv("crosses.csv", index=False)
    whole, audit = (Audit(name, model=model, **ROLES) for name in ("whole.csv", "crosses.csv"))
    assert "Empty cells mean" not in in_view(whole)
    asks(audit, "Empty cells mean")
    choose(audit, Empty_cells_mean="no", Favorable=("yes",))
    assert rates(audit) == rates(whole)
    whole.settings = audit.settings
    assert whole.code == audit.code
    control(audit, "Target").label = "job"
    assert control(audit, "Empty cells mean").value == ""


@pytest.mark.parametrize("answers", [(0, 1), ("grant", "deny")])
@pytest.mark.parametrize("outcomes", [True, False])
def test_which_of_a_models_answers_is_favorable(answers, outcomes):
    features = coded(LOANS).drop(columns="approved")
    favored = features["income"] + 3 * features["sex"] > 7
    table = features.assign(approved=np.where(favored, "yes", "no")) if outcomes else features
    table.to_csv("t.csv", index=False)
    model = save_tree(features, np.where(favored, *answers))
    audit = Audit("t.csv", model=model, **ROLES if outcomes else {"protected": "sex"})
    choose(audit, Trust_this_file=True)
    asks(audit, "Favorable answer")
    choose(audit, Favorable_answer=answers[:1])
    again = Audit("t.csv", model=model)
    choose(again, Trust_this_file=True)
    again.settings = audit.settings
    assert again.code == audit.code
    assert rates(audit) == favored.groupby(LOANS["sex"]).mean().tolist()


def test_a_favorable_answer_may_be_given_and_a_threshold_follows_it():
    features = coded(LOANS).drop(columns="approved")
    model = LogisticRegression().fit(features, (LOANS["approved"] == "no") * 1)
    expected = pd.Series(model.predict_proba(features)[:, 0] >= 0.8).groupby(LOANS["sex"]).mean()
    for table, roles in ((features, {"favorable": 0, "protected": "sex"}), (coded(LOANS), ROLES)):
        audit = Audit(table, model=model, **roles)
        assert audit.ready == (table is features)
        choose(audit, Threshold="0.8", Favorable_answer=(0,))
        assert rates(audit, frame=table, model=model) == expected.tolist()


@pytest.mark.parametrize("answers", [("grant", "deny"), ("grant", "deny", "refer")])
def test_no_tick_is_offered_that_cannot_name_a_functions_answers(answers):
    audit = Audit(LOANS, model=lambda rows: np.take(answers, rows["income"], mode="wrap"), **ROLES)
    assert (audit.ready, "Favorable answer" in in_view(audit)) == (True, False)
    audit.run()
    reason = audit.result.reasons["groups"]
    assert "Have it answer in the table's labels" in reason
    assert not PYTHON.search(reason), reason


@pytest.mark.parametrize(
    ("sexes", "labels", "remedy"),
    [
        (LOANS["sex"].str.lower(), LOANS["approved"], "the spelling"),
        (LOANS["sex"], LOANS["income"] % 3, "“The model's classes”"),
    ],
)
def test_a_model_of_other_spellings_or_three_classes_is_refused_in_words(sexes, labels, remedy):
    features = LOANS.drop(columns="approved").assign(sex=sexes)
    model = make_pipeline(OneHotEncoder(), DecisionTreeClassifier()).fit(features, labels)
    with pytest.raises(fb.InputError, match=remedy) as error:
        Audit(LOANS, model=model, **ROLES).run()
    assert not PYTHON.search(str(error.value)), error.value


def test_a_table_without_outcomes_is_told_what_it_needs():
    audit = Audit(LOANS.drop(columns="approved"), protected="sex")
    asks(audit, "Model")
    choose(audit, Model="file")
    asks(audit, "Model file")


def test_values_to_try_give_a_table_of_one_sex_its_twins():
    women = LOANS[LOANS["sex"] == "F"]
    audit = Audit(women, model=biased, **ROLES)
    audit.run()
    said = html.unescape(shown(audit) + with_role(audit, "alert"))
    assert "“Values to try”" in said
    choose(audit, Values_to_try="sex F M")
    asks(audit, "Values to try")
    choose(audit, Values_to_try="Sex: F, M")
    audit.run()
    assert audit.result.flips.found == (biased(women) != biased(women.assign(sex="M"))).sum() > 0


@pytest.mark.parametrize(
    ("saved", "remedy"),
    [
        ({"weights": [1]}, "Save the whole fitted model"),
        (LogisticRegression(), "Fit it first"),
        (LogisticRegression().fit(pd.DataFrame({"zip": [0, 1]}), ["no", "yes"]), "“Ignore”"),
        (LogisticRegression().fit([[0], [1]], ["no", "yes"]), "“The model's columns”"),
        (LogisticRegression().fit(coded(LOANS)[["sex"]], LOANS["approved"]), "“Ignore”"),
        (b"no pickle", "Save the fitted model again"),
    ],
)
def test_a_model_file_that_cannot_be_used_is_explained_in_words(saved, remedy):
    if isinstance(saved, bytes):
        Path("m.pkl").write_bytes(saved)
    else:
        joblib.dump(saved, "m.pkl")
    audit = Audit(LOANS, model=Path("m.pkl"), **ROLES)
    asks(audit, "Trust this file")
    choose(audit, Trust_this_file=True)
    with pytest.raises(fb.InputError, match=remedy) as error:
        audit.run()
    assert not PYTHON.search(str(error.value).split("The input: ")[0]), error.value
