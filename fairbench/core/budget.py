"""What a call may spend."""

import math
from dataclasses import dataclass
from typing import Self

from fairbench.core.ranges import Count, Number

DEFAULT_TESTS = 100_000
DEFAULT_QUERIES = 10_000_000


@dataclass(frozen=True)
class Budget:
    """Limits on tests, model queries and seconds. None is no limit."""

    max_tests: int | None = None
    max_queries: int | None = None
    max_seconds: float | None = None

    def __post_init__(self) -> None:
        if self.max_seconds is not None:
            Number(0, strict=True).check("max_seconds", self.max_seconds)

    @classmethod
    def of(cls, tests: float | None, queries: float | None, seconds: float | None) -> Self:
        """A search's limits as the user gave them, or the default ones when none is given."""
        if tests is None and queries is None and seconds is None:
            return cls(DEFAULT_TESTS, DEFAULT_QUERIES)
        return cls(_whole("max_tests", tests), _whole("max_queries", queries), seconds)

    @property
    def stated_queries(self) -> int | None:
        """The limit on queries, if the user set it. It then replaces the model's own."""
        return None if self == Budget.of(None, None, None) else self.max_queries

    def left(self, tests: int, queries: int) -> tuple[float, float]:
        """The tests and the queries that remain after so many."""
        return (self.max_tests or math.inf) - tests, (self.max_queries or math.inf) - queries

    def used(self, tests: int, queries: int, seconds: float) -> float:
        """The share that is spent of the limit nearest to its end."""
        spent = ((tests, self.max_tests), (queries, self.max_queries), (seconds, self.max_seconds))
        return min(max(amount / limit for amount, limit in spent if limit), 1.0)


def _whole(name: str, value: float | None) -> int | None:
    if value is None:
        return None
    if isinstance(value, float) and value.is_integer():  # such as 1e6
        value = int(value)
    return int(Count().check(name, value))
