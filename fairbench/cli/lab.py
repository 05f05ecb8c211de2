"""Open the first notebook in JupyterLab.

start.ipynb is copied into the working folder, unless there is one already. Further arguments go to
JupyterLab, such as --port 9000, --no-browser or --notebook-dir DIR.
"""

import argparse
from pathlib import Path

from fairbench.cli.console import OK, say
from fairbench.core.errors import InputError
from fairbench.resources import labextensions_path, notebook_path

_FIRST = "start.ipynb"
_SERVER_EXTENSION = "fairbench_widgets.server"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [JupyterLab's arguments]"
    parser.set_defaults(rest=[])


def run(args: argparse.Namespace) -> int:
    from jupyterlab.labapp import LabApp
    from traitlets.config import Config

    # As configuration rather than arguments, so that the user's own arguments override it.
    defaults = Config(LabApp={"default_url": f"/lab/tree/{_FIRST}"}, ServerApp={"allow_root": True})
    # An editable install puts neither half of the extension where Jupyter looks.
    defaults.LabApp.extra_labextensions_path = [str(labextensions_path())]
    server = LabApp.initialize_server(args.rest, config=defaults)  # type: ignore[no-untyped-call]
    extensions = server.extension_manager
    if _SERVER_EXTENSION not in extensions.extensions:
        extensions.add_extension(_SERVER_EXTENSION, enabled=True)
        extensions.load_extension(_SERVER_EXTENSION)
    copy_notebook(Path(server.root_dir) / _FIRST)
    server.start()
    return OK


def copy_notebook(copy: Path) -> None:
    """Write the bundled notebook of this name there, unless that file exists."""
    content = notebook_path(copy.name).read_bytes()
    try:
        with copy.open("xb") as file:
            file.write(content)
    except FileExistsError:
        say(f"Opening your {copy}. Rename it to get a fresh copy.")
    except OSError as error:
        raise InputError(
            f"Cannot write {copy}: {error.strerror}. Start in a folder of your own, or name one "
            "with --notebook-dir."
        ) from None
    else:
        say(f"Opening a fresh copy, {copy}.")
