"""The values that a parameter allows. Its check, its help and its control all derive from one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Annotated, Any

import numpy as np

from fairbench.core.errors import InputError, show, unknown
from fairbench.core.messages import Parameter, bare
from fairbench.core.wording import series


class Range(ABC):
    """Some values. Its `repr` says which in words, so that `help` shows that in a signature."""

    @abstractmethod
    def __repr__(self) -> str: ...

    @abstractmethod
    def __contains__(self, value: Any) -> bool: ...

    def check(self, name: str, value: Any) -> Any:
        """The value of the parameter `name` as it is to be kept, or else an `InputError`."""
        if value not in self:
            raise InputError(bare(name), f" must be {self!r}, not {show(value)}.")
        return value


@dataclass(frozen=True, repr=False)
class Count(Range):
    """A whole number from `least` to `most`."""

    least: int = 1
    most: float = math.inf

    def __repr__(self) -> str:
        if self.most == math.inf:
            return f"a whole number of at least {self.least:,}"
        return f"a whole number from {self.least:,} to {self.most:,}"

    def __contains__(self, value: Any) -> bool:
        whole = isinstance(value, Integral) and not isinstance(value, bool)
        return whole and self.least <= int(value) <= self.most


@dataclass(frozen=True, repr=False)
class Number(Range):
    """A finite number from `low` to `high`; `strict` excludes both ends."""

    low: float = -math.inf
    high: float = math.inf
    strict: bool = False

    def __repr__(self) -> str:
        words = ("above", "below") if self.strict else ("at least", "at most")
        ends = zip(words, (self.low, self.high), strict=True)
        stated = [f"{word} {end:,.10g}" for word, end in ends if math.isfinite(end)]
        return " and ".join(stated) or "a number"

    def __contains__(self, value: Any) -> bool:
        if not isinstance(value, Real) or isinstance(value, bool) or not math.isfinite(value):
            return False
        number = float(value)
        return self.low < number < self.high if self.strict else self.low <= number <= self.high


class Flag(Range):
    """True or False, and nothing else, since "no" would count as true."""

    def __repr__(self) -> str:
        return "True or False"

    def __contains__(self, value: Any) -> bool:
        return isinstance(value, Integral | np.bool_) and value in (0, 1)


class Choice(Range):
    """One of some names. An error calls it a `noun`, by default the parameter's name."""

    def __init__(self, *options: str, noun: str = "") -> None:
        self.options, self.noun = options, noun

    def __repr__(self) -> str:
        return series(map(repr, self.options), "or")

    def __contains__(self, value: Any) -> bool:
        return isinstance(value, str) and value in self.options

    def check(self, name: str, value: Any) -> Any:
        if value not in self:
            raise unknown(Parameter(name, python=self.noun or name), value, self.options)
        return value


@dataclass(frozen=True, repr=False)
class Several(Range):
    """Values that each lie in a range, kept as a tuple: exactly `length`, or else any number."""

    each: Range
    length: int | None = None

    def __repr__(self) -> str:
        return f"a list of {f'{self.length} ' if self.length else ''}values, each {self.each!r}"

    def __contains__(self, value: Any) -> bool:
        fits = isinstance(value, tuple) and self.length in (None, len(value))
        return fits and all(item in self.each for item in value)

    def check(self, name: str, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            value = value.tolist()
        unordered = self.length is not None and isinstance(value, Set | Mapping)
        listed = isinstance(value, Iterable) and not isinstance(value, str) and not unordered
        return super().check(name, tuple(value) if listed else value)


Seed = Annotated[int, Count(0)]
Seconds = Annotated[float | None, Number(0, strict=True)]
Confidence = Annotated[float, Number(0, 1, strict=True)]
Share = Annotated[float, Number(0, 1)]
Tolerance = Annotated[float | None, Number(0, strict=True)]
