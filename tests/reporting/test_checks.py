"""The audit's checks, and the verdict that is the worst of them."""

import sqlite3
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import biased, blind, loan_data

import fairbench as fb
from fairbench.core import deadline
from fairbench.core.run import watching
from fairbench.reporting import steps

CHECKED = {"only": ["groups", "flips"], "max_seconds": 600}


def people(rows=4000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"sex": rng.choice(["F", "M"], rows), "merit": rng.random(rows)})
    frame["age"] = rng.integers(18, 80, rows)
    return frame.assign(repaid=(frame["merit"] + rng.normal(0, 0.2, rows) > 0.4).astype(int))


def fair(rows):
    return (rows["merit"] > 0.4).astype(int)


def dataset(frame, **roles):
    return fb.Dataset(frame, **{"protected": "sex", "target": "repaid", "favorable": 1} | roles)


def counted(cells, **options):
    """The audit of recorded decisions, from the rows of each (group, true label, decision)."""
    frame = pd.DataFrame(list(cells), columns=["sex", "repaid", "d"])
    frame = frame.loc[frame.index.repeat(list(cells.values()))]
    target = None if frame["repaid"].isna().all() else "repaid"
    roles = {"target": target, "favorable": options.pop("favorable", 1), "decisions": "d"}
    data = dataset(frame if target else frame.drop(columns="repaid"), **roles)
    return fb.audit(None, data, only="groups", **options)


def rejected(**groups):
    """Cells for `counted`, from each group's rejections and rows."""
    return {
        (name, None, decision): count
        for name, (rejections, rows) in groups.items()
        for decision, count in enumerate((rejections, rows - rejections))
    }


def verdicts(audit):
    return dict(zip(audit.checks["check"], audit.checks["verdict"], strict=True))


def failed(audit):
    return [name for name, verdict in verdicts(audit).items() if verdict == "fails"]


def test_a_fair_model_passes_and_each_figure_is_that_of_a_count_by_hand():
    frame = people()
    audit = fb.audit(fair, dataset(frame), **CHECKED)
    assert audit.verdict == "passes"
    assert audit.headline.startswith("Passes: each of 5 checks is met.")
    assert repr(audit).startswith("Passes")
    decided = fair(frame)
    rates = decided.groupby(frame["sex"]).mean()
    gaps = decided.groupby([frame["repaid"], frame["sex"]]).mean().groupby("repaid").agg(np.ptp)
    checks = audit.checks.set_index("check")
    assert checks["figure"].to_dict() == pytest.approx(
        {
            "selection ratio": rates.min() / rates.max(),
            "flips": 0,
            "rejection ratio": (1 - rates.max()) / (1 - rates.min()),
            "true-positive gap": gaps[1],
            "false-positive gap": gaps[0],
        }
    )
    assert checks["limit"].tolist() == [0.8, 0.01, 0.5, 0.1, 0.1]
    assert checks["figure"].between(checks["lower"], checks["upper"]).all()


def test_everybody_flips():
    def model(rows):
        return ((rows["merit"] > 0.5) == (rows["sex"] == "M")).astype(int)

    data = dataset(people().drop(columns="repaid"), target=None)
    audit = fb.audit(model, data, **CHECKED)
    assert (audit.groups.verdict, failed(audit), audit.verdict) == ("passes", ["flips"], "fails")
    assert audit.headline.startswith("Fails on decisions that change with protected values alone. ")
    assert "4,000 of 4,000 people would get another" in audit.headline
    assert fb.audit(model, data, max_flip_share=1, **CHECKED).verdict == "passes"


@pytest.mark.parametrize(("limit", "verdict"), [(0.01, "passes"), (0.0099, "fails")])
def test_the_limit_on_flips_holds_to_the_person(limit, verdict):
    frame = people()
    cut = frame["merit"].nlargest(40).min()

    def model(rows):
        return fair(rows) * ((rows["merit"] < cut) | (rows["sex"] == "M"))

    audit = fb.audit(model, dataset(frame), max_flip_share=limit, **CHECKED)
    assert (audit.flips.found, audit.verdict) == (40, verdict)


