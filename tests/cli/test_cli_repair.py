import hashlib
import json

import joblib
import pytest
import skops.io
from helpers import loan_data

import fairbench as fb
from fairbench.cli import main

ROLES = "train.csv --target approved --protected sex --favorable yes"
OWN = f"{ROLES} --holdout test.csv --model-file model.skops"
TRAIN, TEST = loan_data().split()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRAIN.frame.to_csv("train.csv", index=False)
    TEST.frame.to_csv("test.csv", index=False)
    return tmp_path


@pytest.mark.slow
def test_a_model_file_is_repaired_saved_and_recorded(folder, capsys):
    model = fb.train(TRAIN, "lr")
    skops.io.dump(model, "model.skops")
    flags = "--trust --pick 1 --out new.joblib --html page.html --json -"
    assert main(["repair", *f"{OWN} {flags}".split()]) == 0
    record, page = json.loads(capsys.readouterr().out), (folder / "page.html").read_text("utf-8")
    decided = joblib.load("new.joblib").predict(TEST.features.drop(columns="sex"))
    assert (record["method"], record["rows"]) == ("unaware", len(TEST))
    assert record["changed"] == (decided != model.predict(TEST.features)).sum() > 0
    assert len(record["candidates"]) > 10
    assert all(row["candidate"] in page for row in record["candidates"])
    for name in ("train.csv", "test.csv", "model.skops"):
        assert hashlib.sha256((folder / name).read_bytes()).hexdigest() in page
    assert "stand-in" not in page


@pytest.mark.slow
def test_a_stand_in_is_named_as_one(folder, capsys):
    assert main(["repair", *f"{ROLES} --method mask --html page.html".split()]) == 0
    for text in (capsys.readouterr().out, (folder / "page.html").read_text("utf-8")):
        assert "After mask" in text
        assert "This repairs a stand-in" in text
    assert "<h1>Repair of a stand-in model</h1>" in text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (f"{ROLES} --model-file model.skops", "--holdout FILE"),
        (f"{ROLES} --method mask --max-gap 0.1", "--max-gap is about auto"),
        (f"{ROLES} --method mask --pick 0", "--pick is about auto"),
        (f"{ROLES} --max-auc-loss 2", "--max-auc-loss"),
        (f"{ROLES} --out model.onnx", ".joblib"),
        (f"{ROLES} --holdout test.csv --json test.csv", "would overwrite the holdout"),
        (f"{ROLES} --holdout absent.csv", "no file absent.csv"),
        ("train.csv --target approved --protected sex", "--favorable"),
        ("train.csv --protected sex", "--target"),
    ],
)
def test_bad_flags_are_refused(flags, message, capsys):
    assert main(["repair", *flags.split()]) == 2
    assert message in capsys.readouterr().err
