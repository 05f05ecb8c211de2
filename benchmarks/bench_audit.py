"""`audit` on Adult's held-out rows: whether all its parts fit into its time limit."""

from collections.abc import Iterator

import fairbench as fb
from benchmarks.common import Row, race, subject

_LIMIT = 20


def run() -> Iterator[Row]:
    for kind in ("lr", "rf"):
        model, data = subject("adult", kind)
        test = data.split()[1].with_protected(["sex", "race"])
        audit = fb.audit(model, test, max_seconds=_LIMIT)
        (once,) = race(lambda model=model, rows=test.features: model.predict(rows), repeats=3)
        detail = f"as long as {audit.seconds / once:,.0f} predictions of the table; "
        detail += f"not run: {', '.join(audit.reasons) or 'nothing'}"
        measure = f"Seconds, {kind} by sex and race"
        yield {"measure": measure, "value": audit.seconds, "at_most": _LIMIT, "detail": detail}
