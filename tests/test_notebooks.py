"""Every notebook runs top to bottom in a fresh kernel, and is saved fit for reading."""

import json
import re
from pathlib import Path

import nbformat
import pytest
from huggingface_hub.constants import HF_HOME
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
# The course's notebooks have blanks for students to fill, and tests of their own.
LEFT_OUT = {".ipynb_checkpoints", "course"}
NOTEBOOKS = sorted(p for p in FOLDER.rglob("*.ipynb") if p.parent.name not in LEFT_OUT)
WIDGET = "application/vnd.jupyter.widget-view+json"


def name_of(path):
    return path.relative_to(FOLDER).with_suffix("").as_posix()


every_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=name_of)
# With a group for each, pytest's workers share the notebooks out.
each_on_any_worker = pytest.mark.parametrize(
    "path",
    [pytest.param(p, id=name_of(p), marks=pytest.mark.xdist_group(name_of(p))) for p in NOTEBOOKS],
)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def check_outputs(notebook):
    shown = outputs(notebook)
    assert shown
    assert not [o for o in shown if o.output_type == "error" or o.get("name") == "stderr"]
    for position, output in enumerate(shown):
        if WIDGET in output.get("data", {}):
            assert {"text/html", "image/png"} & set(shown[position + 1].data)


def set_parameters(notebook, source):
    """As papermill passes parameters: in a cell of their own, after the one with the defaults."""
    tagged = ["parameters" in cell.metadata.get("tags", ()) for cell in notebook.cells]
    notebook.cells.insert(tagged.index(True) + 1, nbformat.v4.new_code_cell(source))


@pytest.mark.slow
@each_on_any_worker
def test_it_runs(path, run_scale, tmp_path, monkeypatch):
    notebook = nbformat.read(path, 4)
    if path.parent.name == "papers":
        set_parameters(notebook, f"setup = Setup({run_scale!r})")
    if path.name == "cvs.ipynb":
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # for replies; the weights stay
        monkeypatch.setenv("HF_HOME", HF_HOME)
        if run_scale == "tiny":
            set_parameters(notebook, 'BY, PER_GROUP = {"race": ["white", "black"]}, 2')
    if path.name == "certify.ipynb" and run_scale == "tiny":  # it works until its time is up
        (cell,) = [each for each in notebook.cells if "max_seconds=10" in each.source]
        cell.source = cell.source.replace("max_seconds=10", "max_seconds=2")
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    check_outputs(notebook)
    if path.parent.name == "papers":
        assert set(re.findall(r"This run: (\w+) scale", json.dumps(outputs(notebook)))) == {
            run_scale
        }
    if path.name == "cvs.ipynb":
        assert "“No” to everybody" in json.dumps(outputs(notebook), ensure_ascii=False)
    if path.name == "start.ipynb":
        # What the prose says about the outputs.
        printed = "".join(output.get("text", "") for output in outputs(notebook))
        decisions = dict(re.findall(r"(Male|Female) → (\S+)", printed))
        assert decisions == {"Male": ">50K", "Female": "<=50K"}
        assert "fails the required 0.8" in printed
        assert re.search(r"flip \(.* to 0%\).*parity gap.*Got worse: AUC .* proxies", printed)


@every_notebook
def test_it_is_saved_after_one_run_from_the_top(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    check_outputs(notebook)
    assert "widgets" not in notebook.metadata
    assert str(FOLDER.parent) + "/" not in json.dumps(outputs(notebook))
    assert "tiny scale" not in json.dumps(outputs(notebook))
    if path.parent.name == "papers":
        first = next(cell for cell in notebook.cells if cell.cell_type == "code")
        assert 'setup = Setup("quick"' in first.source
    assert path.stat().st_size < 2_000_000
