"""`compare`: search methods at one budget, over several seeds."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.budget import Budget
from fairbench.core.errors import InputError, check_choice, check_count, show
from fairbench.core.interrupts import despite_interrupt
from fairbench.core.run import Run
from fairbench.core.settings import settings_of
from fairbench.experiments import statistics
from fairbench.experiments.cells import StoreOrPath, run_cells
from fairbench.experiments.comparison import MEASURES, TESTED, Comparison, limit_of
from fairbench.experiments.workers import Cell
from fairbench.individual.confirming import check_steady
from fairbench.individual.engine import Method, method_name
from fairbench.individual.ledger import Counts
from fairbench.individual.methods import resolve
from fairbench.individual.search import search
from fairbench.models.adapter import Model
from fairbench.tables.dataset import Dataset

MOST_SEEDS = 1000

_RUNS = ["method", "seed", *MEASURES, "proposals", "refound", "stopped_by", "exhaustive"]
_warm: set[type] = set()


def compare(
    model: Any,
    data: Dataset,
    methods: Iterable[str | Method] | Mapping[str, str | Method],
    *,
    seeds: int | Iterable[int] = 5,
    max_tests: int | None = None,
    max_queries: int | None = None,
    max_seconds: float | None = None,
    baseline: str | None = None,
    n_jobs: int = 1,
    store: StoreOrPath | None = None,
) -> Comparison:
    """Run each search method with each seed, on the same budget.

    Args:
        methods: names, settings objects or functions of `(oracle, rng)`; a dict names them.
        seeds: how many, counting from 0, or the seeds themselves.
        max_tests, max_queries, max_seconds: the budget of every run, as for `search`. Give one.
        baseline: test each method against this one alone, instead of all pairs.
        n_jobs, store: as for `sweep`.
    """
    clock = Run()
    named, chosen = _named(methods), _seeds(seeds)
    budget = Budget.of(max_tests, max_queries, max_seconds)
    if baseline is not None:
        check_choice("method", baseline, named)
    # One test refuses a model or a budget that no method could work with.
    probe = search(model, data, "themis", max_tests=1, max_queries=budget.max_queries)
    doubts = _doubts(model, data)

    # Seed by seed, so that a stop, or a machine that slows down, touches all methods alike.
    plan = [(name, seed) for seed in chosen for name in named]
    cells = [{"method": named[name], "seed": seed} for name, seed in plan]
    run = functools.partial(_run, model, data, budget)
    cells = [] if probe.stopped_by == "user" else cells
    outcomes = run_cells(run, cells, n_jobs=n_jobs, store=store, stage="comparing")

    def gathered() -> Comparison:
        rows, curves, failures = [], [], []
        for number in sorted(outcomes.ended, key=lambda n: (n % len(named), n)):
            outcome, (name, seed) = outcomes.ended[number], plan[number]
            if outcome.error is None:
                rows.append({"method": name, "seed": seed} | outcome.value)
                curves.append(outcome.value["history"].assign(method=name, seed=seed))
            else:
                failures.append((name, seed, outcome.error))
        runs = pd.DataFrame(rows, columns=_RUNS)
        failed = pd.DataFrame(failures, columns=["method", "seed", "error"])
        history = pd.concat(curves, ignore_index=True) if curves else pd.DataFrame()
        about = {n: {"method": _kind(m), "settings": settings_of(m)} for n, m in named.items()}
        settings = {k: v for k, v in probe.settings.items() if k != "method"} | vars(budget)
        settings |= {"methods": about, "seeds": chosen, "baseline": baseline, "n_jobs": n_jobs}
        return Comparison(
            guarantee="none",
            stopped_by="done" if len(outcomes.ended) == len(plan) else "user",
            settings=settings,
            data_hash=probe.data_hash,
            notes=doubts,
            caveat=probe.caveat,
            runs=runs,
            summary=_summary(runs, failed, list(named), limit_of(settings)),
            statistics=_statistics(runs, baseline),
            history=history.reindex(columns=["method", "seed", *Counts._fields]),
            failures=failed,
            seconds=clock.seconds,
        )

    return despite_interrupt(gathered)[0]


def _doubts(model: Any, data: Dataset) -> tuple[str, ...]:
    """The comparison's notes. A run may have no queries left to expose a random model; this has."""
    adapted = Model(model, data)
    check_steady(adapted, data)
    return (*data.notes, *adapted.notes)


