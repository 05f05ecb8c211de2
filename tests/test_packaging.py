"""The wheel is whole and works away from the checkout, and importing is light."""

import json
import sys
import zipfile
from pathlib import Path

import pytest
from jupyter_fixtures import output_of, without_pythonpath

pytest_plugins = ["jupyter_fixtures"]
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("jupyter")]

INSTALLED_AS = {
    "fairbench/": "fairbench/",
    "widgets/fairbench_widgets/": "fairbench_widgets/",
    "data/": "fairbench_data/",
    "notebooks/": "fairbench_notebooks/",
}


def test_the_wheel_holds_every_tracked_file_of_the_packages(tracked, wheel):
    expected = {
        installed + name.removeprefix(folder)
        for name in tracked
        for folder, installed in INSTALLED_AS.items()
        if name.startswith(folder)
    }
    assert {"fairbench_data/adult.csv.gz", "fairbench_notebooks/start.ipynb"} <= expected
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert {name for name in names if not name.startswith("fairbench_workbench-")} == expected


def test_the_wheel_works_away_from_the_checkout(installed, tmp_path):
    script = """
import fairbench, fairbench_widgets
from fairbench import resources, widgets
search = widgets.Search("dt", "titanic", max_tests=100)
search.run()
assert search.result.tests == 100
print(fairbench.__file__, fairbench_widgets.__file__, sep="\\n")
print(resources.data_path("titanic.csv"), resources.notebook_path("start.ipynb"), sep="\\n")
"""
    paths = output_of(installed, "-c", script, cwd=tmp_path, env=without_pythonpath()).splitlines()
    assert [Path(path).is_relative_to(installed.parents[1]) for path in paths] == [True] * 4


def test_the_wheels_command_audits_and_reproduces(installed, tmp_path):
    def fairbench(*args):
        return output_of(
            installed, "-m", "fairbench", *args, cwd=tmp_path, env=without_pythonpath()
        )

    audit = json.loads(fairbench("audit", "ricci", "--only", "groups", "--json", "-"))
    assert audit["groups"]["stopped_by"] == "done"
    printed = fairbench("reproduce", "justicia", "--scale", "tiny", "--only", "accuracy")
    assert all(source in printed for source in ("this run", "recorded", "published"))


def test_importing_loads_no_heavy_library():
    script = "import fairbench, fairbench.cli, json, sys; print(json.dumps(list(sys.modules)))"
    loaded = {name.split(".")[0] for name in json.loads(output_of(sys.executable, "-c", script))}
    heavy = {
        "torch",
        "numba",
        "sklearn",
        "skops",
        "lime",
        "z3",
        "matplotlib",
        "IPython",
        "ipywidgets",
    }
    assert "pandas" in loaded
    assert not [name for name in loaded if name in heavy or name.startswith("jupyter")]
