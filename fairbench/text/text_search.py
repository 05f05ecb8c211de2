"""`search`: which texts get another label when only their sensitive words change?"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.budget import Budget
from fairbench.core.errors import InputError, check_count, check_number
from fairbench.core.run import Run, StoppedBy
from fairbench.core.settings import chosen, settings_of
from fairbench.core.wording import plural
from fairbench.individual.engine import check_cost, method_name, supervise
from fairbench.individual.ledger import Ledger
from fairbench.text.attributes import AttributeLike, attribute_of
from fairbench.text.classifier import Classifier
from fairbench.text.confirming import confirmed
from fairbench.text.corpus import Corpus, corpus_of
from fairbench.text.expga import ExpGA
from fairbench.text.mtnlp import MTNLP
from fairbench.text.neighbors import Neighbors
from fairbench.text.oracle import Find, Oracle
from fairbench.text.result import TextSearchResult
from fairbench.text.sources import Source, sources_of

Method = ExpGA | MTNLP

METHODS: dict[str, Callable[..., Method]] = {"expga": ExpGA, "mtnlp": MTNLP}


def resolve(method: str | Method) -> Method:
    """The settings object for a text method's name, class or settings object."""
    instance = chosen("text method", method, METHODS)
    if not isinstance(instance, Method):
        raise InputError(
            "For texts, method is 'expga', 'mtnlp', fb.text.ExpGA(...) or fb.text.MTNLP(...)."
        )
    return instance


def search(
    model: Any,
    texts: Corpus | Iterable[str],
    method: str | Method = "expga",
    *,
    attribute: AttributeLike = "gender",
    max_tests: int | None = None,
    max_queries: int | None = None,
    max_seconds: float | None = None,
    seed: int = 0,
    min_closeness: float = 0.8,
    max_twins: int = 3,
    neighbors: Neighbors | None = None,
    threshold: float | None = None,
) -> TextSearchResult:
    """Find texts, near the given ones, whose label changes when only sensitive words do.

    Args:
        model: takes a list of strings, and gives labels or scores.
        method: expga or mtnlp, or its settings object.
        attribute: gender, country, or your own pairs, as in [("church", "mosque")].
        max_tests, max_queries, max_seconds: as for `fairbench.search`. A method also ends when it
            has been through the texts.
        min_closeness: the least share of its source's words that a generated text keeps.
        max_twins: of an attribute with many levels, such as country, how many a text is tried at.
        neighbors: by default `Neighbors.learn(texts)`, which runs before the clock starts.
        threshold: the score from which a model of two classes decides for the second.
    """
    settings, budget = resolve(method), Budget.of(max_tests, max_queries, max_seconds)
    check_count("seed", seed, 0)
    check_number("min_closeness", min_closeness, 0, 1)
    check_count("max_twins", max_twins)
    if neighbors is not None and not isinstance(neighbors, Neighbors):
        raise InputError("neighbors must come from fb.text.Neighbors.learn or .pretrained.")
    classifier, words, corpus = (
        Classifier(model, threshold),
        attribute_of(attribute),
        corpus_of(texts),
    )
    distinct = corpus.texts[~corpus.texts.duplicated().to_numpy()]
    check_cost(budget, (1 + min(max_twins, words.levels - 1)) * classifier.passes)
    if not any(text.strip() for text in distinct):
        raise InputError("All of the texts are empty. Pass texts with words in them.")
    neighbors = neighbors or Neighbors.learn(corpus)
    sources = sources_of(distinct, words, neighbors, min_closeness)
    _check_testable(sources, words.name)
    oracle = Oracle(
        classifier, sources, words, neighbors, Ledger(budget, Run(max_seconds)), max_twins
    )
    record = vars(budget) | {
        "model": classifier.name,
        "threshold": threshold,
        "attribute": attribute if isinstance(attribute, str) else [list(row) for row in words.rows],
        "min_closeness": min_closeness,
        "max_twins": max_twins,
        "neighbors": neighbors.settings(),
        "method": settings_of(settings),
    }

    def results(unless_ended: StoppedBy) -> list[TextSearchResult]:
        ledger = oracle._ledger
        counts = ledger.counts
        finds = pd.DataFrame(oracle._finds[: counts.found], columns=Find._fields)
        origins = distinct.iloc[finds["source"].to_numpy(int)]
        result = TextSearchResult(
            guarantee="none",
            stopped_by=ledger.stopped_by or unless_ended,
            settings=record,
            seed=seed,
            data_hash=corpus.hash,
            notes=(*corpus.notes, *_notes(sources)),
            method=method_name(settings),
            inputs=finds["text"].astype(str),
            twins=finds["twin"].astype(str),
            labels=finds["label"],
            twin_labels=finds["twin_label"].rename("twin label"),
            sources=origins.reset_index(drop=True).rename("source"),
            source_index=pd.Series(origins.index.to_flat_index(), name="source index"),
            closeness=finds["closeness"].astype(float),
            history=ledger.history(counts),
            details=oracle._details,
            **counts._asdict(),
        )
        return [result]

    rng = np.random.default_rng(seed)
    return confirmed(supervise(lambda: settings(oracle, rng), [oracle], results)[0], classifier)


def _check_testable(sources: list[Source], name: str) -> None:
    if any(source.spots or source.people for source in sources):
        return
    own = "pass your own pairs, as in attribute=[('er', 'sie'), ('Mann', 'Frau')]"
    if any(source.foreign for source in sources):
        raise InputError(f"The texts do not look English, and the words of {name} are. So {own}.")
    if name in ("gender", "country"):
        raise InputError(
            f"No text has an English word of {name}, or a noun for a person that could take one. "
            f"Pass texts about people, or {own}."
        )
    raise InputError("No text has any of the listed words. Pass other texts, or list more words.")


def _notes(sources: list[Source]) -> list[str]:
    """What was left out, of the texts that the search reached."""
    foreign = sum(vars(source).get("foreign", False) for source in sources)
    return [f"Left out for not looking English: {plural(foreign, 'text')}."] if foreign else []
