"""`compare`: search methods at one budget, over several seeds and subjects."""

import functools
import inspect
import itertools
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from fairbench.core.budget import Budget
from fairbench.core.errors import InputError, show
from fairbench.core.messages import Message, Parameter, bare
from fairbench.core.ranges import Choice, Count, Tolerance
from fairbench.core.result import library_versions
from fairbench.core.run import Run, Stopped, limited, long_call
from fairbench.core.settings import checked, settings_of
from fairbench.experiments import fingerprints
from fairbench.experiments.cells import EndedCells, run_cells
from fairbench.experiments.checkpoints import Checkpoint, StoreOrPath, announce, depth_of_caller
from fairbench.experiments.comparison import Comparison, too_few_seeds
from fairbench.experiments.digests import digest
from fairbench.experiments.grid import Cell
from fairbench.experiments.kept_finds import packed, unpacked
from fairbench.experiments.measures import HIGHER, LOWER, MEASURES, REAL, tabulated
from fairbench.experiments.statistics import seeds_needed
from fairbench.experiments.workers import Jobs, attempt
from fairbench.individual.confirming import check_steady
from fairbench.individual.engine import Method, method_name
from fairbench.individual.ledger import Counts
from fairbench.individual.methods import resolve
from fairbench.individual.search import search
from fairbench.individual.search_result import SearchResult, with_table
from fairbench.models.adapter import Model, table_for
from fairbench.tables.dataset import Dataset, check_dataset

MOST_SEEDS = 1000

Methods = Iterable[str | Method] | Mapping[str, str | Method]
OwnMeasure = Callable[[SearchResult, Any, Dataset], float]

_KEYS = ["subject", "method", "seed"]
_COLUMNS = [*MEASURES, *REAL, "proposals", "refound", "stopped_by", "exhaustive"]
_TAKEN = {*_KEYS, *_COLUMNS, "runs", "ended_early", "failed", "history", "kept"}
_warm: set[type] = set()


@dataclass(frozen=True)
class _Subject:
    model: Any
    data: Dataset
    tolerance: float | None

    def __deepcopy__(self, memo: Any) -> Self:
        """A search changes nothing in it, so a cell needs no copy."""
        return self

    def search(self, method: str | Method, **options: Any) -> SearchResult:
        return search(self.model, self.data, method, tolerance=self.tolerance, **options)

    def adapted(self) -> Model:
        table = table_for(self.model, self.data)
        return Model(self.model, table, as_scores=self.tolerance is not None)

    def fingerprint(self) -> tuple[str, ...]:
        """What a change of the model changes. One whose queries are limited is not asked."""
        with limited():
            model = self.adapted()
            asked = model.max_queries is None and not model.random
            answers = fingerprints.of_answers(model, self.data) if asked else ""
        code = fingerprints.of_code((self.model, model.model))  # also inside a `Model`
        return answers, code, library_versions()["fairbench-workbench"]


