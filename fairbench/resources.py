"""Where the bundled data and notebooks are, however the package was installed."""

from importlib.resources import files
from pathlib import Path


def data_path(name: str) -> Path:
    """The path of a bundled data file."""
    return Path(str(files("fairbench_data") / name))


def notebook_path(name: str) -> Path:
    """The path of a bundled notebook."""
    return Path(str(files("fairbench_notebooks") / name))
