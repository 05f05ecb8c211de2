"""`run_expga`: train a model, choose seeds by LIME, and breed them."""

import math
import os
import warnings
from typing import Annotated, Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing, show
from fairbench.core.messages import Parameter, bare
from fairbench.core.ranges import Choice, Count, Seconds, Share
from fairbench.core.run import Run, long_call
from fairbench.core.settings import checked
from fairbench.experiments.expga_interface.data import DiscriminationData
from fairbench.experiments.expga_interface.pairs import CASE_COLUMNS, METRICS, PairDomain, PairLog
from fairbench.experiments.expga_interface.training import train_in_time
from fairbench.experiments.expga_result import ExpGARun
from fairbench.experiments.store import Store
from fairbench.experiments.store.writer import Document
from fairbench.individual.lime import Floats, Lime, ranks
from fairbench.individual.methods.expga import cross, mutate, select
from fairbench.individual.oracle import Oracle
from fairbench.models.adapter import Model
from fairbench.models.training import KINDS
from fairbench.tables.columns import Codes
from fairbench.tables.dataset import Dataset, roles_of

_HELD_OUT = 0.2
_LIME_SAMPLES = 1000
_SEEDS_PER_ATTRIBUTE = 100
_RANDOM_SEEDS = 10  # rows that serve when no candidate passes
_SEEDING_SHARE = 0.5  # of the time that is left after training
_CALLER = 5  # frames from a helper up to the caller of `run_expga`, past its two decorators