@checked
@long_call("comparing")
def compare(
    model: Any,
    data: Dataset | Methods | None = None,
    methods: Methods | None = None,
    *,
    seeds: int | Iterable[int] = 5,
    max_tests: int | None = None,
    max_queries: int | None = None,
    max_seconds: float | None = None,
    tolerance: Tolerance = None,
    baseline: str | None = None,
    measures: Mapping[str, OwnMeasure] | None = None,
    lower_is_better: str | Iterable[str] = (),
    keep_finds: bool = True,
    n_jobs: Jobs = 1,
    store: StoreOrPath | None = None,
    version: str | None = None,
) -> Comparison:
    """Run each search method with each seed, on the same budget.

    It warns at once if the seeds are too few for any difference to be significant.

    Args:
        model: the model under test, as for `search`. Or several subjects, as a dict of names to
            `(model, data)`; the methods then come next.
        data: the table, whose columns span the inputs.
        methods: names, settings objects or functions of `(oracle, rng)`; a dict names them.
            Otherwise two of a kind are named by the settings in which they differ.
        seeds: how many, counting from 0, or the seeds themselves; up to 1,000.
        max_tests: the inputs that each run may test. Without any limit, the budget is that of
            `search`. Of several, the first in this order is the one compared at, and a run that
            meets another has ended early.
        max_queries: the rows that each run may put to the model. A model with a limit of its own
            needs it.
        max_seconds: the time that each run may take.
        tolerance: compare scores in place of labels, as in `search`, on every subject.
        baseline: test each method against this one alone, instead of all pairs.
        measures: your own, by name: functions of `(result, model, data)` that return a number for
            a run's `SearchResult`. They are computed here, after the runs, so stored runs serve.
            One that raises leaves a missing value, with a warning.
        lower_is_better: the names of those `measures` in which the lowest value wins.
        keep_finds: whether the result, and the store, hold each run's finds. They take about a
            byte for each column, and some are people's rows.
        n_jobs: processes; -1 for one per core.
        store: a Store or its path, from which an interrupted comparison resumes, as for `sweep`.
        version: a name under which runs stay in the store, for later comparisons to reuse.
            A run is computed anew if its subject, method, budget or fairbench's version differs.

    Returns:
        A Comparison, with each run's counts, their means and ranks, and tests of the differences.

    Example:
        >>> import fairbench as fb
        >>> def lender(rows):
        ...     return rows["age"] + 5 * (rows["sex"] == "male") > 30
        >>> data = fb.Dataset(fb.load("german").frame[["sex", "age", "month"]], protected="sex")
        >>> fb.compare(lender, data, ["themis", "frontier"], seeds=4, max_tests=50).summary["tests"]
        method
        themis      50.0
        frontier    50.0
        Name: tests, dtype: float64
    """
    run, several = Run(), isinstance(model, Mapping)
    given, methods = _subjects(model, data, methods)
    subjects = {name: _Subject(pair[0], pair[1], tolerance) for name, pair in given.items()}
    named, chosen = named_methods(methods), seeds_of(seeds)
    budget = Budget.of(max_tests, max_queries, max_seconds)
    if baseline is not None:
        Choice(*named, noun="method").check("baseline", baseline)
    better = _directions(measures or {}, lower_is_better, keep_finds)
    notes: list[str] = []
    probes = {name: _probe(name, subject, budget, notes) for name, subject in subjects.items()}

    def on_reuse(text: str) -> None:
        announce(text)
        notes.append(text)

    checkpoint, ended = Checkpoint(store, version, on_reuse, "comparison"), EndedCells()
    pairs = len(named) * (len(named) - 1) // 2 if baseline is None else len(named) - 1
    if pairs and len(chosen) < seeds_needed(pairs):
        warnings.warn(too_few_seeds(pairs), stacklevel=depth_of_caller())

    # Seed by seed, so that a stop, or a machine that slows down, touches all methods alike.
    places = list(itertools.product(subjects, named, chosen))
    plan = [(s, m, seed) for seed in chosen for s in subjects for m in named]
    cells = [{"subject": subjects[s], "method": named[m], "seed": seed} for s, m, seed in plan]
    if all(probe.stopped_by != "user" for probe in probes.values()):
        with run.until_stopped():
            if store is not None:
                models = {name: subject.fingerprint() for name, subject in subjects.items()}
                codes = {name: fingerprints.of_code(method) for name, method in named.items()}
                for cell, (subject, method, _) in zip(cells, plan, strict=True):
                    cell |= {"model": models[subject], "code": codes[method]}
            one_search = functools.partial(_search, budget, keep_finds)
            ended = run_cells(one_search, cells, checkpoint, n_jobs=n_jobs, stage="comparing")
    arrived = {plan[number]: outcome for number, outcome in ended.outcomes.items()}
    outcomes = {place: arrived[place] for place in places if place in arrived}
    rows = {place: outcome.value for place, outcome in outcomes.items() if outcome.error is None}
    if measures:
        with run.until_stopped():
            _add_measures(rows, subjects, measures, notes)

    def table(rows: Iterable[Any], columns: list[str]) -> pd.DataFrame:
        return pd.DataFrame(rows, columns=[*_KEYS, *columns]).iloc[:, 0 if several else 1 :]

    def gathered() -> Comparison:
        columns = [*_COLUMNS, *better]
        runs = table(
            [(*at, *(r.get(c, np.nan) for c in columns)) for at, r in rows.items()], columns
        )
        failed = table([(*at, o.error) for at, o in outcomes.items() if o.error], ["error"])
        curves = {at: row["history"][list(Counts._fields)] for at, row in rows.items()}
        history = pd.concat(curves, names=_KEYS).reset_index(_KEYS) if curves else []
        about = {n: {"method": _kind(m), "settings": settings_of(m)} for n, m in named.items()}
        settings: dict[str, Any] = vars(budget) | {
            "methods": about,
            "seeds": chosen,
            "baseline": baseline,
        }
        settings |= {"n_jobs": n_jobs, "measures": better}
        each = {name: _about(probe, budget) for name, probe in probes.items()}
        whole: dict[str, Any] = each.get("") or {
            "data_hash": digest([p.data_hash for p in probes.values()])
        }
        settings = settings | {"subjects": each} if several else whole["settings"] | settings
        whole["settings"] = settings
        return Comparison(
            guarantee="none",
            stopped_by="done" if len(outcomes) == len(plan) and not run.stopped_by else "user",
            **whole,
            notes=tuple(notes),
            runs=runs,
            **tabulated(runs, failed, settings),
            history=table(history, list(Counts._fields)).reset_index(drop=True),
            failures=failed,
            kept={at: row["kept"] for at, row in rows.items() if keep_finds},
            seconds=run.seconds,
        )

    return run.finish(gathered)