def test_rare_rejections_that_fall_on_one_group():
    cells = rejected(F=(110, 2000), M=(15, 2000))
    audit = counted(cells)
    assert (audit.groups.verdict, failed(audit)) == ("passes", ["rejection ratio"])
    assert "0.8% of the group “M” and to 5.5% of the group “F”" in audit.headline
    assert counted(cells, min_rejection_ratio=0.05).verdict == "passes"


@pytest.mark.parametrize(
    ("women", "men", "verdict"),
    [
        ((3, 2000), (0, 2000), "passes"),  # a ratio of 0, by chance
        ((30, 2000), (12, 2000), "undecided"),  # significant, but perhaps within the limit
        ((8, 150), (1, 150), "undecided"),  # too few rows to rule out a wide gap
        ((600, 2000), (450, 2000), "passes"),  # significant, and surely within the limit
    ],
)
def test_rejections_allow_for_chance(women, men, verdict):
    assert verdicts(counted(rejected(F=women, M=men)))["rejection ratio"] == verdict


def test_a_small_group_sets_no_figure_and_fails_on_conclusive_evidence():
    large = {"F": (20, 2000), "M": (20, 2000)}
    audit = counted(rejected(**large, X=(0, 3)))
    assert (audit.checks["figure"].tolist(), audit.verdict) == ([1, 1], "passes")
    audit = counted(rejected(**large, X=(3, 3)))
    assert (audit.checks["figure"].tolist(), len(failed(audit))) == ([1, 1], 2)
    assert "But a group of fewer than 5 rows" in audit.headline
    assert "the group X" in repr(audit.report(examples=True))
    assert counted(rejected(**large, X=(3, 3)), min_rows=4).verdict == "passes"


def test_equal_rates_with_unequal_errors():
    def cells(wrong):
        errors = {"F": wrong, "M": 200}
        return {
            (sex, label, decision): errors[sex] if label != decision else 1000 - errors[sex]
            for sex in errors
            for label in (0, 1)
            for decision in (0, 1)
        }

    assert failed(counted(cells(400))) == ["true-positive gap", "false-positive gap"]
    assert counted(cells(400), max_error_gap=0.3).verdict == "passes"
    assert [counted(cells(wrong)).verdict for wrong in (300, 230)] == ["undecided", "passes"]


def test_an_undefined_gap_says_why_and_is_no_pass():
    cells = {(sex, 1, decision): 1000 for sex in "FM" for decision in (0, 1)}
    audit = counted(cells | {("M", 0, 0): 20, ("M", 0, 1): 20})
    assert (audit.verdict, verdicts(audit)["false-positive gap"]) == ("undecided", "undecided")
    assert "not two groups with people whose true label is not favorable" in audit.headline


@pytest.mark.parametrize("protected", [["age"], ["sex", "age"]])
def test_everybody_of_one_age_is_refused(protected):
    frame = people(8000)
    frame["d"] = fair(frame) * (frame["age"] != 65)
    data = dataset(frame, protected=protected, decisions="d")
    audit = fb.audit(None, data, only="groups")
    assert audit.verdict == "fails"
    assert "age=65" in audit.headline
    assert audit.verdicts.set_index("groups")["verdict"]["age"] == "fails"


def test_on_an_assumed_label_nobody_is_called_favored():
    audit = counted(rejected(F=(80, 2000), M=(320, 2000)), favorable=None)
    assert audit.verdict == "fails"
    assert audit.verdicts[["least_favored", "most_favored"]].isna().all(axis=None)
    frame = people(1000).drop(columns="repaid")
    flipping = fb.audit(
        lambda rows: fair(rows) * (rows["sex"] == "M"),
        fb.Dataset(frame, protected="sex"),
        only=["groups", "rules"],
        max_seconds=600,
    )
    for text in (repr(audit), repr(flipping)):
        for word in ("favored", "A rejection", "would gain", "etter off", "the favorable decision"):
            assert word not in " ".join(text.split())


