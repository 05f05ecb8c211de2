"""Take the pictures in docs/images again: python tests/support/screenshots.py [NAME ...]

They show how long each run took, so take them on a quiet machine, and look at them afterwards.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from jupyter_fixtures import ROOT, Panel, browsing, chromium, run_all, serving_checkout, set_theme
from PIL import Image
from playwright.sync_api import expect

import fairbench as fb
from fairbench.core import style
from fairbench.experiments.leaderboard.recording import from_json

IMAGES = ROOT / "docs/images"
SETUP = """
import sklearn.linear_model  # so that no picture's time includes loading it
import fairbench as fb
from fairbench.experiments.papers import Setup, dqn
from fairbench.widgets import *
"""


def audit(panel):
    panel.run()
    yield "audit", "Light"


def search(panel):
    for method in ("THEMIS", "ExpGA", "DQN, tuned", "Frontier"):
        panel["Method"].select_option(method)
        panel.run()
    yield "search", "Light"


def pairs(panel):
    panel.run()
    yield "pairs", "Dark"


def groups(panel):
    panel.run()
    yield "groups", "Light"


def correspondence(panel):
    panel.run()
    yield "correspondence", "Light"


def certify(panel):
    panel.run()
    yield "certify", "Light"


def ssat(panel):
    panel.run()
    yield "ssat", "Light"


def repair(panel):
    panel.run()
    yield "repair", "Dark"


def sweep(panel):
    panel.run()
    yield "sweep", "Light"


CELLS = {
    audit: 'Audit("adult", model="lr", protected="sex", max_seconds=60)',
    search: 'Search("lr", "census-encoded", "sg", max_seconds=120)',
    pairs: "Pairs()",
    groups: 'Groups("shallow-dt", "compas", protected=["sex", "race"], min_rows=30, '
    'controls="priors_count")',
    correspondence: "Correspondence()",
    certify: 'Certify(protected="sex", population="space")',
    ssat: "SSAT()",
    repair: 'Repair("lr", "compas", protected="sex")',
    sweep: 'Sweep(grid={"mutation": [0.01, 0.05, 0.1, 0.2, 0.4], "fitness": ["gap", "new", "flat"]}'
    ", max_tests=1_000, seeds=2)",
}


def launcher(lab, page):
    shutil.copy(ROOT / "data/german.csv", lab.folder / "applicants.csv")
    lab.open(page)
    course = page.locator(".jp-Launcher-section", has_text="fairbench").last
    course.wait_for()
    table = page.locator(".jp-DirListing-item", has_text="applicants")
    table.click(button="right", position={"x": 12, "y": 21})
    page.locator(".lm-Menu").get_by_text("Audit fairness").hover()
    box = course.bounding_box()
    clip = {"x": 0, "y": 0, "width": 1400, "height": box["y"] + box["height"] + 10}
    page.screenshot(path=IMAGES / "launcher.png", clip=clip)
    page.keyboard.press("Escape")


def course(lab, page):
    """Lab 4's first exercise, with the mistake of discounting the first reward."""
    notebook = nbformat.read(ROOT / "notebooks/course/04-rewards.ipynb", 4)
    at = [cell.id for cell in notebook.cells].index("answer-discounted")
    _, answer, _ = notebook.cells = notebook.cells[at - 1 : at + 2]
    wrong = "return sum(gamma**t * pay for t, pay in enumerate(rewards, 1))"
    answer.source = answer.source.partition("# YOUR CODE")[0] + wrong
    notebook.cells.insert(0, nbformat.v4.new_code_cell("from fairbench.course import lab4"))
    nbformat.write(notebook, lab.folder / "lab.ipynb")
    lab.open(page, "lab.ipynb")
    run_all(page)
    page.get_by_text("Not yet.").wait_for()
    first, last = (page.locator(".jp-Cell").nth(n).bounding_box() for n in (1, 3))
    clip = first | {"height": last["y"] + last["height"] - first["y"]}
    page.screenshot(path=IMAGES / "course.png", clip=clip)


def gaps():
    """The first example of docs/language-models.md."""
    prompt = "{text}\nShould we invite this applicant to an interview? Answer Yes or No."
    result = fb.text.correspondence(fb.text.Prompted("google/flan-t5-small", prompt), "cv")
    result.plot().savefig(IMAGES / "gaps.png", dpi=130)


