"""XGBoost's and LightGBM's own model files, which hold numbers and no code."""

import json
import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from fairbench.core.errors import InputError

_HEAD = 256  # bytes that tell the kind of file


def booster_loader(file: Path) -> Callable[[Path], Any] | None:
    """The function that loads a file, if by its first bytes it is a booster's."""
    with file.open("rb") as opened:
        head = opened.read(_HEAD)
    if re.match(rb"tree\r?\nversion=", head):
        return _lightgbm
    return _xgboost if re.match(rb"(?s)\s*\{.{0,64}learner", head) else None


def _xgboost(file: Path) -> Any:
    """A file that an estimator saved ends at its best round, as that estimator's predictions do."""
    make, saved = _library("xgboost", file).Booster, file.read_bytes()
    # It reads past the end of a binary file that is cut off, which can end the process.
    if saved.startswith(b"{L") and not re.search(rb"(?s)\x07version\[.{6,40}\}\Z", saved[-64:]):
        raise _cut_off(file)
    booster = make(model_file=bytearray(saved))
    if booster.attr("best_iteration") and booster.attr("scikit_learn"):
        return make(model_file=bytearray(json.dumps(to_best_round(booster)).encode()))
    return booster


def to_best_round(booster: Any) -> dict[str, Any]:
    """XGBoost's JSON of a Booster, without later rounds. Its own slices lose the categories."""
    saved: dict[str, Any] = json.loads(booster.save_raw("json"))
    boosting, best = saved["learner"]["gradient_booster"], booster.attr("best_iteration")
    model = boosting.get("gbtree", boosting)["model"]
    if best and "iteration_indptr" in model:
        del model["iteration_indptr"][int(best) + 2 :]
        count = model["iteration_indptr"][-1]
        for by_tree in (model["trees"], model["tree_info"], boosting.get("weight_drop", [])):
            del by_tree[count:]
        model["gbtree_model_param"]["num_trees"] = str(count)
    return saved


def xgboost_categories(booster: Any) -> dict[int, list[Any]]:
    """By a feature's position, the categories that a Booster keeps, as it does since 3.1."""
    if "c" not in (booster.feature_types or ()) or not hasattr(booster, "get_categories"):
        return {}
    stored = booster.get_categories(export_to_arrow=True).to_arrow() or []
    return {place: kept.to_pylist() for place, (_, kept) in enumerate(stored) if kept is not None}


def _lightgbm(file: Path) -> Any:
    text = file.read_text(encoding="utf-8")
    if "\nend of trees" not in text or not text.rstrip().endswith(("]", "null", "parameters")):
        raise _cut_off(file)
    # With the trees' sizes it parses in threads, where any fault in the file ends the process.
    return _library("lightgbm", file).Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text))


def _cut_off(file: Path) -> InputError:
    return InputError(f"{file.name} is cut off. Save the model again.")


def _library(name: str, file: Path) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(f"{file.name} needs {name}. Run: pip install {name}") from error
