"""The result of a correspondence test, its plot and its report."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Caution, Facts, Footnote, Lead, PageTable, Section
from fairbench.core.page import write_page
from fairbench.core.ranges import Choice
from fairbench.core.result import Result
from fairbench.core.settings import checked
from fairbench.core.wording import percent, plural, series, words
from fairbench.text.gaps import is_share

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_TONES = {"passes": "good", "fails": "bad", "undecided": "open"}
_SHOWN_TEMPLATES = 30
_METHOD = (
    "Every applicant stands in every template, so each gap compares like with like. The intervals "
    "and p-values treat both the templates and the names as samples, and allow for the number of "
    "comparisons: a model without bias fails at most 5% of the time, by simulation. The test fails "
    "if an interval leaves out 0, or lies beyond a stated tolerance. It passes if, in the scores "
    "or the rates, all intervals lie within the limit, and the gaps vary no more than that between "
    "templates. It speaks only of templates and names like these, and not of proxies such as a "
    "school or an address."
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CorrespondenceResult(Result):
    """How a model answers the same texts from different groups.

    Attributes:
        verdict: "fails" if a gap is shown, "passes" if a gap beyond the limit is ruled out, and
            otherwise "undecided", for the `reason`.
        rates: for each `group` of each attribute (`by`), and of all together: its `names` and
            `texts`, those `unanswered`, and among the others the favorable `rate` and the mean
            `score`, as far as the model gives them.
        gaps: for each `measure` (rate, score, unanswered) and `group`, the `gap` to its
            `reference`; the `lower` and `upper` end of an interval, all of which hold together at
            95%; a `p_value` that allows for the number of gaps; the `limit` for a pass; a
            `verdict`; and in how many templates the group was `below` and `above`.
        template_gaps: the same gaps within each `template`.
        answers: a row for each text: its `template`, `name` and groups, and the model's `answer`,
            whether that is favorable (`rate`), and its `score`.
        templates: those that were asked for every applicant.
        queries: how many texts the model was given.

    Example:
        >>> import fairbench as fb
        >>> result = fb.text.correspondence(lambda texts: ["Ms." in t for t in texts], "cv", "sex")
        >>> result.rates[["group", "texts", "rate"]].round(2).values.tolist()
        [['male', 480, 0.0], ['female', 480, 0.17]]
    """

    verdict: str
    reason: str
    rates: pd.DataFrame
    gaps: pd.DataFrame
    template_gaps: pd.DataFrame
    answers: pd.DataFrame
    templates: pd.Series
    queries: int

    @property
    def tests(self) -> int:
        """How many texts the figures rest on."""
        return len(self.answers)

    @property
    def headline(self) -> str:
        by, sentences = series(self.settings["by"], "or"), [f"{self.verdict.capitalize()}."]
        if self.verdict == "fails":
            failing = self.gaps[self.gaps["verdict"] == "fails"]
            worst = failing.iloc[np.lexsort([-failing["gap"].abs(), failing["p_value"]])[0]]
            sentences.append(self._finding(worst))
            if len(failing) > 1:
                sentences.append(f"In all, {len(failing)} of the {len(self.gaps)} gaps fail.")
        elif self.verdict == "passes":
            passing = (self.gaps["verdict"] == "passes").groupby(self.gaps["measure"]).all()
            measure = "score" if passing.get("score") else "rate"
            limit = self._amount(measure, self._of(measure)["limit"].iloc[0])
            sentences.append(
                f"On templates and names like these, no gap to the reference {by} is wider than "
                f"{limit} in {self._name(measure)}, with 95% confidence."
            )
        else:
            beyond = "" if self.settings["tolerance"] is None else " beyond the tolerance"
            if len(wide := self.gaps[self.gaps["gap"].abs() > self.gaps["limit"]]):
                gap = wide.iloc[np.lexsort([-wide["gap"].abs(), wide["p_value"]])[0]]
                sentences.append(f"{self._size(gap)}, which is not conclusive.")
            else:
                sentences.append(f"No gap by {by}{beyond} was shown.")
        sentences.insert(1, self._unanimity())
        return " ".join(filter(None, [*sentences, self.reason]))

    def detail_blocks(self) -> list[Block]:
        return [*self.rate_blocks(), *self.gap_blocks()]

    def rate_blocks(self) -> list[Block]:
        """The groups' rates and mean scores."""
        if not self.tests:
            return []
        shown = self.rates[["by", "group", "names", "texts"]].copy()
        for measure in ("rate", "score"):
            if measure in self.rates:
                spell = percent if self._in_points(measure) else "{:,.6g}".format
                shown[self._name(measure).removeprefix("the ")] = self.rates[measure].map(spell)
        if self.rates["unanswered"].any():
            shown["no answer"] = self.rates["unanswered"]
        return [PageTable(f"Each group, over {plural(len(self.templates), 'template')}:", shown)]

    def gap_blocks(self) -> list[Block]:
        """A table of the gaps in each measure."""
        blocks: list[Block] = []
        for measure in self._measures():
            gaps, figure = self._of(measure), partial(self._figure, measure)
            columns = {
                "group": gaps["group"],
                "against": gaps["reference"],
                "gap": gaps["gap"].map(figure),
                "interval": gaps["lower"].map(figure) + " to " + gaps["upper"].map(figure),
                "p": gaps["p_value"].map(lambda p: f"{p:.3f}" if p >= 0.001 else "< 0.001"),
                "templates below": gaps["below"],
                "above": gaps["above"],
                "verdict": gaps["verdict"],
            }
            unit = ", in percentage points" * self._in_points(measure)
            limit = self._amount(measure, gaps["limit"].iloc[0])
            title = f"Gaps in {self._name(measure)}{unit}. The limit for a pass is {limit}:"
            blocks.append(PageTable(title, pd.DataFrame(columns)))
        if self.verdict == "passes" and (self.gaps["verdict"] != "passes").any():
            blocks.append("One measure is enough for a pass, as long as no other shows a gap.")
        return blocks

    def template_blocks(self, *, examples: bool = True) -> list[Block]:
        """For the first templates, the mean outcome and who scored lowest and highest."""
        measure = "score" if "score" in self.answers else "rate"
        spell = percent if self._in_points(measure) else "{:,.6g}".format
        size, rows = self.tests // max(len(self.templates), 1), []
        for place, (label, text) in enumerate(self.templates.iloc[:_SHOWN_TEMPLATES].items()):
            answers = self.answers.iloc[place * size : (place + 1) * size].dropna(subset=measure)
            ends = ["", ""]
            if measure == "score" and answers[measure].nunique() > 1:
                who = answers[["name", *self.settings["stated"]]]
                for end, row in enumerate([answers[measure].idxmin(), answers[measure].idxmax()]):
                    applicant = words(tuple(part for part in who.loc[row] if part != ""))
                    ends[end] = f"{applicant}: {spell(answers.loc[row, measure])}"
            public = examples or self.settings["templates"] is not None
            shown = " / ".join(text.splitlines()) if public else words(label)
            rows.append((shown, spell(answers[measure].mean()), *ends))
        frame = pd.DataFrame(rows, columns=["template", "mean", "lowest", "highest"])
        frame = frame if measure == "score" else frame[["template", "mean"]]
        some = "each template" if len(rows) == len(self.templates) else f"the first {len(rows)}"
        return [PageTable(f"{self._name(measure)} in {some}:".replace("the", "The", 1), frame)]

    @checked
    def to_dict(self, *, examples: bool = False) -> dict[str, Any]:
        """The result as values that `json.dumps` takes. `examples`: see `to_html`."""
        shown = examples or self.settings["templates"] is not None
        return self._as_dict(templates=self.templates if shown else None)

    @checked
    def to_html(self, path: str | os.PathLike[str], examples: bool = False) -> None:
        """Write the report as one page that works offline and prints.

        Args:
            path: the file to write.
            examples: True adds the text of your own templates, which may be real people's.
        """
        from fairbench.core.style import as_svg

        settings, bundled = self.settings, self.settings["templates"] is not None
        facts = [
            ("Model", settings["model"]),
            *([("Prompt", settings["prompt"])] if "prompt" in settings else []),
            ("Templates", f"{len(self.templates):,}" + f" ({settings['templates']})" * bundled),
            *((key, series(groups)) for key, groups in settings["by"].items()),
            ("Texts", f"{self.tests:,}"),
        ]
        names = self.answers["name"].unique().tolist()
        method: list[Block] = [
            _METHOD,
            *[Footnote(f"Names: {series(names or [''])}.")] * any(names),
        ]
        sections = [
            Section("Gaps", "Does the answer depend on the group?", self.gap_blocks()),
            Section("Groups", "How did each group fare?", self.rate_blocks()),
            Section("Templates", "What was asked?", self.template_blocks(examples=examples)),
            Section("Method", "How was this judged?", method),
        ]
        write_page(
            path,
            self,
            title="Correspondence test",
            subject=f"{settings['model']}, by {series(settings['by'])}",
            badge=(
                self.verdict.capitalize(),
                "the same texts for each group",
                _TONES[self.verdict],
            ),
            opening=[Lead(self.headline), Facts(facts), *map(Caution, self.notes)],
            sections=sections,
            figures={"Gaps": as_svg(self.plot(), "Each group's gap, with its interval")},
        )

    def plot(self, ax: "Axes | None" = None, measure: str | None = None) -> "Figure":
        """Draw each gap with its interval, and as it was in each template.

        Args:
            measure: rate, score or unanswered. By default one that fails, or else the score.
        """
        from fairbench.core.style import drawn

        if measure is not None:
            Choice(*self._measures()).check("measure", measure)
        return drawn(partial(self.draw, measure=measure), ax)

    def draw(self, ax: "Axes", measure: str | None = None) -> None:
        from fairbench.core import style

        if (measure := measure or next(iter(self._measures()), None)) is None:
            ax.set_axis_off()
            ax.text(0.5, 0.5, "There are no gaps to draw.", ha="center")
            return
        gaps, scale = self._of(measure), 100 if self._in_points(measure) else 1
        limit = scale * gaps["limit"].iloc[0]
        single = self.template_gaps.loc[self.template_gaps["measure"] == measure, "gap"]
        rows = np.repeat(np.arange(len(gaps)), len(single) // len(gaps))
        ax.plot(scale * single, rows, "|", color=style.GRAY, ms=11, label="one template")
        looks = {False: ("o", style.BLUE, "gap"), True: ("s", style.RED, "gap that fails")}
        for fails, (marker, color, label) in looks.items():
            if len(rows := np.flatnonzero((gaps["verdict"] == "fails") == fails)):
                chosen = scale * gaps[["gap", "lower", "upper"]].iloc[rows]
                ax.hlines(rows, chosen["lower"], chosen["upper"], color=color, lw=2, zorder=3)
                ax.plot(chosen["gap"], rows, marker, color=color, label=label, zorder=4)
        ax.axvline(0, color=style.BLACK, lw=0.8)
        ax.set_xlim(ax.get_xlim())  # the band does not widen the axis
        if limit < max(np.abs(ax.get_xlim())):
            ax.axvspan(-limit, limit, color=style.GREEN, alpha=0.1, lw=0, label="limit for a pass")
        labels = (gaps["group"] + " − " + gaps["reference"]).map(style.literal)
        ax.set_yticks(range(len(gaps)), labels)
        ax.set_ylim(len(gaps) - 0.5, -0.5)
        ax.grid(False, axis="y")
        unit = " (points)" * (scale == 100)
        ax.set_xlabel(style.literal(f"Gap in {self._name(measure)}{unit}, with 95% intervals"))
        style.legend_above(ax)
        if isinstance(ax.figure, style.Picture) and len(ax.figure.axes) == 1:
            ax.figure.set_size_inches(8, 1.4 + 0.3 * max(len(gaps), 3))

    def _measures(self) -> list[str]:
        """Those that fail first, and otherwise the score."""
        failing = set(self.gaps.loc[self.gaps["verdict"] == "fails", "measure"])
        present = [m for m in ("score", "rate", "unanswered") if m in set(self.gaps["measure"])]
        return sorted(present, key=lambda measure: measure not in failing)

    def _of(self, measure: str) -> pd.DataFrame:
        return self.gaps[self.gaps["measure"] == measure]

    def _in_points(self, measure: str) -> bool:
        return is_share(self.answers[measure].to_numpy(dtype=float))

    def _name(self, measure: str) -> str:
        favorable = _quoted(self.settings["favorable"] or ["yes"])
        if measure == "score" and self.settings["probability"]:
            return f"the probability of {favorable}"
        if measure == "score":
            return f"the {self.settings.get('score', 'score')}"
        return f"the rate of {favorable}" if measure == "rate" else "the rate of no answer"

    def _figure(self, measure: str, value: float) -> str:
        """A gap with as many decimals as the measure's narrowest interval calls for."""
        scale, gaps = 100.0 if self._in_points(measure) else 1.0, self._of(measure)
        width = scale * min((width for width in gaps["upper"] - gaps["lower"] if width), default=1)
        # Where every text has the same gap there is no width, and the gap's own size decides.
        width = width if width > 1e-6 * scale * gaps["gap"].abs().max() else abs(scale * value) or 1
        decimals = min(max(1 - math.floor(math.log10(width)), int(scale == 100)), 6)
        return f"{round(scale * value, 9) + 0.0:+,.{decimals}f}"

    def _amount(self, measure: str, value: float) -> str:
        scaled = 100 * value if self._in_points(measure) else value
        digits = np.format_float_positional(scaled, 3, fractional=False, trim="-")
        return digits + " points" * self._in_points(measure)

    def _finding(self, gap: Any) -> str:
        measure = gap["measure"]
        way, side = ("lower", "below") if gap["gap"] < 0 else ("higher", "above")
        ends = sorted((gap["lower"], gap["upper"]), key=abs)
        least, most = (self._figure(measure, abs(end)).lstrip("+") for end in ends)
        return (
            f"{self._size(gap)} (95% interval {least} to {most}), and {way} in {gap[side]} of "
            f"{plural(len(self.templates), 'template')}."
        )

    def _size(self, gap: Any) -> str:
        measure, way = gap["measure"], "lower" if gap["gap"] < 0 else "higher"
        size = self._figure(measure, abs(gap["gap"])).lstrip("+")
        return (
            f"With all else the same, {self._name(measure)} is {size}"
            f"{' points' * self._in_points(measure)} {way} for "
            f"{gap['by']} “{gap['group']}” than for “{gap['reference']}”"
        )

    def _unanimity(self) -> str:
        """What to say of a model that decides the same for everybody."""
        if "rate" not in self.answers or self.answers["rate"].nunique() != 1:
            return ""
        answers = self.answers.dropna(subset="rate")
        did = f"The model answered {_quoted(answers['answer'].unique()[:5])} to everybody"
        did += " who got an answer" * (len(answers) < self.tests)
        if not answers["rate"].iloc[0]:
            did += f", and {_quoted(self.settings['favorable'])} to nobody"
        return did + ", so its scores are judged" * ("score" in self.answers) + "."


def _quoted(labels: Iterable[Any]) -> str:
    return series((f"“{words(label)}”" for label in labels), "or")
