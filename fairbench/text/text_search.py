"""`search`: which texts get another label when only their sensitive words change?"""

import math
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import numpy as np
import pandas as pd

from fairbench.core.budget import Budget
from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter, bare
from fairbench.core.ranges import Count, Seconds, Seed, Share, Tolerance
from fairbench.core.run import Run, long_call
from fairbench.core.settings import checked, chosen, settings_of
from fairbench.core.wording import percent, plural
from fairbench.individual import methods as table_methods
from fairbench.individual.confirming import remarks
from fairbench.individual.criterion import criterion_for
from fairbench.individual.engine import check_method, search_fields, supervise
from fairbench.models.adapter import Model
from fairbench.text.attributes import ATTRIBUTES, AttributeLike, attribute_of
from fairbench.text.corpus import Corpus, corpus_of
from fairbench.text.domain import TextDomain, TextFinds
from fairbench.text.expga import ExpGA
from fairbench.text.mtnlp import MTNLP
from fairbench.text.neighbors import Neighbors
from fairbench.text.oracle import TextOracle
from fairbench.text.result import TextSearchResult
from fairbench.text.sources import Source, sources_of

Method = Callable[[TextOracle, np.random.Generator], object]

METHODS: dict[str, Callable[..., Method]] = {"expga": ExpGA, "mtnlp": MTNLP}
_MOST_READ = 400  # texts, for the share that cannot be changed


def resolve(method: str | Method) -> Method:
    """The callable for a text method's name, class or settings object."""
    instance = chosen("text method", method, METHODS)
    for_tables: list[object] = list(table_methods.METHODS.values())
    if type(instance) in for_tables:
        raise InputError(
            f"fb.{type(instance).__name__} searches tables. For texts, ",
            bare("method"),
            " is 'expga', 'mtnlp', fb.text.ExpGA(...), fb.text.MTNLP(...) or your own function.",
        )
    check_method(instance)
    return instance


@long_call("search")
@checked
def search(
    model: Any,
    texts: Corpus | Iterable[str],
    method: str | Method = "expga",
    *,
    attribute: AttributeLike = "gender",
    max_tests: int | None = None,
    max_queries: int | None = None,
    max_seconds: Seconds = None,
    seed: Seed = 0,
    stop_after: Annotated[int | None, Count()] = None,
    min_closeness: Share = 0.8,
    max_twins: Annotated[int, Count()] = 3,
    neighbors: Neighbors | None = None,
    threshold: float | None = None,
    tolerance: Tolerance = None,
) -> TextSearchResult:
    """Find texts, near the given ones, whose label changes when only sensitive words do.

    Args:
        model: takes a list of strings, and gives labels or scores; or is a `Model.of_texts`.
        texts: a list, a Series or a `Corpus`. A text has at most 100,000 characters. Empty ones
            are passed over, and for gender and country, those that do not look English.
        method: expga or mtnlp, its settings object, or a function of `(oracle, rng)`.
        attribute: gender, country, race (by names), or your own pairs: [("church", "mosque")].
        max_tests, max_queries, max_seconds, seed, stop_after: as for `fairbench.search`. The
            built-in methods also end when they have been through the texts.
        min_closeness: the least share of its source's words that a generated text keeps.
        max_twins: of an attribute with many levels, such as country, how many a text is tried at.
        neighbors: by default `Neighbors.learn(texts)`, which runs before the clock starts.
        threshold: the score from which a model of two classes decides for the second in its own
            order, such as `id2label`'s; or from which each label of a multi-label model holds.
        tolerance: compare scores in place of labels, and find the texts from which a twin's
            differs by more than this: the model's one number, or its second class's probability.

    Returns:
        The discriminatory texts, each with a twin and its source, and the counts of the search.

    Example:
        >>> import fairbench as fb
        >>> def model(texts):
        ...     return ["hire" if "He" in text else "reject" for text in texts]
        >>> fb.text.search(model, ["She writes well.", "It rains."]).twins[0]
        'He writes well.'
    """
    method, budget = resolve(method), Budget.of(max_tests, max_queries, max_seconds)
    if neighbors is not None and not isinstance(neighbors, Neighbors):
        raise InputError(
            bare("neighbors"), " must come from fb.text.Neighbors.learn or .pretrained."
        )
    adapted = Model.of_texts(
        model, threshold, as_scores=tolerance is not None, max_queries=budget.stated_queries
    )
    words, criterion = attribute_of(attribute), criterion_for(adapted, tolerance)
    corpus = corpus_of(texts)
    distinct = corpus.texts[~corpus.texts.duplicated().to_numpy()]
    if not any(text.strip() for text in distinct):
        raise InputError("All of the texts are empty. Pass texts with words in them.")
    neighbors = neighbors or Neighbors.learn(corpus)
    sources = sources_of(distinct, words, neighbors, min_closeness)
    _check_testable(sources, words.name)
    unchanged, remark = _unchanged(sources, words.name)
    domain = TextDomain(adapted, sources, words, max_twins, criterion)
    oracle = TextOracle(domain, neighbors, Run(budget))
    oracle.ledger.stop_after = stop_after or math.inf
    settings = vars(budget) | {
        "threshold": None,
        **criterion.settings(),
        "attribute": attribute if isinstance(attribute, str) else [list(row) for row in words.rows],
        "min_closeness": min_closeness,
        "max_twins": max_twins,
        "neighbors": neighbors.settings(),
        "method": settings_of(method),
    }

    def conclude() -> list[TextSearchResult]:
        result = TextSearchResult(
            guarantee="none",
            settings=settings | adapted.settings(),
            data_hash=corpus.hash,
            notes=(*corpus.notes, *remark, *_skipped(sources), *remarks(oracle)),
            unchanged=unchanged,
            **_pair_fields(oracle.ledger.finds, distinct),
            **search_fields(oracle.ledger, method, seed),
        )
        return [result]

    return supervise([oracle], lambda: method(oracle, np.random.default_rng(seed)), conclude)[0]