@long_call("training")
@checked
def run_expga(
    data: DiscriminationData | Dataset,
    threshold_rank: Share,
    max_global: Annotated[int, Count(0)],
    max_local: Annotated[int, Count(0)],
    model_type: Annotated[str, Choice(*KINDS)] = "rf",
    cross_rate: Share = 0.9,
    mutation: Share = 0.1,
    max_runtime_seconds: Seconds = None,
    max_tsn: Annotated[int | None, Count()] = None,
    random_seed: Annotated[int, Count(0, 2**32 - 1)] = 100,
    one_attr_at_a_time: bool = False,
    db_path: str | os.PathLike[str] | None = None,
    analysis_id: str | None = None,
    use_gpu: bool = False,
    **model_kwargs: Any,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Train a model on 80% of a table, and search it with ExpGA. Counts are of ordered pairs.

    To search a model of your own, call `search(model, data, "expga")`.

    Args:
        data: the table, with labels to train on.
        threshold_rank: a candidate is a seed when its protected attribute is within this share of
            the columns, ranked by their weights in LIME's explanation.
        max_global: the most uniform candidates, split evenly among the protected attributes.
            An attribute needs no more once it has 100 seeds. If none passes, 10 rows serve.
        max_local: generations bred from the seeds. Only a new find is fit.
        model_type: rf, svm, lr, dt, gb or mlp, as in `train`.
        cross_rate: the chance that two parents swap a run of columns.
        mutation: the chance that an unprotected column is drawn afresh.
        max_runtime_seconds: a limit on the whole call. Training that would not fit is cut, with
            a warning.
        max_tsn: a limit on the pairs tested.
        random_seed: fixes the split, the model and the search.
        one_attr_at_a_time: vary protected attributes singly, rather than in all combinations.
        db_path, analysis_id: the `Store` that keeps the run, and the run's id there. The stored
            run has `res_df`, `metrics`, `queries`, and every pair as `tested`.
        use_gpu: train and run an mlp on the GPU. Where that cannot be, a warning says so.
        model_kwargs: settings of the classifier, such as n_estimators.

    Returns:
        The discriminatory pairs and the metrics.

        A pair has two rows, with the features and these columns. `indv_key` is the features,
        joined by a vertical bar, and `couple_key` the two keys, joined by a hyphen. `outcome` is
        the model's label, and `diff_outcome` the labels' absolute difference, or 1 if they are no
        numbers. `case_id` counts from 0. TSN, DSN, SUR and DSS stand on every row.

        The metrics are `TSN`, the distinct ordered pairs tested; `DSN`, those whose labels differ;
        `SUR`, DSN / TSN or 0; `total_time`, in seconds, with training and without storing; and
        `DSS`, total_time / DSN or infinity. `dsn_by_attr_value` has "total", which is DSN, and for
        each protected attribute the four over the pairs that differ in it, with their share of the
        time. A pair that differs in two attributes counts for both.

    Example:
        >>> import fairbench as fb
        >>> pairs, metrics = fb.run_expga(fb.load("german"), 1, 50, 9, "lr", max_tsn=100)
        >>> metrics["TSN"], len(pairs) == 2 * metrics["DSN"]
        (100, True)
    """
    run, table = Run(max_runtime_seconds), _table(data)
    store = _store(db_path, analysis_id)
    device, on_cpu = _device(model_type) if use_gpu else ("cpu", "")
    notes = _warned(on_cpu)
    for note in table.notes:  # a frame and a dict have no place for notes
        _warned(note)

    settings = {"seed": random_seed, "device": device} | model_kwargs
    training = table.split(_HELD_OUT, random_seed)[0]
    fitted, cut = train_in_time(training, model_type, settings, run)
    notes += _warned(cut and f"{cut} Raise max_runtime_seconds to test the whole model.")

    log, oracle = PairLog(table.space, run, max_tsn, None if store is None else Document), None
    with run.until_stopped():
        run.check()  # training leaves no model only if the run has ended
        domain = PairDomain(Model(fitted, table), log, singly=one_attr_at_a_time)
        oracle, rng = Oracle(domain, table, run), np.random.default_rng(random_seed)
        population = _seeds(oracle, run, threshold_rank, max_global, rng)
        fitness = _fitness(oracle, log, population)
        for _ in range(max_local):
            children = cross(population[select(fitness, rng)], table.space, cross_rate, rng)
            population = mutate(children, table.space, mutation, rng)
            fitness = _fitness(oracle, log, population)

    res_df, tested = run.insist(log.frames)
    metrics = log.metrics(run.seconds)
    res_df = res_df.assign(**{name: metrics[name] for name in METRICS})
    if store is not None:
        given = {
            "method": "expga",
            "threshold_rank": threshold_rank,
            "max_global": max_global,
            "max_local": max_local,
            "model_type": model_type,
            "cross_rate": cross_rate,
            "mutation": mutation,
            "max_runtime_seconds": max_runtime_seconds,
            "max_tsn": max_tsn,
            "one_attr_at_a_time": one_attr_at_a_time,
            "use_gpu": use_gpu,
            "model_kwargs": model_kwargs,
        }
        kept = ExpGARun(
            guarantee="none",
            stopped_by=run.stopped_by or "done",
            seconds=metrics["total_time"],
            settings=roles_of(table) | given,
            data_hash=table.hash,
            seed=random_seed,
            notes=table.notes + notes,
            res_df=res_df,
            metrics=metrics,
            tested=tested,
            queries=oracle.counts.queries if oracle else 0,
        )
        try:
            res_df.attrs["analysis_id"] = store.save(kept, analysis_id)
        except InputError as error:
            error.partial = res_df, metrics
            raise
    return res_df, metrics


def _fitness(oracle: Oracle, log: PairLog, population: Codes) -> Floats:
    """Test a generation. Only a new find is fit."""
    # Unlike `search`, it does not stop when a generation only repeats earlier inputs.
    hit, new = oracle.judge(population, midway=True)
    log.check()
    return np.where(hit & new, 3.0, 0.0)


def _seeds(oracle: Oracle, run: Run, share: float, most: int, rng: np.random.Generator) -> Codes:
    """For each protected attribute, the first of its candidates in whose explanation it ranks
    within `share` of the columns. The attributes take turns, so that a time limit starves none."""
    space, rows, domain = oracle.space, oracle.rows, oracle.domain

    def scores_of(codes: Codes) -> Any:
        return oracle.ask(lambda batch: domain.model.scores(space.decode(batch)), codes)

    rank = math.ceil(round(len(space.columns) * share, 9))
    reserved = (1 - _SEEDING_SHARE) * run.remaining
    lime = Lime(space, rows)
    sample = lime.sample(_LIME_SAMPLES, rng)
    valid = domain.valid(sample.codes)
    count = len(space.protected)
    left = [most // count + (turn < most % count) for turn in range(count)]
    seeds = [rows[:0]] * count
    if most and rank and valid.any():
        points, scores = sample.points[valid], scores_of(sample.codes[valid])
        while any(left):
            for turn in np.flatnonzero(left):
                run.check()
                candidates = space.sample(min(left[turn], _SEEDS_PER_ATTRIBUTE), rng)
                left[turn] -= len(candidates)
                if len(candidates := candidates[domain.valid(candidates)]):
                    places = ranks(lime.weights(candidates, scores_of(candidates), points, scores))
                    passed = candidates[places[:, space.protected[turn]] <= rank]
                    seeds[turn] = np.concatenate([seeds[turn], passed])[:_SEEDS_PER_ATTRIBUTE]
                if len(seeds[turn]) == _SEEDS_PER_ATTRIBUTE:
                    left[turn] = 0
            if run.remaining < reserved:
                break
    chosen = np.concatenate(seeds)
    return chosen if len(chosen) else rows[rng.permutation(len(rows))[:_RANDOM_SEEDS]]


def _table(data: Any) -> Dataset:
    table = data.dataset if isinstance(data, DiscriminationData) else data
    if not isinstance(table, Dataset):
        raise InputError(
            bare("data"),
            f" must be a DiscriminationData or a Dataset, not a {type(data).__name__}. Build "
            "one with fb.DiscriminationData(frame, {'age': False, 'sex': True}, 'hired').",
        )
    if table.target is None:
        raise InputError("Training needs labels. Name their column with ", Parameter("target"), ".")
    taken = [name for name in table.features.columns if name in (*CASE_COLUMNS, *METRICS)]
    if taken := taken + [name for name in table.protected if name == "total"]:
        raise InputError(f"run_expga's results use the name {listing(taken)}. Rename the column.")
    if not len(table.space.unprotected):
        raise InputError("Every feature is protected, so there is nothing to breed. Use fb.flips.")
    table.space.variants  # noqa: B018  (refuses too few or too many)
    return table


def _store(path: str | os.PathLike[str] | None, id: str | None) -> Store | None:
    if id is not None and (not isinstance(id, str) or not id):
        raise InputError(bare("analysis_id"), f" must be text that is not empty, not {show(id)}.")
    if path is None:
        if id is not None:
            warnings.warn("Without db_path, nothing is kept under analysis_id.", stacklevel=_CALLER)
        return None
    store = Store(path)
    if id in store:
        raise InputError(
            f"{store.path} already has a run {show(id)}. Choose another ", bare("analysis_id"), "."
        )
    return store


def _device(kind: str) -> tuple[str, str]:
    """Where the model runs under `use_gpu`, and why if that is the CPU."""
    if kind != "mlp":
        return "cpu", f"use_gpu has no effect: a {KINDS[kind]} cannot use a GPU; only an mlp can."
    import torch

    if torch.cuda.is_available():
        return "cuda", ""
    return "cpu", "use_gpu has no effect: torch finds no CUDA GPU here, so the mlp runs on the CPU."


def _warned(text: str) -> tuple[str, ...]:
    """Warn the caller of `run_expga`, unless `text` is empty. Returns it as a result's notes."""
    if text:
        warnings.warn(text, stacklevel=_CALLER)
    return (text,) if text else ()
