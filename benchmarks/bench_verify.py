"""`verify` on populations: its accuracy, and its speed beside the baselines'."""

from collections.abc import Iterator
from functools import partial

import fairbench as fb
from benchmarks.common import Row, race, subject
from benchmarks.scalability import CELLS, cell

_WIDTH = 0.005
_BASELINE_SECONDS = 5


def run() -> Iterator[Row]:
    for table in ("adult", "compas"):
        for kind in ("dt", "lr"):
            yield from _accuracy(table, kind)
    for table, kind in CELLS:
        yield from _scalability(table, kind)
    data = fb.load("adult", protected=["race", "sex", "age"])
    for kind in ("dt", "lr"):
        call = partial(fb.verify, subject("adult", kind)[0], data, population="network")
        yield {
            "measure": f"Seconds for Adult's {len(call().rates)} groups, {kind}",
            "value": race(call, repeats=1)[0],
            "at_most": 5,
            "detail": "network, all rows and features, with error rates",
        }


def _accuracy(table: str, kind: str) -> Iterator[Row]:
    model, data = subject(table, kind)
    whole, held = (fb.verify(model, d, population="network").rates for d in (data, data.split()[1]))
    error, held_error = ((r["rate"] - r["counted"]).abs().max() for r in (whole, held))
    pairs = whole[["rate", "counted"]].itertuples()
    detail = "; ".join(f"{key} {rate:.3f} against {counted:.3f}" for key, rate, counted in pairs)
    yield {
        "measure": f"Network rate less counted, {table} {kind}",
        "value": error,
        "at_most": 0.02,
        "detail": f"{detail}; {held_error:.3f} on the 30% held out alone",
    }
    width = (whole["upper"] - whole["lower"]).max()
    yield {"measure": f"Widest bounds, {table} {kind}", "value": width, "at_most": _WIDTH}


def _scalability(table: str, kind: str) -> Iterator[Row]:
    model, data = cell(table, kind)
    verify = partial(fb.verify, model, data, population="independent")
    direct, network = race(partial(verify, max_width=_WIDTH), partial(verify, population="network"))
    to_verdict = [
        verify(method=m, max_seconds=_BASELINE_SECONDS) for m in ("fairsquare", "verifair")
    ]
    baselines = "; ".join(
        f"{result.settings['method']} {result.seconds:.2f} s"
        + ("" if result.stopped_by == "done" else f", {result.verdict} when stopped")
        for result in to_verdict
    )
    yield {
        "measure": f"Seconds for auto, {table} {kind}",
        "value": max(direct, network),
        "at_most": 1,
        "detail": f"independent {direct:.3f}, network {network:.3f}; to a verdict: {baselines}",
    }
    sampled = verify(method="verifair", max_width=_WIDTH, max_seconds=None)
    yield {
        "measure": f"VeriFair / auto, to bounds {_WIDTH} wide, {table} {kind}",
        "value": sampled.seconds / direct,
        "at_least": 10,
        "detail": f"{sampled.seconds:.1f} s against {direct:.3f} s",
    }
