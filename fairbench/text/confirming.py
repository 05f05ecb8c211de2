"""Asking a text model again. One that answers at random would seem to flip every other text."""

from dataclasses import replace
from typing import cast

import numpy as np

from fairbench.core.errors import InputError
from fairbench.individual.confirming import remarks, with_queries
from fairbench.models.confirmation import PAIRS, spread
from fairbench.text.classifier import Classifier
from fairbench.text.result import TextSearchResult

_TEXTS_PER_ROUNDING = 32  # float32 may round one close call among so many another way


def confirmed(result: TextSearchResult, classifier: Classifier) -> TextSearchResult:
    """The result once the model has repeated some of its pairs, as far as the budget allows."""
    if classifier.steady or not result.found:
        return result
    limit, cost = result.settings["max_queries"], 2 * classifier.passes
    pairs = PAIRS if limit is None else min(PAIRS, (limit - result.queries) // cost)
    unconfirmed = replace(result, notes=(*result.notes, *remarks(0, result.found, "", False)))
    if pairs < 1 or result.stopped_by == "user":
        return unconfirmed
    some = spread(result.found, pairs)
    texts = [*result.twins.iloc[some], *result.inputs.iloc[some]]
    earlier = np.array([*result.twin_labels.iloc[some], *result.labels.iloc[some]], dtype=object)
    try:
        changed = np.count_nonzero(classifier.answer(texts).labels != earlier)
    except KeyboardInterrupt:
        return replace(unconfirmed, stopped_by="user")
    except InputError as error:
        error.partial = unconfirmed
        raise
    said = f"Asked again about the same texts, the model changed {changed} of {len(texts)} answers."
    if changed > len(texts) // _TEXTS_PER_ROUNDING:
        raise InputError(
            f"{said} It answers at random, or by the other texts that it is given, so a twin's "
            "other label would show nothing. Switch off dropout and sampling."
        )
    if changed:
        result = replace(result, notes=(*result.notes, f"{said} Rounding can do that."))
    return cast(TextSearchResult, with_queries(result, cost * len(some)))
