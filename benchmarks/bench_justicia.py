"""Justicia through the solver: the slides' Scalability table, and learning as groups multiply.

Every time covers three sets of rates: everyone's, and the two behind equalized odds.
"""

import statistics
import time
from collections.abc import Iterator
from typing import Any

import fairbench as fb
from benchmarks.common import Row
from benchmarks.scalability import CELLS, cell
from fairbench.experiments.papers.justicia.subjects import COMPOUND


def run() -> Iterator[Row]:
    for table, kind in CELLS:
        model, data = cell(table, kind)
        direct = fb.verify(model, data, population="independent")
        each, learned = (
            fb.verify(model, data, population="independent", method=method)
            for method in ("enumeration", "learning")
        )
        width = max((r.rates["upper"] - r.rates["lower"]).max() for r in (each, learned))
        yield {
            "measure": f"{table} {kind}: seconds, the slower of enumeration and learning",
            "value": max(each.seconds, learned.seconds),
            "at_most": 10,
            "detail": f"enumeration {each.seconds:.2f} s, learning {learned.seconds:.2f} s, auto "
            f"{direct.seconds:.2f} s; bounds {width:.2g} wide",
        }
    for protected in COMPOUND:
        yield _compound("pooled", protected)
    yield _compound("independent", COMPOUND[-1])


def _compound(population: str, protected: tuple[str, ...]) -> Row:
    """The two methods take turns. Reading the model and counting the rows are timed apart."""
    model, data = cell("adult", "dt", protected)
    inside: dict[Any, list[float]] = {fb.Enumeration(): [], fb.Learning(): []}
    whole: dict[Any, list[float]] = {method: [] for method in inside}
    for method in [*inside] * 9:
        spent = []

        def timed(task: Any, method: Any = method, spent: list[float] = spent) -> Any:
            task.subject.structure  # noqa: B018
            start = time.perf_counter()
            bounds = method(task)
            spent.append(time.perf_counter() - start)
            return bounds

        result = fb.verify(model, data, population=population, method=timed)
        inside[method].append(sum(spent))
        whole[method].append(result.seconds)
    each, learned = map(statistics.median, inside.values())
    calls = " and ".join(f"{statistics.median(times):.3f} s" for times in whole.values())
    row = {
        "measure": f"adult dt, {len(result.rates)} {population} groups: enumeration / learning",
        "value": each / learned,
        "detail": f"{each:.3f} s and {learned:.3f} s to encode and solve (medians of 9); whole "
        f"calls {calls}; DI {result.disparate_impact:.2f}",
    }
    return row | ({"at_least": 1} if (population, len(protected)) == ("pooled", 3) else {})
