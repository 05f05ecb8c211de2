"""`explain`: why do this input and its twin get different decisions?"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Chart, Lead, Mark
from fairbench.core.errors import InputError, check_count, listing
from fairbench.core.pacing import Pacer
from fairbench.core.result import Result
from fairbench.core.run import Run, StoppedBy, report
from fairbench.core.wording import percent, plural, series, words
from fairbench.individual import lime
from fairbench.individual.twins import nearest_twin
from fairbench.models.adapter import Answer, Model
from fairbench.reporting.twins import all_twins
from fairbench.tables.dataset import Dataset, favorable_labels, roles_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWS, _LEAST_DRAWS = 5_000, 200
_RARE = 0.1
_MOST_ROWS = 20_000
_SHOWN = 8
_POOR_FIT = 0.5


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
        mine, theirs = (
            series(
                f"{words(name)} {words(value)}" for name, value in changed[["column", own]].values
            )
            for own in ("value", "twin_value")
        )
        text = (
            f"With {mine} this input gets the decision {words(self.label)}, and with {theirs} it "
        )
        text += f"{'still ' * bool(self.label == self.twin_label)}gets {words(self.twin_label)}"
        if self.score is None or self.twin_score is None:
            return f"{text}."
        moves = f"goes from {self.score:.3g} to {self.twin_score:.3g}"
        return f"{text}: its score for {words(self.toward)} {moves}."

    @property
    def _changed(self) -> pd.Series:
        return self.effects["value"].map(words) != self.effects["twin_value"].map(words)

    def _bars(self) -> list[tuple[str, str, float, bool]]:
        """The column, value and effect of each bar, and whether the pair differs in it."""
        bars = []
        for row in self.effects[self._changed].itertuples():
            bars.append((words(row.column), words(row.value), row.effect, True))
            bars.append(
                (words(row.column), f"{words(row.twin_value)} (twin)", row.twin_effect, True)
            )
        rest = self.effects[~self._changed].head(_SHOWN).itertuples()
        return [*bars, *((words(r.column), words(r.value), r.effect, False) for r in rest)]

    def detail_blocks(self) -> list[Block]:
        bars = self._bars()
        reach = max(abs(bar[2]) for bar in bars) or 1.0
        decimals = int(np.clip(2 - np.floor(np.log10(reach)), 0, 8))
        rows = [(name, value, f"{effect:+z.{decimals}f}") for name, value, effect, _ in bars]
        what = "chance of" if self.score is None else "score for"
        title = f"What each value adds to the {what} {words(self.toward)}, against the average"
        if rest := int((~self._changed).sum()) - _SHOWN if len(self.effects) > _SHOWN else 0:
            title += f" ({plural(rest, 'weaker column')} left out)" * (rest > 0)
        marks = [Mark(effect, tone="warm" if changed else "") for *_, effect, changed in bars]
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
        return [Lead(self.headline), *self.detail_blocks(), *self.notes]

    def draw(self, ax: "Axes") -> None:
        from fairbench.core import style

        names, values, effects, changed = zip(*self._bars(), strict=True)
        colors = [style.ORANGE if own else style.BLUE for own in changed]
        ax.barh(range(len(names)), effects, color=colors, height=0.6)
        labels = [style.literal(f"{n}: {v}"[:48]) for n, v in zip(names, values, strict=True)]
        ax.set_yticks(range(len(names)), labels)
        ax.invert_yaxis()
        ax.grid(False, axis="y")
        ax.axvline(0, color=style.GRAY, linewidth=1)
        what = "chance of" if self.score is None else "score for"
        ax.set_xlabel(f"Effect on the {what} {style.literal(self.toward)} (LIME's estimate)")


def explain(
    model: Any,
    data: Dataset,
    person: pd.DataFrame | pd.Series,
    twin: pd.DataFrame | pd.Series | None = None,
    *,
    max_seconds: float | None = None,
    seed: int = 0,
) -> Explanation:
    """Explain one pair with LIME, in the table's own columns and values.

    Args:
        person: one row with the columns of `data.features`, such as `result.inputs.iloc[0]`.
        twin: by default the nearest twin with another label, or else the nearest twin.
    """
    clock = Run(max_seconds)
    check_count("seed", seed, 0)
    adapted, space, rng = Model(model, data), data.space, np.random.default_rng(seed)
    first = _one_row("person", person, data)
    second = _twin_of(adapted, data, first) if twin is None else _one_row("twin", twin, data)
    pair = pd.concat([first, second], ignore_index=True)
    values = [column.values(pair).astype(object).tolist() for column in space.columns]
    differing = [place for place, (a, b) in enumerate(values) if words(a) != words(b)]
    if not differing or not set(differing) <= set(space.protected.tolist()):
        raise InputError(
            "twin must differ from person in protected columns, and only there; it differs in "
            f"{listing(space.names[p] for p in differing) or 'none'}. Leave twin out."
        )
    answer = adapted.answer(pair, scored=True)
    labels = answer.labels.tolist()
    toward = next((own for own in labels if own in favorable_labels(data, labels)), labels[0])
    scored = answer.scores is not None and toward in (adapted.classes or ())

    def score(own: Answer) -> lime.Floats:
        if own.scores is None or not scored:
            return np.asarray(own.labels == toward, dtype=float)
        return np.asarray(own.scores[:, (adapted.classes or []).index(toward)], dtype=float)

    rows = space.encode(data.features.take(rng.permutation(len(data))[:_MOST_ROWS]))
    explainer, codes = lime.Lime(space, rows), space.encode(pair)
    points, drawn = explainer.sample(_DRAWS, rng)
    # The weight of a rare category would rest on a handful of draws, so more are given it.
    for row in codes:
        for place in np.flatnonzero(~explainer._numeric & ((drawn == row).mean(axis=0) < _RARE)):
            chosen = rng.random(_DRAWS) < _RARE
            points[chosen, place] = drawn[chosen, place] = row[place]
    frame = space.decode(drawn)
    valid = space.allows(frame)
    answers, stopped_by = _asked(adapted, frame[valid], clock)
    scores, own = np.concatenate([np.empty(0), *map(score, answers)]), score(answer)
    if len(scores) < _LEAST_DRAWS:
        why = "valid= allows only" if stopped_by == "done" else "it ended early, after"
        raise InputError(f"LIME needs {_LEAST_DRAWS} random inputs, and {why} {len(scores)}.")
    if not np.isfinite([*scores, *own]).all():
        raise InputError("LIME cannot fit infinite scores. Have the model give probabilities.")
    points = points[valid][: len(scores)]
    weights = explainer.weights(codes, own[:, None], points, scores[:, None])

    origins, numeric = explainer.points(codes), explainer._numeric
    unusual = (rows != codes[:, None]).mean(axis=1)
    effect, twin_effect = weights * np.where(numeric, origins, unusual)
    effects = pd.DataFrame(values, columns=["value", "twin_value"], dtype=object)
    effects.insert(0, "column", pd.Series(space.names, dtype=object))
    effects = effects.assign(weight=weights[0], effect=effect, twin_effect=twin_effect)
    order = np.argsort(-np.maximum(abs(effect), abs(twin_effect)), kind="stable")
    offsets = np.where(numeric, points - origins[0], -1.0 * (points != origins[0]))
    return Explanation(
        guarantee="none",
        stopped_by=stopped_by,
        seconds=clock.seconds,
        settings=adapted.settings() | roles_of(data) | {"max_seconds": max_seconds},
        data_hash=data.hash,
        seed=seed,
        notes=data.notes,
        effects=effects.take(order).reset_index(drop=True),
        label=labels[0],
        twin_label=labels[1],
        toward=toward,
        score=float(own[0]) if scored else None,
        twin_score=float(own[1]) if scored else None,
        fit=_fit(offsets, weights[0], scores),
        draws=len(scores),
    )


def _one_row(name: str, row: Any, data: Dataset) -> pd.DataFrame:
    """A row with the columns and dtypes of the table's features."""
    frame = row.to_frame().T if isinstance(row, pd.Series) else row
    if not isinstance(frame, pd.DataFrame) or len(frame) != 1:
        raise InputError(f"{name} must be one row, such as result.inputs.iloc[0].")
    dtypes = data.features.dtypes
    if absent := [column for column in dtypes.index if column not in frame.columns]:
        raise InputError(f"{name} lacks the columns {listing(absent)}. Add them.")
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
                f"{name} has {listing([given])} in the column {listing([column])}, whose type is "
                f"{dtype}. Give a value like the table's."
            ) from None
    return typed