def _subjects(model: Any, data: Any, methods: Any) -> tuple[Mapping[str, Any], Any]:
    """Each model and table by name, which for a lone model is empty, and the methods."""
    if not isinstance(model, Mapping):
        return {"": (model, data)}, methods
    if isinstance(data, Dataset) or not model or (data is not None and methods is not None):
        raise InputError(
            "Pass each subject with its own table, and then the methods, as in "
            "compare({'census': (model, data)}, ['themis', 'frontier'])."
        )
    for name, pair in model.items():
        if not (isinstance(name, str) and name):
            raise InputError(f"A subject's name must be text, not {show(name)}.")
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[1], Dataset)):
            raise InputError(f"The subject {show(name)} must be a model and then its Dataset.")
    return model, data if methods is None else methods


def _probe(name: str, subject: _Subject, budget: Budget, notes: list[str]) -> SearchResult:
    """Before any run, refuse a model or a budget that no method could work with. Add to `notes`."""
    data = subject.data
    try:
        check_dataset(data)
        with limited():  # or a model's limit would hold for all runs together, and starve the last
            adapted = subject.adapted()
            if adapted.max_queries is None:
                check_steady(adapted, data)
            elif budget.stated_queries is None:
                raise InputError(
                    f"The model allows a call {adapted.max_queries:,} queries, and a comparison "
                    "makes many. Say how many each run may have, with ",
                    Parameter("max_queries"),
                    ".",
                )
        probe = subject.search("themis", max_tests=1, max_queries=budget.max_queries)
    except InputError as error:
        if name:
            raise InputError(f"Subject {show(name)}: ", error.message) from error
        raise
    found = (*data.notes, *adapted.notes)
    notes += [Message(f"{name}: ", n) for n in (probe.caveat, *found) if n] if name else found
    return probe


def _about(probe: SearchResult, budget: Budget) -> dict[str, Any]:
    """The fields of a Comparison that describe its subject."""
    settings = {k: v for k, v in probe.settings.items() if k not in ("method", *vars(budget))}
    return {"settings": settings, "data_hash": probe.data_hash, "caveat": probe.caveat}


