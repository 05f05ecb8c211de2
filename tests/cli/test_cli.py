import io
import json
import os
import pickle
import signal
import subprocess
import sys
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from helpers import loan_data, loans
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import fairbench as fb
from fairbench.cli import main
from fairbench.cli.lab import copy_notebook
from fairbench.core.settings import declared
from fairbench.resources import notebook_path

ROLES = "loans.csv --target approved --protected sex --favorable yes"
RECORDED = "loans.csv --decisions approved --protected sex --favorable yes"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loans().to_csv("loans.csv", index=False)
    return tmp_path


@pytest.fixture
def audit(capsys):
    def run(arguments):
        try:
            status = main(["audit", *arguments.split()])
        except SystemExit as error:
            status = error.code
        out, err = capsys.readouterr()
        parsed = json.loads(out) if out.startswith("{") else None
        return SimpleNamespace(status=status, out=out, err=err, json=parsed)

    return run


def decisions(women, men, rows=1000, labels=(0, 1)):
    """Writes a table in which so many of each group's rows get the second label."""
    given = [labels[i < favored] for favored in (women, men) for i in range(rows)]
    pd.DataFrame({"sex": ["F"] * rows + ["M"] * rows, "x": 1, "d": given}).to_csv(
        "d.csv", index=False
    )
    return "d.csv --decisions d --protected sex --only groups"


def rates(done):
    return [group["rate"] for group in done.json["groups"]["rates"]]


def test_the_model_is_held_to_its_queries_and_batches(audit, monkeypatch):
    batches = []

    def lender(rows):
        batches.append(len(rows))
        return np.where(rows["sex"] == rows["sex"].min(), "yes", "no")

    monkeypatch.setattr("fairbench.cli.model.load_model", lambda *_, **__: lender)
    done = audit(f"{ROLES} --model-file m --only flips --max-queries 300 --batch-size 40 --json -")
    assert done.json["flips"]["stopped_by"] == "queries"
    assert max(batches) == 40
    assert 200 < sum(batches) <= 300


@pytest.mark.slow
def test_a_stand_in_is_audited_on_held_out_rows_and_named_everywhere(audit, folder):
    done = audit(f"{ROLES} --model dt --seed 3 --json a.json --html a.html")
    training, held_out = loan_data().split(seed=3)
    expected = fb.flips(fb.train(training, "dt", seed=3), held_out)
    written = json.loads((folder / "a.json").read_text())
    assert done.status == 0
    assert (written["flips"]["tests"], written["flips"]["found"]) == (120, expected.found)
    assert {"flips", "search", "certificate", "groups"} <= written.keys()
    for text in (done.out, written["notes"][0], (folder / "a.html").read_text("utf-8")):
        assert text.count("This audits a stand-in") == 1
    assert "Training the model" in done.err
    assert "\r" not in done.err


@pytest.mark.slow
def test_a_bundled_table_brings_defaults_that_flags_override(audit):
    usual = audit("german --only groups --json -").json["settings"]
    assert (usual["protected"], usual["target"], usual["favorable"]) == (["sex"], "credit", 1)
    other = audit("german --protected personal_status --favorable 2 --only groups --json -")
    assert other.json["settings"]["protected"] == ["personal_status"]
    assert other.json["settings"]["favorable"] == 2


def test_ignoring_a_column_does_not_let_the_leaking_ones_in(audit):
    done = audit("compas --ignore race --only flips --examples --json -")
    assert done.json["settings"]["protected"] == ["sex"]
    assert not {"race", "is_recid"} & done.json["flips"]["inputs"][0].keys()


@pytest.mark.parametrize("name", ["titanic", "credit-encoded"])
def test_a_bundled_target_can_be_read_as_decisions(audit, name):
    data = fb.load(name)
    done = audit(f"{name} --decisions {data.target} --only groups --json -")
    assert rates(done) == pytest.approx(
        (data.labels == 1).groupby(data.frame["sex"]).mean().tolist()
    )


@pytest.mark.parametrize(
    ("labels", "typed"),
    [
        ((2, 1), "1"),
        ((1, 0), "0"),
        ((0.5, 1.0), "1"),
        ((3, 2), "2.0"),
        ((False, True), "true"),
        ((False, True), "1"),
        ((True, False), "False"),
        (("no", "yes"), "YES"),
        (("No", "yes "), "Yes"),
        (("low", "1"), "1"),
    ],
)
def test_favorable_is_matched_to_the_real_label(audit, labels, typed):
    assert rates(audit(f"{decisions(2, 7, 10, labels)} --favorable {typed} --json -")) == [0.2, 0.7]