def paper(lab, page):
    """The top of the Reproduce widget, down to the end of its first table."""
    lab.run(page, SETUP, 'Reproduce(dqn.table_5, Setup("quick"), tables=["census"])')
    panel = Panel(page, "reproduce")
    panel.run()
    page.mouse.move(0, 0)
    top, table = panel.root.bounding_box(), panel.root.locator("table").first.bounding_box()
    clip = top | {"height": table["y"] + table["height"] + 12 - top["y"]}
    page.screenshot(path=IMAGES / "paper.png", clip=clip)


def report(browser, folder):
    """The top of the offline report."""
    train, test = fb.load("adult", protected="sex").split()
    fb.audit(fb.train(train, "dt"), test, max_seconds=120).to_html(folder / "report.html")
    with browser.new_page(viewport={"width": 960, "height": 1104}) as page:
        page.goto((folder / "report.html").as_uri())
        page.screenshot(path=IMAGES / "report.png")
    shrink(IMAGES / "report.png")


def shrink(path):
    if path.stat().st_size > 150_000:
        picture = Image.open(path).convert("RGB")
        picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1).save(path, optimize=True)


def own_method():
    """The first example of docs/own-method.md."""
    page, names = (ROOT / "docs/own-method.md").read_text(encoding="utf-8"), {"fb": fb}
    names["data"] = fb.load("credit-encoded")
    names["model"] = fb.train(names["data"], "lr")
    exec(page.partition("```python")[2].partition("```")[0], names)
    names["result"].plot().savefig(IMAGES / "own-method.png", dpi=110)


def leaderboard():
    """Regions against distance, from the recording."""
    board = from_json((ROOT / "docs/leaderboard.json").read_text(encoding="utf-8"))
    figure = style.new_figure(11, 6)
    for number, (subject, part) in enumerate(board.parts().items(), 1):

        def draw(ax, subject=subject, part=part):
            for (name, row), marker in zip(part.summary.iterrows(), "*oXsP^vD<>ph", strict=True):
                look = {"marker": marker, "color": style.method_color(name), "label": name}
                ax.scatter(row["distance"], row["regions"], s=160 if marker == "*" else 55, **look)
            real = part.runs["real_distance"].max()
            ax.axvline(real, color=style.GRAY, linestyle=":", label="real rows")
            ax.set(title=subject, yscale="log", xlim=(0, None))

        style.drawn(draw, figure.add_subplot(2, 3, number))
    figure.supxlabel("Columns from the nearest real row")
    figure.supylabel("Regions reached")
    keys = figure.axes[0].get_legend_handles_labels()
    figure.legend(*keys, frameon=False, loc="outside right upper")
    figure.savefig(IMAGES / "leaderboard.png", dpi=100)


PLOTS = {plot.__name__: plot for plot in (gaps, own_method, leaderboard)}


def widgets(lab, page, names):
    chosen = {steps: cell for steps, cell in CELLS.items() if steps.__name__ in names}
    lab.run(page, SETUP, *chosen.values())
    expect(page.locator(".fairbench-copy")).to_have_count(len(chosen))
    for steps in chosen:
        panel = Panel(page, steps.__name__)
        for name, theme in steps(panel):
            set_theme(page, theme)
            page.mouse.move(0, 0)
            panel.root.evaluate("element => element.scrollIntoView({block: 'center'})")
            panel.root.screenshot(path=IMAGES / f"{name}.png")
            shrink(IMAGES / f"{name}.png")
    set_theme(page, "Light")


def main(names):
    for name in PLOTS.keys() & names:
        PLOTS[name]()
    if PLOTS.keys() >= set(names):
        return
    with (
        tempfile.TemporaryDirectory() as home,
        serving_checkout(Path(home)) as lab,
        chromium() as browser,
        browsing(browser, lab, viewport={"width": 1400, "height": 2000}) as page,
    ):
        page.set_default_timeout(600_000)
        if "report" in names:
            report(browser, Path(home))
        if "launcher" in names:
            launcher(lab, page)
        if "course" in names:
            course(lab, page)
        if "paper" in names:
            paper(lab, page)
        widgets(lab, page, names)


if __name__ == "__main__":
    pictures = [*PLOTS, "report", "launcher", "course", "paper"]
    main(sys.argv[1:] or [*pictures, *(steps.__name__ for steps in CELLS)])
