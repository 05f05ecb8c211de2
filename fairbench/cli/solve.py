"""Solve a stochastic SAT formula.

Prints its probability of satisfaction, or proven bounds on it if time runs out. Exit status: 0;
2 for bad input; 130 after Ctrl-C, which also prints the bounds reached.
"""

import argparse
import json
from pathlib import Path

from fairbench import ssat
from fairbench.cli import console
from fairbench.core.errors import check_number
from fairbench.core.paths import user_path
from fairbench.core.run import watching


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="the formula, in SDIMACS")
    add("--max-seconds", type=float, metavar="N", help="time limit, reading apart (default: none)")
    add("--json", metavar="FILE", help="also write it as JSON; - prints that in place of the text")


def run(args: argparse.Namespace) -> int:
    if args.max_seconds is not None:
        check_number("--max-seconds", args.max_seconds, 0, strict=True)
    if args.json not in (None, "-"):
        paths = {"--json": user_path(args.json)}
        console.check_outputs(paths, {"the formula": user_path(args.file)})
    formula = ssat.read(Path(args.file))
    with (
        console.ProgressLine() as line,
        console.stop_on_interrupt() as stop,
        watching(line, stop),
    ):
        result = ssat.solve(formula, max_seconds=args.max_seconds)
    as_json = json.dumps(result.to_dict(), indent=2)
    console.show(as_json if args.json == "-" else repr(result).replace(".assignment", "--json"))
    console.write_json(args.json, as_json)
    return console.INTERRUPTED if result.stopped_by == "user" else console.OK