@pytest.mark.parametrize(
    ("women", "rows", "statuses"),
    [(800, 1000, [0, 0, 0]), (7, 10, [0, 0, 1]), (200, 1000, [0, 1, 1])],
    ids=["passes", "undecided", "fails"],
)
def test_exit_status_follows_the_verdict(audit, women, rows, statuses):
    table = decisions(women, rows * 8 // 10, rows)
    gates = ["", "--fail-on fails", "--fail-on undecided"]
    assert [audit(f"{table} --favorable 1 {gate}").status for gate in gates] == statuses


def test_a_gate_asks_for_the_favorable_label(audit):
    table = f"{decisions(960, 840)} --fail-on fails"  # a column of rejections, say
    done = audit(table)
    assert (done.status, done.out, "--favorable" in done.err) == (2, "", True)
    assert audit(f"{table} --favorable 0").status == 1


def test_a_gate_follows_every_check_and_its_limit(audit):
    refused = f"{decisions(3780, 3970, 4000)} --favorable 1 --fail-on fails"  # 5.5% and 0.75%
    done = audit(refused)
    assert (done.status, "'fails', for rejection ratio" in done.err) == (1, True)
    assert audit(f"{refused} --min-rejection-ratio 0.05").status == 0

    # Women are approved at even incomes and men at odd ones: the rates agree, and everybody flips.
    frame = pd.DataFrame({"sex": [0, 0, 1, 1] * 500, "income": [0, 1] * 1000})
    frame["approved"] = (frame["sex"] == frame["income"]).astype(int)
    frame.to_csv("even.csv", index=False)
    flipping = "even.csv --target approved --protected sex --favorable 1 --model dt"
    flipping += " --only groups --only flips --fail-on fails"
    done = audit(flipping)
    assert (done.status, "'fails', for flips" in done.err) == (1, True)
    assert audit(f"{flipping} --max-flip-share 1").status == 0


def test_scores_blanks_and_labels_by_column(audit):
    frame = pd.DataFrame({"sex": ["F"] * 40 + ["M"] * 40, "x": 1})
    frame["risk"] = [n / 100 for n in (*range(20, 60), *range(40, 80))]
    frame["cross"] = frame["risk"].lt(0.5).map({True: "x", False: ""})
    frame["pay"] = frame["risk"].lt(0.55).map({True: "<=50K", False: ">50K"})
    frame.to_csv("t.csv", index=False)
    table = "t.csv --protected sex --only groups --json - --decisions"
    assert "--threshold" in audit(f"{table} risk --favorable 0").err
    assert "--blank 'no'" in audit(f"{table} cross --favorable x").err
    assert (
        "--favorable pay=VALUE"
        in audit(f"{table} cross --blank no --target pay --favorable cross=x").err
    )
    for flags in (
        "risk --threshold 0.5 --favorable 0",
        "cross --blank no --favorable x",
        "risk --threshold 0.5 --target pay --favorable RISK=0 --favorable <=50K",
        "risk --threshold 0.5 --target pay --favorable risk=0 --favorable pay=<=50K",
    ):
        groups = audit(f"{table} {flags}").json["groups"]["rates"]
        assert [group["rate"] for group in groups] == [0.75, 0.25]
    assert [group["true_positives"] / group["positives"] for group in groups] == [30 / 35, 10 / 15]


def test_a_bundled_tables_label_says_nothing_about_another_column(audit):
    table = "german --decisions foreign_worker --only groups --json -"
    assert "--favorable foreign_worker=VALUE" in audit(table).err


def test_people_are_printed_and_saved_only_on_request(audit, folder):
    names = [f"Zed{n}" for n in range(400)]
    loans().assign(name=names).to_csv("loans.csv", index=False)
    flags = f"{ROLES} --model dt --id name --only flips --only explanation"
    flags += " --html a.html --json a.json --csv a.csv"
    for request in ("", "--no-examples", "--examples"):
        done = audit(f"{flags} {request}")
        saved = [(folder / name).read_text("utf-8") for name in ("a.html", "a.json")]
        assert ["Zed" in text for text in (done.out, *saved)] == [request == "--examples"] * 3
    pairs = pd.read_csv("a.csv")
    people = loans().set_index(pd.Index(names)).loc[pairs["name"]]
    assert len(pairs) > 0
    assert pairs["income"].tolist() == people["income"].tolist()


def test_an_error_shows_a_person_only_on_request(audit, folder, monkeypatch):
    loans().assign(name=[f"Zed{n}" for n in range(400)]).to_csv("loans.csv", index=False)
    (folder / "picky.py").write_text(
        "def decide(frame):\n"
        "    if (frame['income'] == 3).any(): raise KeyError(frame['name'].iloc[0])\n"
        "    return ['yes'] * len(frame)\n"
    )
    (folder / "m.pkl").write_bytes(b"cpicky\ndecide\n.")
    monkeypatch.syspath_prepend(folder)
    flags = f"{ROLES} --model-file m.pkl --trust --only groups"
    hidden, shown = audit(flags), audit(f"{flags} --examples")
    assert (hidden.status, "Zed" in hidden.err, "Zed" in shown.err) == (2, False, True)


def test_the_order_of_a_models_columns_is_asked_for(audit):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=400), "sex": rng.integers(0, 2, 400)})
    frame["w"] = rng.normal(size=400)
    model = LogisticRegression().fit(frame.to_numpy(), (frame["x"] + 3 * frame["sex"] > 1.5) * 1)
    frame["y"] = model.predict(frame.to_numpy())
    skops.io.dump(model, "m.skops")
    frame[["x", "w", "sex", "y"]].to_csv("t.csv", index=False)
    flags = "t.csv --target y --protected sex --favorable 1 --model-file m.skops --only groups"
    assert "--columns COL" in audit(flags).err
    done = audit(f"{flags} --json - --columns x SEX w")
    assert rates(done) == frame.groupby("sex")["y"].mean().tolist()


