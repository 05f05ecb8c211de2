"""`audit`: every check on one model and one table, within one time limit."""

from collections.abc import Callable, Iterable
from typing import Any

from fairbench.core.errors import InputError, check_choice, check_count, check_number
from fairbench.core.progress import Clock
from fairbench.core.result import Result, StoppedBy
from fairbench.group.verify import verify
from fairbench.individual.flips import flips
from fairbench.individual.methods.frontier import Frontier
from fairbench.individual.search import search
from fairbench.models.adapter import Model
from fairbench.reporting.result import PARTS, AuditResult
from fairbench.tables.dataset import Dataset, check_dataset, roles_of

_SEARCH_TESTS = 20_000
_SEARCH_CHANGES = 2
_LEAST_SECONDS = 1e-6


def audit(
    model: Any,
    data: Dataset,
    *,
    max_seconds: float = 20,
    seed: int = 0,
    min_ratio: float = 0.8,
    min_rows: int = 1,
    only: str | Iterable[str] | None = None,
) -> AuditResult:
    """Count how groups fare, find who would be decided otherwise, and search near the rows.

    A part that cannot run is None in the result, with its reason, and the others go on.

    Args:
        model: None takes the Dataset's recorded `decisions`, for which only groups are counted.
        min_ratio, min_rows: as in `verify`.
        only: the parts to run, among groups, flips, search and certificate.
    """
    check_number("max_seconds", max_seconds, 0, strict=True)
    clock = Clock(max_seconds)
    check_dataset(data)
    check_count("seed", seed, 0)
    check_number("min_ratio", min_ratio, 0, 1)
    check_count("min_rows", min_rows)
    wanted = list(PARTS) if only is None else [only] if isinstance(only, str) else list(only)
    for part in wanted:
        check_choice("part of an audit", part, PARTS)
    recorded = model is None and data.decisions is not None
    adapted = None if recorded else Model(model, data)

    near_rows = Frontier(max_changes=_SEARCH_CHANGES)
    steps: dict[str, Callable[[float], Result]] = {
        "groups": lambda seconds: verify(
            adapted, data, min_ratio=min_ratio, min_rows=min_rows, max_seconds=seconds
        ),
        "flips": lambda seconds: flips(adapted, data, max_seconds=seconds),
        "search": lambda seconds: search(
            adapted, data, near_rows, max_tests=_SEARCH_TESTS, max_seconds=seconds, seed=seed
        ),
    }
    reasons = {"certificate": "This version of fairbench proves no bounds over the whole space."}
    if recorded:
        reasons = {
            p: "Recorded decisions cannot be asked about twins." for p in PARTS if p != "groups"
        }
    reasons |= {part: "It was not asked for." for part in PARTS if part not in wanted}
    pending = [part for part in steps if part not in reasons]
    if not pending:
        raise InputError(" ".join(["None of these parts can run.", *(reasons[p] for p in wanted)]))

    results: dict[str, Any] = {}
    errors = []
    stopped_by: StoppedBy = "done"
    for left, part in zip(range(len(pending), 0, -1), pending, strict=True):
        if stopped_by == "user":
            reasons[part] = "The audit was stopped before it."
            continue
        try:
            # Each part but the last may take two thirds of the time that is left.
            seconds = clock.remaining * (1 if left == 1 else 2 / 3)
            results[part] = steps[part](max(seconds, _LEAST_SECONDS))
        except InputError as error:
            errors.append(error)
            reasons[part] = str(error)
            continue
        if results[part].stopped_by in ("time", "user"):
            stopped_by = results[part].stopped_by
    if not results:
        raise errors[0]

    settings = adapted._settings() if adapted else {"decisions": data.decisions}
    settings |= roles_of(data) | {"rows": len(data), "max_seconds": max_seconds}
    return AuditResult(
        guarantee="none",
        stopped_by=stopped_by,
        seconds=clock.seconds,
        settings=settings | {"min_ratio": min_ratio, "min_rows": min_rows, "only": wanted},
        seed=seed,
        data_hash=data.hash,
        notes=data.notes,
        reasons={part: reasons[part] for part in PARTS if part in reasons},
        **results,
    )
