"""`explain`: why do this input and its twin get different decisions?"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Chart, Mark
from fairbench.core.errors import InputError, listing
from fairbench.core.messages import Parameter, bare
from fairbench.core.pacing import Pacer
from fairbench.core.ranges import Seconds, Seed
from fairbench.core.result import Result
from fairbench.core.run import Run, long_call, report
from fairbench.core.settings import checked
from fairbench.core.wording import percent, plural, series, words
from fairbench.individual import lime
from fairbench.individual.table_domain import TableDomain
from fairbench.models.adapter import Model
from fairbench.models.answers import Answer
from fairbench.tables.dataset import Dataset, favorable_labels, roles_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWS, _LEAST_DRAWS = 5_000, 200
_RARE = 0.1  # a category of the pair that a smaller share of the draws has is given to as many more
_MOST_ROWS = 20_000
_SHOWN = 8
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
            score, against the table's average.
        label, twin_label: the model's decisions.
        toward: the label whose score is explained; the favorable one, if it is either of those.
        score, twin_score: the model's own scores for it. None if it gives only labels; the
            effects are then on the chance of that label.
        fit: the share of the score's variation around the input that LIME's line explains.
        draws: the size of LIME's sample.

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

    @property
    def headline(self) -> str:
        changed = self.effects[self._changed]
        person = series(f"{words(row.column)} {words(row.value)}" for row in changed.itertuples())
        twin = series(f"{words(r.column)} {words(r.twin_value)}" for r in changed.itertuples())
        gets = "still gets" if self.label == self.twin_label else "gets"
        text = f"With {person} this input gets the decision {words(self.label)}, "
        text += f"and with {twin} it {gets} {words(self.twin_label)}"
        if self.score is None or self.twin_score is None:
            return f"{text}."
        moves = f"goes from {self.score:.3g} to {self.twin_score:.3g}"
        return f"{text}: its score for {words(self.toward)} {moves}."

    @property
    def _changed(self) -> pd.Series:
        return self.effects["value"].map(words) != self.effects["twin_value"].map(words)

    @property
    def _explained(self) -> str:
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
        how = (
            f"The effects are LIME's estimates: a straight line fitted to {self.draws:,} random "
            f"inputs, which explains {percent(self.fit)} of the variation around this one."
        )
        if self.fit < _POOR_FIT:
            how += " That is a poor fit, so take the effects as hints."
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
        ax.set_xlabel(f"Effect on the {style.literal(self._explained)} (LIME's estimate)")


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
    """Estimate with LIME what each value of an input, and of its twin, adds to the model's score.

    Args:
        model: anything that `Model` takes.
        data: the table, whose columns' distributions LIME draws from.
        person: one row with the columns of `data.features`, such as `result.inputs.iloc[0]`.
        twin: by default the nearest twin with another label, or else the nearest twin.
        max_seconds: when time is up, the line is fitted to the inputs that were answered.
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
    run = Run(max_seconds)
    adapted, space, rng = Model(model, data), data.space, np.random.default_rng(seed)
    pair = _pair(TableDomain(adapted, space), data, person, twin)
    answer = adapted.answer(pair, scored=True)
    labels = answer.labels.tolist()
    toward = next((label for label in labels if label in favorable_labels(data, labels)), labels[0])
    scored = answer.scores is not None and toward in (adapted.classes or ())

    def score(answer: Answer) -> lime.Floats:
        if answer.scores is None or not scored:
            return np.asarray(answer.labels == toward, dtype=float)
        return np.asarray(answer.scores[:, (adapted.classes or []).index(toward)], dtype=float)

    rows = space.encode(data.features.take(rng.permutation(len(data))[:_MOST_ROWS]))
    explainer, codes = lime.Lime(space, rows), space.encode(pair)
    points, drawn = explainer.sample(_DRAWS, rng)
    # The weight of a rare category would rest on a handful of draws, so more are given it.
    for row in codes:
        for place in np.flatnonzero(~explainer.numeric & ((drawn == row).mean(axis=0) < _RARE)):
            chosen = rng.random(_DRAWS) < _RARE
            points[chosen, place] = drawn[chosen, place] = row[place]
    frame = space.decode(drawn)
    valid = space.allows(frame)
    answers = _answers(adapted, frame[valid], run)
    scores, pair_scores = np.concatenate([np.empty(0), *map(score, answers)]), score(answer)
    if len(scores) < _LEAST_DRAWS:
        why = ["it ended early, after"] if run.stopped_by else [Parameter("valid"), " allows only"]
        raise InputError(f"LIME needs {_LEAST_DRAWS} random inputs, and ", *why, f" {len(scores)}.")
    if not np.isfinite([*scores, *pair_scores]).all():
        raise InputError("LIME cannot fit infinite scores. Have the model give probabilities.")
    points = points[valid][: len(scores)]
    weights = explainer.weights(codes, pair_scores[:, None], points, scores[:, None])

    # An effect is the weight times the distance from the average: in standard deviations for a
    # number, and for a category the share of rows that have another.
    origins, numeric = explainer.points(codes), explainer.numeric
    effect, twin_effect = weights * np.where(numeric, origins, (rows != codes[:, None]).mean(1))
    effects = pd.DataFrame(_values(pair, data), columns=["value", "twin_value"], dtype=object)
    effects.insert(0, "column", pd.Series(space.names, dtype=object))
    effects = effects.assign(weight=weights[0], effect=effect, twin_effect=twin_effect)
    order = np.argsort(-np.maximum(abs(effect), abs(twin_effect)), kind="stable")
    offsets = np.where(numeric, points - origins[0], -1.0 * (points != origins[0]))
    return Explanation(
        guarantee="none",
        stopped_by=run.stopped_by or "done",
        seconds=run.seconds,
        settings=adapted.settings() | roles_of(data) | {"max_seconds": max_seconds},
        data_hash=data.hash,
        seed=seed,
        notes=data.notes,
        effects=effects.take(order).reset_index(drop=True),
        label=labels[0],
        twin_label=labels[1],
        toward=toward,
        score=float(pair_scores[0]) if scored else None,
        twin_score=float(pair_scores[1]) if scored else None,
        fit=_r_squared(offsets, weights[0], scores),
        draws=len(scores),
    )