@pytest.mark.slow
def test_each_question_about_a_file_has_its_flag(audit, folder):
    def counted(arguments):
        return audit(f"{arguments} --only groups --json -").json["settings"]["rows"]

    roles = RECORDED.removeprefix("loans.csv")
    loans().to_csv("bare.data", index=False, header=False, sep=" ")
    assert "--names NAME NAME ..., or number them with --no-header" in audit("bare.data").err
    assert counted(f"bare.data {roles} --sep spaces --names {' '.join(loans())}") == 400
    sex, approved = map(loans().columns.get_loc, ("sex", "approved"))
    numbered = f"--decisions {approved} --protected {sex} --favorable yes"
    assert counted(f"bare.data --no-header {numbered}") == 400

    lines = ["sex\tnote\tapproved", 'F\t"tall\tno', "M\tshort\tyes", 'F\t5 ft 2"\tyes']
    (folder / "q.tsv").write_text("\n".join([*lines, *["M\tnone\tno"] * 6]))
    assert counted(f"q.tsv {roles} --quotes text") == 9

    loans().to_parquet("parts", partition_cols=["job"])
    assert counted(f"parts {roles}") == 400

    (folder / "titled.csv").write_text("Loans of 2024\n" + loans().to_csv(index=False))
    assert "titled.csv: " in audit(f"titled.csv {roles}").out


def test_min_ratio_and_min_rows_reach_the_verdict(audit):
    table = f"{decisions(400, 800)} --favorable 1 --json -"
    assert audit(f"{table} --min-ratio 0.3").json["groups"]["verdict"] == "passes"
    assert audit(f"{table} --min-rows 1001").json["groups"]["verdict"] == "undecided"


def test_a_pipeline_with_an_imputer_needs_no_trust(tmp_path):
    skops.io.dump(make_pipeline(SimpleImputer()).fit([[1.0], [3.0]]), tmp_path / "m.skops")
    assert fb.load_model(tmp_path / "m.skops").transform([[float("nan")]]) == 2


def test_a_gate_does_not_pass_without_a_full_count(audit):
    assert audit(f"{ROLES} --only flips --fail-on fails").status == 2
    assert audit(f"{ROLES} --max-seconds 1e-9 --fail-on fails").status == 1
    # This model answers 0 and 1 where the table says no and yes, so only its twins can be checked.
    numbered = loans().assign(approved=lambda frame: (frame["approved"] == "yes").astype(int))
    model = fb.train(fb.Dataset(numbered, target="approved", protected="sex"), "lr")
    skops.io.dump(model, "m.skops")
    done = audit(f"{ROLES} --model-file m.skops --fail-on fails")
    assert done.status == 2
    assert "--classes" in done.err
    named = audit(f"{ROLES} --model-file m.skops --classes no yes --only groups --json -")
    expected = pd.Series(model.predict(numbered)).groupby(numbered["sex"]).mean()
    assert rates(named) == pytest.approx(expected.tolist())


def test_a_model_file_is_audited_on_all_rows_at_its_threshold(audit):
    data = loan_data()
    model = fb.train(data, "lr")
    skops.io.dump(model, "m.skops")
    done = audit(f"{ROLES} --model-file m.skops --threshold 0.9 --only groups --json -")
    favored = pd.Series(model.predict_proba(data.features)[:, 1] >= 0.9)
    assert rates(done) == pytest.approx(favored.groupby(data.frame["sex"]).mean().tolist())
    assert done.json["notes"] == []


