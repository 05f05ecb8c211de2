"""The server's half of the JupyterLab extension: it lists the bundled notebooks and copies them.

Every Jupyter server in the environment loads this module, so it does not import `fairbench`, which
would bring pandas into each of them.

A card's label and section come from `_LABELS` and `_SECTIONS`, or else from the names of the file
and its folder. Its tooltip is the notebook's first heading. Its icon is the SVG in icons/ that is
named after the file, else after the folder, else notebook.svg.
"""

import asyncio
import json
import posixpath
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

import nbformat
from jupyter_core.utils import ensure_async
from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from tornado import web

_NOTEBOOKS = Path(str(files("fairbench_notebooks")))
_ICONS = Path(__file__).with_name("icons")
# Those that `read_table` knows, but for .txt and .dat, which most often hold no table.
TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".csv.gz", ".tsv.gz", ".data", ".arff", ".xlsx", ".xlsm", ".xls", ".ods"),
    *(".parquet", ".pq", ".feather", ".dta", ".sav", ".sas7bdat", ".xpt"),
)

# The labels are in the launcher's order. Any other is made from the folder's or file's name.
_SECTIONS = {"": "fairbench", "explore": "fairbench explorers"}
_LABELS = {
    "start.ipynb": "Start here",
    "audit.ipynb": "Audit a table",
    "own-method.ipynb": "Your own tester",
    "cvs.ipynb": "Does this model screen CVs fairly?",
    "papers/dqn.ipynb": "DQN",
    "papers/expga.ipynb": "ExpGA",
    "papers/justicia.ipynb": "Justicia",
    "explore/search.ipynb": "Search",
    "explore/pairs.ipynb": "Pairs",
    "explore/certify.ipynb": "Certify",
    "explore/groups.ipynb": "Groups",
    "explore/ssat.ipynb": "SSAT",
    "explore/repair.ipynb": "Repair",
    "explore/sweep.ipynb": "Sweep",
}


def installed() -> list[str]:
    """The notebooks at the top and one folder down, in the launcher's order."""
    paths = [*_NOTEBOOKS.glob("*.ipynb"), *_NOTEBOOKS.glob("[!.]*/*.ipynb")]
    names = {path.relative_to(_NOTEBOOKS).as_posix() for path in paths}
    return [name for name in _LABELS if name in names] + sorted(names - _LABELS.keys())


def card(name: str) -> dict[str, str]:
    """What the launcher shows for one of the installed notebooks."""
    folder, stem = posixpath.split(name.removesuffix(".ipynb"))
    label = _LABELS.get(name) or _label(stem)
    cells = json.loads((_NOTEBOOKS / name).read_bytes())["cells"]
    prose = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    title = re.search(r"^# (.+)", prose, re.MULTILINE)
    return {
        "notebook": name,
        "label": label,
        "caption": title[1] if title else label,
        "section": _SECTIONS.get(folder, f"fairbench {folder}"),
        "icon": _icon(stem, folder, "notebook"),
    }


def _label(stem: str) -> str:
    """A file's name for reading: 03-guided-search becomes "3. Guided search"."""
    number, _, rest = (spaced := re.sub(r"[-_]", " ", stem)).partition(" ")
    numbered = number.isdecimal() and rest
    return f"{int(number)}. {rest.capitalize()}" if numbered else spaced.capitalize()


def _icon(*names: str) -> str:
    """The first of these icons that exists."""
    paths = (_ICONS / f"{name}.svg" for name in names)
    return next(path for path in paths if path.is_file()).read_text(encoding="utf-8")


def _read(name: str) -> Any:
    return nbformat.read(_NOTEBOOKS / name, as_version=4)


def audit_of(table: str) -> tuple[Any, str]:
    """The audit notebook for a file in its own folder, and a name for it."""
    notebook = _read("audit.ipynb")
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    (setting,) = [cell for cell in code if cell.source.startswith("TABLE = ")]
    setting.source = f"TABLE = {table!r}"
    for cell in code:  # the saved outputs are about another table
        cell.outputs, cell.execution_count = [], None
    suffix = next(suffix for suffix in TABLE_SUFFIXES if table.lower().endswith(suffix))
    words = re.findall(r"\w+", table[: -len(suffix)][:50])  # 50 characters fit any file system
    return notebook, "-".join(["audit", *words])


class _Refusal(web.HTTPError):
    """An error for the user to read. HTTPError itself would take a file's % for a format."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, "%s", message)


async def save(contents: Any, naming: asyncio.Lock, notebook: Any, stem: str) -> str:
    """Have a contents manager save under the first free name of stem.ipynb, stem-2.ipynb, ..."""
    async with naming:  # or two requests could find the same name free
        path, number = f"{stem}.ipynb", 1
        while await ensure_async(contents.exists(path)):
            number += 1
            path = f"{stem}-{number}.ipynb"
        try:
            await ensure_async(contents.new({"type": "notebook", "content": notebook}, path))
        except web.HTTPError as error:
            cause = (error.log_message or "").replace("%%", "%").rstrip(".")
            raise _Refusal(
                error.status_code,
                f"The copy could not be saved. {cause}. Open the notebook from the launcher in a "
                "folder that you can write to.",
            ) from error
    return path


class _Notebooks(APIHandler):
    auth_resource = "contents"
    contents_manager: Any  # its methods have no types, and may or may not be coroutines

    def initialize(self, naming: asyncio.Lock) -> None:
        self._naming = naming

    @web.authenticated
    @authorized
    def get(self) -> None:
        audit = {"suffixes": TABLE_SUFFIXES, "icon": _icon("audit")}
        self.finish({"cards": [card(name) for name in installed()], "audit": audit})

    @web.authenticated
    @authorized
    async def post(self) -> None:
        match self.get_json_body():
            case {"table": str(path)}:
                folder, name = posixpath.split(path)
                if not name.lower().endswith(TABLE_SUFFIXES):
                    raise _Refusal(400, f"{name} is no CSV or other file of a table.")
                if not await ensure_async(self.contents_manager.file_exists(path)):
                    raise _Refusal(404, f"There is no file {path}. Refresh the file browser.")
                notebook, stem = audit_of(name)
            case {"notebook": str(name), "folder": str(folder)}:
                if name not in installed():
                    raise _Refusal(404, f"fairbench has no notebook {name}. Reload the page.")
                if not await ensure_async(self.contents_manager.dir_exists(folder)):
                    raise _Refusal(404, f"There is no folder {folder}. Go to another one.")
                notebook, stem = _read(name), Path(name).stem
            case _:
                raise _Refusal(400, "Send either a table, or a notebook and a folder.")
        path = await save(
            self.contents_manager, self._naming, notebook, posixpath.join(folder, stem)
        )
        self.set_status(201)
        self.finish({"path": path})

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        error = kwargs.get("exc_info", (None, None))[1]
        if isinstance(error, _Refusal):
            self.finish({"message": error.args[0]})
        else:
            super().write_error(status_code, **kwargs)


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: ServerApp) -> None:
    route = url_path_join(server.base_url, "fairbench/notebooks")
    handlers = [(route, _Notebooks, {"naming": asyncio.Lock()})]
    server.web_app.add_handlers(".*$", handlers)  # type: ignore[no-untyped-call]
