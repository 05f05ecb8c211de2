"""Audit a model, or recorded decisions, on a table.

Without --model-file or --decisions, a stand-in is trained on 70 percent of the rows and audited on
the rest. Exit status: 0; 1 when --fail-on is met; 2 for bad input; 130 after Ctrl-C.
"""

import argparse
from dataclasses import replace
from typing import Any

from fairbench.cli import console, table
from fairbench.cli.flags import NumberFlags, spelling
from fairbench.core.errors import InputError, listing
from fairbench.core.messages import worded
from fairbench.core.ranges import Number
from fairbench.core.run import Run, ctrl_c_as_stop, report, watching
from fairbench.core.wording import plural
from fairbench.models.adapter import Model
from fairbench.models.files import load_model
from fairbench.models.training import KINDS, train
from fairbench.reporting.audit import audit
from fairbench.reporting.parts import PARTS
from fairbench.reporting.result import AuditResult
from fairbench.tables.dataset import Dataset

_STAND_IN = "lr"
_WITHOUT_PAIRS = {"groups", "network", "proxies"}
_NUMBERS = NumberFlags(
    audit,
    max_seconds="time limit, reading and training apart",
    min_ratio="the lowest rate over the highest that passes",
    min_rows="compare only groups of this size up",
    seed="for the split, training and search",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TABLE --target COL --protected COL [options]"
    table.add_arguments(parser)

    subject = parser.add_argument_group("what is audited")
    add = subject.add_mutually_exclusive_group().add_argument
    kinds = ", ".join(f"{kind} ({name})" for kind, name in KINDS.items())
    about = f"train a stand-in: {kinds}; default: {_STAND_IN}"
    add("--model", choices=KINDS, metavar="KIND", help=about)
    add("--model-file", metavar="FILE", help="your fitted model, saved as .skops; see --trust")
    add("--decisions", metavar="COL", help="recorded decisions, for which groups are counted")
    add = subject.add_argument
    add("--trust", action="store_true", help="let the model file run code, as a pickle does")
    add("--threshold", type=float, metavar="SCORE", help="decide --pos-label from this score on")
    add("--pos-label", metavar="VALUE", help="the threshold's label (default: the favorable one)")
    add("--classes", nargs="+", metavar="LABEL", help="the table's label for each model class")

    add = parser.add_argument_group("the audit").add_argument
    about = f"run just this part; repeat for several: {', '.join(PARTS)}"
    add("--only", action="append", choices=PARTS, metavar="PART", help=about)
    _NUMBERS.add(add)

    add = parser.add_argument_group("output").add_argument
    about = "exit with 1 if the verdict is this or worse"
    add("--fail-on", choices=["fails", "undecided"], help=about)
    add("--html", metavar="FILE", help="also write the audit as one page")
    add("--no-examples", action="store_true", help="leave people's rows out of that page")
    add("--csv", metavar="FILE", help="also write every pair that was found, one a row")
    add("--json", metavar="FILE", help="also write it as JSON; - prints that in place of the text")


def run(args: argparse.Namespace) -> int:
    keywords = _NUMBERS.checked(args)
    _check_flags(args)
    first_stage = "reading" if args.model_file is None else "loading"
    with console.progress_display(first_stage) as display, watching(display):
        model, data = _subject(args)
        with ctrl_c_as_stop(interrupt=False):
            result = audit(model, data, only=args.only, **keywords)
        interrupted = Run().ended() == "user" or result.stopped_by == "user"
    _deliver(args, result)
    if interrupted:
        console.say("Interrupted. The result holds what was reached.")
    if args.fail_on and _gate_is_met(args.fail_on, result):
        return console.GATE_MET
    return console.INTERRUPTED if interrupted else console.OK


def _check_flags(args: argparse.Namespace) -> None:
    if args.threshold is not None:
        scores = Number() if args.model_file else Number(0, 1)  # a stand-in gives probabilities
        scores.check("threshold", args.threshold)
        if args.decisions:
            raise InputError("--threshold needs a model's scores. Drop it, or --decisions.")
    elif args.pos_label is not None:
        raise InputError("--pos-label has no effect without --threshold. Add that, or drop it.")
    if not args.model_file and (args.trust or args.classes):
        raise InputError("--trust and --classes are about a --model-file. Name one, or drop them.")
    if args.only and "groups" not in args.only and args.fail_on:
        raise InputError("--fail-on judges the groups part. Add --only groups.")
    if args.html == "-":
        raise InputError("--html takes a file's path, such as report.html.")
    if args.csv == "-":
        raise InputError("--csv takes a file's path, such as pairs.csv.")
    if args.no_examples and not args.html:
        raise InputError("--no-examples is about the page. Add --html FILE, or drop it.")
    if args.csv and (args.decisions or set(args.only or PARTS) <= _WITHOUT_PAIRS):
        raise InputError("--csv writes pairs, which take a model and its flips. Drop it.")
    console.check_outputs(
        {"--html": args.html, "--json": args.json, "--csv": args.csv},
        {"the table": args.table, "the model file": args.model_file},
    )


def _subject(args: argparse.Namespace) -> tuple[Model | None, Dataset]:
    """The model and the rows to audit. There is no model for recorded decisions."""
    model: Any = None if args.model_file is None else load_model(args.model_file, trust=args.trust)
    model_labels = list(getattr(model, "classes_", ()))
    report("reading")
    data = table.dataset(args, [] if args.classes else model_labels)
    labels = table.labels_of(data)
    if labels and data.favorable is None and "groups" in (args.only or PARTS):
        raise InputError(
            f"Which of the labels {listing(labels)} does a person want? Name it with --favorable."
        )
    if args.decisions is not None:
        return None, data
    classes = args.classes and [table.label_for(text, labels) for text in args.classes]
    scored = classes or model_labels or labels
    pos_label = args.pos_label and table.label_for(args.pos_label, scored)
    if args.model_file is None:
        model, data = _stand_in(data, args.model or _STAND_IN, args.seed)
    return Model(model, data, classes=classes, threshold=args.threshold, pos_label=pos_label), data


def _stand_in(data: Dataset, kind: str, seed: int) -> tuple[Any, Dataset]:
    if data.target is None:
        raise InputError(
            "Say what to audit: --model-file, --decisions, or a --target to train a stand-in on."
        )
    training, held_out = data.split(seed=seed)
    note = (
        f"This audits a stand-in, not a model of yours: a {KINDS[kind]} model trained on "
        f"{plural(len(training), 'row')} of the table, and audited on the other "
        f"{len(held_out):,}. To audit your own, pass --model-file or --decisions."
    )
    held_out.notes = (note, *held_out.notes)
    return train(training, kind, seed=seed), held_out


def _deliver(args: argparse.Namespace, result: AuditResult) -> None:
    """Print the result, then write its files: a disk that is full by now loses nothing."""
    spell = spelling(args)
    reasons = {part: worded(reason, spell) for part, reason in result.reasons.items()}
    result = replace(result, reasons=reasons, notes=tuple(worded(n, spell) for n in result.notes))
    console.deliver(result, spell, args.json)
    if args.html:
        result.to_html(args.html, examples=not args.no_examples)
        console.say(f"Wrote {args.html}")
    if args.csv and not (result.flips or result.search or result.certificate):
        console.say(f"Did not write {args.csv}: no part that finds pairs has run.")
    elif args.csv:
        result.to_csv(args.csv)
        console.say(f"Wrote {args.csv}")


def _gate_is_met(fail_on: str, result: AuditResult) -> bool:
    """Whether --fail-on is met, as it also is when not every row was counted. Says why."""
    groups = result.groups
    if groups is None:
        raise InputError("--fail-on has no verdict to judge. ", result.reasons["groups"])
    met = result.verdict in ("fails", fail_on)
    reason = f"the verdict is '{result.verdict}'"
    if groups.stopped_by != "done" and not met:
        met, reason = True, "the count of the groups ended early"
    console.say(f"--fail-on {fail_on} is {'met' if met else 'not met'}: {reason}.")
    return met
