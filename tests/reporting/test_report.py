"""The audit's page and its CSV: what they hold, and what they must not."""

import csv
import html
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import biased, loan_data, loans
from playwright.sync_api import sync_playwright

import fairbench as fb
from fairbench.cli import main

MARKUP = "</svg></style><img src=x.png><script>document.title='ran'</script>$a${0}"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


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
    marked.to_html(path)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        # The page's own policy is set aside, so that it hides no request.
        page = browser.new_page(bypass_csp=True, viewport={"width": 700, "height": 900})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.goto(path.as_uri())
        assert page.locator("script, img, iframe").count() == 0
        assert page.title().startswith("Fairness audit")
        sections = page.locator("section").all_inner_texts()
        assert len(sections) == 9
        assert all(MARKUP in text for text in sections)
        assert page.locator("svg circle").first.is_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 700
        assert page.pdf().startswith(b"%PDF")
        browser.close()
    assert (requests, problems) == ([path.as_uri()], [])


def test_the_page_opens_with_what_was_audited_and_each_finding_names_its_population(tmp_path):
    data = loan_data()
    model = fb.Model(fb.train(data, "lr"), data, threshold=0.6)
    fb.audit(model, data, max_seconds=600).to_html(tmp_path / "a.html")
    page = html.unescape((tmp_path / "a.html").read_text("utf-8"))
    order = ["LogisticRegression", "approved = yes", "yes from a score of 0.6", "sex: F and M"]
    order += ["Findings", "How do groups fare?", "Examples from", "Where are the flips?"]
    order += ["Why does one pair flip?", "whole space is affected?", "What was not checked"]
    assert (places := list(map(page.index, order))) == sorted(places)
    named = re.findall(r'class="population">([^<]+)', page)
    assert len(named) == page.count('class="card')
    assert set(named) == {"This table's rows", "Inputs near the rows", "The whole space"}


def test_the_csv_holds_every_pair_and_no_formula(marked, tmp_path):
    marked.to_csv(tmp_path / "pairs.csv")
    with open(tmp_path / "pairs.csv", encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert len(rows) == marked.flips.found + marked.search.found + 1
    assert not [cell for row in (header, *rows) for cell in row if cell.startswith(tuple("=+-@"))]
    assert header[5:-1] == [f"'{name}" for name in marked.flips.inputs]
    flips, first = marked.flips, [cell.removeprefix("'") for cell in rows[0]]
    assert first[:4] == [
        "flips",
        flips.inputs.index[0],
        flips.labels.iloc[0],
        flips.twin_labels.iloc[0],
    ]
    assert first[5:] == [*map(str, flips.inputs.iloc[0]), flips.twins.iloc[0, 1]]


@pytest.mark.parametrize("failing", [pytest.param(False, marks=pytest.mark.slow), True])
def test_without_examples_no_cell_of_any_person_is_anywhere_in_the_file(failing, tmp_path):
    frame = loans(300).rename(index="person-{}".format).assign(years=5)  # a small space to walk
    frame["name"] = [f"Name{n}x" for n in range(299)] + ["name0x"]  # a doubt quotes the two alike
    frame["pay"] = np.random.default_rng(0).choice(8_000_000, 300, replace=False) * 10 + 10_000_007
    frame["town"] = ["Hamlet"] * 4 + ["City"] * 296
    frame["faith"] = ["none"] * 299 + ["rare"]
    data = fb.Dataset(frame, protected=["sex", "faith"], target="approved", favorable="yes")

    def model(rows):
        if failing and len(odd := rows[(rows["town"] == "Hamlet") & (rows["income"] > 3)]):
            raise ValueError(f"cannot take {odd.iloc[0].to_string()}")
        special = (rows["town"] == "Hamlet") & (rows["sex"] == "M")
        return np.where(special, "yes", np.where(rows["pay"] > 4e7, biased(rows), "no"))

    audit = fb.audit(model, data, max_seconds=600)
    assert ("raised ValueError" in repr(audit)) == failing
    assert failing or (len(audit.rules) and audit.explanation and len(audit.certificate.inputs))
    private = re.compile(
        "|".join([r"(?i)name\d+x|person-\d|Hamlet|[FM], rare", *map(str, frame["pay"])])
    )
    for examples in (True, False):
        audit.to_html(tmp_path / "a.html", examples=examples)
        page = (tmp_path / "a.html").read_text("utf-8")
        assert bool(private.findall(page)) == examples, private.findall(page)
        assert "count as different values" in page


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
    flags = "--target approved --only rules --html a.html --no-examples --csv a.csv"
    assert main(f"{start} {flags}".split()) == 0
    assert set(pd.read_csv("a.csv")["source"]) == {"flips"}
    assert "Examples from" in capsys.readouterr().out
    assert "Examples from" not in (tmp_path / "a.html").read_text("utf-8")
    for flags in ("--decisions approved --csv b.csv", "--no-examples", "--csv loans.csv"):
        assert main(f"{start} {flags}".split()) == 2
        assert flags.split()[-2:][0] in capsys.readouterr().err
