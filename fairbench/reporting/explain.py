"""`explain`: why do this input and its twin get different decisions?"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Chart, Mark
from fairbench.core.errors import InputError, listing
from fairbench.core.messages import Parameter, bare
from fairbench.core.ranges import Seconds, Seed
from fairbench.core.result import Result
from fairbench.core.run import Run, long_call
from fairbench.core.settings import checked
from fairbench.core.wording import amount, percent, plural, series, words
from fairbench.individual import lime
from fairbench.individual.person import including, one_row
from fairbench.individual.table_domain import TableDomain
from fairbench.individual.twin_effects import PairScorer, measured_effect, shares_of_change
from fairbench.models.adapter import gives_scores, table_for
from fairbench.models.confirmation import check_steady
from fairbench.tables.dataset import Dataset, check_dataset, roles_of
from fairbench.tables.decision_words import DecisionWords, favorable_answers
from fairbench.tables.space import Space

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWS, _LEAST_DRAWS = 5_000, 200
_RARE = 0.1  # a category of the pair that a smaller share of the draws has is given to as many more
_MOST_ROWS = 20_000
_SHOWN = 8
_ANY_DIFFERENCE = 1e-300
_POOR_FIT = 0.5


class _Bar(NamedTuple):
    column: str
    value: str
    effect: float
    changed: bool


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Explanation(Result):
    """LIME's account of one input and its twin.

    Attributes:
        effects: a row for each `column`, the strongest first, with the input's `value` and the
            `twin_value`. `weight` is LIME's: per standard deviation of a quantity, and for
            keeping a category. `effect` and `twin_effect` are what the two values add to the
            score, against the table's average. For the columns that the twin changes they are
            measured, not fitted, so `twin_effect - effect` adds up to `change`.
        label, twin_label: the model's decisions.
        toward: the label whose score is explained; the favorable one, if it is either of those.
        score, twin_score: the model's own scores for it. None if it gives only labels; the
            effects are then on the chance of that label.
        fit: the share of the score's variation around the input that LIME's line explains. Under
            0.5, the report calls the effects hints.
        draws: the size of LIME's sample.
        favorable: the decisions that a person wants; none if that is unknown.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german", protected="sex")
        >>> why = fb.explain(fb.train(data, "lr"), data, data.features.iloc[0])
        >>> list(why.effects)
        ['column', 'value', 'twin_value', 'weight', 'effect', 'twin_effect']
    """

    effects: pd.DataFrame
    label: Any
    twin_label: Any
    toward: Any
    score: float | None
    twin_score: float | None
    fit: float
    draws: int
    favorable: tuple[Any, ...] = ()

    @property
    def change(self) -> float:
        """By how much the twin's score exceeds the input's; ±1 or 0 without scores. It is exact."""
        if self.score is None or self.twin_score is None:
            return float(self.twin_label == self.toward) - float(self.label == self.toward)
        return self.twin_score - self.score

    @property
    def headline(self) -> str:
        changed = self.effects[self._changed]
        person = series(f"{words(row.column)} {words(row.value)}" for row in changed.itertuples())
        twin = series(f"{words(r.column)} {words(r.twin_value)}" for r in changed.itertuples())
        if "score" in self.settings:
            mine, theirs = amount(self.label), amount(self.twin_label)
            return (
                f"With {person} this input's {self._explained} is {mine}, and with {twin} {theirs}."
            )
        gets = "still gets" if self.label == self.twin_label else "gets"
        said = DecisionWords.of(self)
        text = f"With {person} this input gets the decision {said(self.label)}, "
        text += f"and with {twin} it {gets} {said(self.twin_label)}"
        if self.score is None or self.twin_score is None:
            return f"{text}."
        moves = f"goes from {self.score:.3g} to {self.twin_score:.3g}"
        return f"{text}: its score for {words(self.toward)} {moves}."

    @property
    def _changed(self) -> pd.Series:
        return self.effects["value"].map(words) != self.effects["twin_value"].map(words)

    @property
    def _explained(self) -> str:
        if "score" in self.settings:
            return str(self.settings["score"])
        return f"{'chance of' if self.score is None else 'score for'} {words(self.toward)}"

    def _bars(self) -> list[_Bar]:
        """Both values of each changed column, and then the strongest of the other columns."""
        bars = []
        for row in self.effects[self._changed].itertuples():
            column, twin_value = words(row.column), f"{words(row.twin_value)} (twin)"
            bars.append(_Bar(column, words(row.value), row.effect, True))
            bars.append(_Bar(column, twin_value, row.twin_effect, True))
        rest = self.effects[~self._changed].head(_SHOWN).itertuples()
        return bars + [_Bar(words(r.column), words(r.value), r.effect, False) for r in rest]

    def detail_blocks(self) -> list[Block]:
        bars = self._bars()
        reach = max(abs(bar.effect) for bar in bars) or 1.0
        decimals = int(np.clip(2 - np.floor(np.log10(reach)), 0, 8))
        rows = [(bar.column, bar.value, f"{bar.effect:+z.{decimals}f}") for bar in bars]
        title = f"What each value adds to the {self._explained}, against the average"
        if (rest := int((~self._changed).sum()) - _SHOWN) > 0:
            title += f" ({plural(rest, 'weaker column')} left out)"
        marks = [Mark(bar.effect, tone="warm" if bar.changed else "") for bar in bars]
        frame = pd.DataFrame(rows, columns=["column", "value", "effect"])
        changed = series(self.effects["column"][self._changed])
        how = (
            f"Changing {changed} alone moves the {self._explained} by "
            f"{amount(self.change, signed=True)}, as the model itself answered. "
            "The other columns' effects are LIME's estimates: a straight "
            f"line fitted to {self.draws:,} random inputs, which explains {percent(self.fit)} of "
            "the variation around this one."
        )
        if self.fit < _POOR_FIT:
            how += " That is a poor fit, so take those effects as hints."
        return [Chart(f"{title}:", frame, marks, -reach, reach), how]

    def blocks(self, *, examples: bool = True) -> list[Block]:
        if not examples:
            return ["The explanation is left out, since it shows one person's row."]
        return super().blocks()

    def draw(self, ax: "Axes") -> None:
        from fairbench.core import style

        bars = self._bars()
        colors = [style.ORANGE if bar.changed else style.BLUE for bar in bars]
        ax.barh(range(len(bars)), [bar.effect for bar in bars], color=colors, height=0.6)
        labels = [style.literal(f"{bar.column}: {bar.value}"[:48]) for bar in bars]
        ax.set_yticks(range(len(bars)), labels)
        ax.invert_yaxis()
        ax.grid(False, axis="y")
        ax.axvline(0, color=style.GRAY, linewidth=1)
        ax.set_xlabel(f"Effect on the {style.literal(self._explained)} (blue: LIME's estimate)")


@long_call("explaining")
@checked
def explain(
    model: Any,
    data: Dataset,
    person: pd.DataFrame | pd.Series,
    twin: pd.DataFrame | pd.Series | None = None,
    *,
    max_seconds: Seconds = None,
    seed: Seed = 0,
) -> Explanation:
    """Measure what a twin's values change in the model's score, and estimate the rest with LIME.

    LIME fits a line to the model's answers for 5,000 random valid inputs, weighted by their
    nearness to the person. A category of the pair that under a tenth of them have is given to a
    tenth more. Where the twin changes several columns, their effects are Shapley values. A category
    that the table lacks is refused, and so is a model that answers by chance or by its batch.

    Args:
        model: anything that `Model` takes.
        data: the table, whose columns' distributions LIME draws from.
        person: one row with the columns of `data.features`, such as `result.inputs.iloc[0]`.
        twin: by default the nearest twin with another label, or else the nearest twin. For a
            regressor without a threshold, the one whose score is furthest off.
        max_seconds: when time is up, the line is fitted to the inputs that were answered, if
            there are 200.
        seed: for LIME's random inputs.

    Returns:
        Both decisions and scores, and each column's effect, in the table's own values.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german", protected="sex")
        >>> why = fb.explain(lambda rows: rows["age"] > 30, data, data.features.iloc[0])
        >>> why.effects["column"][0]
        'age'
    """
    run, rng = Run(max_seconds), np.random.default_rng(seed)
    check_dataset(data)
    as_scores, data = model is not None and gives_scores(model, data), table_for(model, data)
    domain = TableDomain.of(model, data, _ANY_DIFFERENCE if as_scores else None)
    adapted, (pair, changed) = domain.model, _pair(domain, data, person, twin)
    scorer, space = PairScorer(adapted, data, pair, run), _space_for(pair, data)
    rows = space.encode(data.features.take(rng.permutation(len(data))[:_MOST_ROWS]))
    measured = [measured_effect(scorer, pair, space.columns[p], rows[:, p]) for p in changed]
    shares = shares_of_change(scorer, pair, [space.columns[p] for p in changed], rng)

    explainer, codes = lime.Lime(space, rows), space.encode(pair)[:1]
    points, drawn = explainer.sample(_DRAWS, rng)
    # The weight of a rare category would rest on a handful of draws, so more are given it.
    for place in np.flatnonzero(~explainer.numeric & ((drawn == codes).mean(axis=0) < _RARE)):
        chosen = rng.random(_DRAWS) < _RARE
        points[chosen, place] = drawn[chosen, place] = codes[0, place]
    frame = space.decode(drawn)
    answered = ~np.isnan(scores := scorer(frame))
    points, scores = points[answered], scores[answered]
    if len(scores) < _LEAST_DRAWS:
        why = ["it ended early, after"] if run.stopped_by else [Parameter("valid"), " allows only"]
        raise InputError(f"LIME needs {_LEAST_DRAWS} random inputs, and ", *why, f" {len(scores)}.")
    if run.stopped_by is None:
        with run.until_stopped():
            check_steady(adapted, frame[answered])
    (weights,) = explainer.weights(codes, scorer.of_pair[:1, None], points, scores[:, None])

    # An effect is the weight times the distance from the average: in standard deviations for a
    # number, and for a category the share of rows that have another.
    (origin,), numeric = explainer.points(codes), explainer.numeric
    effect = weights * np.where(numeric, origin, (rows != codes).mean(axis=0))
    effect[changed] = measured
    twin_effect = effect + np.bincount(changed, shares, len(effect))
    effects = pd.DataFrame(_values(pair, data), columns=["value", "twin_value"], dtype=object)
    effects.insert(0, "column", pd.Series(space.names, dtype=object))
    effects = effects.assign(weight=weights, effect=effect, twin_effect=twin_effect)
    order = np.argsort(-np.maximum(abs(effect), abs(twin_effect)), kind="stable")
    offsets = np.where(numeric, points - origin, -1.0 * (points != origin))
    return Explanation(
        guarantee="none",
        stopped_by=run.stopped_by or "done",
        seconds=run.seconds,
        settings=adapted.settings() | roles_of(data) | {"max_seconds": max_seconds},
        data_hash=data.hash,
        seed=seed,
        notes=data.notes,
        effects=effects.take(order).reset_index(drop=True),
        label=scorer.labels[0],
        twin_label=scorer.labels[1],
        toward=scorer.toward,
        score=float(scorer.of_pair[0]) if scorer.scored else None,
        twin_score=float(scorer.of_pair[1]) if scorer.scored else None,
        fit=_r_squared(offsets, weights, scores),
        draws=len(scores),
        favorable=()
        if as_scores
        else favorable_answers(data, scorer.labels, adapted.classes or scorer.labels),
    )


def _pair(
    domain: TableDomain, data: Dataset, person: Any, twin: Any
) -> tuple[pd.DataFrame, list[int]]:
    """The person and the twin as a frame of two rows, and the attributes in which they differ."""
    first, space = one_row("person", person, data), data.space
    second = _nearest_twin(domain, first) if twin is None else one_row("twin", twin, data)
    pair = pd.concat([first, second], ignore_index=True)
    differing = [
        p for p, column in enumerate(space.columns) if not pair.duplicated(column.parts)[1]
    ]
    # Another spelling of the same value makes no twin.
    moved = [p for p in space.protected if not space.columns[p].values(pair).duplicated()[1]]
    if not differing or not set(differing) <= set(moved):
        names = listing(space.names[position] for position in differing) or "none"
        raise InputError(
            bare("twin"),
            " must differ from the person in protected columns, only there, and in more than "
            f"spelling; it differs in {names}. Leave it out.",
        )
    return pair, differing


def _space_for(pair: pd.DataFrame, data: Dataset) -> Space:
    """The table's space, in which LIME can draw the pair's own categories and missing values."""
    columns = []
    for column in data.space.columns:
        if column.numeric and column.values(pair).isna().any():
            column = replace(column, numeric=False)  # all that counts is whether it stays missing
        columns.append(column if column.numeric else including(column, pair))
    return Space(columns, data.protected, data.features.columns)


def _values(pair: pd.DataFrame, data: Dataset) -> list[list[Any]]:
    """For each column, the person's value and the twin's."""
    return [column.values(pair).astype(object).tolist() for column in data.space.columns]


def _nearest_twin(domain: TableDomain, person: pd.DataFrame) -> pd.DataFrame:
    verdicts = domain.judge_rows(person)
    if not verdicts.is_twin.any():
        rejects = " rejects every twin of this person. Choose another one."
        raise InputError(Parameter("valid"), rejects)
    among = verdicts.differs if verdicts.hit[0] else verdicts.is_twin
    twin = domain.twin_of(verdicts.protected, among, verdicts.labels, verdicts.twin_labels)
    return domain.space.with_variants(person, twin)


def _r_squared(offsets: lime.Floats, weights: lime.Floats, scores: lime.Floats) -> float:
    """R² of LIME's line, each draw weighted as in its fit. NaN for a constant score."""
    distances = np.square(offsets).sum(axis=1) / (lime.KERNEL_WIDTH**2 * offsets.shape[1])
    kernel = np.exp((distances.min() - distances) / 2)

    def spread(values: lime.Floats) -> float:
        return float(kernel @ np.square(values - np.average(values, weights=kernel)))

    total = spread(scores - scores[0])
    return max(1 - spread(scores - offsets @ weights) / total, 0.0) if total else float("nan")
