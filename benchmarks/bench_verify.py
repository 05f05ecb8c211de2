"""`verify` on populations: its accuracy, and its speed beside the baselines'."""

from collections.abc import Iterator
from functools import partial

import fairbench as fb
from benchmarks.common import Row, race, subject
from benchmarks.scalability import CELLS, cell

_WIDTH = 0.005
_RACE_WIDTH = 0.01  # half of it would take VeriFair four times as long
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
    calls = (partial(fb.verify, model, data, population=p) for p in ("independent", "network"))
    independent, network = race(*calls, repeats=3)
    yield {
        "measure": f"Seconds for auto, {table} {kind}",
        "value": max(independent, network),
        "at_most": 1,
        "detail": f"independent {independent:.3f}, network {network:.3f}, with error rates",
    }
    # The slides time the groups' rates alone, so the labels are not named as a target.
    rows = fb.Dataset(
        data.frame, protected=data.protected, decisions=data.target, favorable=data.favorable
    )
    verify = partial(fb.verify, model, rows, population="independent")
    (direct,) = race(partial(verify, max_width=_RACE_WIDTH), repeats=3)
    sampled = verify(method="verifair", max_width=_RACE_WIDTH, max_seconds=None).seconds
    verdicts = []
    for method in ("fairsquare", "verifair"):
        result = verify(method=method, max_seconds=_BASELINE_SECONDS)
        took = f"{result.seconds:.2f} s" if result.stopped_by == "done" else "cut short"
        verdicts.append(f"{method} {took}")
    yield {
        "measure": f"VeriFair / auto, to bounds {_RACE_WIDTH} wide, {table} {kind}",
        "value": sampled / direct,
        "at_least": 10,
        "detail": f"{sampled:.1f} s against {direct:.3f} s; to a verdict, {', '.join(verdicts)}",
    }
