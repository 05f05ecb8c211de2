"""Where the bundled data, notebooks and extension are, however the package was installed."""

from importlib.resources import files
from pathlib import Path


def data_path(name: str) -> Path:
    """The path of a bundled data file."""
    return Path(str(files("fairbench_data") / name))


def notebook_path(name: str) -> Path:
    """The path of a bundled notebook."""
    return Path(str(files("fairbench_notebooks") / name))


def labextensions_path() -> Path:
    """The folder that holds the built JupyterLab extension."""
    return Path(str(files("fairbench_widgets") / "labextensions"))
