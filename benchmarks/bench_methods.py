"""All seven search methods on the three encoded tables, at equal budgets of tests."""

from collections.abc import Iterator

import fairbench as fb
from benchmarks.common import Row, subject

TESTS, SECONDS = 20_000, 10
METHODS = {
    "frontier": fb.Frontier(),
    "themis": fb.THEMIS(),
    "aequitas": fb.Aequitas(),
    "sg": fb.SG(),
    "adf": fb.ADF(),
    "expga": fb.ExpGA(),
    "dqn tuned": fb.DQN.tuned(),
}


def run() -> Iterator[Row]:
    for method in METHODS.values():  # so that no run's time includes loading a library
        fb.search(*subject("credit-encoded", "mlp"), method, max_tests=1000)
    for table in ("census-encoded", "credit-encoded", "bank-encoded"):
        for kind in ("mlp", "lr", "rf"):
            for name, method in METHODS.items():
                yield {"measure": f"{table}, {kind}, {name}: ratio"} | _figures(table, kind, method)


def _figures(table: str, kind: str, method: object) -> Row:
    model, data = subject(table, kind)
    try:
        result = fb.search(model, data, method, max_tests=TESTS, max_seconds=SECONDS)
    except fb.InputError as error:
        if "needs gradients" not in str(error):
            raise
        return {"value": float("nan"), "detail": "refused: no gradients"}
    detail = (
        f"{result.regions:,} regions; {1000 * result.regions / result.queries:.1f} regions per "
        f"1,000 queries; {result.found_per_second:,.0f} found per second"
    )
    if result.stopped_by != "tests":
        why = f"the {SECONDS} s cap" if result.stopped_by == "time" else repr(result.stopped_by)
        detail += f"; ended by {why} after {result.tests:,} of {TESTS:,} tests"
    return {"value": result.ratio, "detail": detail}
