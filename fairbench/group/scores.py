"""`verify` for scores without a threshold: a regressor's, or a recorded column of them."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, show
from fairbench.core.intervals import ratio_range
from fairbench.core.messages import Message, Parameter, bare
from fairbench.core.pacing import Pacer
from fairbench.core.run import Run, report
from fairbench.core.wording import percent, plural, series, words
from fairbench.group.counting import batches_of, indexed_features
from fairbench.group.evidence import MOST_UNJUDGED, unjudged_text
from fairbench.group.metrics import Verdict, compared_groups, ratio, reaches
from fairbench.group.score_gaps import (
    WidestGap,
    mean_gap,
    mean_intervals,
    share_from,
    threshold_gap,
)
from fairbench.group.score_result import GAP_COLUMNS, THRESHOLD, ScoreResult
from fairbench.models.adapter import Model
from fairbench.models.confirmation import is_steady
from fairbench.models.structure.forms import Floats, Positions
from fairbench.tables.columns import as_numbers
from fairbench.tables.dataset import Dataset, roles_of
from fairbench.tables.groups import Grouping, group_names
from fairbench.tables.people import naming_limit

_MOST_CELLS = 3 * 10**8  # groups times rows, which the gap across thresholds goes through
_CURVES, _THRESHOLDS = 6, 101
_FINER_BANDS = 20
_SELECTED = (0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01)  # shares at which ratios are checked
_FEW_SELECTED = 0.1  # below this share a ratio is noisy, and counts only if it is surely too low


class ScoreLimits(NamedTuple):
    """The arguments of `verify` that a verdict on scores depends on."""

    max_threshold_gap: float
    min_ratio: float
    min_rows: int | None


def verify_scores(model: Model | None, data: Dataset, run: Run, limits: ScoreLimits) -> ScoreResult:
    """The groups' scores on the table's rows. `model` answers `as_scores`; None is for recorded."""
    grouping = run.insist(lambda: Grouping.of(data))
    if len(grouping.keys) * len(data) > _MOST_CELLS:
        raise InputError(
            f"Comparing the scores of {len(grouping.keys):,} groups in {len(data):,} rows would "
            "take too long. Protect fewer columns at once, or give a ",
            Parameter("threshold"),
            ".",
        )
    scores, repeatable = _scores(model, data, run)

    def conclude() -> ScoreResult:
        known, y_true = ~np.isnan(scores), _true_values(model, data)
        errors = {"error": scores - y_true, "absolute error": np.abs(scores - y_true)}
        ways = {words(name): Grouping.of(data.with_protected(name)) for name in data.protected}
        if len(ways) > 1:
            ways[f"{series(data.protected)} together"] = grouping
        finer = {words(name): _inside_bands(data, name) for name in data.default_bands}
        doubt = "" if repeatable else "The model's scores change when it is asked again."
        doubt = "The count was not finished." if run.stopped_by else doubt
        gaps = []
        for by, groups in ways.items():
            for measure, values in ({THRESHOLD: scores, "mean": scores} | errors).items():
                if row := _gap_row(measure, values, groups, limits.min_rows):
                    gaps.append({"by": by} | row)
                    if measure == THRESHOLD:
                        gaps[-1] |= _judged(row, scores, groups, finer.get(by), limits, doubt)
        table = pd.DataFrame(gaps, columns=GAP_COLUMNS)
        settings = model.settings() if model else {"decisions": data.decisions, "score": "score"}
        settings |= roles_of(data) | {"bands": data.bands} | naming_limit(data)
        settings |= limits._asdict()
        labeled = ~np.isnan(errors["error"])
        return ScoreResult(
            guarantee="exact" if not doubt else "estimated" if repeatable else "none",
            stopped_by=run.stopped_by or "done",
            settings=settings | {"max_seconds": run.max_seconds},
            data_hash=data.hash,
            notes=(
                *_notes(known, labeled, data, run, model is None),
                *data.notes,
                *(model.notes if model else ()),
            ),
            means=_means(scores, y_true, grouping),
            gaps=table,
            curves=_curves(scores, grouping, table),
            target_spread=float(y_true[labeled].std()) if labeled.any() else np.nan,
            seconds=run.seconds,
        )

    return run.finish(conclude)


def _scores(model: Model | None, data: Dataset, run: Run) -> tuple[Floats, bool]:
    """Each row's score, NaN if it has none; and whether the model would repeat them."""
    if model is None:
        return _finite(data.frame[data.decisions]), True
    features, scores = indexed_features(data), np.full(len(data), np.nan)
    order, repeatable = np.random.default_rng(0).permutation(len(data)), True
    model.needs_answers = False  # a refusal is NaN, and so a row without a score
    with run.until_failed():
        for batch in batches_of(len(order), Pacer(run, features.shape[1]), run):
            report("groups", batch.start / len(order))
            rows = np.sort(order[batch])
            scores[rows] = model.predict(features.take(rows))
        repeatable = is_steady(model, data)
    if run.failure is not None and np.isnan(scores).all():
        raise run.failure
    return scores, repeatable


