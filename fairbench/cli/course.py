"""Hand out and grade the course's six labs.

Exit status: 0, whatever the marks; 2 for bad input; 130 after Ctrl-C, which keeps the rows so far.
"""

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path

from fairbench.cli.console import INTERRUPTED, OK, check_outputs, say
from fairbench.core.errors import InputError
from fairbench.core.paths import user_path
from fairbench.core.run import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, title="actions")

    def action(name: str, about: str) -> argparse.ArgumentParser:
        return actions.add_parser(name, help=about, description=about, allow_abbrev=False)

    handout = action("handout", "Write a lab's student folder: its notebook and the wheel.")
    grade = action("grade", "Grade a folder of submissions into a CSV. This runs their code.")
    solutions = action("solutions", "Write the six solution notebooks into a folder.")
    build = action("build", "Renew notebooks/course from the sources in docs/course.")
    for command in (handout, grade):
        command.add_argument("lab", type=int, metavar="LAB", help="the lab's number, 1 to 6")
    for command, about in (
        (handout, "a new or empty folder"),
        (grade, "holds a NAME.ipynb or a folder NAME for each student"),
        (solutions, "where to write them"),
    ):
        command.add_argument("folder", type=user_path, metavar="FOLDER", help=about)
    for command in (handout, solutions, build):
        about = "a clone of fairbench (default: the working folder)"
        command.add_argument("--checkout", type=user_path, default=".", metavar="DIR", help=about)
    handout.add_argument("--wheel", type=user_path, metavar="FILE", help="copy it, not build one")
    add = grade.add_argument
    add("--csv", type=user_path, required=True, metavar="FILE", help="a new file for the marks")
    add("--roster", type=user_path, metavar="FILE", help="names, one a line, to list the missing")
    add("--feedback", type=user_path, metavar="DIR", help="keep each notebook as it was run")
    add("--trust", action="store_true", help="run the students' code without asking")
    # Not from grade's signature, since importing that needs nbgrader. grade checks the value.
    add("--max-seconds", type=int, default=60, metavar="N", help="for each cell (default: 60)")


def run(args: argparse.Namespace) -> int:
    if find_spec("nbgrader") is None:
        raise InputError("This needs nbgrader. In the clone, run: pip install -e '.[course]'")
    from fairbench.course import handouts

    try:
        if args.action == "grade":
            return _grade(args)
        if args.action == "handout":
            written = handouts.handout(args.lab, args.folder, args.checkout, args.wheel)
        else:
            written = handouts.build(args.checkout, getattr(args, "folder", None))
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}. Check the path.") from None
    for path in written:
        say(f"Wrote {path}")
    return OK


def _grade(args: argparse.Namespace) -> int:
    from fairbench.course import grading

    check_outputs({"--csv": args.csv}, {})
    if args.csv.exists():
        raise InputError(f"{args.csv} exists, and may hold your own marks. Name a new file.")
    for flag, path in (("--csv", args.csv), ("--feedback", args.feedback)):
        if path and path.resolve().is_relative_to(args.folder.resolve()):
            raise InputError(f"{flag} lies among the submissions. Put it outside {args.folder}.")
    roster = _roster(args.roster) if args.roster else []
    rows = grading.grade(
        args.lab, args.folder, roster=roster, feedback=args.feedback, max_seconds=args.max_seconds
    )
    if not args.trust:
        _ask_for_trust(args.folder)
    if args.feedback:
        args.feedback.mkdir(parents=True, exist_ok=True)
    run = Run()
    with run.until_stopped():
        for row in grading.write_csv(rows, args.csv):
            marks = "" if row["total"] == "" else f", {row['total']} of {row['out_of']}"
            say(f"{row['student']!r}: {row['status']}{marks}")
            for line in str(row["review"]).splitlines():
                say(f"  Review: {line}")
    if run.stopped_by:
        say(f"Interrupted. The students listed above are in {args.csv}.")
        return INTERRUPTED
    say(f"Wrote {args.csv}. The written answers in it are still to be marked.")
    return OK


def _ask_for_trust(folder: Path) -> None:
    risk = f"Grading runs the code in {folder}, which can read and change whatever you can."
    if sys.stdin is None or not sys.stdin.isatty():
        raise InputError(f"{risk} Allow that with --trust.")
    say(f"{risk} Go on? [y/N]")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("Nothing was run. Answer y to grade, or pass --trust.")


def _roster(path: Path) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in UTF-8. Save it so, one name a line.") from None
    names = (line.strip().strip('"') for line in lines)  # a spreadsheet quotes "Doe, Jo"
    return [name for name in names if name]
