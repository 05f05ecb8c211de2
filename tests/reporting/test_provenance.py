"""A report names the files, the libraries and the kind of model that it is about."""

import hashlib
import re

import joblib
import lightgbm
import pandas as pd
import pytest
from helpers import biased, loan_data, loans

import fairbench as fb
from fairbench.models.provenance import libraries_of

ROLES = {"protected": "sex", "target": "approved", "favorable": "yes"}


def page_of(audit, folder):
    audit.to_html(folder / "a.html")
    return (folder / "a.html").read_text("utf-8")


@pytest.fixture(scope="module")
def booster():
    frame = loans()
    return lightgbm.LGBMClassifier(n_estimators=3, verbose=-1).fit(
        frame[["income", "years"]], frame["approved"]
    )


@pytest.mark.slow
def test_both_files_are_named_with_their_hashes(booster, tmp_path):
    table, saved = tmp_path / "<b>loans.csv", tmp_path / "model.joblib"
    loans().to_csv(table, index=False)
    joblib.dump(booster, saved)
    _, test = fb.Dataset(fb.read_table(table), **ROLES).split()
    model = fb.Model(fb.load_model(saved, trust=True), test, threshold=0.4)
    audit = fb.audit(model, test, only="groups")
    page = page_of(audit, tmp_path)
    for kind, file in {"table_file": table, "model_file": saved}.items():
        digest = hashlib.sha256(file.read_bytes()).hexdigest()
        assert audit.to_dict()["settings"][kind] == {"name": file.name, "sha256": digest}
        assert digest in page
        assert digest in repr(audit)
    assert "&lt;b&gt;loans.csv" in page
    assert str(tmp_path) not in page
    assert f"lightgbm {lightgbm.__version__}" in page
    assert "torch" not in audit.versions
    assert "model_file" not in fb.audit(booster, test, only="groups").settings


def test_a_frame_that_was_changed_gets_no_hash(tmp_path):
    loans().to_csv(tmp_path / "loans.csv", index=False)
    frame = fb.read_table(tmp_path / "loans.csv")
    for changed in (frame.assign(income=2 * frame["income"]), frame[frame["years"] > 2]):
        text = repr(fb.audit(biased, fb.Dataset(changed, **ROLES), only="groups"))
        assert "loans.csv, edited in memory before use" in text
        assert "SHA-256" not in text


def test_any_edit_of_a_cell_is_noticed_and_a_copy_is_none(tmp_path):
    loans().astype({"income": float}).to_parquet(tmp_path / "loans.parquet")
    frame = fb.read_table(tmp_path / "loans.parquet")
    for column in frame:
        edited, other = frame.copy(), frame[column].ne(frame[column][0]).argmax()
        assert "sha256" in fb.Dataset(edited, **ROLES).file
        edited.loc[[0, other], column] = frame.loc[[other, 0], column].to_numpy()
        assert "sha256" not in fb.Dataset(edited, **ROLES).file


@pytest.mark.slow
def test_a_bundled_table_names_its_file_and_a_frame_none():
    assert fb.load("credit-encoded").file == fb.load("german").file
    assert fb.load("german").file["name"] == "german.csv"
    assert len(fb.load("german").file["sha256"]) == 64
    assert loan_data().file is None


@pytest.mark.slow
def test_libraries_are_found_inside_functions_and_wrappers(booster):
    class Wrapper:
        def __init__(self):
            self.inner, self.table = booster, pd.DataFrame()

        def predict(self, rows):
            return self.inner.predict(rows)

    for model in (Wrapper(), Wrapper().predict, lambda rows: booster.predict(rows)):
        assert libraries_of(model)["lightgbm"] == lightgbm.__version__
    assert libraries_of(biased) == {}


@pytest.mark.parametrize("stand_in", [False, True])
def test_a_stand_in_is_named_in_the_title(stand_in, tmp_path):
    page = page_of(fb.audit(biased, loan_data(), only="groups", stand_in=stand_in), tmp_path)
    titles = re.findall(r"<(?:title|h1)>([^<]*)", page)
    assert ["stand-in" in title for title in titles] == [stand_in] * 2