def _twin_of(model: Model, data: Dataset, person: pd.DataFrame) -> pd.DataFrame:
    space, twins = data.space, all_twins(data, person)
    columns = [space.columns[position] for position in space.protected]
    others = (space.variants != np.concatenate([c.find(person) for c in columns])).any(axis=1)
    others &= space.allows(twins)
    if not others.any():
        raise InputError("valid= rejects every twin of this person. Choose another one.")
    labels = model.predict(pd.concat([person, twins[others]], ignore_index=True))
    if (flipped := labels[1:] != labels[0]).any():
        others[others] = flipped
    own = np.column_stack([column.nearest(person) for column in columns])
    return twins.iloc[nearest_twin(space, own, others[None])]


def _asked(model: Model, frame: pd.DataFrame, clock: Run) -> tuple[list[Answer], StoppedBy]:
    pacer, answers, done = Pacer(clock, frame.shape[1]), list[Answer](), 0
    while done < len(frame):
        if ended := clock.ended():
            return answers, ended
        report("explaining", done / len(frame))
        batch = frame.iloc[done : done + pacer.rows].reset_index(drop=True)
        with pacer.timing(len(batch)):
            answers.append(model.answer(batch, scored=True))
        done += len(batch)
    return answers, "done"


def _fit(offsets: lime.Floats, weights: lime.Floats, scores: lime.Floats) -> float:
    """R² of LIME's line, each draw weighted as in its fit. NaN for a constant score."""
    distances = np.square(offsets).sum(axis=1) / (lime._KERNEL_WIDTH**2 * offsets.shape[1])
    kernel = np.exp((distances.min() - distances) / 2)

    def spread(values: lime.Floats) -> float:
        return float(kernel @ np.square(values - np.average(values, weights=kernel)))

    whole = spread(scores - scores[0])
    return max(1 - spread(scores - offsets @ weights) / whole, 0.0) if whole else float("nan")
