"""Retraining a text classifier on the pairs that a text search finds.

ExpGA adds half of its finds and holds the others back, so at most half are added here too. Both
twins get the true label of the text that they came from, most of whose words they keep.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.detached import stoppable
from fairbench.core.errors import InputError, listing
from fairbench.core.intervals import paired_interval
from fairbench.core.run import Run, StoppedBy, report
from fairbench.core.settings import settings_of
from fairbench.mitigation.check import MEASURES, changes_of
from fairbench.mitigation.draft import Ended
from fairbench.mitigation.learner import fitted, unfitted
from fairbench.mitigation.methods import name_of
from fairbench.mitigation.result import RepairResult
from fairbench.mitigation.retrain import Retrain, round_row, rounds_of
from fairbench.mitigation.rows import Mask
from fairbench.text import Corpus, Neighbors, search, twins
from fairbench.text.classifier import Classifier, Labels

_BATCH = 256
_MOST_TWINS = 3  # of a text, as in a search


def retrain_text(
    model: Any, corpus: Corpus, settings: Retrain, holdout: Any, seed: int, clock: Run
) -> RepairResult:
    """`repair` for a Corpus. Texts have no groups, so the group metrics are undefined."""
    learner, (texts, labels) = unfitted(model, seed), _labeled("data", corpus)
    held, truth = _labeled("holdout", holdout)
    _check(model, learner, labels, settings)
    rng, attribute = np.random.default_rng(seed), settings.attribute
    held_twins = _twins_of(held, attribute, rng)
    before = after = _judged(model, held, held_twins)
    current, stopped_by = model, None
    log = [{"added": 0, "accuracy": float((before[0] == truth).mean())}]
    notes = ["Both twins of an added pair have the true label of the text that they came from."]

    def go_on() -> None:
        if clock.ended():
            raise Ended

    def searched(number: int) -> Any:
        go_on()
        seconds = clock.passed_on
        limits: dict[str, Any] = {"max_tests": settings.max_tests, "max_seconds": seconds}
        limits |= {"attribute": attribute, "neighbors": neighbors, "seed": seed + number}
        found = search(current, sources, settings.search, **limits)
        if found.stopped_by in ("user", "time"):
            raise Ended
        return found

    try:
        go_on()
        sources, true_labels = Corpus(texts), labels
        neighbors = settings.neighbors or Neighbors.learn(sources)
        first = latest = searched(0)
        trained_on = np.zeros(first.found, dtype=bool)
        log = [round_row(0, log[0]["accuracy"], trained_on, trained_on, first)]
        finds = first.inputs.tolist()
        others = _twins_of(finds, attribute, rng)
        find_twins = [list({twin, *own}) for twin, own in zip(first.twins, others, strict=True)]
        if not first.found:
            notes = [f"The search found no pair to add in {first.tests:,} tests."]
        for number in range(1, settings.rounds + 1):
            if not latest.found:
                break
            report("repairing", (number - 1) / settings.rounds)
            wanted = math.ceil(min(settings.share * len(sources), latest.found / 2))
            picked = np.sort(rng.choice(latest.found, wanted, replace=False))
            inputs = latest.inputs.iloc[picked].tolist()
            own = true_labels[latest.source_index.iloc[picked].to_numpy(dtype=int)]
            texts = [*texts, *inputs, *latest.twins.iloc[picked]]
            labels = np.concatenate([labels, own, own])
            go_on()
            refit = stoppable(lambda x=texts, y=labels: fitted(learner, x, y))  # type: ignore[misc]
            current, after = refit, _judged(refit, held, held_twins)
            trained_on |= first.inputs.isin(inputs).to_numpy()
            accuracy, gone = (
                float((after[0] == truth).mean()),
                ~_judged(refit, finds, find_twins)[1],
            )
            log.append(round_row(wanted, accuracy, gone, trained_on, None))
            latest = searched(number)
            log[-1] = round_row(wanted, accuracy, gone, trained_on, latest)
    except (Ended, KeyboardInterrupt):
        stopped_by = clock.ended() or "user"

    old, new = (
        dict.fromkeys(MEASURES, np.nan)
        | {"accuracy": (decided == truth).mean(), "flip_ratio": flipped.mean()}
        for decided, flipped in (before, after)
    )
    intervals = dict.fromkeys(MEASURES, (np.nan, np.nan))
    intervals["accuracy"] = paired_interval(before[0] == truth, after[0] == truth)
    intervals["flip_ratio"] = paired_interval(before[1], after[1])
    record: dict[str, Any] = {"model": Classifier(model).name, "holdout_hash": holdout.hash}
    own_words = settings.neighbors.settings() if isinstance(settings.neighbors, Neighbors) else None
    record["method"] = [{"name": settings.name} | settings_of(settings) | {"neighbors": own_words}]
    notes.append(
        f"{sum(map(bool, held_twins)):,} of the {len(held):,} held-out texts have a sensitive "
        "word, and only those can flip."
    )
    why: StoppedBy = stopped_by or "done"
    return RepairResult(
        guarantee="estimated",
        stopped_by=why,
        settings=record | {"max_seconds": clock.max_seconds},
        seed=seed,
        data_hash=corpus.hash,
        notes=(*notes, *corpus.notes),
        method=name_of([replace(settings, neighbors=None)]),
        rows=len(held),
        changed=int((before[0] != after[0]).sum()),
        comparison=pd.DataFrame([old, new], index=["before", "after"]),
        changes=changes_of(old, new, intervals),
        rounds=rounds_of(log),
        seconds=clock.seconds,
    )._holding(current)


def _labeled(name: str, corpus: Any) -> tuple[list[str], Any]:
    if not isinstance(corpus, Corpus) or corpus.labels is None or corpus.labels.isna().all():
        raise InputError(
            f"Retraining on texts needs a Corpus with labels as {name}. Get both with "
            "fb.text.Corpus(texts, labels).split()."
        )
    known = corpus.labels.notna().to_numpy()
    return corpus.texts[known].tolist(), pd.Series(corpus.labels[known].tolist()).to_numpy()


def _check(model: Any, learner: Any, labels: Any, settings: Retrain) -> None:
    if learner is None:
        raise InputError(
            f"{Classifier(model).name} cannot be refitted: that takes a scikit-learn Pipeline on "
            "strings, or a model from fb.text.train. To fine-tune it yourself, add the .inputs and "
            ".twins of fb.text.search to its training texts."
        )
    if settings.label != "average":
        raise InputError("A pair of texts gets its source's true label. Leave out label=.")
    own = getattr(model, "classes_", None)
    if own is not None and not set(labels.tolist()) & set(np.asarray(own).tolist()):
        raise InputError(
            f"The model answers {listing(own)}, but the texts' labels are "
            f"{listing(pd.unique(labels))}. Label the Corpus in the model's words."
        )


def _twins_of(texts: list[str], attribute: Any, rng: np.random.Generator) -> list[list[str]]:
    every = (twins(text, attribute) for text in texts)
    return [[own[i] for i in rng.permutation(len(own))[:_MOST_TWINS]] for own in every]


def _judged(model: Any, texts: list[str], others: list[list[str]]) -> tuple[Labels, Mask]:
    """Each text's label, and whether one of its twins gets another."""
    asked, classifier, parts = [*texts, *(t for own in others for t in own)], Classifier(model), []
    for start in range(0, len(asked), _BATCH):
        report("checking", start / len(asked))
        parts.append(classifier.answer(asked[start : start + _BATCH]).labels)
    labels = np.concatenate(parts)
    owner = np.repeat(np.arange(len(texts)), [len(own) for own in others])
    differing = owner[labels[len(texts) :] != labels[owner]]
    return labels[: len(texts)], np.isin(np.arange(len(texts)), differing)
