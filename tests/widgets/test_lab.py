"""Every widget in real JupyterLab, used through Chromium. One notebook and one kernel serve all."""

import re
from pathlib import Path

import nbformat
import pytest
from helpers import loans
from jupyter_fixtures import KERNEL_IS_IDLE, Panel, browsing, run_all, set_theme
from playwright.sync_api import expect

pytest_plugins = ["jupyter_fixtures"]
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("jupyter")]

ODD = "<b>$a$ or $b$</b>"  # a column's name
FILE = 'it\'s "loans".csv'
SETUP = f"""
import os
import time
import fairbench as fb
from fairbench.widgets import SSAT, Audit, Groups, Pairs, Repair, Search, Sweep

data = fb.Dataset(fb.read_table({FILE!r}), target="approved", favorable="yes", protected="sex")

def rule(people):
    return (people["income"] + 3 * (people["sex"] == "M") > 7).map({{True: "yes", False: "no"}})

def slow(people):
    time.sleep(0.05)
    while os.path.exists("hold"):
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
    search.button("Naturalness").click()
    search.shows("real rows")
    search.button("Curves").click()
    search.shows("1. THEMIS")
    search.shows("2. THEMIS")
    search["Scale"].select_option("log")
    search["Run shown"].select_option("1. THEMIS")
    expect(search["confidence"]).to_have_value("0.999")
    expect(search.root.locator("pre")).to_contain_text("stop_after=")
    search.button("Remove this run").click()
    expect(search["Run shown"]).to_be_hidden()
    search.shows("with 90% confidence")


def test_pairs_filters_and_edits_a_person(panel):
    pairs = panel("pairs")
    pairs.run()
    pairs.shows("but the twin gets")
    pairs["Test"].select_option("at least")
    pairs.type("Value", "7")
    pairs.shows("filtered from")
    pairs.button("Edit").click()
    person = pairs.root.locator(".fairbench-person")
    expect(income := person.get_by_label("income")).to_have_value("7")
    person.locator(".noUi-handle").first.press("ArrowRight")
    expect(income).to_have_value("8")
    pairs.shows("This person gets yes (favorable), and so does the twin.")
    income.fill("-40")
    income.press("Enter")
    pairs.shows("This person gets no, and so does the twin.")


def test_groups_takes_a_tick_and_shows_the_formula(panel):
    groups = panel("groups")
    groups[ODD].first.check()  # found by its name, so neither HTML nor MathJax has read it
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
    ssat.type("Formula", "random 0.004 x, random 0.5 y, (x) and (y)")
    expect(ssat["P(x)"]).to_have_value("0.004")
    ssat.type("P(y)", "0.125")
    ssat.shows("mean = 0.0005")
    expect(ssat["Formula"]).to_have_value(re.compile("random 0.004 x, random 0.125 y"))


def test_repair_shows_before_and_after(panel):
    repair = panel("repair")
    repair["Repair"].select_option("Mask")
    repair.run()
    repair.shows("After mask")
    repair.shows("→ 0%")
    expect(repair.root.get_by_role("img").first).to_be_visible()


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


def test_charts_are_legible_in_a_narrow_window(notebook):
    page, _ = notebook
    page.set_viewport_size({"width": 1000, "height": 1100})
    try:
        for chart in page.locator(".fairbench-chart > svg:visible").all():
            chart.scroll_into_view_if_needed()
            # A drawing's unit is a point, so this is the height in pixels of its 10-point text.
            scale = "svg => svg.getBoundingClientRect().width / svg.viewBox.baseVal.width"
            assert 10 * chart.evaluate(scale) >= 10, chart.get_attribute("aria-label")
    finally:
        page.set_viewport_size({"width": 1400, "height": 1100})


def test_charts_take_the_themes_color(notebook):
    page, _ = notebook
    chart = page.locator(".fairbench-search-panel .fairbench-chart svg").first
    set_theme(page, "Dark")
    try:
        expect(chart).to_have_css("fill", re.compile(r"rgba?\(255, 255, 255"))
    finally:
        set_theme(page, "Light")
    expect(chart).to_have_css("fill", re.compile(r"rgba?\(0, 0, 0"))


# Other settings for some widgets: a control, what to type, and how the saved copy says that.
CHANGES = {
    "search": ("Seed", "41", "Seed: 41"),
    "groups": ("Smallest group", "42", "Smallest group: 42"),
    "ssat": ("Formula", "random 0.43 x, (x)", "Formula: random 0.43 x"),
    "repair": ("Seed", "44", "Seed: 44"),
    "sweep": ("b", "4, 5", "b: 4, 5"),
}
COPY = ".jp-RenderedHTML > .fairbench-copy"


def saved_copies(page, path):
    """Save the notebook. The text of each widget's copy in the file."""
    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    cells = dict(zip(CELLS, nbformat.read(path, 4).cells[1:], strict=False))
    return {n: " ".join(c.outputs[-1].data["text/plain"].split()) for n, c in cells.items()}