def _search(budget: Budget, keep_finds: bool, cell: Cell) -> dict[str, Any]:
    subject, method = cell["subject"], cell["method"]
    if is_built_in(method) and type(method) not in _warm:
        # A method's first run loads libraries, such as torch, on the search's clock.
        with suppress(InputError):
            subject.search(method, max_tests=256, max_queries=budget.max_queries, max_seconds=0.2)
            _warm.add(type(method))
    start = time.process_time()
    result = subject.search(method, seed=cell["seed"], **vars(budget))
    row = {"cpu_seconds": time.process_time() - start, "history": result.history}
    if result.stopped_by == "user":
        raise Stopped
    spread = 1000 * result.regions / result.queries if result.queries else np.nan
    row |= {"regions_per_1000_queries": spread} | vars(result.naturalness)
    row |= {name: getattr(result, name) for name in _COLUMNS if name not in row}
    return row | {"kept": packed(result) if keep_finds else None}


def _directions(measures: Any, lower_is_better: Any, keep_finds: bool) -> dict[str, int]:
    """Whether each of the user's measures is better when it is HIGHER or LOWER."""
    usage = " must be a dict of names to functions of (result, model, data)"
    if not isinstance(measures, Mapping):
        raise InputError(bare("measures"), f"{usage}, not a {type(measures).__name__}.")
    for name, measure in measures.items():
        if not isinstance(name, str) or name in _TAKEN or name.endswith("_std"):
            raise InputError(f"A measure cannot be named {show(name)}. Choose another text.")
        try:
            inspect.signature(measure).bind("result", "model", "data")
        except (TypeError, ValueError):
            raise InputError(bare("measures"), f"{usage}, and {show(name)} is not.") from None
    if measures and not keep_finds:
        remedy = Parameter("keep_finds", "True")
        raise InputError("Your measures are computed from the finds. Pass ", remedy, ".")
    several = np.iterable(lower_is_better) and not isinstance(lower_is_better, str)
    known = Choice(*measures, noun="measure of your own")
    lower = [known.check("", name) for name in (lower_is_better if several else [lower_is_better])]
    return {name: LOWER if name in lower else HIGHER for name in measures}


def _add_measures(
    rows: Mapping[tuple[str, str, int], dict[str, Any]],
    subjects: Mapping[str, _Subject],
    measures: Mapping[str, OwnMeasure],
    notes: list[str],
) -> None:
    """A measure that fails costs no run. Its value is missing there, and a note says why."""

    def value(measure: OwnMeasure, kept: dict[str, Any], subject: _Subject) -> float:
        result = with_table(unpacked(kept), subject.data)  # its own, since a measure may edit it
        return float(measure(result, subject.model, subject.data))

    for name, measure in measures.items():
        errors = []
        for (subject, _, _), row in rows.items():
            outcome = attempt(functools.partial(value, measure, row["kept"], subjects[subject]))
            row[name] = np.nan if outcome.error else outcome.value
            errors += [outcome.error] if outcome.error else []
        if errors:
            notes.append(
                f"The measure {show(name)} failed on {len(errors):,} of {len(rows):,} runs, which "
                f"its mean leaves out. {errors[0]}"
            )
            warnings.warn(notes[-1], stacklevel=depth_of_caller())


def seeds_of(seeds: Any) -> list[int]:
    """The seeds that a number or a list stands for."""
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


def is_built_in(method: Method) -> bool:
    """Whether a method is the settings object of one of fairbench's testers."""
    return type(method).__module__.startswith("fairbench.")


def _kind(method: Method) -> str:
    return method_name(method.func if isinstance(method, functools.partial) else method)


def named_methods(methods: Any) -> dict[str, Method]:
    """Each method under a name of its own. Two of a kind are told apart by their settings."""
    if isinstance(methods, Mapping):
        if wrong := [name for name in methods if not isinstance(name, str)]:
            raise InputError(f"A method's name must be text, not {show(wrong[0])}.")
        named = {name: resolve(method) for name, method in methods.items()}
    else:
        if isinstance(methods, str) or not np.iterable(methods):
            methods = [methods] if methods else []
        chosen = [resolve(method) for method in methods]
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
