"""Real JupyterLab, started by `fairbench lab` on loopback and used through Chromium."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from types import SimpleNamespace

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from fairbench.resources import notebook_path

PATIENCE = 180  # seconds; every wait ends as soon as its condition holds
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
KERNEL_IS_IDLE = """() => {
    const context = window.jupyterapp?.shell.currentWidget?.sessionContext;
    const kernel = context?.session?.kernel;
    return context?.isReady && kernel?.connectionStatus === 'connected' && kernel.status === 'idle';
}"""
# The model is slow and the budget has no end in sight, so that only Stop can end the run.
ENDLESS = """
import time
import fairbench as fb
from fairbench.widgets import Search

def slow(people):
    time.sleep(0.05)
    return (people["age"] + 10 * (people["sex"] == "male") > 40).astype(int)

search = Search(slow, fb.load("german"), "themis", max_tests=10**9, max_seconds=None)
search
"""

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    home, folder = tmp_path_factory.mktemp("jupyter"), tmp_path_factory.mktemp("work")
    settings = home / "CONFIG/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    env = {f"JUPYTER_{name}_DIR": str(home / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    token = secrets.token_hex()
    env |= {"JUPYTER_TOKEN": token, "IPYTHONDIR": str(home / "ipython")}
    arguments = ["--no-browser", "--ip", "127.0.0.1", "--port=0", "--expose-app-in-browser"]
    arguments.append("--LabApp.extension_manager=readonly")  # the other one asks PyPI
    log = home / "log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [sys.executable, "-m", "fairbench", "lab", *arguments],
            cwd=folder,
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while "to stop this server" not in log.read_text():
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        (info,) = (home / "RUNTIME").glob("jpserver-*.json")
        url = f"http://127.0.0.1:{json.loads(info.read_text())['port']}"
        with sync_playwright() as playwright:
            path = shutil.which("chromium")
            browser = playwright.chromium.launch(executable_path=path, args=OFFLINE)
            yield SimpleNamespace(url=url, token=token, folder=folder, browser=browser)
    finally:
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()


@pytest.fixture
def page(lab):
    page = lab.browser.new_page(viewport={"width": 1400, "height": 1100})
    page.set_default_timeout(PATIENCE * 1000)
    yield page
    page.close()


def run_all(page, address):
    page.goto(address)
    page.wait_for_function(KERNEL_IS_IDLE)
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")


def test_it_opens_a_copy_of_the_first_notebook(lab, page):
    assert (lab.folder / "start.ipynb").read_bytes() == notebook_path("start.ipynb").read_bytes()
    page.goto(f"{lab.url}/?token={lab.token}")
    expect(page.locator(".jp-Notebook h1")).to_contain_text("Would the model decide otherwise")


def test_search_runs_stops_and_shows_pairs(lab, page):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(ENDLESS)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, lab.folder / "search.ipynb")
    run_all(page, f"{lab.url}/lab/workspaces/search/tree/search.ipynb?token={lab.token}")
    panel = page.locator(".fairbench-panel")
    status = panel.get_by_role("status")
    expect(status).to_contain_text("Ready")

    panel.get_by_role("button", name="Run").click()
    expect(status).to_contain_text(re.compile(r"Searching.*: [1-9][\d,]+ found"))
    panel.get_by_role("button", name="Stop").click()
    expect(status).to_contain_text("What was reached is kept")
    expect(panel.locator("tbody tr")).to_have_count(6)
    expect(panel.locator("tbody tr").first).to_contain_text(re.compile("sex: (fe)?male → "))
    panel.get_by_role("button", name="Next").click()
    expect(panel).to_contain_text("Pairs 7 to 12 of")

    panel.get_by_label("Tests", exact=True).select_option("1,000")
    expect(status).to_contain_text("Settings changed")
    panel.get_by_role("button", name="Show code").click()
    expect(panel.locator("pre")).to_contain_text("fb.search(slow, data")
    panel.get_by_role("button", name="Run").click()
    expect(status).to_contain_text("Done")
    expect(panel.locator(".lead")).to_contain_text("in 1,000 tests")
    expect(panel.get_by_role("img")).to_be_visible()

    # The picture for readers without a kernel is saved, but not shown beside the live widget.
    picture = page.locator(".jp-RenderedImage img")
    expect(picture).to_have_count(1)
    expect(picture).to_be_hidden()
    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    saved = nbformat.read(lab.folder / "search.ipynb", 4).cells[0].outputs[-1].data
    assert "image/png" in saved
    assert "in 1,000 tests" in saved["text/plain"]
