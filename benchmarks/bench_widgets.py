"""How soon the widgets answer a click, timed inside Chromium against real JupyterLab.

A time runs from the click to the first frame in which the page holds the answer.
"""

import importlib
import re
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from playwright.sync_api import expect

from benchmarks.common import Row

REPEATS = 3
ENDLESS = """
import random
import fairbench as fb
from fairbench.widgets import SSAT, Audit, Groups, Pairs, Repair, Search, Sweep
rng = random.Random(0)
clauses = [[n * rng.choice([-1, 1]) for n in rng.sample(range(1, 151), 3)] for _ in range(300)]
hard = fb.ssat.Formula([(0.5, range(1, 151))], clauses)
sure = fb.VeriFair(delta=1e-300)
Search("lr", "adult", max_tests=10**8, max_seconds=None)
"""
# The other widgets with work for minutes, and the stage of it in which Stop is pressed.
OTHERS = {
    "pairs": ('Pairs("lr", "adult", "themis", max_tests=10**8)', "Searching"),
    "groups": ('Groups("rf", population="network", method=sure, min_ratio=0.2)', "Verifying"),
    "ssat": ("SSAT(hard, max_seconds=None)", "Solving"),
    "sweep": ("Sweep(max_tests=100_000)", "Sweeping"),
    "repair": ('Repair("gb", "adult", protected="sex")', "Repairing"),
    "audit": ('Audit("adult", model="rf", max_seconds=300)', "twins|proxies|Searching"),
}
MILLION = """
import fairbench as fb
from fairbench.widgets import Pairs
train, test = fb.load("adult", protected="sex").split()
model = fb.train(train, "lr")
result = fb.search(model, test, max_tests=1_200_000)
assert result.found >= 1_000_000
Pairs(model, test, result)
"""
# Acts on an element, and waits until `where` matches. Also gives the longest pause between frames.
TIMED = """async (element, [value, where, pattern]) => {
    const panel = element.closest('.fairbench-panel'), start = performance.now();
    const text = () => [...panel.querySelectorAll(where)].map(e => e.textContent).join();
    const before = text();
    if (value === null) element.click();
    else {
        if (element.tagName === 'SELECT') element.selectedIndex = value; else element.value = value;
        element.dispatchEvent(new Event('change', {bubbles: true}));
    }
    let last = start, pause = 0;
    while (performance.now() - start < 120000) {
        await new Promise(requestAnimationFrame);
        pause = Math.max(pause, performance.now() - last);
        last = performance.now();
        if (text() !== before && new RegExp(pattern).test(text()))
            return [(last - start) / 1000, pause / 1000];
    }
    throw new Error(`No ${pattern} in ${text()}`);
}"""
STATUS = ".fairbench-status"


def button(panel: Any, name: str) -> Any:
    return panel.get_by_role("button", name=name).first


def timed(element: Any, where: str, pattern: str = "", value: Any = None) -> list[float]:
    expect(element).to_be_enabled()
    return element.evaluate(TIMED, [value, where, pattern])


def row(measure: str, seconds: list[float], at_most: float | None = 1) -> Row:
    detail = f"slowest of {len(seconds)}; median {statistics.median(seconds):.2f} s"
    found = {"measure": measure, "value": max(seconds), "detail": detail * (len(seconds) > 1)}
    return found if at_most is None else found | {"at_most": at_most}


def running_and_stopping(panel: Any) -> Iterator[Row]:
    run, stop = button(panel, "Run"), button(panel, "Stop")
    status = panel.locator(STATUS)
    first = timed(run, STATUS, "^(?!Starting)")[0]
    yield row("first Run of a kernel, to the first stage (s)", [first])
    expect(status).to_contain_text("Searching")
    timed(stop, STATUS, "Stopped")
    counts, stops = [], []
    for _ in range(REPEATS):
        counts.append(timed(run, STATUS, "found in")[0])
        panel.page.wait_for_timeout(2000)
        stops.append(timed(stop, STATUS, "What was reached is kept")[0])
    yield row("Run to the first counts, with the model trained (s)", counts)
    yield row("Stop, 2 s into a search (s)", stops)

    stages, stops = [], []
    for kind in ("random forest", "neural network"):
        panel.get_by_label("Model", exact=True).select_option(kind)
        stages.append(timed(run, STATUS, "Training")[0])
        panel.page.wait_for_timeout(300)
        stops.append(timed(stop, STATUS, "Stopped before there was a result")[0])
    yield row("Run to the first stage, with rf or mlp to train (s)", stages)
    yield row("Stop while rf or mlp is trained (s)", stops)
    yield from stopping_others(panel.page)


def stopping_others(page: Any) -> Iterator[Row]:
    for name, (_, stage) in OTHERS.items():
        panel = page.locator(f".fairbench-{name}-panel")
        panel.scroll_into_view_if_needed()
        first = timed(button(panel, "Run"), STATUS, "^(?!Starting)")[0]
        panel.locator(STATUS, has_text=re.compile(stage)).wait_for()
        page.wait_for_timeout(1000)
        stop = timed(button(panel, "Stop"), STATUS, "Stopped")[0]
        expect(button(panel, "Run")).to_be_enabled()
        yield row(f"{name}: Run to the first stage (s)", [first])
        yield row(f"{name}: Stop (s)", [stop])


def paging(panel: Any) -> Iterator[Row]:
    def control(label: str) -> Any:
        return panel.get_by_label(label, exact=True)

    rows, size = ".fairbench-rows tbody", panel.locator(".fairbench-place").inner_text().split()[-1]
    turns = [timed(button(panel, name), rows) for name in ("Next", "Next", "Last", "Previous")]
    sorts = [timed(control("Sort by"), rows, value=column) for column in (3, 4, 1)]
    filters = [timed(control("Value"), rows, value=age) for age in ("40", "50")]
    yield row(f"turning a page of {size} pairs (s)", [seconds for seconds, _ in turns])
    yield row("sorting or filtering them (s)", [seconds for seconds, _ in sorts + filters], None)
    pauses = [pause for _, pause in turns + sorts + filters]
    yield row("the longest that the page drew no frame meanwhile (s)", pauses, 0.25)


def run() -> Iterator[Row]:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
    jupyter = importlib.import_module("jupyter_fixtures")
    with (
        tempfile.TemporaryDirectory() as home,
        jupyter.serving_checkout(Path(home)) as lab,
        jupyter.chromium() as browser,
    ):
        for cells, name, measure in (
            ([ENDLESS, *(code for code, _ in OTHERS.values())], "search", running_and_stopping),
            ([MILLION], "pairs", paging),
        ):
            with jupyter.browsing(browser, lab) as page:
                lab.run(page, *cells)
                panel = page.locator(f".fairbench-{name}-panel")
                expect(panel.locator(STATUS)).to_be_visible(timeout=600_000)
                expect(page.locator(".fairbench-copy")).to_have_count(len(cells))
                yield from measure(panel)
