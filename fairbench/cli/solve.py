"""Solve a stochastic SAT formula.

Prints its probability of satisfaction, or proven bounds on it if time runs out. Exit status: 0;
2 for bad input; 130 after Ctrl-C, which also prints the bounds reached.
"""

import argparse
from pathlib import Path

from fairbench import ssat
from fairbench.cli import console
from fairbench.cli.flags import NumberFlags, spelling
from fairbench.core.run import ctrl_c_as_stop, watching

_LIMIT = NumberFlags(ssat.solve, max_seconds="time limit, reading apart")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="the formula, in SDIMACS")
    _LIMIT.add(add)
    add("--json", metavar="FILE", help="also write it as JSON; - prints that in place of the text")


def run(args: argparse.Namespace) -> int:
    keywords = _LIMIT.checked(args)
    console.check_outputs({"--json": args.json}, {"the formula": args.file})
    formula = ssat.read(Path(args.file))
    with (
        console.progress_display("solving") as display,
        watching(display),
        ctrl_c_as_stop(interrupt=False),
    ):
        result = ssat.solve(formula, **keywords)
    console.deliver(result, spelling(args), args.json)
    return console.INTERRUPTED if result.stopped_by == "user" else console.OK