def _run(model: Any, data: Dataset, budget: Budget, cell: Cell) -> dict[str, Any]:
    kind = type(cell["method"])
    if kind.__module__.startswith("fairbench.") and kind not in _warm:
        # A method's first run loads libraries, such as torch, on the search's clock.
        with suppress(InputError):
            search(model, data, cell["method"], max_tests=256, max_seconds=0.2)
        _warm.add(kind)
    result = search(model, data, **cell, **vars(budget))
    if result.stopped_by == "user":
        raise KeyboardInterrupt
    spread = 1000 * result.regions / result.queries if result.queries else np.nan
    row = {name: getattr(result, name) for name in [*_RUNS[2:], "history"] if hasattr(result, name)}
    return row | {"regions_per_1000_queries": spread}


def _seeds(seeds: Any) -> list[int]:
    if isinstance(seeds, str) or not np.iterable(seeds):
        check_count("seeds", seeds, 1, MOST_SEEDS)
        return list(range(int(seeds)))
    listed = list(itertools.islice(seeds, MOST_SEEDS + 1))
    for seed in listed:
        check_count("A seed", seed, 0)
    if not 1 <= len(set(listed)) == len(listed) <= MOST_SEEDS:
        raise InputError(f"seeds must list from 1 to {MOST_SEEDS:,} seeds, each of them once.")
    return [int(seed) for seed in listed]


def _kind(method: Method) -> str:
    return method_name(method.func if isinstance(method, functools.partial) else method)


def _named(methods: Any) -> dict[str, Method]:
    """Each method under a name of its own. Two of a kind are told apart by their settings."""
    if isinstance(methods, Mapping):
        if wrong := [name for name in methods if not isinstance(name, str)]:
            raise InputError(f"A method's name must be text, not {show(wrong[0])}.")
        named = {name: resolve(method) for name, method in methods.items()}
    else:
        several = np.iterable(methods) and not isinstance(methods, str)
        chosen = [resolve(method) for method in (methods if several else [methods])]
        named, seen = {}, Counter[str]()
        for method in chosen:
            name = base = _label(method, [m for m in chosen if _kind(m) == _kind(method)])
            while name in named:
                seen[base] += 1
                name = f"{base} {seen[base] + 1}"
            named[name] = method
    if not named:
        raise InputError("There are no methods to compare. Pass a list, as in ['themis', 'dqn'].")
    return named


def _label(method: Method, alike: list[Method]) -> str:
    def spelled(one: Method) -> dict[str, str]:
        values = one.keywords if isinstance(one, functools.partial) else settings_of(one)
        return {name: show(value) for name, value in values.items()}

    others = [spelled(other) for other in alike]
    own = [f"{k}={v}" for k, v in spelled(method).items() if any(o.get(k) != v for o in others)]
    label = f"{_kind(method)}({', '.join(own)})"
    return label if own and len(label) <= 40 else _kind(method)


def _summary(
    runs: pd.DataFrame, failed: pd.DataFrame, names: list[str], limit: str
) -> pd.DataFrame:
    index = pd.Index(names, name="method")

    def count(rows: pd.DataFrame) -> pd.Series:
        return rows["method"].value_counts().reindex(index, fill_value=0)

    grouped = runs[list(MEASURES)].astype(float).groupby(runs["method"])
    columns = {"runs": count(runs)}
    for measure in MEASURES:
        columns[measure] = grouped[measure].mean().reindex(index)
        columns[f"{measure}_std"] = grouped[measure].std().reindex(index)
    early = runs[runs["stopped_by"] != limit]
    return pd.DataFrame(columns | {"ended_early": count(early), "failed": count(failed)})


def _statistics(runs: pd.DataFrame, baseline: str | None) -> pd.DataFrame:
    rows = []
    for measure in TESTED:
        defined = runs.dropna(subset=measure).groupby("method", sort=False)[measure]
        values = {name: column.to_numpy(dtype=float) for name, column in defined}
        pairs = list(itertools.combinations(values, 2))
        if baseline is not None:
            pairs = [(name, baseline) for name in values if name != baseline and baseline in values]
        p_values = [statistics.mann_whitney(values[a], values[b]) for a, b in pairs]
        for (a, b), p, adjusted in zip(pairs, p_values, statistics.holm(p_values), strict=True):
            a12 = statistics.a12(values[a], values[b])
            significant = bool(adjusted <= statistics.ALPHA)
            rows.append((measure, a, b, a12, statistics.effect(a12), p, adjusted, significant))
    names = ["measure", "method", "other", "a12", "effect", "p", "p_holm", "significant"]
    return pd.DataFrame(rows, columns=names).astype({"significant": bool})
