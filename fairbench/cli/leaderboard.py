"""Run every tester, and your own methods, on the standard subjects at equal queries.

The default size takes five to ten minutes on one core. Writes leaderboard.md, .tex, .png and .json,
and runs.csv. Runs are kept in runs.db in the output folder as they end, so the same command
resumes. Exit status: 0; 2 for bad input; 130 after Ctrl-C.
"""

import argparse
import os
import pkgutil
import sys
import warnings
from typing import Any

from fairbench.cli import console, flags
from fairbench.core.errors import InputError, show
from fairbench.core.messages import worded
from fairbench.core.paths import write_text
from fairbench.core.run import watching
from fairbench.experiments.leaderboard import QUERIES, SEEDS, SUBJECTS, leaderboard
from fairbench.experiments.leaderboard.page import standalone
from fairbench.experiments.leaderboard.recording import as_json
from fairbench.individual.methods import METHODS

_OPTIONS = ("testers", "subjects", "seeds", "max_queries", "n_jobs", "version")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    about = "your method, by its import path: hopper:Hopper for the class Hopper in hopper.py"
    add("methods", nargs="*", metavar="MODULE:NAME", help=about)
    for name, known in {"tester": list(METHODS), "subject": list(SUBJECTS)}.items():
        about = f"only this one; repeat for several: {', '.join(known)}"
        add(
            f"--{name}", dest=f"{name}s", action="append", choices=known, metavar="NAME", help=about
        )
    add("--seeds", type=int, default=SEEDS, metavar="N", help=f"how many (default: {SEEDS})")
    about = f"of the model, in each run (default: {QUERIES})"
    add("--max-queries", type=int, default=QUERIES, metavar="N", help=about)
    about = "processes; -1 for one per core"
    add("--jobs", dest="n_jobs", type=int, default=1, metavar="N", help=about)
    add("--version", metavar="NAME", help="keep the runs under this name, and reuse those kept")
    add("--out", default="leaderboard", metavar="DIR", help="where to write (default: leaderboard)")


def run(args: argparse.Namespace) -> int:
    methods, spell = [_imported(path) for path in args.methods], flags.spelling(args)
    out = console.output_folder(args.out)
    options = {name: getattr(args, name) for name in _OPTIONS}
    with (
        warnings.catch_warnings(),
        console.progress_display("training") as display,
        watching(display),
    ):
        warnings.showwarning = lambda warning, *_: console.say(worded(warning.args[0], spell))
        board = leaderboard(methods, keep_finds=False, store=out / "runs.db", **options)
    console.deliver(board, spell, None)
    if board.stopped_by == "user":
        console.say(f"Interrupted. {out / 'runs.db'} has the ended runs; the same command resumes.")
        return console.INTERRUPTED
    files = {
        "leaderboard.json": as_json(board),
        "runs.csv": board.runs.to_csv(index=False),
        "leaderboard.md": standalone(board, "![Regions against queries](leaderboard.png)"),
        "leaderboard.tex": board.to_latex("regions", std=False),
    }
    for name, text in files.items():
        write_text(out / name, text)
    board.plot().savefig(out / "leaderboard.png")
    console.say(f"Wrote {', '.join(files)} and leaderboard.png in {out}")
    return console.OK


def _imported(path: str) -> Any:
    """What `module:name` names. The current folder is searched too, as by `python -m`."""
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    remedy = "Name a function or a class as in hopper:Hopper, for hopper.py in the current folder."
    try:
        method = pkgutil.resolve_name(path)
    except Exception as error:  # whatever the module raises
        raise InputError(
            f"Cannot import {show(path)}: {type(error).__name__}: {error}. {remedy}"
        ) from error
    if not callable(method):
        raise InputError(
            f"{show(path)} is a {type(method).__name__}, and no search method. {remedy}"
        )
    return method
