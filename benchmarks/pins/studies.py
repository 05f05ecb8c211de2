"""Pins of comparisons, sweeps, the store, the papers' exhibits and the command line."""

import io
import json
import runpy
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any
from unittest.mock import patch

import joblib

import fairbench as fb
from benchmarks.pins.groups import AMPLE, formula, recorded
from benchmarks.pins.snapshot import members
from benchmarks.pins.subjects import PINS, on, pin, subject
from fairbench.experiments.papers import Setup, dqn, expga, justicia

# Exhibits whose tables are times: their limit, and the times among their runs.
RACES: dict[str, tuple[dict[str, float], list[str]]] = {
    "scalability": ({"limit": AMPLE}, []),
    "equal_width": ({"limit": AMPLE}, []),
    "encodings": ({}, ["learn", "enum", "cond"]),
}


def compare(name: str, methods: Any, **options: Any) -> Any:
    said = members(on(fb.compare, name, methods, **options))
    tests = said["statistics"]
    said["statistics"] = tests[~tests["measure"].str.contains("second")]
    said["to_dict"] = sorted(said["to_dict"])
    del said["repr"]
    return said


def sweep() -> Any:
    def cell(mutation: float, seed: int) -> Any:
        return fb.search(model, data, fb.ExpGA(mutation=mutation), max_tests=500, seed=seed)

    model, _, data = subject("credit-lr")
    grid = {"mutation": [0.05, 0.2, -1], "seed": range(2)}
    tables = [fb.sweep(cell, grid, store="runs.db") for _ in range(2)]
    return [(table, table.attrs["stopped_by"]) for table in tables]


def stored(name: str) -> Any:
    """The result of another pin, after a way through a store."""
    given, store = PINS[name](), fb.Store("kept.db")
    parts = given if isinstance(given, tuple) else [given]
    store.save(next(part for part in parts if hasattr(part, "headline")), "kept")
    return store.load("kept"), store.runs()


methods = ["frontier", "themis", fb.Aequitas(runs=1)]
pin("experiments.compare.tests", compare, "credit-lr", methods, seeds=5, max_tests=500)
options: dict[str, Any] = {"seeds": [3, 4], "max_queries": 2000, "baseline": "themis"}
pin("experiments.compare.queries", compare, "credit-rf", ["themis", "expga", "adf"], **options)
pin("experiments.sweep", sweep)
for name in (
    *(
        "flips.missing-dt",
        "search.expga.valid-lr",
        "text.mtnlp.gender",
        "ssat.era",
        "audit.missing-dt",
    ),
    *("verify.enumeration.pooled.levels-dt", "repair.offset.compas-lr", "explain.missing-dt"),
):
    pin(f"experiments.store.{name}", stored, name)


def exhibit(experiment: Any) -> Any:
    limit, times = RACES.get(experiment.name, ({}, []))
    shown = experiment(Setup("tiny"), **limit)
    table = (experiment.recorded() if experiment.name in RACES else shown).table
    return {"title": shown.title, "runs": shown.runs.drop(columns=times), "table": table}


for label, paper in {"dqn": dqn, "expga": expga, "justicia": justicia}.items():
    for experiment in paper.EXHIBITS:
        pin(f"papers.{label}.{experiment.name}", exhibit, experiment)


def command(line: str, written: str = "out.json") -> Any:
    """The exit status and the JSON of `python -m fairbench`, in a folder with files to work on."""
    model, _, test = subject("levels-dt")
    joblib.dump(model, "model.joblib")
    test.frame.to_csv("people.csv", index=False)
    recorded().frame.to_csv("decided.csv", index=False)
    formula("er", 8).to_sdimacs("f.sdimacs")
    status, errors = None, io.StringIO()
    argv = patch("sys.argv", ["fairbench", *line.split()])
    with argv, redirect_stdout(io.StringIO()), redirect_stderr(errors):
        try:
            runpy.run_module("fairbench", run_name="__main__")
        except SystemExit as end:
            status = end.code
    if status == 2:
        return {"status": status, "error": errors.getvalue().splitlines()[-1]}
    return {"status": status, "json": json.loads(Path(written).read_text(encoding="utf-8"))}


roles = "--target two_year_recid --favorable 0 --protected sex"
for label, line in {
    "bundled": "german --model dt --seed 1 --fail-on undecided",
    "model_file": f"people.csv {roles} --model-file model.joblib --trust --threshold 0.6",
    "decisions": f"decided.csv {roles} --decisions decided --min-ratio 0.7 --fail-on fails",
    "only": "titanic --only groups --only flips --protected sex --min-rows 5",
    "refused": f"people.csv {roles} --model-file model.joblib",
}.items():
    pin(f"cli.audit.{label}", command, f"audit {line} --max-seconds {AMPLE} --json out.json")
pin("cli.solve", command, "solve f.sdimacs --json out.json")
line = "reproduce justicia --only accuracy --scale tiny --set rows=500 --out out"
pin("cli.reproduce", command, line, "out/accuracy-rows=500.json")