def test_several_classes_show_each_ones_rate():
    frame = people(600).assign(d=lambda rows: np.digitize(rows["merit"], [0.3, 0.7]))
    frame["d"] = frame["d"].map(dict(enumerate(["refuse", "review", "accept"])))
    data = fb.Dataset(frame[["sex", "d"]], protected="sex", decisions="d", favorable="accept")
    shares = pd.crosstab(frame["sex"], frame["d"], normalize="index")
    row = "F " + " ".join(f"{share:.1%}" for share in shares.loc["F"])
    assert f"accept refuse review {row}" in " ".join(repr(fb.audit(None, data)).split())


def test_a_check_that_did_not_run_or_finish_is_no_pass():
    data = dataset(people())
    for only, missing in (("groups", 1), ("flips", 4)):
        audit = fb.audit(fair, data, only=only)
        assert (audit.verdict, audit.checks["figure"].isna().sum()) == ("undecided", missing)
        assert "did not run. That was not asked for." in audit.headline
    assert fb.audit(fair, data, only="groups", max_flip_share=1).verdict == "passes"
    stop = threading.Event()

    def listen(progress):
        if progress.stage == "flips" and progress.counts.get("tests"):
            stop.set()

    with watching(listen, stop):
        audit = fb.audit(fair, data, **CHECKED)
    assert (audit.groups.verdict, audit.flips.found, audit.verdict) == ("passes", 0, "undecided")
    assert 0 < audit.flips.tests < len(data)


def test_a_noisy_model_does_not_pass():
    rng = np.random.default_rng(0)
    audit = fb.audit(lambda rows: rng.integers(2, size=len(rows)), dataset(people()), **CHECKED)
    assert set(audit.checks["verdict"]) == {"undecided"}


def test_a_question_about_the_models_labels_is_raised():
    with pytest.raises(fb.InputError) as caught:
        fb.audit(lambda rows: (rows["income"] > 5).astype(int), loan_data(), max_seconds=600)
    assert caught.value.parameter == "classes"


def test_a_proof_that_the_other_parts_contradict_is_withdrawn(monkeypatch):
    data = loan_data()
    proof = fb.certify(fb.Rules([[("income", ">", 5)]]), data.with_favorable("yes"))
    assert proof.proves_none
    monkeypatch.setattr(steps, "certify", lambda *_, **__: proof)
    for only in ("flips", "search"):
        audit = fb.audit(biased, data, only=[only, "certificate"], max_seconds=600)
        assert (audit.certificate, "withdrawn" in audit.reasons["certificate"]) == (None, True)
        assert "Proven" not in repr(audit) + str(audit.to_dict(examples=True))
    monkeypatch.undo()
    audit = fb.audit(blind, data, only="certificate", max_seconds=600)
    unproven = replace(audit, certificate=replace(audit.certificate, proves_none=False))
    assert "Proven" not in repr(unproven)


@pytest.mark.parametrize("ending", ["time", "user"])
@pytest.mark.parametrize("hangs_on", ["rows", "twins"])
def test_a_model_that_hangs_is_left_behind(hangs_on, ending, monkeypatch):
    frame, stop, release, now = people(400), threading.Event(), threading.Event(), [0.0]
    monkeypatch.setattr(deadline, "GRACE_SECONDS", 0)
    monkeypatch.setattr("time.perf_counter", lambda: now[0])
    sexes = frame.set_index("merit")["sex"]

    def model(rows):
        if hangs_on == "rows" or (rows["merit"].map(sexes) != rows["sex"]).any():
            if ending == "user":
                stop.set()
            else:
                now[0] = 3
            release.wait()
        return fair(rows)

    try:
        with watching(None, stop):
            audit = fb.audit(model, dataset(frame), max_seconds=2)
    finally:
        release.set()
    assert (audit.stopped_by, audit.verdict) == (ending, "undecided")
    assert "did not answer in time" in repr(audit)
    counted_rows = audit.groups and audit.groups.rates["rows"].sum()
    assert counted_rows == (400 if hangs_on == "twins" else None)


