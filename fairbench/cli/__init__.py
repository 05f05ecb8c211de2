"""The command line.

A command is a module in `_COMMANDS`. Its docstring is its help, and it has `add_arguments(parser)`
and `run(args)`, which returns the exit status. An `InputError` becomes a message and status 2. Give
each flag its Python parameter's name as `dest`, so that errors and notes name the flag.

`flags.NumberFlags` reads defaults and ranges from a call's signature. `console.check_outputs`
checks paths before any work, `console.progress_display` shows progress, `core.run.ctrl_c_as_stop`
keeps the result after Ctrl-C, and `console.deliver` prints it as text or JSON.
"""

import argparse
from collections.abc import Sequence
from importlib.metadata import version

from fairbench.cli import audit, course, lab, leaderboard, repair, reproduce, solve
from fairbench.cli.console import BAD_INPUT, INTERRUPTED, say
from fairbench.cli.flags import spelling
from fairbench.core.errors import InputError
from fairbench.core.messages import Message, public, worded
from fairbench.core.run import Run

__all__ = ["main"]

_COMMANDS = {
    "audit": audit,
    "course": course,
    "lab": lab,
    "leaderboard": leaderboard,
    "repair": repair,
    "reproduce": reproduce,
    "solve": solve,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` names, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="fairbench",
        description="A workbench for the fairness of models.",
        epilog="Try: fairbench audit adult",
    )
    parser.add_argument("--version", action="version", version=version("fairbench-workbench"))
    commands = parser.add_subparsers(dest="command", required=True, title="commands")
    for name, module in _COMMANDS.items():
        about = module.__doc__ or ""
        summary = about.partition("\n")[0]
        module.add_arguments(
            commands.add_parser(name, help=summary, description=about, allow_abbrev=False)
        )
    args, rest = parser.parse_known_args(argv)
    if rest and "rest" not in args:  # a command takes further arguments by declaring `rest`
        commands.choices[args.command].error(f"unrecognized arguments: {' '.join(rest)}")
    args.rest = rest
    try:
        with Run().until_stopped():
            return int(_COMMANDS[args.command].run(args))
    except InputError as error:
        message = error.message
        if error.input is not None and not getattr(args, "examples", True):  # it shows a person
            message = Message(public(message), " --examples shows the input and the model's words.")
        say(f"fairbench {args.command}: error: {worded(message, spelling(args))}")
        return BAD_INPUT
    say("Interrupted before there was a result.")
    return INTERRUPTED
