"""Every widget in real JupyterLab, used through Chromium. One notebook and one kernel serve all."""

import re
from pathlib import Path

import nbformat
import pytest
from helpers import loans
from jupyter_fixtures import Panel, browsing, set_theme
from playwright.sync_api import expect

pytest_plugins = ["jupyter_fixtures"]
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("jupyter")]

ODD = "<b>$a$ or $b$</b>"  # a column's name
FILE = 'it\'s "loans".csv'
SETUP = f"""
import time
import fairbench as fb
from fairbench.widgets import SSAT, Audit, Groups, Pairs, Repair, Search, Sweep

data = fb.Dataset(fb.read_table({FILE!r}), target="approved", favorable="yes", protected="sex")

def rule(people):
    return (people["income"] + 3 * (people["sex"] == "M") > 7).map({{True: "yes", False: "no"}})

def slow(people):
    time.sleep(0.05)
    return (people["age"] + 10 * (people["sex"] == "male") > 40).astype(int)
"""
# The search's model is slow and its budget has no end in sight, so that only Stop can end it.
CELLS = {
    "search": 'Search(slow, fb.load("german"), "themis", max_tests=10**9, max_seconds=None)',
    "pairs": "Pairs(rule, data)",
    "groups": 'Groups("shallow-dt", data)',
    "ssat": "SSAT()",
    "repair": 'Repair("lr", data, "unaware")',
    "sweep": 'Sweep(lambda a, b: {"area": a * b}, {"a": [1, 2], "b": [3, 4]})',
    "audit": 'Audit("ricci", model="lr", max_seconds=600)',
}


@pytest.fixture(scope="module")
def notebook(browser, lab):
    loans().rename(columns={"job": ODD}).to_csv(lab.folder / FILE, index=False)
    with browsing(browser, lab) as page:
        yield page, lab.run(page, SETUP, *CELLS.values())


@pytest.fixture
def panel(notebook):
    return lambda name: Panel(notebook[0], name)


def test_search_runs_stops_and_shows_pairs(panel):
    search = panel("search")
    search.button("Run").click()
    expect(search.status).to_contain_text(re.compile(r"Searching.*: [1-9][\d,]+ found"))
    search.button("Stop").click()
    expect(search.status).to_contain_text("What was reached is kept")
    search.button("Pairs").click()
    expect(search.root.locator("tbody tr").first).to_contain_text(re.compile("sex: (fe)?male → "))
    search.button("Next").click()
    search.shows("Pairs 7 to 12 of")

    search["Tests"].select_option("1,000")
    expect(search.status).to_contain_text("Settings changed")
    search.type("confidence", "0.9")
    search.button("Show code").click()
    expect(search.root.locator("pre")).to_contain_text("fb.THEMIS(confidence=0.9)")
    search.run()
    search.shows("in 1,000 tests")
    search.shows("with 90% confidence")
    search.button("Map").click()
    expect(search.root.get_by_role("img", name="Where the finds lie")).to_be_visible()
    search.button("Curves").click()
    search.shows("1. THEMIS")
    search.shows("2. THEMIS")


def test_pairs_filters_and_edits_a_person(panel):
    pairs = panel("pairs")
    pairs.run()
    pairs.shows("but the twin gets")
    pairs["Test"].select_option("at least")
    pairs.type("Value", "7")
    pairs.shows("filtered from")
    pairs.button("Edit").click()
    income = pairs.root.locator(".fairbench-person .noUi-handle").first
    expect(pairs.root.locator(".fairbench-person .widget-readout").first).to_have_text("7")
    income.press("ArrowRight")
    pairs.shows("This person gets yes (favorable), and so does the twin.")


def test_groups_takes_a_tick_and_shows_the_formula(panel):
    groups = panel("groups")
    groups[ODD].check()  # found by its name, so neither HTML nor MathJax has read it
    groups["Population"].select_option(index=1)
    groups.run()
    groups.shows("drawn column by column from the whole table")
    expect(groups.root.get_by_role("img")).to_be_visible()
    groups.button("Formula").click()
    groups["Group"].select_option(index=4)
    expect(groups.root.locator("pre")).to_contain_text("[income ≥")
    expect(groups.root.locator("mjx-container")).to_have_count(0)


def test_ssat_follows_a_slider_and_a_typed_formula(panel):
    ssat = panel("ssat")
    ssat.run()
    ssat.shows("min = 0.4344")
    ssat.root.locator(".noUi-handle").first.press("ArrowRight")
    ssat.shows("min = 0.4428")  # 0.42 * 0.93 + 0.58 * 0.09
    ssat.type("Formula", "random 0.5 x y, (x or")
    expect(ssat.root.get_by_role("alert")).to_contain_text("ends where it needs")
    ssat.type("Formula", "random 0.5 x y, (x or y)")
    ssat.shows("mean = 0.75")


def test_repair_shows_before_and_after(panel):
    repair = panel("repair")
    repair["Repair"].select_option("Mask")
    repair.run()
    repair.shows("After mask")
    repair.shows("→ 0%")
    expect(repair.root.get_by_role("img")).to_be_visible()


def test_sweep_draws_curves_and_a_heat_map(panel):
    sweep = panel("sweep")
    sweep.type("a", "1, 2, 111")
    sweep.run()
    sweep.shows("b = 4")
    sweep.button("Heat map").click()
    expect(sweep.root.get_by_role("img", name="heat map")).to_be_visible()
    sweep.button("Table").click()
    expect(sweep.root.locator("tbody tr").last).to_contain_text("444")


def test_audit_reads_a_file_runs_and_saves(panel, notebook, lab):
    audit = panel("audit")
    audit.type("Table", FILE)
    audit.shows("400 rows and 5 columns")
    audit["Target"].select_option("approved")
    audit["yes"].check()
    expect(audit["approved"]).to_have_count(0)
    audit.root.locator(".fairbench-field", has_text="Protected").get_by_label("sex").check()
    audit.run()
    audit.shows("if only their sex changed")
    audit.type("Save as", "loans")
    audit.button("Save report").click()
    with notebook[0].expect_download() as download:
        audit.root.get_by_role("link", name="Download").click()
    saved = (lab.folder / "loans.html").read_bytes()
    assert b"if only their sex changed" in saved
    assert Path(download.value.path()).read_bytes() == saved


def test_the_saved_notebook_has_a_picture_of_each(notebook):
    page, path = notebook
    pictures = page.locator(".jp-RenderedImage img")
    expect(pictures).to_have_count(len(CELLS))
    expect(pictures.last).to_be_hidden()  # beside the live widget
    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    for cell in nbformat.read(path, 4).cells[1 : 1 + len(CELLS)]:
        assert "image/png" in cell.outputs[-1].data


def test_charts_take_the_themes_color(notebook):
    page, _ = notebook
    chart = page.locator(".fairbench-search-panel .fairbench-chart svg").first
    set_theme(page, "Dark")
    try:
        expect(chart).to_have_css("fill", re.compile(r"rgba?\(255, 255, 255"))
    finally:
        set_theme(page, "Light")
    expect(chart).to_have_css("fill", re.compile(r"rgba?\(0, 0, 0"))
