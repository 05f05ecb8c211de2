"""Whether found pairs, or the lack of any, can be taken as they stand."""

from dataclasses import replace

import numpy as np

from fairbench.core.errors import InputError
from fairbench.core.interrupts import despite_interrupt
from fairbench.individual.judge import Judge
from fairbench.individual.search_result import SearchResult
from fairbench.models.adapter import Model
from fairbench.models.confirmation import PAIRS, confirm_pairs, spread
from fairbench.tables.dataset import Dataset

_TRIED_ROWS = 512  # twins included


def confirmed(result: SearchResult, model: Model) -> SearchResult:
    """The result once the model has repeated some of its pairs, as far as the budget allows.

    That comes after the search, and so changes nothing that the search finds.
    """
    limit, before = result.settings["max_queries"], model.record.rows
    pairs = PAIRS if limit is None else min(PAIRS, (limit - result.queries) // 2)
    steady = not result.found or model.deterministic
    if not steady and pairs > 0 and result.stopped_by != "user":
        some = spread(result.found, pairs)
        four = result.inputs, result.twins, result.labels, result.twin_labels
        try:
            confirm_pairs(model, *(own.iloc[some] for own in four))
            steady = True
        except KeyboardInterrupt:
            result = replace(result, stopped_by="user")
        except InputError as error:
            error.partial = None if model.record.erratic else result
            raise
    notes = (*model.notes, *remarks(result.tests, result.found, result.caveat, steady))
    noted = replace(result, notes=(*result.notes, *notes))
    return despite_interrupt(lambda: with_queries(noted, model.record.rows - before))[0]


def check_steady(model: Model, data: Dataset) -> None:
    """Refuse a model that answers at random, before work that has no count of its queries.

    Some of the table's rows are judged, and the pairs among them are asked about again.
    """
    if model.deterministic:
        return
    space, judge = data.space, Judge(model, data.space)
    rows = spread(len(data), max(_TRIED_ROWS // len(judge.variants), 1))
    codes = space.encode(data.frame.take(rows))
    verdicts = judge(codes, scored=False)
    if len(found := np.flatnonzero(verdicts.hit)[:PAIRS]):
        people = space.decode(codes[found])
        inputs = space.with_variants(people, verdicts.variant[found])
        twins = space.with_variants(people, verdicts.twin_variant[found])
        confirm_pairs(model, inputs, twins, verdicts.label[found], verdicts.twin_label[found])


def with_queries(result: SearchResult, more: int) -> SearchResult:
    """The result, charged with rows that the model was given outside the search."""
    if more <= 0:
        return result
    history = result.history.copy()
    history.loc[history.index[-1], "queries"] += more
    return replace(result, queries=result.queries + more, history=history)


def remarks(tests: int, found: int, caveat: str, steady: bool) -> list[str]:
    """What a count of pairs does not show."""
    if found and not steady:
        return [
            "The call ended with no room to ask about these pairs again, which would have exposed "
            "a model that answers at random."
        ]
    if tests and not found and not caveat:
        return [
            "Twins cannot reveal discrimination through proxies; compare the groups' rates for "
            "that."
        ]
    return []