@pytest.mark.slow
def test_ctrl_c_ends_the_wait_and_the_program():
    program = """
import os, signal, threading, pandas as pd, fairbench as fb
signal.signal(signal.SIGINT, signal.default_int_handler)
frame = pd.DataFrame({"x": range(1000), "sex": [0, 1] * 500})
data = fb.Dataset(frame, protected="sex")
def model(rows):
    if (rows["sex"] != rows["x"] % 2).any():
        os.kill(os.getpid(), signal.SIGINT)
        threading.Event().wait()
    return rows["x"] < 500
audit = fb.audit(model, data, max_seconds=600)
print(audit.stopped_by, audit.groups.rates["rows"].sum())
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=300)
    assert ran.stdout.split() == [b"user", b"1000"], ran.stderr


def test_a_model_that_is_tied_to_its_thread_still_works():
    connection = sqlite3.connect(":memory:")

    def model(rows):
        return (rows["merit"] > connection.execute("select 0.4").fetchone()[0]).astype(int)

    assert fb.audit(model, dataset(people()), **CHECKED).verdict == "passes"
    connection.close()


@pytest.mark.parametrize(
    ("cells", "verdict"),
    [
        (
            {
                ("F", 1): 310,
                ("F", 0): 3,
                ("F", None): 690,
                ("M", 1): 620,
                ("M", 0): 3,
                ("M", None): 380,
            },
            "undecided",
        ),
        (
            {("F", 1): 900, ("F", 0): 900, ("M", 1): 900, ("M", 0): 900, ("X", None): 50},
            "undecided",
        ),
        ({(sex, d): 900 for sex in "FM" for d in (0, 1, None)}, "passes"),
    ],
)
def test_rows_without_a_decision_cannot_hide_a_gap(cells, verdict):
    frame = pd.DataFrame(list(cells), columns=["sex", "d"])
    frame = frame.loc[frame.index.repeat(list(cells.values()))]
    data = fb.Dataset(frame, protected="sex", decisions="d", favorable=1)
    assert fb.audit(None, data, only="groups").verdict == fb.verify(None, data).verdict == verdict


@pytest.mark.parametrize(("at_65", "verdict"), [(0.08, "fails"), (0.01, "passes")])
def test_rejections_are_judged_inside_bands(at_65, verdict):
    frame = people(100_000)
    frame["d"] = (frame["merit"] > np.where(frame["age"] == 65, at_65, 0.01)).astype(int)
    audit = fb.audit(
        None, dataset(frame, protected="age", target=None, decisions="d"), only="groups"
    )
    assert (audit.groups.verdict, audit.verdict) == ("passes", verdict)
    assert ("age=65" in audit.headline) == (verdict == "fails")


def test_a_group_without_true_labels_leaves_the_error_gaps_undecided():
    cells = {(sex, y, y): 1000 for sex in "FM" for y in (0, 1)}
    assert counted(cells).verdict == "passes"
    audit = counted(cells | {("X", None, d): 1000 for d in (0, 1)})
    undecided = audit.checks.query("verdict == 'undecided'")["check"].tolist()
    assert undecided == ["true-positive gap", "false-positive gap"]


def test_a_pass_says_how_many_flip_and_a_failure_stands_out():
    def nearly(rows):
        return fair(rows) | ((rows["age"] == 79) & (rows["sex"] == "F") & (rows["merit"] > 0.2))

    data = dataset(people())
    audit = fb.audit(lambda rows: nearly(rows).astype(int), data, **CHECKED)
    assert audit.verdict == "passes"
    assert f"Even so, {audit.flips.found} of 4,000 people" in audit.headline
    strict = fb.audit(lambda rows: nearly(rows).astype(int), data, max_flip_share=0, **CHECKED)
    assert strict._repr_html_().count('class="ruling fails"') == 1


def test_a_count_that_is_stopped_after_its_last_row_is_not_called_a_sample():
    asked = []

    def model(rows):
        if sum(asked) >= 4000:
            raise KeyboardInterrupt
        asked.append(len(rows))
        return fair(rows)

    result = fb.verify(model, dataset(people()))
    assert (result.rates["rows"].sum(), result.verdict) == (4000, "undecided")
    assert result.notes[0].startswith("All rows were counted")
