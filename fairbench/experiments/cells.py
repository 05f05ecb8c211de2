"""The loop that `sweep` and `compare` share: run the cells, and keep each as it ends."""

import contextvars
import copy
import functools
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

from fairbench.core.progress import Progress
from fairbench.core.run import Run, ctrl_c_as_stop, reporting_to, send
from fairbench.experiments.checkpoints import Checkpoint
from fairbench.experiments.grid import Cell
from fairbench.experiments.workers import CellOutcome, attempt, on_workers


@dataclass
class EndedCells:
    """The cells that have ended, by position, and how many of them came from the store."""

    outcomes: dict[int, CellOutcome] = field(default_factory=dict)
    reused: int = 0


def run_cells(
    function: Callable[[Cell], Any],
    cells: Sequence[Cell],
    checkpoint: Checkpoint,
    *,
    n_jobs: int,
    stage: str,
    table: Callable[[EndedCells], Any] | None = None,
) -> EndedCells:
    """Call `function` on every cell. After Stop or Ctrl-C, the cells cut short are left out.

    Args:
        stage: of the progress that is reported.
        table: arranges the cells that have ended so far, for whoever watches.
    """
    ended, outside = EndedCells(), contextvars.copy_context()

    def tell(inner: Progress | None = None) -> None:
        done = len(ended.outcomes)
        # A comparison's cell is one search, so its progress is the cell's.
        running = (inner.fraction or 0) if inner and stage == "comparing" else 0
        counts = {"done": done, "total": len(cells)}
        so_far = table and functools.partial(table, ended)
        outside.run(send, Progress(stage, (done + running) / max(len(cells), 1), counts, so_far))

    def here(todo: Mapping[int, Cell]) -> Generator[tuple[int, CellOutcome], None, None]:
        for number, cell in todo.items():
            run.check()
            with suppress(Exception):  # a copy, as on a worker; a lock or a file has none
                cell = copy.deepcopy(cell)
            with reporting_to(tell):
                outcome = attempt(functools.partial(function, cell))
            yield number, outcome

    with ctrl_c_as_stop(interrupt=True), (run := Run()).until_stopped():
        tell()
        if kept := checkpoint.resume(function, cells):
            ended.outcomes = {number: CellOutcome(value) for number, value in kept.items()}
            ended.reused = len(kept)
            tell()
        todo = {number: cell for number, cell in enumerate(cells) if number not in kept}
        arriving = here(todo) if n_jobs == 1 else on_workers(function, todo, n_jobs, run)
        with closing(arriving):
            for number, outcome in arriving:
                run.check()  # a search that was stopped returns early, as if it had a result
                ended.outcomes[number] = outcome
                if outcome.error is None:
                    checkpoint.keep(number, outcome.value)
                tell()
    if len(ended.outcomes) == len(cells):
        run.insist(checkpoint.finish)
    return ended