def _pair(domain: TableDomain, data: Dataset, person: Any, twin: Any) -> pd.DataFrame:
    """The person and the twin, as a frame of two rows."""
    first, space = _one_row("person", person, data), data.space
    second = _nearest_twin(domain, first) if twin is None else _one_row("twin", twin, data)
    pair = pd.concat([first, second], ignore_index=True)
    differing = [p for p, (a, b) in enumerate(_values(pair, data)) if words(a) != words(b)]
    if not differing or not set(differing) <= set(space.protected.tolist()):
        names = listing(space.names[position] for position in differing) or "none"
        rule = " must differ from the person in protected columns, and only there; it differs in "
        raise InputError(bare("twin"), rule, f"{names}. Leave it out.")
    return pair


def _values(pair: pd.DataFrame, data: Dataset) -> list[list[Any]]:
    """For each column, the person's value and the twin's."""
    return [column.values(pair).astype(object).tolist() for column in data.space.columns]


def _one_row(name: str, row: Any, data: Dataset) -> pd.DataFrame:
    """A row with the columns and dtypes of the table's features."""
    frame = row.to_frame().T if isinstance(row, pd.Series) else row
    if not isinstance(frame, pd.DataFrame) or len(frame) != 1:
        raise InputError(bare(name), " must be one row, such as result.inputs.iloc[0].")
    dtypes = data.features.dtypes
    if absent := [column for column in dtypes.index if column not in frame.columns]:
        raise InputError(bare(name), f" lacks the columns {listing(absent)}. Add them.")
    frame = frame[dtypes.index].reset_index(drop=True)
    typed = frame.copy()
    for column, dtype in dtypes.items():
        given, known = frame[column].iloc[0], getattr(dtype, "categories", None)
        try:
            if known is not None and not pd.isna(given) and given not in known:
                raise ValueError
            typed[column] = frame[column].astype(dtype)
            if dtype.kind in "iub" and not pd.isna(given) and typed[column].iloc[0] != given:
                raise ValueError
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                bare(name),
                f" has {listing([given])} in the column {listing([column])}, whose type is "
                f"{dtype}. Give a value like the table's.",
            ) from None
    return typed


def _nearest_twin(domain: TableDomain, person: pd.DataFrame) -> pd.DataFrame:
    verdicts = domain.judge_rows(person)
    if not verdicts.is_twin.any():
        rejects = " rejects every twin of this person. Choose another one."
        raise InputError(Parameter("valid"), rejects)
    among = verdicts.differs if verdicts.hit[0] else verdicts.is_twin
    return domain.space.with_variants(person, domain.nearest_twin(verdicts.protected, among))


def _answers(model: Model, frame: pd.DataFrame, run: Run) -> list[Answer]:
    """The answers for as many batches of rows as the run allows."""
    pacer, answers, done = Pacer(run, frame.shape[1]), list[Answer](), 0
    with run.until_stopped():
        while done < len(frame):
            run.check()
            report("explaining", done / len(frame))
            batch = frame.iloc[done : done + pacer.rows].reset_index(drop=True)
            with pacer.timing(len(batch)):
                answers.append(model.answer(batch, scored=True))
            done += len(batch)
    return answers


def _r_squared(offsets: lime.Floats, weights: lime.Floats, scores: lime.Floats) -> float:
    """R² of LIME's line, each draw weighted as in its fit. NaN for a constant score."""
    distances = np.square(offsets).sum(axis=1) / (lime.KERNEL_WIDTH**2 * offsets.shape[1])
    kernel = np.exp((distances.min() - distances) / 2)

    def spread(values: lime.Floats) -> float:
        return float(kernel @ np.square(values - np.average(values, weights=kernel)))

    total = spread(scores - scores[0])
    return max(1 - spread(scores - offsets @ weights) / total, 0.0) if total else float("nan")