def test_the_file_has_what_is_on_screen_also_after_a_reload(notebook):
    page, path = notebook
    expect(page.locator(COPY)).to_have_count(len(CELLS))
    expect(page.locator(f"{COPY}:visible")).to_have_count(0)  # beside the live widgets
    assert not [text for text in saved_copies(page, path).values() if "no result yet" in text]
    page.reload()
    page.wait_for_function(KERNEL_IS_IDLE)
    for name, (label, text, said) in CHANGES.items():
        panel = Panel(page, name, status="")
        panel.type(label, text)
        if name != "ssat":
            panel.run()
        expect(page.locator(COPY, has_text=said)).to_have_count(1)
    copies = saved_copies(page, path)
    assert all(said in copies[name] for name, (_, _, said) in CHANGES.items())


def test_a_failed_run_saves_the_last_result_under_its_own_settings(notebook):
    page, path = notebook
    search, before = Panel(page, "search", status=""), saved_copies(page, path)["search"]
    search.type("confidence", "7")
    search.button("Run").click()
    expect(search.status).to_contain_text("The last one stays")
    search.shows("The result below has other settings")
    assert saved_copies(page, path)["search"] == before
    search.button("Use its settings").click()
    expect(search["confidence"]).to_have_value("0.9")
    expect(search.root.get_by_role("alert")).to_have_count(0)


def test_a_run_that_ends_while_the_page_is_closed_is_saved(notebook, lab):
    page, path = notebook
    search = Panel(page, "search", status="")
    search.type("Seed", "45")
    expect(search.status).to_contain_text("Settings changed")
    (lab.folder / "hold").touch()
    search.button("Run").click()
    expect(search.button("Stop")).to_be_enabled()
    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    page.goto("about:blank")
    (lab.folder / "hold").unlink()
    lab.open(page, path.name)
    expect(page.locator(COPY, has_text="Seed: 45")).to_have_count(1)
    assert "Seed: 45" in saved_copies(page, path)["search"]


def test_without_its_kernel_the_copies_show_and_run_all_loses_nothing(notebook, lab):
    page, path = notebook
    before = saved_copies(page, path)
    page.goto("about:blank")
    lab.stop_kernels()
    lab.open(page, path.name)
    page.wait_for_function(KERNEL_IS_IDLE)
    expect(page.locator(f"{COPY}:visible")).to_have_count(len(CELLS))
    for dead in ("model not found", "Loading widget"):
        expect(page.get_by_text(dead).filter(visible=True)).to_have_count(0)

    run_all(page)
    panels = {name: Panel(page, name, status="") for name in CELLS}
    for name, panel in panels.items():
        panel.shows("mean = 0.43" if name == "ssat" else "From before this cell was run again")
    expect(panels["search"]["Seed"]).to_have_value("45")
    expect(panels["groups"][ODD].first).to_be_checked()
    expect(panels["audit"]["Table"]).to_have_value(FILE)
    expect(panels["audit"].status).to_contain_text("Ready")
    expect(page.locator(COPY, has_text="no result yet")).to_have_count(0)
    assert saved_copies(page, path) | {"ssat": ""} == before | {"ssat": ""}
    panels["search"].button("Reset").click()
    expect(panels["search"]["Seed"]).to_have_value("0")
