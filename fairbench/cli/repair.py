"""Search for a less discriminatory model, and record the search.

TABLE holds the rows that --model-file was trained on, and --holdout others. Without --model-file, a
stand-in is trained. Exit status: 0, also if none is found; 2 for bad input; 130 after Ctrl-C.
"""

import argparse

from fairbench.cli import console, model, table
from fairbench.cli.flags import NumberFlags, flag, spelling
from fairbench.core.errors import InputError, listing
from fairbench.core.paths import user_path
from fairbench.core.run import Run, ctrl_c_as_stop, report, watching
from fairbench.core.wording import plural
from fairbench.mitigation.auto import REPAIRS, AutoRepair
from fairbench.mitigation.methods import Chain, chain_of
from fairbench.mitigation.repair import repair
from fairbench.mitigation.result import RepairResult
from fairbench.models.adapter import Model
from fairbench.models.training import KINDS, train
from fairbench.tables.dataset import Dataset

_NUMBERS = NumberFlags(
    repair,
    min_rows="compare only groups of this size up",
    max_seconds="no fit starts after this long",
    seed="for the split, the folds and the fits",
)
_AUTO = NumberFlags(
    AutoRepair,
    max_auc_loss="the AUC that a candidate may lose",
    max_flips="the share of people who may flip, if not as many as before",
    max_gap="a parity gap to reach, whatever else it costs",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TABLE --target COL --favorable VALUE --protected COL [options]"
    table.add_arguments(parser)
    model.add_arguments(parser, "what is repaired", decisions=False)

    add = parser.add_argument_group("the repair").add_argument
    about = "a table of other rows, to check on; for a stand-in, by default 30 percent of TABLE"
    add("--holdout", metavar="FILE", help=about)
    about = f"one of {', '.join(REPAIRS)}; repeat for several in a row; default: auto"
    add("--method", action="append", choices=REPAIRS, metavar="NAME", help=about)
    _NUMBERS.add(add)

    add = parser.add_argument_group("auto").add_argument
    _AUTO.add(add)
    add("--pick", type=int, metavar="N", help="take the candidate of this number, not the choice")

    add = parser.add_argument_group("output").add_argument
    add("--out", metavar="FILE", help="save the repaired model, as .joblib or .pkl")
    add("--html", metavar="FILE", help="also write the check and the whole search as one page")
    add("--json", metavar="FILE", help="also write it as JSON; - prints that in place of the text")


def run(args: argparse.Namespace) -> int:
    keywords, chain = _NUMBERS.checked(args), _chain(args)
    keywords["stand_in"] = args.model_file is None
    _check_flags(args)
    first_stage = "reading" if args.model_file is None else "loading"
    with console.progress_display(first_stage) as display, watching(display):
        original, training, holdout = _subject(args)
        with ctrl_c_as_stop(interrupt=False):
            result = repair(original, training, chain, holdout=holdout, **keywords)
        interrupted = Run().ended() == "user" or result.stopped_by == "user"
        if args.pick is not None and not interrupted:
            result = _picked(result, args.pick)
    console.deliver(result, spelling(args), args.json)
    console.write_html(result.to_html, args.html, spelling(args))
    if args.out:
        _save(result, args.out)
    if interrupted:
        console.say("Interrupted. The result holds what was reached.")
    return console.INTERRUPTED if interrupted else console.OK


def _chain(args: argparse.Namespace) -> Chain:
    settings = _AUTO.checked(args)
    if (args.method or ["auto"]) == ["auto"]:
        return (AutoRepair(**settings),)
    changed = [name for name, value in settings.items() if value != getattr(AutoRepair, name)]
    if unused := changed + ["pick"] * (args.pick is not None):
        raise InputError(f"{flag(unused[0])} is about auto. Drop it, or --method.")
    return chain_of(args.method, REPAIRS)


def _check_flags(args: argparse.Namespace) -> None:
    model.check_flags(args)
    if args.model_file and not args.holdout:
        raise InputError(
            "A repair is checked on rows that the model was not trained on. Pass its training "
            "rows as TABLE, and others as --holdout FILE."
        )
    if args.html == "-":
        raise InputError("--html takes a file's path, such as repair.html.")
    if args.out and user_path(args.out).suffix not in (".joblib", ".pkl"):
        raise InputError(
            "--out takes a path that ends in .joblib or .pkl, as repaired.joblib does."
        )
    console.check_outputs(
        {"--html": args.html, "--json": args.json, "--out": args.out},
        {"the table": args.table, "the holdout": args.holdout, "the model file": args.model_file},
    )


def _subject(args: argparse.Namespace) -> tuple[Model, Dataset, Dataset]:
    """The model, the rows that it was trained on, and others."""
    fitted = model.loaded(args)
    report("reading")
    data = table.dataset(args)
    if data.target is None:
        raise InputError("A repair needs true labels. Name their column with --target.")
    if data.assumes_favorable:
        labels = listing(data.classes)
        raise InputError(f"Which of {labels} does a person want? Name it with --favorable.")
    if args.holdout:
        holdout = table.dataset(argparse.Namespace(**vars(args) | {"table": args.holdout}))
    else:
        data, holdout = data.split(seed=args.seed)
    if args.model_file is None:
        kind = args.model or model.STAND_IN
        note = (
            f"This repairs a stand-in, not a model of yours: a {KINDS[kind]} model trained on "
            f"{plural(len(data), 'row')} of the table. To repair your own, pass --model-file."
        )
        fitted, data.notes = train(data, kind, seed=args.seed), (note, *data.notes)
    return model.adapted(args, fitted, data), data, holdout


def _picked(result: RepairResult, number: int) -> RepairResult:
    assert result.candidates is not None
    if number not in range(count := len(result.candidates)):
        raise InputError(f"--pick takes a candidate's number, from 0 to {count - 1}, not {number}.")
    return result.pick(number)


def _save(result: RepairResult, path: str) -> None:
    import joblib

    try:
        joblib.dump(result.model, user_path(path))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
    console.say(f"Wrote {path}")