def _finite(column: pd.Series) -> Floats:
    numbers = np.asarray(as_numbers(column.infer_objects()), dtype=float)
    if np.isinf(numbers).any():
        raise InputError(
            f"Column {show(column.name)} holds infinity. Correct or empty those cells."
        )
    return numbers


def _true_values(model: Model | None, data: Dataset) -> Floats:
    """What the scores predict, if the table has that on their scale; else NaN."""
    classes = None if model is None else model.decider.score_classes
    if data.labels is not None and classes is None and data.target_is_numeric:
        return _finite(data.labels)
    is_chance = model is not None and model.settings()["score"].startswith("probability")
    if data.labels is not None and is_chance and set(classes or ()) <= set(data.classes):
        return np.where(data.labels.notna(), data.labels.isin(classes), np.nan)
    return np.full(len(data), np.nan)


def _compare(
    measure: str, values: Floats, member: Positions, kept: Any
) -> tuple[WidestGap, Any] | None:
    """The gap among the `kept` groups, with their positions; None unless there are two."""
    if len(places := np.flatnonzero(kept)) < 2:
        return None
    rows = kept[member] & ~np.isnan(values)
    gap_of = threshold_gap if measure == THRESHOLD else mean_gap
    return gap_of(values[rows], places.searchsorted(member[rows])), places


def _gap_row(
    measure: str, values: Floats, groups: Grouping, min_rows: int | None
) -> dict[str, Any] | None:
    sizes = groups.count(~np.isnan(values))
    if not (found := _compare(measure, values, groups.member, compared_groups(sizes, min_rows))):
        return None
    gap, places = found
    ends = places[[gap.highest, gap.lowest]]
    highest, lowest = group_names(groups.keys[ends])
    named = {"highest": highest, "lowest": lowest, "rows": int(sizes[ends].min())}
    return {"measure": measure} | gap._asdict() | named | {"verdict": "", "reason": ""}


def _judged(
    row: dict[str, Any],
    scores: Floats,
    groups: Grouping,
    finer: Positions | None,
    limits: ScoreLimits,
    doubt: str,
) -> dict[str, Any]:
    """The verdict on a gap across thresholds, and what bears on it besides its interval."""
    limit, min_ratio, min_rows = limits

    def fails(member: Positions, least: int) -> bool:
        sizes = np.bincount(member, ~np.isnan(scores))
        found = _compare(THRESHOLD, scores, member, sizes >= least)
        return found is not None and found[0].lower > limit

    sizes = groups.count(~np.isnan(scores))
    missing = (1 - sizes / groups.count())[compared_groups(groups.count(), min_rows)].max()
    small = ~compared_groups(sizes, min_rows) & (min_rows is None)  # or else they are set aside
    pooled = np.where(small, len(small), np.arange(len(small)))[groups.member]
    if (unjudged := groups.count()[small].sum() / len(scores)) > MOST_UNJUDGED:
        doubt = doubt or unjudged_text(unjudged)
    verdict: Verdict = "passes" if row["upper"] <= limit else "undecided"
    reason = ""
    if row["lower"] > limit:
        verdict = "fails"
    elif small.any() and (fails(pooled, 1) or fails(groups.member, 1)):
        verdict, reason = (
            "fails",
            "But groups too small to be compared are surely beyond the limit.",
        )
    elif finer is not None and fails(finer, min_rows or 1):
        verdict, reason = "fails", "But narrower bands than these are surely beyond the limit."
    elif verdict == "passes" and limit < 1:
        if row["upper"] + missing > limit:
            doubt = doubt or "The rows without a score could widen that gap."
        reason = doubt or _low_ratio(scores, groups, compared_groups(sizes, min_rows), min_ratio)
        verdict = "undecided" if reason else verdict
    return {"verdict": verdict, "reason": reason}


