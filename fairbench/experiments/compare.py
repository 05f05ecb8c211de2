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
from fairbench.core.errors import InputError, show
from fairbench.core.messages import bare
from fairbench.core.ranges import Choice, Count
from fairbench.core.run import Run, Stopped, long_call
from fairbench.core.settings import checked, settings_of
from fairbench.experiments import statistics
from fairbench.experiments.cells import EndedCells, run_cells
from fairbench.experiments.checkpoints import Checkpoint, StoreOrPath, announce
from fairbench.experiments.comparison import MEASURES, TESTED, Comparison, limit_of
from fairbench.experiments.grid import Cell
from fairbench.experiments.workers import Jobs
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


@checked
@long_call("comparing")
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
    n_jobs: Jobs = 1,
    store: StoreOrPath | None = None,
    version: str | None = None,
) -> Comparison:
    """Run each search method with each seed, on the same budget.

    Args:
        model: the model under test, as for `search`.
        data: the table, whose columns span the inputs.
        methods: names, settings objects or functions of `(oracle, rng)`; a dict names them.
        seeds: how many, counting from 0, or the seeds themselves.
        max_tests: the inputs that each run may test. Give one of the three limits.
        max_queries: the rows that each run may put to the model.
        max_seconds: the time that each run may take.
        baseline: test each method against this one alone, instead of all pairs.
        n_jobs: processes; -1 for one per core.
        store: a Store or its path, from which an interrupted comparison resumes, as for `sweep`.
        version: a name under which runs stay in the store, for later comparisons to reuse.

    Returns:
        A Comparison, with each run's counts, their means, and tests of the differences.

    Example:
        >>> import fairbench as fb
        >>> def lender(rows):
        ...     return rows["age"] + 5 * (rows["sex"] == "male") > 30
        >>> data = fb.Dataset(fb.load("german").frame[["sex", "age", "month"]], protected="sex")
        >>> fb.compare(lender, data, ["themis", "frontier"], seeds=2, max_tests=50).summary["tests"]
        method
        themis      50.0
        frontier    50.0
        Name: tests, dtype: float64
    """
    run = Run()
    named, chosen = _named(methods), _seeds(seeds)
    budget = Budget.of(max_tests, max_queries, max_seconds)
    if baseline is not None:
        Choice(*named, noun="method").check("baseline", baseline)
    # One test refuses a model or a budget that no method could work with.
    probe = search(model, data, "themis", max_tests=1, max_queries=budget.max_queries)
    notes = list(_doubts(model, data))

    def on_reuse(text: str) -> None:
        announce(text)
        notes.append(text)

    # Seed by seed, so that a stop, or a machine that slows down, touches all methods alike.
    plan = [(name, seed) for seed in chosen for name in named]
    cells = [{"method": named[name], "seed": seed} for name, seed in plan]
    one_search = functools.partial(_search, model, data, budget)
    checkpoint, ended = Checkpoint(store, version, on_reuse), EndedCells()
    if probe.stopped_by != "user":
        ended = run_cells(one_search, cells, checkpoint, n_jobs=n_jobs, stage="comparing")

    def gathered() -> Comparison:
        rows, curves, failures = [], [], []
        for number in sorted(ended.outcomes, key=lambda n: (n % len(named), n)):
            outcome, (name, seed) = ended.outcomes[number], plan[number]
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
            stopped_by="done" if len(ended.outcomes) == len(plan) else "user",
            settings=settings,
            data_hash=probe.data_hash,
            notes=tuple(notes),
            caveat=probe.caveat,
            runs=runs,
            summary=_summary(runs, failed, list(named), limit_of(settings)),
            statistics=_statistics(runs, baseline),
            history=history.reindex(columns=["method", "seed", *Counts._fields]),
            failures=failed,
            seconds=run.seconds,
        )

    return run.finish(gathered)


def _doubts(model: Any, data: Dataset) -> tuple[str, ...]:
    """Notes on the table and the model. It refuses a random model, outside any run's budget."""
    adapted = Model(model, data)
    check_steady(adapted, data)
    return (*data.notes, *adapted.notes)


def _search(model: Any, data: Dataset, budget: Budget, cell: Cell) -> dict[str, Any]:
    kind = type(cell["method"])
    if kind.__module__.startswith("fairbench.") and kind not in _warm:
        # A method's first run loads libraries, such as torch, on the search's clock.
        with suppress(InputError):
            search(model, data, cell["method"], max_tests=256, max_seconds=0.2)
        _warm.add(kind)
    result = search(model, data, **cell, **vars(budget))
    if result.stopped_by == "user":
        raise Stopped
    spread = 1000 * result.regions / result.queries if result.queries else np.nan
    row = {name: getattr(result, name) for name in [*_RUNS[2:], "history"] if hasattr(result, name)}
    return row | {"regions_per_1000_queries": spread}


def _seeds(seeds: Any) -> list[int]:
    if isinstance(seeds, str) or not np.iterable(seeds):
        return list(range(Count(1, MOST_SEEDS).check("seeds", seeds)))
    listed = list(itertools.islice(seeds, MOST_SEEDS + 1))
    for seed in listed:
        Count(0).check("seed", seed)
    if not 1 <= len(set(listed)) == len(listed) <= MOST_SEEDS:
        raise InputError(
            bare("seeds"), f" must list from 1 to {MOST_SEEDS:,} seeds, each of them once."
        )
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
    apart = [f"{k}={v}" for k, v in spelled(method).items() if any(o.get(k) != v for o in others)]
    label = f"{_kind(method)}({', '.join(apart)})"
    return label if apart and len(label) <= 40 else _kind(method)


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
