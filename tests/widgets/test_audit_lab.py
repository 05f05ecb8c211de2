"""The Audit form's questions, and Why? for a text, in real JupyterLab. One kernel serves all."""

import re

import pandas as pd
import pytest
import skops.io
from helpers import loans
from jupyter_fixtures import Panel, browsing
from playwright.sync_api import expect
from sklearn.tree import DecisionTreeClassifier

pytest_plugins = ["jupyter_fixtures"]
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("jupyter")]

CELLS = [
    "from fairbench.widgets import Audit, Pairs",
    "Audit(max_seconds=5)",
    'Pairs(lambda texts: [int("She" in t) for t in texts], ["She sang."], "mtnlp", max_tests=20)',
]


@pytest.fixture(scope="module")
def page(browser, lab):
    folder, frame = lab.folder / "hr", loans()
    folder.mkdir()
    crosses = frame.replace({"approved": {"no": None, "yes": "x"}})
    crosses["pay"] = [f"{75 + n % 20},{130 + n}" for n in range(400)]
    (folder / "export.csv").write_text(crosses.to_csv(index=False) + "Source: HR system\n")
    people = frame[["income", "years"]].assign(sex=(frame["sex"] == "M") * 1)
    with pd.ExcelWriter(folder / "book.xlsx") as book:
        frame[:9].to_excel(book, sheet_name="Data", index=False)
        people.to_excel(book, sheet_name="Data ", index=False)
    refused = (people["income"] + 3 * people["sex"] <= 7) * 1
    skops.io.dump(DecisionTreeClassifier().fit(people, refused), folder / "refusals.skops")
    with browsing(browser, lab) as page:
        lab.run(page, *CELLS)
        yield page


@pytest.fixture(scope="module")
def audit(page):
    return Panel(page, "audit")


def tick(panel, label, option):
    field = panel.root.locator(
        ".fairbench-field:visible", has=panel.root.page.get_by_text(label, exact=True)
    )
    field.get_by_label(option, exact=True).check()


def test_an_export_with_amounts_a_last_line_and_crosses(audit):
    alert = audit.root.get_by_role("alert")
    expect(audit["Model"]).to_have_value(re.compile("own outcomes"))
    audit["Tables here"].select_option("hr/export.csv")
    expect(alert).to_contain_text("“1” under “Rows below the table”")
    audit.type("Rows below the table", "1")
    expect(alert).to_contain_text("“point” under “Decimal mark”")
    audit["Decimal mark"].select_option("point")
    expect(audit.root.locator("tbody tr").first).to_contain_text(re.compile("75,?130"))
    audit["Target"].select_option("approved")
    expect(audit.status).to_contain_text("“no” under “Empty cells mean”")
    audit.type("Empty cells mean", "no")
    expect(audit.status).to_contain_text("Under Favorable")
    tick(audit, "Favorable", "x")
    tick(audit, "Protected", "sex")
    expect(audit.status).to_contain_text("Ready")
    audit.run()
    women = loans().query("sex == 'F'")["approved"]
    audit.shows(f"{(women == 'yes').mean():.1%}")


def test_a_sheet_without_outcomes_and_a_saved_model(audit):
    audit["Tables here"].select_option("hr/book.xlsx")
    expect(audit.root.get_by_role("alert")).to_contain_text("Choose one with “Sheet”")
    audit["Sheet"].select_option(index=2)
    audit.shows("400 rows and 3 columns")
    audit["Model"].select_option(index=2)
    audit["Models here"].select_option("hr/refusals.skops")
    expect(audit.status).to_contain_text("“Trust this file”")
    audit["Trust this file"].select_option(index=1)
    tick(audit, "Favorable answer", "0")
    audit.run()
    audit.button("People").click()
    audit.shows(re.compile(r"0 \(favorable\) → 1 \(unfavorable\)"))


def test_a_text_gets_a_why(page):
    pairs = Panel(page, "pairs")
    pairs.run()
    pairs.root.get_by_role("button", name="Why?").locator("visible=true").click()
    pairs.shows("the sensitive word “She” weighs most")
