"""Audit a model, or recorded decisions, on a table.

Without --model-file or --decisions, a stand-in is trained on 70 percent of the rows and audited on
the rest. Exit status: 0; 1 when --fail-on is met; 2 for bad input; 130 after Ctrl-C.
"""

import argparse
from functools import partial
from typing import Any

from fairbench.cli import console, model, table
from fairbench.cli.flags import NumberFlags, spelling
from fairbench.core.errors import InputError, listing
from fairbench.core.ranges import Number
from fairbench.core.run import Run, ctrl_c_as_stop, report, watching
from fairbench.core.wording import plural, series
from fairbench.models.adapter import Model, gives_scores
from fairbench.models.training import KINDS, train
from fairbench.reporting.audit import audit
from fairbench.reporting.parts import PARTS
from fairbench.reporting.result import AuditResult
from fairbench.tables.dataset import Dataset
from fairbench.tables.typed import column_for

_WITHOUT_PAIRS = {"groups", "network", "causes", "proxies"}
_NUMBERS = NumberFlags(
    audit,
    tolerance="compare twins by their scores, which may lie this far apart",
    max_seconds="time limit, reading and training apart",
    seed="for the split, training and search",
)
_LIMITS = NumberFlags(
    audit,
    "automatic",
    min_ratio="the lowest rate of favorable decisions over the highest",
    min_rejection_ratio="the lowest rate of unfavorable decisions over the highest",
    max_flip_share="the share of people whose twin is decided otherwise",
    max_error_gap="the gap between groups in true or false positive rates",
    max_threshold_gap="for scores, the gap between groups across all thresholds",
    min_rows="compare only groups of this size up",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TABLE --target COL --protected COL [options]"
    table.add_arguments(parser)
    model.add_arguments(parser, "what is audited", decisions=True)

    add = parser.add_argument_group("the audit").add_argument
    about = f"run just this part; repeat for several: {', '.join(PARTS)}"
    add("--only", action="append", choices=PARTS, metavar="PART", help=about)
    about = "also give the gap among people alike in this column; repeat for several"
    add("--control", dest="controls", action="append", default=[], metavar="COL", help=about)
    _NUMBERS.add(add)
    _LIMITS.add(parser.add_argument_group("the limits within which a check passes").add_argument)

    add = parser.add_argument_group("output").add_argument
    about = "exit with 1 if the verdict is this or worse"
    add("--fail-on", choices=["fails", "undecided"], help=about)
    add("--html", metavar="FILE", help="also write the audit as one page")
    add("--csv", metavar="FILE", help="also write every pair that was found, with people's rows")
    add("--json", metavar="FILE", help="also write it as JSON; - prints that in place of the text")
    about = "put people's rows into the text, the page and the JSON (default: none)"
    add("--examples", action=argparse.BooleanOptionalAction, default=False, help=about)


def run(args: argparse.Namespace) -> int:
    keywords = _NUMBERS.checked(args) | _LIMITS.checked(args)
    _check_flags(args)
    first_stage = "reading" if args.model_file is None else "loading"
    with console.progress_display(first_stage) as display, watching(display):
        subject, data = _subject(args)
        keywords["stand_in"] = args.model_file is None and args.decisions is None
        keywords["controls"] = [column_for(text, data.frame) for text in args.controls]
        with ctrl_c_as_stop(interrupt=False):
            result = audit(subject, data, only=args.only, **keywords)
        interrupted = Run().ended() == "user" or result.stopped_by == "user"
    _deliver(args, result)
    if interrupted:
        console.say("Interrupted. The result holds what was reached.")
    if args.fail_on and _gate_is_met(args.fail_on, result):
        return console.GATE_MET
    return console.INTERRUPTED if interrupted else console.OK


def _check_flags(args: argparse.Namespace) -> None:
    model.check_flags(args)
    if args.decisions and args.pos_label is not None:
        raise InputError("--pos-label is about a model's scores. Drop it, or --decisions.")
    if not args.decisions and args.blank is not None:
        raise InputError("--blank is about recorded decisions. Add --decisions COL, or drop it.")
    if args.only and "groups" not in args.only and args.fail_on:
        raise InputError("--fail-on judges the groups part. Add --only groups.")
    if args.html == "-":
        raise InputError("--html takes a file's path, such as report.html.")
    if args.csv == "-":
        raise InputError("--csv takes a file's path, such as pairs.csv.")
    if args.csv and (args.decisions or set(args.only or PARTS) <= _WITHOUT_PAIRS):
        raise InputError("--csv writes pairs, which take a model and its flips. Drop it.")
    console.check_outputs(
        {"--html": args.html, "--json": args.json, "--csv": args.csv},
        {"the table": args.table, "the model file": args.model_file},
    )


def _subject(args: argparse.Namespace) -> tuple[Model | None, Dataset]:
    """The model and the rows to audit. There is no model for recorded decisions."""
    fitted = model.loaded(args)
    report("reading")
    data = table.dataset(args, [] if args.classes else model.labels_of(fitted))
    is_stand_in = args.model_file is None and args.decisions is None
    if is_stand_in and data.target_is_score:
        raise InputError(
            "A stand-in is a classifier, and the target holds scores. Cut them with --threshold, "
            "audit them as they are with --decisions, or pass a --model-file."
        )
    if is_stand_in and args.threshold is not None and data.target_threshold is None:
        Number(0, 1).check("threshold", args.threshold)  # since it gives probabilities
    of_scores = not is_stand_in and args.threshold is None and gives_scores(fitted, data)
    if not of_scores:
        _check_favorable(args, data)
    if args.decisions is not None:
        return None, data
    if is_stand_in:
        fitted, data = _stand_in(data, args.model or model.STAND_IN, args.seed)
    return model.adapted(args, fitted, data, as_scores=of_scores), data


def _check_favorable(args: argparse.Namespace, data: Dataset) -> None:
    """Ask for the favorable label if none can be assumed, and if a gate would rest on that."""
    labels = data.recorded_labels or data.classes
    unknown = labels and data.favorable is None and "groups" in (args.only or PARTS)
    if unknown or (args.fail_on and data.assumes_favorable):
        which = f"of the labels {listing(labels)}" if labels else "of the model's answers"
        reason = "" if unknown else "--fail-on does not assume that. "
        raise InputError(f"Which {which} does a person want? {reason}Name it with --favorable.")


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
    result = result.worded(spell)
    console.deliver(result, spell, args.json, examples=args.examples)
    console.write_html(partial(result.to_html, examples=args.examples), args.html, spell)
    if args.csv and not (result.flips or result.search or result.certificate):
        console.say(f"Did not write {args.csv}: no part that finds pairs has run.")
    elif args.csv:
        result.to_csv(args.csv)
        console.say(f"Wrote {args.csv}")


def _gate_is_met(fail_on: str, result: AuditResult) -> bool:
    """Whether --fail-on is met, as it also is when a check was cut short. Says why."""
    met = result.verdict in ("fails", fail_on)
    reason = f"the verdict is '{result.verdict}'"
    if met:
        checks = result.checks
        reason += f", for {series(checks['check'][checks['verdict'] == result.verdict].unique())}"
    elif result.verdict != "passes" and (unfinished := _unfinished(result)):
        met, reason = True, f"the {unfinished} part did not run to its end"
    console.say(f"--fail-on {fail_on} is {'met' if met else 'not met'}: {reason}.")
    return met


def _unfinished(result: AuditResult) -> str:
    """The name of a part that the checks need and that was cut short; else an empty string."""
    parts: list[tuple[str, Any]] = [
        ("groups", result.scores if result.of_scores else result.groups)
    ]
    parts += [("flips", result.flips)] * ("model" in result.settings)
    if "tolerance" in result.settings and not result.of_scores:
        parts.append(("flips", result.decision_flips))
    for name, part in parts:
        if name in result.settings["only"] and (part is None or part.stopped_by != "done"):
            return name
    return ""
