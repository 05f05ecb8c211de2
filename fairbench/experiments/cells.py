"""What `sweep` and `compare` share: run the cells that a store lacks, and keep each as it ends."""

import contextvars
import copy
import functools
import os
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from fairbench.core.errors import InputError, listing, show
from fairbench.core.progress import Progress
from fairbench.core.run import reporting_to, send
from fairbench.experiments.fingerprint import Fingerprints, Opaque
from fairbench.experiments.store import Store
from fairbench.experiments.store.writer import Document
from fairbench.experiments.workers import Cell, Interruption, Outcome, attempt, on_workers

StoreOrPath = Store | str | os.PathLike[str]


@dataclass
class Outcomes:
    """The cells that ended, by position; how many came from the store; and what to tell."""

    ended: dict[int, Outcome] = field(default_factory=dict)
    reused: int = 0
    warnings: dict[str, None] = field(default_factory=dict)


def run_cells(
    function: Callable[[Cell], Any],
    cells: Sequence[Cell],
    *,
    n_jobs: int,
    store: StoreOrPath | None,
    stage: str,
    table: Callable[[Outcomes], Any] | None = None,
) -> Outcomes:
    """Call `function` on every cell. After Stop or Ctrl-C, the cells cut short are left out.

    `table` arranges the outcomes so far, for whoever watches.
    """
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or not int(n_jobs):
        raise InputError(
            f"n_jobs must be a number of processes, or -1 for one per core, not {show(n_jobs)}."
        )
    store = store if store is None or isinstance(store, Store) else Store(store)
    outcomes, stop, prints = Outcomes(), Interruption(), Fingerprints()
    outside = contextvars.copy_context()

    def tell(inner: Progress | None = None) -> None:
        done = len(outcomes.ended)
        running = (inner.fraction or 0) if inner and stage == "comparing" else 0
        counts = {"done": done, "total": len(cells)}
        so_far = table and functools.partial(table, outcomes)
        outside.run(send, Progress(stage, (done + running) / max(len(cells), 1), counts, so_far))

    def here(todo: dict[int, Cell]) -> Generator[tuple[int, Outcome], None, None]:
        for number, cell in todo.items():
            if stop:
                return
            with suppress(Exception):  # as a worker gets a copy; a lock or a file has none
                cell = copy.deepcopy(cell)
            with reporting_to(tell):
                outcome = attempt(functools.partial(function, cell))
            yield number, outcome

    with stop.noticed():
        tell()
        keys, doubts = _keys(prints, function, cells) if store or n_jobs != 1 else ({}, [])
        if store is not None:
            if doubts:
                _warn(
                    f"Some cells are not stored, and will be computed anew each time, because a "
                    f"change in what they use could go unseen ({doubts[0]}). Create such an "
                    "object inside the function.",
                    stage,
                )
            kept = store._cells(keys.values())
            outcomes.ended = {n: Outcome(kept[key]) for n, key in keys.items() if key in kept}
            outcomes.reused = len(outcomes.ended)
            tell()
        todo = {n: cell for n, cell in enumerate(cells) if n not in outcomes.ended}
        arriving = (
            here(todo) if n_jobs == 1 else on_workers(function, todo, n_jobs, prints.sources, stop)
        )
        with closing(arriving):
            for number, outcome in arriving:
                if stop:
                    break
                outcomes.ended[number] = outcome
                if store is not None and number in keys and outcome.error is None:
                    outcomes.warnings |= dict.fromkeys(_keep(store, keys[number], outcome.value))
                tell()
    for text in outcomes.warnings:
        _warn(text, stage)
    return outcomes


def _warn(text: str, stage: str) -> None:
    stacklevel = 5 if stage == "sweeping" else 4  # the user's call
    warnings.warn(text, stacklevel=stacklevel)


def _keys(
    prints: Fingerprints, function: Callable[[Cell], Any], cells: Sequence[Cell]
) -> tuple[dict[int, str], list[str]]:
    """The key of each cell that can have one, and why the others cannot."""
    keys, doubts = {}, []
    try:
        own = prints.of(function)
    except Opaque as doubt:
        return {}, [str(doubt)]
    for number, cell in enumerate(cells):
        try:
            keys[number] = prints.of(
                own, *(part for name in sorted(cell) for part in (name, cell[name]))
            )
        except Opaque as doubt:
            doubts.append(str(doubt))
    return keys, doubts


def _keep(store: Store, key: str, value: Any) -> list[str]:
    """Store a cell if it would come back whole, or else say why not."""
    document = Document(value)
    if lost := sorted(document.models | document.foreign):
        return [f"Cells that return a {listing(lost)} are not stored. Return numbers or tables."]
    try:
        store._keep_cell(key, document)
    except InputError as error:
        return [f"Some cells were not stored. {error}"]
    return []
