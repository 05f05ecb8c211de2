"""Pins of verification, stochastic SAT, repairs and audits."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import norm, poisson

import fairbench as fb
from benchmarks.pins.subjects import SUBJECTS, noisy, on, pin, refusal, subject, table

AMPLE = 1e6  # seconds, where a call must have a limit
REPAIRS: dict[str, Any] = {
    **{name: name for name in ("reweighing", "optimized", "unaware", "offset", "mask")},
    "retrain": fb.Retrain(max_tests=1000),
    "group_thresholds": "group_thresholds",
}
FURTHER_REPAIRS: dict[str, Any] = {
    "auto": "auto",
    "reductions": "reductions",
    "reductions_grid": fb.Reductions(algorithm="grid", constraint="equalized_odds"),
    "group_thresholds_odds": fb.GroupThresholds(constraint="equalized_odds"),
    "retrain_rounds": fb.Retrain(search="frontier", rounds=2, max_tests=1000, label="favorable"),
    "chain_refits": ["unaware", "reweighing"],
    "chain_offset": ["unaware", "offset"],
}


def verify(model: Any, data: fb.Dataset, **options: Any) -> Any:
    return fb.verify(model, data, max_seconds=None, **options)


def stated(kind: str, method: str) -> Any:
    groups = {
        (age, y): {"fitness": norm(mean + y / 5, 0.2), "debts": poisson(2 - y)}
        for age, mean in (("young", 0.6), ("old", 0.4))
        for y in (0, 1)
    }
    shares = dict.fromkeys(groups, 0.25)
    population = fb.Population(groups, protected="age", target="y", shares=shares)
    data = population.sample(1000, 0)
    rules = fb.Rules([[("fitness", ">=", 0.6), ("debts", "<", 1)]])
    model = rules if kind == "rules" else fb.train(data, kind)
    return verify(model, data, population=population, method=method)


def recorded() -> fb.Dataset:
    model, _, test = subject("compas-dt")
    frame = test.frame.assign(decided=model.predict(test.features))
    roles: dict[str, Any] = {"target": "two_year_recid", "favorable": 0, "decisions": "decided"}
    return fb.Dataset(frame, protected=["sex", "race"], **roles)


for name in SUBJECTS:
    pin(f"verify.rows.{name}", on, verify, name)
for population in ("pooled", "independent", "network"):
    for name in ("compas-dt", "aged-lr", "missing-lr", "credit-rules", "credit-rf", "three-lr"):
        pin(f"verify.auto.{population}.{name}", on, verify, name, population=population)
    pin(f"verify.auto.{population}.adult-lr", on, verify, "adult-lr", population=population)
    for name in ("levels-dt", "levels-lr", "credit-rules"):
        exact = ("enumeration", "learning", "fairsquare") * (population != "network")
        for method in ("verifair", *exact):
            options = {"population": population, "method": method, "max_width": 0.2}
            pin(f"verify.{method}.{population}.{name}", on, verify, name, **options)
for method in ("auto", "enumeration", "fairsquare", "verifair"):
    pin(f"verify.{method}.stated.rules", stated, "rules", method)
pin("verify.learning.stated.refused", refusal, stated, "rules", "learning")
for kind in ("lr", "dt"):
    pin(f"verify.auto.stated.{kind}", stated, kind, "auto")
for label, binned in {
    "enumeration": fb.Enumeration(bins=4),
    "learning": fb.Learning(bins=3),
}.items():
    pin(f"verify.{label}.bins", on, verify, "aged-lr", population="independent", method=binned)
pin("verify.learning.compound", on, verify, "compas-dt", population="pooled", method="learning")
pin("verify.verifair.rows", on, verify, "levels-dt", method="verifair", seed=1)
pin("verify.options", on, verify, "levels-dt", reference="Male", min_ratio=0.5, min_rows=20)
pin("verify.decisions", lambda: verify(None, recorded(), min_rows=20))
pin("verify.noisy", lambda: verify(noisy(), table("credit")))
pin("verify.refused", refusal, on, verify, "credit-rf", population="pooled", method="enumeration")


def formula(kinds: str, size: int) -> fb.ssat.Formula:
    """Random clauses over a block of `size` variables for each of e, a and r in `kinds`."""
    rng, count = np.random.default_rng(0), size * len(kinds)
    prefix = [
        ({"e": "exists", "a": "forall"}.get(kinds[v // size], rng.integers(1, 100) / 100), v + 1)
        for v in range(count)
    ]
    clauses = [(rng.choice(count, 4, replace=False) + 1) * rng.choice([-1, 1], 4) for _ in prefix]
    return fb.ssat.Formula(prefix, [clause.tolist() for clause in clauses])


def solved(kinds: str) -> Any:
    large, small = formula(kinds, 24 // len(kinds)), formula(kinds, 6 // len(kinds))
    large.to_sdimacs("f.sdimacs")
    return large, fb.ssat.solve(fb.ssat.read("f.sdimacs")), repr(fb.ssat.unfold(small))


for kinds in ("r", "e", "er", "re", "ar", "era", "rer", "arer"):
    pin(f"ssat.{kinds}", solved, kinds)
named = fb.ssat.Formula([("forall", "S"), (0.41, "F"), (0.93, "I")], [["~F", "I", "S"], ["F", "I"]])
pin("ssat.named", lambda: [named, str(named), fb.ssat.solve(named.with_probabilities({"F": 0.5}))])
pin("ssat.refused", refusal, fb.ssat.parse, "p cnf 2 2\nr 0.5 1 0\n1 2 0\n")


def repair(name: str, method: Any) -> Any:
    model, train, test = subject(name)
    result = fb.repair(model, train, method, holdout=test, seed=1)
    scores = getattr(result.model, "predict_proba", lambda _: None)
    return result, result.model.predict(test.features), scores(test.features)


for label, method in REPAIRS.items():
    for name in ("compas-lr", "missing-dt", *["three-rf"] * (label != "optimized")):
        pin(f"repair.{label}.{name}", repair, name, method)
for label, method in FURTHER_REPAIRS.items():
    pin(f"repair.{label}", repair, "levels-lr", method)
for label, name in (
    *(("auto", "credit-scores"), ("mask", "credit-torch"), ("offset", "credit-threshold")),
    *(("unaware", "credit-mlp"), ("unaware", "german-boosted"), ("reweighing", "credit-svm")),
):
    pin(f"repair.{label}.{name}", repair, name, label)
pin("repair.refused", refusal, repair, "credit-labels", "reweighing")


def audit(model: Any, data: fb.Dataset, **options: Any) -> Any:
    result = fb.audit(model, data, max_seconds=AMPLE, **options)
    Path("pairs.csv").touch()
    if model is not None:
        result.to_csv("pairs.csv")
    result.to_html("page.html", examples=False)
    page, pairs = (Path(name).read_text(encoding="utf-8") for name in ("page.html", "pairs.csv"))
    words = re.sub(r"(?s)<(style|svg).*?</\1>|<[^>]*>|\d{4}-\d\d-\d\d|\d\d:\d\d", " ", page)
    return result, pairs.splitlines(), {"repr": words}


def explain(model: Any, data: fb.Dataset) -> Any:
    flipped = fb.flips(model, data).inputs
    return fb.explain(model, data, (flipped if len(flipped) else data.features).iloc[0], seed=1)


for name in ("adult-dt", "german-lr", "aged-lr", "missing-dt", "valid-lr", "credit-blind"):
    pin(f"audit.{name}", on, audit, name)
for name in ("three-rf", "credit-labels"):
    parts = ["groups", "search", "rules", "explanation", "proxies"]
    pin(f"audit.{name}", on, audit, name, only=parts, seed=1, min_rows=10)
pin("audit.decisions", lambda: audit(None, recorded()))
for name in ("adult-lr", "missing-dt", "valid-lr", "three-rf", "credit-labels", "credit-threshold"):
    pin(f"explain.{name}", on, explain, name)
