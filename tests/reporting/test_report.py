"""The audit's page and its CSV: what they hold, and what they must not."""

import csv
import html
import re

import numpy as np
import pandas as pd
import pytest
from helpers import biased, loan_data, loans
from jupyter_fixtures import chromium

import fairbench as fb
from fairbench.cli import main

MARKUP = "</svg></style><img src=x.png><script>document.title='ran'</script>$a${0}"


@pytest.fixture(scope="module")
def marked():
    """An audit in which every name, value and label is markup, or a formula."""
    frame = loans(1000)
    frame["role"] = np.where(frame["years"] < 5, MARKUP + frame["sex"], "+cmd")
    frame = frame.replace({"F": f"={MARKUP}", "yes": f"@{MARKUP}", "nurse": f"-{MARKUP}"})
    frame = frame.set_axis([f"={name}{MARKUP}" for name in frame], axis=1).rename(
        index="={}".format
    )
    data = fb.Dataset(
        frame, protected=frame.columns[1], target=frame.columns[4], favorable=f"@{MARKUP}"
    )
    audit = fb.audit(fb.train(data, "dt"), data, max_seconds=600)
    assert not audit.reasons
    assert min(map(len, (audit.rules, audit.proxies, audit.implausible))) > 0
    return audit


@pytest.mark.slow
def test_in_a_browser_nothing_is_fetched_and_markup_stays_text(marked, tmp_path):
    path, requests, problems = tmp_path / "report.html", [], []
    marked.to_html(path, examples=True)
    with chromium() as browser:
        # The page's own policy is set aside, so that it hides no request.
        page = browser.new_page(bypass_csp=True, viewport={"width": 700, "height": 900})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.goto(path.as_uri())
        assert page.locator("script, img, iframe").count() == 0
        assert page.title().startswith("Fairness audit")
        sections = page.locator("section").all_inner_texts()
        assert len(sections) == 10
        assert all(MARKUP in text for text in sections)
        assert page.locator("svg circle").first.is_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 700
        assert page.pdf().startswith(b"%PDF")
    assert (requests, problems) == ([path.as_uri()], [])


@pytest.mark.slow
def test_the_page_opens_with_what_was_audited_and_each_finding_names_its_population(tmp_path):
    data = loan_data()
    model = fb.Model(fb.train(data, "lr"), data, threshold=0.6)
    fb.audit(model, data, max_seconds=600).to_html(tmp_path / "a.html", examples=True)
    page = html.unescape((tmp_path / "a.html").read_text("utf-8"))
    order = [
        "LogisticRegression",
        "Fails on",
        "selection ratio",
        "What was audited",
        "approved = yes",
        "yes from a score of 0.6",
        "sex: F and M",
    ]
    order += ["Findings", "How do groups fare?", "Real people of", "Where are the flips?"]
    order += ["Why does one pair flip?", "whole space is affected?", "What was not checked"]
    assert (places := list(map(page.index, order))) == sorted(places)
    named = re.findall(r'class="population">([^<]+)', page)
    assert len(named) == page.count('class="card')
    generated = {"Inputs near the rows", "The pooled population", "The whole space"}
    assert set(named) == {"This table's rows", *generated}


@pytest.mark.slow
def test_the_csv_holds_every_pair_and_no_formula(marked, tmp_path):
    marked.to_csv(tmp_path / "pairs.csv")
    with open(tmp_path / "pairs.csv", encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert len(rows) == marked.flips.found + marked.search.found + 1
    assert not [cell for row in (header, *rows) for cell in row if cell.startswith(tuple("=+-@"))]
    assert header[6:-1] == [f"'{name}" for name in marked.flips.inputs]
    flips, first = marked.flips, [cell.removeprefix("'") for cell in rows[0]]
    assert first[:5] == [
        "flips",
        "real",
        flips.inputs.index[0],
        flips.labels.iloc[0],
        flips.twin_labels.iloc[0],
    ]
    assert first[6:] == [*map(str, flips.inputs.iloc[0]), flips.twins.iloc[0, 1]]


def test_under_a_tolerance_the_csv_holds_the_pairs_whose_decision_flips(tmp_path):
    def chances(rows):  # sex moves the decision at an income of 3, and the score far at 5
        step = rows["income"].map({3: 0.02, 5: 0.3}).fillna(0) * (rows["sex"] == "M")
        chance = np.where(rows["income"] == 5, 0.6, 0.49) + step
        return np.column_stack([1 - chance, chance])

    frame = loans().drop(columns="approved")
    data = fb.Dataset(frame, protected="sex", favorable=1)
    audit = fb.audit(chances, data, tolerance=0.1, only="implausible", max_seconds=600)
    audit.to_csv(tmp_path / "pairs.csv")
    pairs = dict(iter(pd.read_csv(tmp_path / "pairs.csv").groupby("source")))
    scores, decisions = pairs["flips"], pairs["decision_flips"]
    assert scores["row"].tolist() == frame.index[frame["income"] == 5].tolist()
    assert scores["difference"].abs().tolist() == pytest.approx([0.3] * len(scores))
    assert decisions["row"].tolist() == frame.index[frame["income"] == 3].tolist()
    assert decisions["decision"].tolist() == (decisions["sex"] == "M").tolist()
    assert decisions["twin is plausible"].all()
    assert decisions["score"].isna().all()
    assert "People whose decision flips" in repr(audit.report(examples=True))
    assert "People whose decision flips" not in repr(audit)


@pytest.mark.slow
def test_bad_arguments(marked, tmp_path):
    with pytest.raises(fb.InputError, match="True or False"):
        marked.to_html(tmp_path / "a.html", examples="no")
    with pytest.raises(fb.InputError, match="Cannot write"):
        marked.to_csv(tmp_path / "missing" / "a.csv")
    with pytest.raises(fb.InputError, match="no pairs"):
        fb.audit(biased, loan_data(), only="groups").to_csv(tmp_path / "a.csv")


def test_the_command_line_writes_both(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    loans().to_csv("loans.csv", index=False)
    start = "audit loans.csv --protected sex --favorable yes --max-seconds 600"
    flags = "--target approved --only rules --html a.html --csv a.csv"
    assert main(f"{start} {flags}".split()) == 0
    assert set(pd.read_csv("a.csv")["source"]) == {"flips"}
    assert "Real people" not in capsys.readouterr().out + (tmp_path / "a.html").read_text("utf-8")
    for flags in ("--decisions approved --csv b.csv", "--csv loans.csv"):
        assert main(f"{start} {flags}".split()) == 2
        assert flags.split()[-2:][0] in capsys.readouterr().err
