"""Reproduce the tables and figures of a paper.

Writes each table as CSV and LaTeX, and each figure as PNG and PDF. Runs are kept in runs.db in the
output folder as they end, so the same command resumes. Exit status: 0; 2 for bad input; 130 after
Ctrl-C.
"""

import argparse
import ast
import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from fairbench.cli import console
from fairbench.core.errors import InputError, show
from fairbench.core.progress import Progress
from fairbench.core.ranges import Choice
from fairbench.core.result import plain
from fairbench.core.run import Run, watching
from fairbench.experiments.papers import PAPERS, Exhibit, Setup, experiments_of
from fairbench.experiments.papers.exhibits import Measurements
from fairbench.experiments.papers.setups import SCALES
from fairbench.experiments.store import Store

_LONGEST_NAME = 120


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paper", choices=PAPERS, help="the paper")
    add("--scale", choices=SCALES, default="quick", help="quick (default) takes minutes")
    add("--out", metavar="DIR", help="where to write (default: PAPER-SCALE)")
    add("--path", metavar="DIR", help="a folder of full tables, in place of the bundled ones")
    add("--only", metavar="NAME", action="append", help="one table or figure; repeat for several")
    add("--set", metavar="NAME=VALUE", action="append", help="a parameter of --only, as in Python")
    add("--list", action="store_true", help="name the tables and figures, and run nothing")
    about = "processes; -1 for one per core"
    add("--jobs", dest="n_jobs", type=int, default=1, metavar="N", help=about)


def run(args: argparse.Namespace) -> int:
    experiments = experiments_of(args.paper)
    for name in args.only or ():
        Choice(*experiments).check("table or figure", name)
    chosen = [experiments[name] for name in dict.fromkeys(args.only or experiments)]
    if args.list:
        width = max(map(len, experiments))
        console.show("\n".join(f"{each.name:{width}}  {each.title}" for each in chosen))
        return console.OK

    if args.set and len(chosen) > 1:
        raise InputError("--set changes one table or figure. Name it with a single --only.")
    parameters = dict(map(_parameter, args.set or ()))
    if len(parameters) < len(args.set or ()):
        raise InputError("--set names a parameter twice. To compare two values, run once for each.")
    setup = Setup(args.scale, path=args.path, n_jobs=args.n_jobs)
    out = console.output_folder(args.out or f"{args.paper}-{args.scale}")
    setup.store = Store(out / "runs.db")
    run, written = Run(), 0
    with run.until_stopped():
        for experiment in chosen:
            stage = f"{experiment.name} ({written + 1} of {len(chosen)})"
            if parameters:
                setup.history[experiment] = _earlier(experiment.name, out)
            exhibit = _with_progress(stage, partial(experiment, setup, **parameters))
            files = exhibit.save(out, _file_name(exhibit, parameters, out))
            written += 1
            console.show(f"{exhibit!r}\n")
            console.say(f"Wrote {out / files[0].name}, {', '.join(f.suffix for f in files[1:])}")
    if run.stopped_by:
        console.say(
            f"Interrupted with {written} of {len(chosen)} written. The runs that had ended are in "
            f"{out / 'runs.db'}; the same command resumes."
        )
        return console.INTERRUPTED
    return console.OK


def _parameter(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, such as repeats=5, not {show(text)}.")
    try:
        return name.strip(), ast.literal_eval(value)
    except (ValueError, SyntaxError):  # a bare word
        return name.strip(), value


def _earlier(name: str, folder: Path) -> list[Measurements]:
    """The run to compare with: the folder's run without --set, or else its latest with it.

    Of those it gives two, since the latest may be the very run that is now repeated.
    """
    changed = sorted(folder.glob(f"{name}-*=*.json"), key=lambda file: file.stat().st_mtime_ns)
    usual = folder / f"{name}.json"
    return [Measurements.read(file) for file in ([usual] if usual.exists() else changed[-2:])]


def _file_name(exhibit: Exhibit, changed: Iterable[str], folder: Path) -> str:
    """The exhibit's name with the parameters that were set, and a number if another run has it."""
    ours = exhibit.measurements
    stated = [f"{name}={plain(ours.parameters[name])}" for name in sorted(changed)]
    spelled = (
        re.sub(r"[^\w=,.+-]", "", text.replace(": ", "="), flags=re.ASCII) for text in stated
    )
    stem = "-".join([exhibit.name, *spelled])[:_LONGEST_NAME]

    def is_free(name: str) -> bool:
        file = folder / f"{name}.json"
        return not file.exists() or Measurements.read(file).repeats(ours)

    return next(filter(is_free, (stem + f"-{n}" * (n > 1) for n in itertools.count(1))))


def _with_progress(stage: str, experiment: Callable[[], Exhibit]) -> Exhibit:
    with console.progress_display(stage) as display:

        def listen(progress: Progress) -> None:
            if progress.stage == "sweeping":
                display(replace(progress, stage=stage))

        with watching(listen):
            return experiment()
