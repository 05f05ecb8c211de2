"""The result of `certify`, and how testers fare against it."""

import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import TYPE_CHECKING, Any

import pandas as pd

from fairbench.core.blocks import Block, Lead, Table
from fairbench.core.errors import InputError, listing, show
from fairbench.core.messages import Message, Parameter, bare
from fairbench.core.result import Result
from fairbench.core.wording import plural, series, words
from fairbench.individual.certify.provers import PROVERS
from fairbench.individual.criterion import another, uncounted_decisions
from fairbench.individual.pairs import side_by_side
from fairbench.individual.search_result import SearchResult
from fairbench.tables.columns import Column
from fairbench.tables.decision_words import DecisionWords
from fairbench.tables.space import Space

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CONFIDENCE = 0.95
_SHOWN_COLUMNS = 24
_GRADES = [f"{name}_{end}" for name in ("recall", "of_ideal", "lift") for end in ("lower", "upper")]
_METHODS = {prover.method: prover.explanation for prover in PROVERS} | {
    "unused": "The model's decision does not depend on any protected column.",
    "enumeration": "Counted by asking the model about one input after another.",
}
WEIGHTS = {
    "space": "Every combination of levels counts once, however rare it is among real people.",
    "pooled": "Each column's levels are as common as in the table, whatever the others hold.",
}
_ENDINGS = {
    "done": "The bounds differ because weights were rounded, or inputs lie too close to a tie.",
    "time": Message("The time was up; a larger ", bare("max_seconds"), " narrows the bounds."),
    "queries": Message("It used up the model's ", bare("max_queries"), "."),
    "user": "It was stopped before the bounds met.",
    "stall": "It could not go on.",
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Certificate(Result):
    """Proven bounds on the discriminatory share of a population of inputs.

    Attributes:
        lower, upper: the bounds. For an exact count both are the nearest float, which is 0 or 1
            only if the share is. Otherwise they are rounded outward.
        guarantee: exact, bounded, estimated (by a sample alone), or none if the call ended before
            anything was known.
        population: "space", where every combination of levels counts once, or "pooled".
        at_least, at_most, size: the same in whole numbers of inputs, and what they are shares of.
            A pooled input counts once for each way of drawing its values from the table's rows.
        proves_none: whether it is proven that no value within the columns' ranges is
            discriminatory, and no row of the table. An `upper` of 0 alone is about the levels.
        uncovered: with an `upper` of 0 that does not prove so much, a sentence on what it leaves.
        added: a sentence on the levels that `space` has beyond the table's, if it has any.
        restricted: whether the table has a `valid` function. `size` then leaves out the inputs
            that it is known to reject with all their twins; after an enumeration that is all.
        space: a row for each column: its `levels`, their `values` in words, and `protected`.
        method: a prover's (tree, sums, boxes or network), or unused, enumeration or sampling.
        reason: why the model's structure gave no bounds, if it did not.
        estimate, interval, sampled: the share in a random sample, its exact 95% interval, and
            the sample's size. They prove nothing, and are given only if the bounds are wider.
        inputs, twins, labels, twin_labels: one example that the model confirmed, or no rows.
        favorable: the decisions that a person wants; none if that is unknown.
        history: `seconds`, `lower` and `upper`, over time.
        caveat: what the headline says first, when twins cannot tell much about this model.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german", protected="sex")
        >>> certificate = fb.certify(fb.Rules([[("age", ">", 30)]]), data)
        >>> certificate.method, certificate.proves_none
        ('unused', True)
    """

    lower: float
    upper: float
    at_least: int
    at_most: int
    size: int
    restricted: bool
    space: pd.DataFrame
    method: str
    reason: str
    estimate: float | None
    interval: tuple[float, float] | None
    sampled: int
    inputs: pd.DataFrame
    twins: pd.DataFrame
    labels: pd.Series
    twin_labels: pd.Series
    history: pd.DataFrame
    favorable: tuple[Any, ...] = ()
    caveat: str = ""
    proves_none: bool = False
    uncovered: str = ""
    added: str = ""
    population: str = "space"

    @property
    def headline(self) -> str:
        changed = series(self.settings["protected"], "or")
        flip = f"would get {another(self.settings)} if only their {changed} changed"
        known = not self.restricted or (self.method == "enumeration" and self.guarantee == "exact")
        count = f"{_number(self.size)} " if known else ""
        inputs = f"the {count}{'valid ' if self.restricted else ''}inputs of the space"
        if self.population == "pooled":
            inputs = f"the {'valid ' if self.restricted else ''}inputs of the pooled population"
        uncounted = uncounted_decisions(self.settings)
        if self.proves_none:
            text = f"Proven: none of {inputs} {flip}. "
            text += (
                "That holds for every value within each column's range, and for the table's rows."
            )
        elif self.at_most == 0:
            uncovered = self.uncovered or "Values between its levels are not covered."
            return Message(f"{self.caveat}None of {inputs} {flip}. ", uncovered, uncounted)
        elif self.guarantee == "exact":
            share = rounded_share(self.at_least, self.size, ROUND_HALF_EVEN)
            text = f"Counted exactly: {share} of {inputs} {flip}."
        elif self.method != "sampling":
            low = rounded_share(self.at_least, self.size, ROUND_FLOOR)
            high = rounded_share(self.at_most, self.size, ROUND_CEILING)
            text = f"Proven: between {low} and {high} of {inputs} {flip}."
        else:
            text = f"No bounds are proven on how many of {inputs} {flip}."
        if self.estimate is not None and self.interval is not None:
            low, high = map(rounded_share, self.interval, (1, 1), (ROUND_FLOOR, ROUND_CEILING))
            text += f" A random sample of {self.sampled:,} puts it at "
            text += f"{rounded_share(self.estimate, 1, ROUND_HALF_EVEN, 3)} "
            text += f"({CONFIDENCE:.0%} interval: {low} to {high}), which is an estimate."
        return self.caveat + text + uncounted

    def grade(self, *searches: SearchResult) -> pd.DataFrame:
        """How searches of the same model and space compare with an ideal tester, a row for each.

        The ideal tester spends no test on another input while a discriminatory one is left.

        Args:
            searches: results of `search`.

        Returns:
            The columns `method`, `tests`, `found`, `ratio` and `regions`, and two for each measure,
            such as `recall_lower` and `recall_upper`, which are equal if the count is exact:

            - `recall`: found / all discriminatory inputs;
            - `of_ideal`: the ratio / the ideal tester's ratio after as many tests;
            - `lift`: the ratio / that of uniform sampling, which is the share.

        Example:
            >>> import fairbench as fb
            >>> data = fb.load("german", protected="sex")
            >>> rules = fb.Rules([[("sex", "==", "male")]])
            >>> search = fb.search(rules, data, "themis", max_tests=100)
            >>> fb.certify(rules, data).grade(search)["of_ideal_lower"].tolist()
            [1.0]
        """
        rows = []
        for search in searches:
            self._check_same_subject(search)
            tests, found, most = search.tests, search.found, self.at_most
            row = {"method": search.method, "tests": tests, "found": found}
            row |= {"ratio": search.ratio, "regions": search.regions}
            # A search grades lowest if the discriminatory inputs are as many as they can be.
            for end, count in {"lower": most, "upper": max(self.at_least, found)}.items():
                # Without the number of valid inputs, the share is known only to be at most 1.
                may_be_all = self.restricted and end == "lower" and self.guarantee != "exact"
                size = count if may_be_all else self.size
                row[f"recall_{end}"] = _quotient(found, count, most)
                row[f"of_ideal_{end}"] = _quotient(found, min(tests, count), min(tests, most))
                row[f"lift_{end}"] = _quotient(found * size, tests * count, tests * most)
            rows.append(row)
        return pd.DataFrame(
            rows, columns=["method", "tests", "found", "ratio", "regions", *_GRADES]
        )

    def _check_same_subject(self, search: SearchResult) -> None:
        if not isinstance(search, SearchResult):
            raise InputError(f"grade takes results of fb.search, not a {type(search).__name__}.")
        if self.population != "space":
            space = Parameter("population", "'space'")
            raise InputError("A tester counts each input once. Grade it against ", space, ".")
        remedy = "Search and certify the same model on the same table."
        for name in ("model", "protected", "threshold", "pos_label", "tolerance"):
            if (theirs := search.settings.get(name)) != (mine := self.settings.get(name)):
                raise InputError(
                    f"The search has {name}={show(theirs)}, and the certificate {show(mine)}. "
                    + remedy
                )
        if search.found > self.at_most or search.tests > self.size:
            raise InputError(f"The search has more inputs than the certificate allows. {remedy}")

    def example(self, **who: Any) -> pd.DataFrame:
        """The confirmed pair for reading, as a frame of one row or none."""
        parts = self.inputs, self.twins, self.labels, self.twin_labels
        return side_by_side(*parts, said=DecisionWords.of(self), **who)

    def blocks(self, *, examples: bool = True) -> list[Block]:
        pair = self.example()
        shown = (
            [Table("An example, confirmed by the model:", pair)] if examples and len(pair) else []
        )
        how, space = self.detail_blocks()
        if not examples:  # a column's first categories and its extremes belong to single people
            assert isinstance(space, Table)
            space = Table(space.title, space.frame.drop(columns="values"))
        return [Lead(self.headline), how, *shown, space, *self.notes]

    def detail_blocks(self) -> list[Block]:
        sentences = [self.added, _METHODS.get(self.method, "")]
        if self.reason:
            because = "The model's structure gives no bounds, because "
            sentences.append(Message(because, self.reason, "."))
        if self.method == "sampling" and self.stopped_by == "done":
            too_many = "The inputs are too many to ask about in the time; name fewer "
            sentences.append(Message(too_many, Parameter("levels"), "."))
        elif self.guarantee != "exact":
            sentences.append(_ENDINGS[self.stopped_by])
        elif self.at_least and self.population == "space":
            verb = "is" if self.at_least == 1 else "are"
            sentences.append(f"Of the inputs, {_number(self.at_least)} {verb} discriminatory.")
        if self.at_most:
            sentences.append(WEIGHTS[self.population])
        shown = self.space.head(_SHOWN_COLUMNS)
        table = pd.DataFrame(
            {
                "column": [
                    words(name) + " (protected)" * protected
                    for name, protected in zip(shown["column"], shown["protected"], strict=True)
                ],
                "levels": shown["levels"].map("{:,}".format),
                "values": shown["values"],
            }
        )
        rest = len(self.space) - len(shown)
        title = f"The space ({plural(rest, 'more column')} in .space):" if rest else "The space:"
        spaced = [part for sentence in sentences if sentence for part in (" ", sentence)]
        return [Message(*spaced[1:]), Table(title, table)]

    def draw(self, ax: "Axes") -> None:
        from fairbench.individual.certify.plot import draw

        exact = self.guarantee == "exact"
        draw(ax, self.history, self.population, exact, self.estimate, self.interval)


def describe(space: Space) -> pd.DataFrame:
    """`Certificate.space`."""

    def values(column: Column) -> str:
        known = column.levels.dropna()
        missing = ", or missing" * (len(known) < len(column.levels))
        if not column.numeric or len(known) < 3:
            return listing(known, 4) + missing
        return f"{words(known.iloc[0])} to {words(known.iloc[-1])}{missing}"

    protected = space.protected.tolist()
    rows = [
        (column.name, len(column.levels), values(column), position in protected)
        for position, column in enumerate(space.columns)
    ]
    return pd.DataFrame(rows, columns=["column", "levels", "values", "protected"])


def _quotient(top: int, bottom: int, greatest_bottom: int) -> float:
    """top / bottom, where a bottom of 0 comes with a top of 0. NaN if it can only be 0."""
    if not bottom:
        return 0.0 if greatest_bottom else math.nan
    return float(Decimal(top) / Decimal(bottom))


def _number(count: int) -> str:
    return f"{count:,}" if count < 10**15 else _power(Decimal(count), "about ")


def _power(number: Decimal, before: str = "") -> str:
    digits, exponent = f"{number:.2e}".split("e")
    return f"{before}{digits} × 10^{int(exponent)}"


def proven_bounds(certificate: Certificate) -> str:
    """A certificate's bounds, rounded outward so that they still hold."""
    return outward(certificate.at_least, certificate.at_most, certificate.size, digits=3)


def outward(low: float, high: float, size: int, digits: int) -> str:
    """Two shares as a range that includes them."""
    ends = (low, ROUND_FLOOR), (high, ROUND_CEILING)
    return " to ".join(rounded_share(count, size, rounding, digits) for count, rounding in ends)


def rounded_share(count: float, size: int, rounding: str, digits: int = 4) -> str:
    """A share in percent, rounded in one direction. It reads 0% or 100% only if it is."""
    share = Context(digits, rounding).divide(Decimal(count), Decimal(size))
    if share == 1 and count < size and rounding == ROUND_HALF_EVEN:
        return "over 99.99%"
    if 0 < share < Decimal("1e-8"):
        return _power(Context(3, rounding).divide(Decimal(count), Decimal(size)))
    return f"{(100 * share).normalize():f}%"
