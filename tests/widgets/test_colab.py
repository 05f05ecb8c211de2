"""The widgets in a kernel with Colab's IPython, ipykernel and ipywidgets, laid over ours."""

import hashlib
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
PINS = ROOT / "tests/support/colab.txt"
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
ODD = '"><img src=x onerror=alert(1)>'

SETUP = f"""
import sys, types, IPython, ipywidgets
assert (IPython.__version__, ipywidgets.__version__) == ("7.34.0", "7.7.1")
sys.modules["google.colab"] = types.ModuleType("google.colab")

import fairbench as fb
from fairbench.experiments.papers import Setup, justicia
from fairbench.widgets import *
from helpers import biased, loans
from widget_helpers import control, parts, tab_bars, with_role

roles = dict(target="approved", favorable="yes", protected="sex")
odd = loans().assign(**{{{ODD!r}: lambda rows: rows["job"] + {ODD!r}}})
odd.to_csv("loans.csv", index=False)
data = fb.Dataset(odd, **roles)

def use(widget):
    display(widget)
    control(widget, "Run").click()
    assert widget.result is not None, with_role(widget, "alert")  # Colab's button blocks
    for bar in tab_bars(widget):
        for bar.value in bar.options:
            assert not with_role(widget, "alert"), with_role(widget, "alert")
    return widget
"""
WIDGETS = [
    'Audit("loans.csv", **roles)',
    'Search(biased, data, "themis", max_tests=200)',
    "Pairs(biased, data, examples=True)",
    'Groups("shallow-dt", data)',
    "SSAT()",
    'Repair("lr", data, "mask")',
    'Reproduce(justicia.populations, Setup("tiny"), tables="ricci")',
    'Sweep(lambda a: {"twice": 2 * a}, {"a": [1, 2]})',
]
# Version 7 writes these into the page as HTML.
AS_TEXT = f"""
control(widgets[2], "Where").label = {ODD!r}
boxes = [part for widget in widgets for part in parts(widget)]
boxes = [part for part in boxes if not isinstance(part, ipywidgets.Button)]
raw = [getattr(part, "description", "") for part in boxes]
raw += [o for part in boxes if isinstance(part, ipywidgets.Combobox) for o in part.options]
assert sum("&lt;img" in text for text in raw) > 6
assert not any("<img" in text for text in raw)
"""


@pytest.fixture
def overlay(pytestconfig):
    """A folder with those packages, which is installed once and kept in pytest's cache."""
    folder = pytestconfig.cache.mkdir("colab-" + hashlib.sha256(PINS.read_bytes()).hexdigest()[:8])
    if not (done := folder / "installed").exists():
        options = ["--quiet", "--no-deps", "--no-compile", "--upgrade", "--target", folder]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, "-r", PINS], check=True)
        done.touch()
    return folder


def test_installing_upgrades_none_of_them():
    pins = dict(line.split("==") for line in PINS.read_text().splitlines()[1:])
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = [need for need in map(Requirement, project["dependencies"]) if need.name in pins]
    assert {need.name for need in needs} >= {"ipython", "ipywidgets"}
    assert [need for need in needs if pins[need.name] not in need.specifier] == []


@pytest.mark.slow
def test_every_widget_shows_and_runs(overlay, tmp_path, monkeypatch):
    path = [overlay, ROOT / "tests/support", *filter(None, [os.environ.get("PYTHONPATH")])]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, path)))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("TQDM_DISABLE", "1")  # a slow read would add its bar to the outputs
    monkeypatch.chdir(tmp_path)
    sources = [SETUP + "widgets = []", *(f"widgets.append(use({w}))" for w in WIDGETS), AS_TEXT]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    cells = NotebookClient(notebook, timeout=600).execute().cells
    assert [output.text for cell in cells for output in cell.outputs if "text" in output] == []
    for cell in cells[1:-1]:
        assert len(cell.outputs) == 2, (cell.source, [str(o)[:300] for o in cell.outputs])
        live, saved = cell.outputs
        assert WIDGET_VIEW in live.data
        assert "text/html" in saved.data
        assert "no result yet" not in saved.data["text/html"]