def _low_ratio(scores: Floats, groups: Grouping, compared: Any, min_ratio: float) -> str:
    """Where a threshold would select groups in a ratio under `min_ratio`, in words; or else "".

    A small gap allows that where few are selected, as with 10% against 2%. Either end of the
    scores may be the wanted one.
    """
    known = ~np.isnan(scores)
    rows = groups.count(known)[compared]
    for share, (end, sign) in product(_SELECTED, {"highest": 1, "lowest": -1}.items()):
        chosen = sign * scores >= np.quantile(sign * scores[known], 1 - share, method="lower")
        selected = groups.count(chosen)[compared]
        rates = selected / rows
        figure = ratio(rates) if share >= _FEW_SELECTED else ratio_range(selected, rows)[1]
        if selected.any() and not reaches(figure, min_ratio):
            return (
                f"But the {end} scores, {percent(chosen[known].mean())} of all, go to "
                f"{percent(rates.max())} of one group and {percent(rates.min())} of another: a "
                f"ratio under {min_ratio:g}. So the verdict depends on the threshold; state yours."
            )
    return ""


def _inside_bands(data: Dataset, name: Any) -> Positions:
    """Each row's group among narrower bands of a column, whose quartiles may hide a gap."""
    ranks = data.frame[name].rank(pct=True).fillna(2).to_numpy(dtype=float)
    return np.asarray(pd.factorize(np.ceil(ranks * _FINER_BANDS))[0])


def _means(scores: Floats, y_true: Floats, grouping: Grouping) -> pd.DataFrame:
    def of(name: str, values: Floats) -> dict[str, Floats]:
        known = ~np.isnan(values)
        mean, below, above = mean_intervals(
            values[known], grouping.member[known], len(grouping.keys)
        )
        return {name: mean, f"{name}_lower": mean - below, f"{name}_upper": mean + above}

    table = {"rows": grouping.count(~np.isnan(scores))} | of("mean", scores)
    if (labeled := ~np.isnan(errors := scores - y_true)).any():
        table["labeled"] = grouping.count(labeled)
        table["true_mean"] = of("mean", np.where(labeled, y_true, np.nan))["mean"]
        table |= of("error", errors) | of("absolute_error", np.abs(errors))
        # A least-squares fit leaves a mean error of 0, but for rounding.
        is_rounding = np.abs(table["error"]) < 1e-9 * table["absolute_error"]
        table["error"] = np.where(is_rounding, 0.0, table["error"])
        table["absolute_error_lower"] = np.maximum(table["absolute_error_lower"], 0)
        table["rmse"] = np.sqrt(of("mean", errors**2)["mean"])
    return pd.DataFrame(table, grouping.keys)


def _curves(scores: Floats, grouping: Grouping, gaps: pd.DataFrame) -> pd.DataFrame:
    """The shares from each of some thresholds on, for the two groups of the gap and the largest."""
    known = ~np.isnan(scores)
    widest, sizes = gaps[gaps["measure"] == THRESHOLD].tail(1), grouping.count(known)
    if not known.any():
        return pd.DataFrame(index=grouping.keys[:0])
    steps = np.quantile(scores[known], np.linspace(0, 1, _THRESHOLDS), method="lower")
    thresholds = np.unique(np.append(steps, widest["threshold"].astype(float)))
    is_end = np.isin(group_names(grouping.keys), widest[["highest", "lowest"]].to_numpy())
    shown = np.sort(np.argsort(-np.where(is_end, np.inf, sizes), kind="stable")[:_CURVES])
    shown = shown[sizes[shown] > 0]
    shares = [
        share_from(np.sort(scores[known & (grouping.member == g)]), thresholds) for g in shown
    ]
    return pd.DataFrame(shares, grouping.keys[shown], thresholds)


def _notes(known: Any, labeled: Any, data: Dataset, run: Run, is_recorded: bool) -> Iterator[str]:
    if run.stopped_by and not known.all():
        yield f"The count ended early, on {known.sum():,} random rows of {len(data):,}."
    elif missing := int((~known).sum()):
        yield f"Left out for having no score: {plural(missing, 'row')}."
    if is_recorded:
        yield Message(
            f"Column {show(data.decisions)} holds scores, not decisions. For rates, give a ",
            bare("threshold"),
            ".",
        )
    elif data.target is not None and known.any() and not labeled.any():
        yield Message(
            f"The target {show(data.target)} holds labels, so errors take a ",
            bare("threshold"),
            ".",
        )