class Marker:
    """Loading its pickle makes a folder, which shows whether the file's code ran."""

    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("name", ["m.pkl", "m.joblib", "m.pt", "m", "m.skops"])
def test_a_pickle_is_not_run_without_trust(audit, folder, name):
    (folder / name).write_bytes(pickle.dumps(Marker()))
    done = audit(f"{ROLES} --model-file {name}")
    assert done.status == 2
    assert ("could not be read" if name == "m.skops" else "--trust") in done.err
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("name", "dump"),
    [pytest.param("m.joblib", joblib.dump, marks=pytest.mark.slow), ("m.skops", skops.io.dump)],
)
def test_trust_opens_what_is_otherwise_refused(audit, name, dump):
    model = fb.train(loan_data(), "mlp" if name == "m.joblib" else "dt")
    dump(model, name)
    assert "--trust" in audit(f"{ROLES} --model-file {name}").err
    done = audit(f"{ROLES} --model-file {name} --trust --only flips --json -")
    assert done.json["flips"]["found"] == fb.flips(model, loan_data()).found


def test_reading_options_reach_the_reader(audit, folder):
    text = "a;b;c\nsex;pay;d\nŽ;1,250;1\nM;2,500;0\n"
    (folder / "t.csv").write_bytes(text.encode("iso8859-2"))
    flags = "t.csv --decisions d --protected sex --encoding iso8859-2 --sep ; --skiprows 1 --json -"
    flags += " --examples"  # since each group is one person
    assert "--decimal" in audit(flags).err
    groups = audit(f"{flags} --decimal ,").json["groups"]["rates"]
    assert [(row["group"]["sex"], row["rate"]) for row in groups] == [("M", 0), ("Ž", 1)]

    with pd.ExcelWriter("t.xlsx") as book:
        for sheet in ("old", "new"):
            frame = pd.DataFrame({"sex": ["F", "M"], "x": 1, 2024: [int(sheet == "new"), 1]})
            frame.to_excel(book, sheet_name=sheet, index=False)
    flags = "t.xlsx --decisions 2024 --protected sex --examples --json -"
    assert "--sheet" in audit(flags).err
    assert rates(audit(f"{flags} --sheet old")) == [0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nothing.csv", "no file nothing.csv"),
        ("loans.csv --target approved", "--protected"),
        ("loans.csv --protected sex", "--model-file, --decisions, or a --target"),
        ("loans.csv --target approved --protected sexx", "Did you mean 'sex'"),
        ("loans.csv --target approved --protected sex", "--favorable"),
        (f"{ROLES} --favorable maybe", "no label 'maybe'"),
        (f"{ROLES} --model dt --decisions job", "not allowed with"),
        (f"{ROLES} --model-file gone.skops", "no model file"),
        (f"{ROLES} --max-seconds nan", "--max-seconds must be"),
        (f"{ROLES} --min-ratio 80", "--min-ratio must be"),
        (f"{ROLES} --min-rows 0", "--min-rows must be"),
        (f"{ROLES} --seed -1", "--seed must be"),
        (f"{ROLES} --threshold 50", "--threshold must be"),
        (f"{ROLES} --encoding klingon", "--encoding"),
        (f"{ROLES} --html missing/a.html", "no folder missing"),
        (f"{ROLES} --json .", "is a folder"),
        (f"{ROLES} --json ./loans.csv", "would overwrite the table"),
        (f"{ROLES} --html a --json a", "would overwrite --html"),
        (f"{ROLES} --colour", "unrecognized arguments: --colour"),
        (f"{RECORDED} --threshold 0.5", "--threshold needs numbers"),
        (f"{ROLES} --batch-size 0", "--batch-size must be"),
        (f"{RECORDED} --max-queries 9", "--max-queries is about a model"),
        (f"{ROLES} --blank no", "--blank is about recorded decisions"),
        (f"{ROLES} --columns sex", "--columns is about a --model-file"),
        (f"{ROLES} --id nobody", "no id column 'nobody'"),
        (f"{ROLES} --max-flip-share 2", "--max-flip-share must be"),
        (f"{RECORDED} --only flips", "None of these parts can run"),
        ("adult --sep ;", "Drop --sep"),
    ],
)
def test_bad_input_is_refused_in_words_before_training(audit, arguments, message):
    done = audit(arguments)
    assert (done.status, done.out) == (2, "")
    assert message in done.err
    assert "Training" not in done.err