def _pair_fields(finds: TextFinds, sources: pd.Series) -> dict[str, Any]:
    """The Series of a `TextSearchResult` that have an entry for each pair."""
    origins = sources.iloc[finds.source]
    return {
        "inputs": pd.Series(finds.text, name="text").astype(str),
        "twins": pd.Series(finds.twin, name="twin").astype(str),
        "labels": pd.Series(finds.label.tolist(), name="label"),
        "twin_labels": pd.Series(finds.twin_label.tolist(), name="twin label"),
        "sources": origins.reset_index(drop=True).rename("source"),
        "source_index": pd.Series(origins.index.to_flat_index(), name="source index"),
        "real": pd.Series(finds.text == origins.to_numpy(dtype=object), name="real", dtype=bool),
        "closeness": pd.Series(finds.closeness, name="closeness"),
    }


def _check_testable(sources: list[Source], name: str) -> None:
    if any(source.spots or source.people for source in sources):
        return
    example = Parameter("attribute", "[('er', 'sie'), ('Mann', 'Frau')]")
    advice = "pass your own pairs, as in ", example, "."
    if any(source.foreign for source in sources):
        raise InputError(
            f"The texts do not look English, and the words of {name} are. So ", *advice
        )
    if name == "race":
        raise InputError(
            "No text has a name that is known from the United States. Pass texts with a first name "
            "in them, or your own names, as in ",
            Parameter("attribute", "[('Lukas', 'Mehmet'), ('Becker', 'Yilmaz')]"),
            ".",
        )
    if name in ATTRIBUTES:
        raise InputError(
            f"No text has an English word of {name}, or a noun for a person that could take one. "
            "Pass texts about people, or ",
            *advice,
        )
    raise InputError("No text has any of the listed words. Pass other texts, or list more words.")


def _unchanged(sources: list[Source], name: str) -> tuple[float, list[str]]:
    """The share of the texts that have no twin, and a note on it. Of very many, some are read."""
    worded = [source for source in sources if source.text.strip()]
    read = [worded[row] for row in np.random.default_rng(0).permutation(len(worded))[:_MOST_READ]]
    left = sum(not (source.spots or source.people) for source in read)
    count = f"{left:,} of {plural(len(read), 'text')}"
    count += f" drawn from the {len(worded):,}" * (len(read) < len(worded))
    what = {"race": "known name", "the listed words": "listed word"}.get(name, f"word of {name}")
    note = (
        f"{count} ({percent(left / len(read))}) could not be changed or tested: no {what} is there."
    )
    return left / len(read), [note] * bool(left)


def _skipped(sources: list[Source]) -> list[str]:
    """A note on the texts that the search reached and left out."""
    foreign = sum(source.found_foreign for source in sources)
    return [f"Left out for not looking English: {plural(foreign, 'text')}."] if foreign else []
