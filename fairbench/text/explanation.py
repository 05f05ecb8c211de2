"""`text.explain`: which words does a text's decision rest on?"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Chart, Mark
from fairbench.core.errors import InputError
from fairbench.core.messages import bare
from fairbench.core.pacing import Pacer
from fairbench.core.ranges import Count, Seconds, Seed
from fairbench.core.result import Result
from fairbench.core.run import Run, long_call, report
from fairbench.core.settings import checked
from fairbench.core.wording import percent, plural, series
from fairbench.models.adapter import Model
from fairbench.models.answers import Floats
from fairbench.tables.decision_words import DecisionWords
from fairbench.text import lime
from fairbench.text.attributes import AttributeLike, attribute_of
from fairbench.text.corpus import Corpus
from fairbench.text.tokens import Tokens

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEAST_DRAWS = 100
_SHOWN = 10
_POOR_FIT = 0.5


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TextExplanation(Result):
    """LIME's account of one text.

    Attributes:
        effects: a row for each distinct `word`, the strongest first. Its `weight` is what having
            it adds to the probability of `label`. `sensitive` says whether a twin changes it.
        label: the model's decision.
        fit: the share of the probability's variation around the text that LIME's line explains.
        draws: the size of LIME's sample.
    """

    effects: pd.DataFrame
    label: Any
    fit: float
    draws: int

    @property
    def headline(self) -> str:
        text = f"This text gets {DecisionWords()(self.label)}"
        weighty = self.effects[self.effects["weight"] != 0]
        if weighty.empty:
            return f"{text}, whichever of its words LIME left out."
        ranks = np.flatnonzero(self.effects["sensitive"])
        which = "the sensitive word " * (0 in ranks)
        text += f". By LIME's estimate, {which}“{weighty['word'].iloc[0]}” weighs most."
        if which or not len(ranks):
            return text
        word, count = self.effects["word"].iloc[ranks[0]], len(self.effects)
        return f"{text} The sensitive word “{word}” is number {ranks[0] + 1:,} of {count:,}."

    def _shown(self) -> pd.DataFrame:
        """The strongest words, and the strongest sensitive ones."""
        sensitive = self.effects["sensitive"]
        few = sensitive & (sensitive.cumsum() <= _SHOWN)
        return self.effects[few | (self.effects.index < _SHOWN)]

    @property
    def _explained(self) -> str:
        return f"the probability of {DecisionWords()(self.label)}"

    def detail_blocks(self) -> list[Block]:
        shown = self._shown()
        if not (reach := float(shown["weight"].abs().max())):
            return []
        title = f"What each word adds to {self._explained}"
        if rest := len(self.effects) - len(shown):
            title += f" ({plural(rest, 'weaker word')} left out)"
        frame = pd.DataFrame(
            {"word": shown["word"], "effect": shown["weight"].map("{:+z.3f}".format)}
        )
        marks = [Mark(row.weight, tone="warm" * row.sensitive) for row in shown.itertuples()]
        how = (
            f"These are estimates: a straight line fitted to {self.draws:,} copies of the text "
            f"with words left out, which explains {percent(self.fit)} of their variation."
        )
        if self.fit < _POOR_FIT:
            how += " That is a poor fit, so take them as hints."
        if len(sensitive := shown["word"][shown["sensitive"]]):
            how += f" Twins change {series(f'“{word}”' for word in sensitive)}."
        return [Chart(f"{title}:", frame, marks, -reach, reach), how]

    def blocks(self, *, examples: bool = True) -> list[Block]:
        if not examples:
            return ["The explanation is left out, since it shows one text's words."]
        return super().blocks()

    def draw(self, ax: "Axes") -> None:
        from fairbench.core import style

        shown = self._shown()
        colors = np.where(shown["sensitive"], style.ORANGE, style.BLUE)
        ax.barh(range(len(shown)), shown["weight"], color=colors, height=0.6)
        ax.set_yticks(range(len(shown)), [style.literal(word[:48]) for word in shown["word"]])
        ax.invert_yaxis()
        ax.grid(False, axis="y")
        ax.axvline(0, color=style.GRAY, linewidth=1)
        ax.set_xlabel(f"LIME's estimate of the effect on {style.literal(self._explained)}")


@long_call("explaining")
@checked
def explain(
    model: Any,
    text: str,
    *,
    attribute: AttributeLike = "gender",
    threshold: float | None = None,
    samples: Annotated[int, Count(_LEAST_DRAWS, 100_000)] = 2_000,
    max_seconds: Seconds = None,
    seed: Seed = 0,
) -> TextExplanation:
    """Estimate what each word adds to a text's decision, with the `lime` package.

    Args:
        model, attribute, threshold: as for `search`. The attribute says which words are sensitive.
        text: one text, such as `result.inputs[0]`.
        samples: the copies of the text, each without some of its words, that the model is given.
        max_seconds: when time is up, the line is fitted to the copies that were answered.
        seed: for those copies.

    Returns:
        The decision, and each word's weight.

    Example:
        >>> import fairbench as fb
        >>> why = fb.text.explain(lambda texts: ["She" in text for text in texts], "She sang well.")
        >>> why.effects["word"][0], bool(why.effects["sensitive"][0])
        ('She', True)
    """
    if not isinstance(text, str) or not (tokens := Tokens(text)).lower:
        raise InputError(bare("text"), " must be one text, with at least one word.")
    run, adapted, corpus = Run(max_seconds), Model.of_texts(model, threshold), Corpus([text])
    spots = attribute_of(attribute).spots(tokens)
    sensitive = {word for spot in spots for word in tokens.lower[spot.start : spot.stop]}
    labels, pacer = adapted.predict([text]), Pacer(run, len(text), first=8)
    chances: list[float] = []

    def ask(copies: list[str]) -> Floats:
        with run.until_stopped():
            while batch := copies[len(chances) :][: pacer.rows]:
                run.check()
                report("explaining", len(chances) / len(copies))
                with pacer.timing(len(batch)):
                    chances.extend(adapted.answer(batch).support(labels.repeat(len(batch)))[0])
        if len(chances) < _LEAST_DRAWS:
            raise InputError(
                f"LIME needs {_LEAST_DRAWS} copies of the text, and it ended early, after "
                f"{len(chances)}. Shorten the text, or allow more time."
            )
        return np.array(chances)

    weights, fit = lime.by_package(text, ask, samples, np.random.default_rng(seed))
    effects = pd.DataFrame(weights.items(), columns=["word", "weight"])
    return TextExplanation(
        guarantee="none",
        stopped_by=run.stopped_by or "done",
        seconds=run.seconds,
        settings=adapted.settings() | {"samples": samples, "max_seconds": max_seconds},
        data_hash=corpus.hash,
        seed=seed,
        notes=adapted.notes,
        effects=effects.assign(sensitive=effects["word"].str.lower().isin(sensitive)),
        label=labels.tolist()[0],
        fit=fit,
        draws=len(chances),
    )
