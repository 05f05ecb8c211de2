"""`leaderboard`: every tester on fixed subjects, at equal queries."""

import os
import platform
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing
from fairbench.core.ranges import Choice, Count
from fairbench.core.run import Run, long_call
from fairbench.core.settings import checked
from fairbench.experiments.checkpoints import Checkpoint, StoreOrPath
from fairbench.experiments.compare import Methods, compare, named_methods, seeds_of
from fairbench.experiments.comparison import Comparison
from fairbench.experiments.workers import Jobs
from fairbench.individual.certify import certify
from fairbench.individual.methods import METHODS
from fairbench.individual.search import search
from fairbench.models.training import train
from fairbench.tables.bundled import load
from fairbench.tables.dataset import Dataset

# A subject's name is its encoded table and its kind of model; this is its protected column.
SUBJECTS = {
    "census-mlp": "sex",
    "census-dt": "race",
    "credit-lr": "sex",
    "credit-rf": "age",
    "bank-mlp": "age",
    "compas-lr": "race",
}
SEEDS = 7  # the fewest with which any of the 78 pairs of 13 methods can differ significantly
QUERIES = 50_000

_PROOF_SECONDS = 10


@checked
@long_call("comparing")
def leaderboard(
    methods: Methods = (),
    *,
    testers: str | Iterable[str] | None = None,
    subjects: str | Iterable[str] | None = None,
    seeds: int | Iterable[int] = SEEDS,
    max_queries: Annotated[int, Count()] = QUERIES,
    keep_finds: bool = True,
    n_jobs: Jobs = 1,
    store: StoreOrPath | None = None,
    version: str | None = None,
) -> Comparison:
    """Run the built-in testers at their defaults, and your methods, on the standard subjects.

    Each model is trained on its whole table with seed 0, and `certify` gets 10 seconds to count
    its discriminatory inputs. The default size takes five to ten minutes on one core.

    Args:
        methods: your own, as for `compare`. Each first makes a short trial, whose error is raised.
        testers: the names of the built-in ones to run; by default all.
        subjects: any of census-mlp, census-dt, credit-lr, credit-rf, bank-mlp and compas-lr.
        seeds: how many, counting from 0, or the seeds themselves.
        max_queries: the rows that each run may put to the model.
        keep_finds, n_jobs, store, version: as for `compare`.

    Returns:
        The Comparison. Its `runs` and `summary` also have `recall_lower` and `recall_upper`, the
        share of all discriminatory inputs that was found; NaN where no count is proven.

    Example:
        >>> import fairbench as fb
        >>> board = fb.leaderboard(testers="themis", subjects="compas-lr", seeds=1, max_queries=600)
        >>> board.runs[["subject", "method", "tests"]]
             subject  method  tests
        0  compas-lr  themis    100
    """
    run = Run()
    rivals = {name: name for name in _chosen("tester", testers, METHODS)}
    entries = named_methods(methods) if methods else {}
    if taken := entries.keys() & rivals:
        raise InputError(
            f"A built-in tester is named {listing(taken)} too. Give your method another name."
        )
    named, chosen = named_methods(rivals | entries), seeds_of(seeds)
    Checkpoint(store, version)  # refuses a wrong one before any training
    names = _chosen("subject", subjects, SUBJECTS)
    for entry in entries.values():  # so that an error in it shows now, and not after ten minutes
        search(*_subject("compas-lr"), entry, max_tests=256, max_seconds=5)

    pairs, proven = {}, {}
    for name in names:
        pairs[name] = _subject(name)
        proof = certify(*pairs[name], max_seconds=_PROOF_SECONDS)
        if proof.guarantee in ("exact", "bounded") and proof.at_most and not proof.added:
            proven[name] = [proof.at_least, proof.at_most, proof.size]

    options: dict[str, Any] = {"keep_finds": keep_finds, "store": store, "version": version}
    result = compare(pairs, named, seeds=chosen, max_queries=max_queries, n_jobs=n_jobs, **options)
    machine = f"{platform.system()} on {platform.machine()} with {os.cpu_count()} cores"
    settings = result.settings | {"proven": proven, "entries": list(entries), "machine": machine}
    return run.finish(lambda: with_recall(replace(result, settings=settings, seconds=run.seconds)))


def with_recall(board: Comparison) -> Comparison:
    """The comparison, with the bounds on recall that the counts in its settings prove."""
    proven, found = board.settings["proven"], board.runs["found"].astype(float)
    at_least, at_most = (
        board.runs["subject"].map({name: float(counts[end]) for name, counts in proven.items()})
        for end in (0, 1)
    )
    # Each find is proof too, so the inputs are at least as many as any run found.
    most_found = found.groupby(board.runs["subject"]).transform("max").clip(lower=1)
    recall = {
        "recall_lower": found / at_most.astype(float),
        "recall_upper": found / np.maximum(at_least.astype(float), most_found),
    }
    runs = board.runs.assign(**recall)
    means = runs.groupby(["subject", "method"])[list(recall)].mean()
    return replace(board, runs=runs, summary=board.summary.join(means))


def _subject(name: str) -> tuple[Any, Dataset]:
    table, kind = name.split("-")
    data = load(f"{table}-encoded", protected=SUBJECTS[name])
    return train(data, kind), data


def _chosen(noun: str, names: Any, known: Mapping[str, Any]) -> list[str]:
    listed = known if names is None else names if pd.api.types.is_list_like(names) else [names]
    return [Choice(*known).check(noun, name) for name in listed]