def test_a_console_without_arrows_gets_plain_ones(monkeypatch):
    loans().replace({"F": "Ž"}).to_csv("loans.csv", index=False)
    console = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr(sys, "stdout", console)
    assert main(["audit", *ROLES.split(), "--only", "flips", "--examples"]) == 0
    assert rb"sex: \u017d -> M" in console.buffer.getvalue()


@pytest.fixture
def slow_model(folder, monkeypatch):
    """The flags for a model that takes 0.3 s to answer."""
    (folder / "drowsy.py").write_text(
        "import time\n"
        "def decide(frame):\n"
        "    time.sleep(0.3)\n"
        "    return (frame['income'] > 5).map({True: 'yes', False: 'no'})\n"
    )
    (folder / "m.pkl").write_bytes(b"cdrowsy\ndecide\n.")
    monkeypatch.syspath_prepend(folder)
    return f"{ROLES} --model-file m.pkl --trust --only groups"


@pytest.mark.slow
def test_a_terminal_gets_one_line_that_is_erased(slow_model, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr("fairbench.core.progress._QUIET_SECONDS", 0)
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    assert main(["audit", *slow_model.split()]) == 0
    *drawn, blank, rest = terminal.getvalue().split("\r")
    assert any("Counting the groups" in line for line in drawn)
    assert "\n" not in terminal.getvalue()
    assert (blank.strip(), rest) == ("", "")


@pytest.mark.slow
def test_a_log_gets_each_stage_and_goes_on_while_nothing_is_reported(
    audit, slow_model, monkeypatch
):
    monkeypatch.setattr("fairbench.cli.console._LOG_SECONDS", 0.05)
    stages = [
        line.partition("] ")[2].partition(",")[0] for line in audit(slow_model).err.splitlines()
    ]
    expected = ["Loading the model", "Reading the table", "Counting the groups"]
    assert list(dict.fromkeys(stages)) == expected
    assert stages.count("Counting the groups") > 2


def test_help_gives_the_librarys_defaults_and_ranges(audit):
    text = " ".join(audit("--help").out.split())
    for name in (
        "max_seconds",
        "min_ratio",
        "min_rejection_ratio",
        "max_flip_share",
        "max_error_gap",
    ):
        default, allowed, *_ = declared(fb.audit)[name]
        assert f"({allowed!r}; default: {default})" in text


def test_notes_name_flags_and_leave_the_users_values_alone(audit, folder):
    loans(40).replace({"F": "min_rows or target="}).to_csv("loans.csv", index=False)
    done = audit(f"{RECORDED} --json a.json --html a.html")
    notes = " ".join(json.loads((folder / "a.json").read_text())["notes"])
    for text in (" ".join(done.out.split()), notes, (folder / "a.html").read_text("utf-8")):
        assert "--min-rows leaves" in text
    assert "min_rows or target=" in done.out
    assert "see --examples." in text


@pytest.mark.slow
def test_the_page_keeps_values_as_text(audit, folder):
    loans().replace({"F": "<script>--></svg>"}).to_csv("loans.csv", index=False)
    audit(f"{ROLES} --html a.html")
    page = (folder / "a.html").read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert page.count("<svg") == page.count("</svg>") > 3


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_prints_what_was_reached_although_the_model_hangs(folder):
    # The model presses Ctrl-C itself, once it is asked about the twins of the table's 400 rows.
    (folder / "impatient.py").write_text(
        "import os, time\nfrom fairbench import read_table\n"
        "real = set(read_table('loans.csv').iloc[:, :4].astype(str).sum(axis=1))\n"
        "def decide(frame):\n"
        "    if set(frame.astype(str).sum(axis=1)) - real:\n"
        f"        os.kill(os.getpid(), {signal.SIGINT.value})\n"
        "        time.sleep(3600)\n"
        "    return (frame['income'] > 5).map({True: 'yes', False: 'no'})\n"
    )
    (folder / "m.pkl").write_bytes(b"cimpatient\ndecide\n.")
    arguments = f"audit {ROLES} --model-file m.pkl --trust --max-seconds 3600 --json -".split()
    command = [sys.executable, "-m", "fairbench", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    reached = json.loads(done.stdout)
    assert (done.returncode, reached["stopped_by"]) == (130, "user")
    assert sum(group["rows"] for group in reached["groups"]["rates"]) == 400
    assert "Traceback" not in done.stderr


def test_lab_overwrites_nothing(folder):
    copy = folder / "start.ipynb"
    copy_notebook(copy)
    assert copy.read_bytes() == notebook_path("start.ipynb").read_bytes()
    copy.write_text("my notes")
    copy_notebook(copy)
    assert copy.read_text() == "my notes"
