"""The wheel is whole and works away from the checkout, and importing is light."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
INSTALLED_AS = {
    "fairbench/": "fairbench/",
    "widgets/": "",
    "data/": "fairbench_data/",
    "notebooks/": "fairbench_notebooks/",
}


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tracked():
    """The files that git tracks, or would if the working tree were committed."""
    names = output_of(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT
    )
    return [name for name in names.split("\0") if (ROOT / name).is_file()]


@pytest.fixture(scope="module")
def wheel(tracked, tmp_path_factory):
    """Built from a copy of the tracked files, so that nothing stale gets in."""
    source = tmp_path_factory.mktemp("source")
    for name in tracked:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    output_of(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
    (path,) = source.glob("dist/*.whl")
    with zipfile.ZipFile(path) as archive:
        yield archive


def test_the_wheel_holds_every_tracked_file_of_the_packages(tracked, wheel):
    expected = {
        installed + name.removeprefix(folder)
        for name in tracked
        for folder, installed in INSTALLED_AS.items()
        if name.startswith(folder)
    }
    assert {"fairbench_data/adult.csv.gz", "fairbench_notebooks/start.ipynb"} <= expected
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_the_wheel_works_away_from_the_checkout(wheel, tmp_path):
    site = tmp_path / "site"
    wheel.extractall(site)
    script = """
import fairbench, fairbench_widgets
from fairbench import resources, widgets
search = widgets.Search("dt", "titanic", max_tests=100)
search.run()
assert search.result.tests == 100
print(fairbench.__file__, fairbench_widgets.__file__, sep="\\n")
print(resources.data_path("titanic.csv"), resources.notebook_path("start.ipynb"), sep="\\n")
"""
    env = os.environ | {"PYTHONPATH": str(site)}
    paths = output_of(sys.executable, "-c", script, cwd=tmp_path, env=env).splitlines()
    assert [Path(path).is_relative_to(site) for path in paths] == [True] * 4


def test_importing_loads_no_heavy_library():
    script = "import fairbench, fairbench.cli, json, sys; print(json.dumps(list(sys.modules)))"
    loaded = {name.split(".")[0] for name in json.loads(output_of(sys.executable, "-c", script))}
    heavy = {"torch", "sklearn", "skops", "lime", "z3", "matplotlib", "IPython", "ipywidgets"}
    assert "pandas" in loaded
    assert not [name for name in loaded if name in heavy or name.startswith("jupyter")]
