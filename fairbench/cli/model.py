"""From the flags that describe a model to a Model."""

import argparse
from typing import Any

from fairbench.cli.flags import NumberFlags, flag
from fairbench.core.errors import InputError
from fairbench.core.ranges import Number
from fairbench.models.adapter import Model
from fairbench.models.files import load_model
from fairbench.models.training import KINDS
from fairbench.tables.dataset import Dataset
from fairbench.tables.typed import model_keywords

STAND_IN = "lr"
_LIMITS = NumberFlags(
    Model,
    max_queries="the most rows that the model is asked about in all",
    batch_size="the most rows that it is given at once",
)


def add_arguments(parser: argparse.ArgumentParser, title: str, *, decisions: bool) -> None:
    """Declare the model and how to read it; with `decisions`, also what can take its place."""
    subject = parser.add_argument_group(title)
    add = subject.add_mutually_exclusive_group().add_argument
    kinds = ", ".join(f"{kind} ({name})" for kind, name in KINDS.items())
    about = f"train a stand-in: {kinds}; default: {STAND_IN}"
    add("--model", choices=KINDS, metavar="KIND", help=about)
    about = "your fitted model: .skops, .onnx, or XGBoost's or LightGBM's own file; see --trust"
    add("--model-file", metavar="FILE", help=about)
    about = "decide --pos-label from this score on; a target of scores is cut there too"
    if decisions:
        add("--decisions", metavar="COL", help="recorded decisions or scores, to compare by group")
        blank = "the decision that an empty cell of --decisions stands for"
        subject.add_argument("--blank", metavar="VALUE", help=blank)
        about += "; recorded scores become 1 from it on, else 0"
    else:
        parser.set_defaults(decisions=None)
    add = subject.add_argument
    add("--threshold", type=float, metavar="SCORE", help=about)
    add("--pos-label", metavar="VALUE", help="the threshold's label (default: the favorable one)")
    about = "let the model file run code, as a pickle does"
    add("--trust", action="store_true", default=None, help=about)
    add("--classes", nargs="+", metavar="LABEL", help="the table's label for each model class")
    about = "the columns in the order that the model was fitted on, if it does not name them"
    add("--columns", nargs="+", metavar="COL", help=about)
    about = "what an XGBoost Booster takes for a missing value: 0 or nan"
    add("--missing", type=float, metavar="VALUE", help=about)
    _LIMITS.add(add)


def check_flags(args: argparse.Namespace) -> None:
    """Refuse flags that would have no effect."""
    if args.threshold is not None:
        Number().check("threshold", args.threshold)
    elif args.pos_label is not None:
        raise InputError("--pos-label has no effect without --threshold. Add that, or drop it.")
    for name in ("trust", "classes", "columns", "missing"):
        if not args.model_file and getattr(args, name) is not None:
            raise InputError(f"--{name} is about a --model-file. Name one, or drop it.")
    for name, limit in _LIMITS.checked(args).items():
        if args.decisions and limit is not None:
            raise InputError(f"{flag(name)} is about a model. Drop it, or --decisions.")


def loaded(args: argparse.Namespace) -> Any:
    """What --model-file holds; None without one."""
    return args.model_file and load_model(args.model_file, trust=bool(args.trust))


def labels_of(fitted: Any) -> list[Any]:
    """The labels that a model says it answers."""
    return list(getattr(fitted, "classes_", ()))


def adapted(
    args: argparse.Namespace, fitted: Any, data: Dataset, *, as_scores: bool = False
) -> Model:
    """The fitted model, read as the flags say."""
    typed = {name: getattr(args, name) for name in ("classes", "columns", "pos_label")}
    keywords = model_keywords(data.classes, list(data.features), labels_of(fitted), **typed)
    # A classifier of a target that the threshold has cut decides by itself.
    is_cut_already = data.target_threshold is not None and bool(labels_of(fitted))
    keywords |= {"threshold": None if is_cut_already else args.threshold, "missing": args.missing}
    return Model(fitted, data, as_scores=as_scores, **keywords, **_LIMITS.checked(args))
