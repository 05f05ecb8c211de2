"""The solver on formulas with known values, read from the folder $FAIRBENCH_REFERENCE/ssat.

It holds answers.csv and formulas from NTU-ALComLab's ssat-benchmarks and SharpSSAT repositories.
"""

import csv
import os
from pathlib import Path

import fairbench as fb
from benchmarks.common import Row

_DEFAULT = Path(__file__).parents[2] / "shared" / "data" / "reference"


def run() -> list[Row]:
    folder = Path(os.environ.get("FAIRBENCH_REFERENCE", _DEFAULT)) / "ssat"
    if not (folder / "answers.csv").is_file():
        detail = "skipped: set FAIRBENCH_REFERENCE to a folder that holds ssat/answers.csv"
        return [{"measure": "Reference formulas found", "value": 0, "detail": detail}]
    seconds, wrong = {}, []
    for known in csv.DictReader((folder / "answers.csv").read_text().splitlines()):
        result = fb.ssat.solve(fb.ssat.read(folder / known["file"]), max_seconds=60)
        name, truth = known["file"].removesuffix(".sdimacs"), float(known["probability"])
        seconds[name] = result.seconds
        if max(abs(result.lower - truth), abs(result.upper - truth)) > 1e-6 * truth:
            wrong.append(name)
    slowest = sorted(seconds, key=seconds.__getitem__, reverse=True)[:3]
    return [
        {
            "measure": "Reference formulas solved to 1e-6, relative",
            "value": len(seconds) - len(wrong),
            "at_least": len(seconds),
            "detail": f"not: {', '.join(wrong)}" if wrong else "",
        },
        {
            "measure": "Reference formulas solved in under 2 s",
            "value": sum(spent < 2 for spent in seconds.values()),
            "at_least": 18,
            "detail": f"all {len(seconds)} take {sum(seconds.values()):.1f} s",
        },
        {
            "measure": "Seconds for the slowest formula",
            "value": max(seconds.values()),
            "at_most": 60,
            "detail": "; ".join(f"{name} {seconds[name]:.2f} s" for name in slowest),
        },
    ]
