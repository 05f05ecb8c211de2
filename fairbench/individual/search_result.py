"""The result of a search."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import pandas as pd

from fairbench.core.blocks import Block, Table
from fairbench.core.errors import InputError
from fairbench.core.wording import percent, plural, series
from fairbench.individual.criterion import another
from fairbench.individual.naturalness import Naturalness, naturalness_of
from fairbench.individual.pairs import PairsResult
from fairbench.tables.dataset import Dataset, check_dataset

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ENDINGS = {
    "done": "the method was done",
    "tests": "its budget of tests was spent",
    "queries": "its budget of model queries was spent",
    "time": "its time was up",
    "stall": "the method stopped reaching new inputs",
    "user": "it was stopped",
}

# Kept beside the results, so that storing or pickling one never gives the whole table away.
_TABLES: "WeakKeyDictionary[SearchResult, Dataset]" = WeakKeyDictionary()


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SearchResult(PairsResult):
    """The discriminatory inputs that a method found, in the order of finding, and their cost.

    Attributes:
        method: the method's name.
        tests: distinct inputs judged, ignoring protected columns.
        proposals: inputs that the method asked for, repeats included.
        refound: the repeats that were discriminatory.
        regions: distinct cells among the found inputs, each unprotected column's levels being
            cut into four equal runs. It measures spread, not the number of causes.
        stopped_by: "tests", "queries" or "time" for that limit; "user" for Stop; "done" if the
            method ended or the space was used up; "stall" if 20,000 proposals, or ten for each test
            so far, brought no test or under 2% new inputs. It is "stall" in an error's `partial`
            too, where `details["error"]` says what failed.
        history: `seconds` and the counts, over time.
        exhaustive: whether every input of the space was judged.
        interval, confidence: for uniform sampling, bounds on the discriminatory share of the space.
        details: what the method recorded, such as DQN's `episodes`.

    Example:
        >>> import fairbench as fb
        >>> result = fb.search(lambda rows: rows["sex"] == "male", fb.load("german"), max_tests=50)
        >>> result.ratio, sorted(set(result.pairs(50)["change"]))
        (1.0, ['sex: female → male', 'sex: male → female'])
    """

    method: str
    proposals: int
    refound: int
    regions: int
    history: pd.DataFrame
    exhaustive: bool = False
    interval: tuple[float, float] | None = None
    confidence: float | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def found_per_second(self) -> float:
        """found / seconds."""
        return self.found / self.seconds

    @cached_property
    def naturalness(self) -> Naturalness:
        """How much the finds look like the table's rows, measured when it is first read."""
        if self not in _TABLES and isinstance(self.inputs, pd.DataFrame):
            raise InputError(
                "A result that was stored or copied does not hold its table. "
                "Pass that, as in result.naturalness_in(data)."
            )
        return self.naturalness_in(_TABLES.get(self))  # type: ignore[arg-type]

    def naturalness_in(self, data: Dataset) -> Naturalness:
        """`naturalness` against a table with the same features: the searched one, or other rows."""
        if not isinstance(self.inputs, pd.DataFrame):
            raise InputError("Naturalness is measured for tables. For texts, see .closeness.")
        check_dataset(data)
        if dict(data.features.dtypes.map(_kind)) != dict(self.inputs.dtypes.map(_kind)):
            raise InputError(
                "The table's features, or their types, differ from those of the finds. "
                "Pass the Dataset that was searched."
            )
        return naturalness_of(self.inputs, data)

    @property
    def headline(self) -> str:
        changed = series(self.settings["protected"], "or")
        if self.found:
            text = f"The search found {plural(self.found, 'input')} that would get "
            text += f"{another(self.settings)} if only {changed} changed, "
            text += f"in {plural(self.tests, 'test')} "
            text += f"({percent(self.ratio)}), spread over {plural(self.regions, 'region')}."
        else:
            text = f"Search: none found in {plural(self.tests, 'test')}. No generated input got "
            text += f"{another(self.settings)} when only {changed} changed."
            text += "" if self.exhaustive else " That does not show that there are none."
        return self.caveat + text + self.open_text

    def _derived(self) -> dict[str, Any]:
        return super()._derived() | {"found_per_second": self.found_per_second}

    def meaning(self) -> list[Block]:
        """What the ratio does and does not say."""
        if self.exhaustive:
            return ["Every valid input of the space was tested."]
        if self.interval is not None and self.confidence is not None:
            lower, upper = map(percent, self.interval)
            return [
                f"Inputs were drawn uniformly, so the discriminatory share of the whole space is "
                f"estimated at {lower} to {upper}, with {100 * self.confidence:g}% confidence."
            ]
        steered = (
            "These are generated inputs, and the search steers toward them: the percentage "
            "measures the search, not how many people are affected."
        )
        if self.real is not None and (real := int(self.real.sum())):
            steered += f" Of the finds, {real:,} {'is' if real == 1 else 'are'} also in the table."
        return [steered] if self.found else []

    def detail_blocks(self) -> list[Block]:
        counts = {
            "tests": f"{self.tests:,}",
            "found": f"{self.found:,}",
            "ratio": percent(self.ratio),
            "regions": f"{self.regions:,}",
            "queries": f"{self.queries:,}",
            "seconds": f"{self.seconds:.2f}",
            "found per second": f"{self.found_per_second:,.{2 * (0 < self.found_per_second < 1)}f}",
        }
        ending = "the space was used up" if self.exhaustive else _ENDINGS[self.stopped_by]
        if self.stopped_by == "stall" and "error" in self.details:
            ending = "of an error"
        title = f"Method {self.method}, ended because {ending}:"
        return [*self.meaning(), Table(title, pd.DataFrame([counts]))]

    def draw(self, ax: "Axes") -> None:
        """Finds and regions against tests."""
        from matplotlib.ticker import MaxNLocator

        from fairbench.core import style

        history, color = self.history, style.method_color(self.method)
        for name, dashes in (("found", "-"), ("regions", "--")):
            label = f"{style.literal(self.method)}: {name}"
            ax.plot(history["tests"], history[name], dashes, color=color, linewidth=2, label=label)
        ax.set(xlabel="Inputs tested", ylabel="Discriminatory inputs, and their regions")
        ax.update_datalim([(0, 0), (1, 1)])
        ax.set_xlim(left=0, auto=None)
        ax.set_ylim(bottom=0, auto=None)
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
            axis.set_major_formatter("{x:,.0f}")
        ax.legend(frameon=False, loc="upper left")


def with_table(result: SearchResult, data: Dataset) -> SearchResult:
    """The result, whose `naturalness` is from now on measured against `data`."""
    _TABLES[result] = data
    return result


def _kind(dtype: Any) -> str:
    return "number" if dtype.kind in "iuf" else str(dtype.kind).replace("U", "O")
