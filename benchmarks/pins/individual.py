"""Pins of tables, models, flips, searches and certificates."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import fairbench as fb
from benchmarks.pins.snapshot import members
from benchmarks.pins.subjects import (
    KINDS,
    SETTINGS,
    SUBJECTS,
    noisy,
    on,
    pin,
    refusal,
    subject,
    table,
)

BUNDLED = ("adult", "compas", "german", "titanic", "bank", "ricci")
FILES = {
    "semicolons": "Staff\n\nsex;pay;zip;note\nF;1,5;007;NA\nM;?;012;é\nF;2,25;113;b\n",
    "tabs": "sex\tage\tpay\nF\t30\t10\n M\tNA\t20\nmale\t41\t30\nTotal\t71\t60\n",
}
METHODS: dict[str, Any] = {
    **{name: name for name in ("frontier", "themis", "expga", "aequitas", "adf")},
    "sg": fb.SG(samples=500),
    "dqn": fb.DQN(episodes=3, steps=40),
    "dqn_tuned": fb.DQN.tuned(),
}
VARIANTS: dict[str, Any] = {
    "frontier_near": fb.Frontier(max_changes=2),
    "themis_margin": fb.THEMIS(confidence=0.9, margin=0.02),
    "expga_uniform": fb.ExpGA(source="uniform", rank=7, fitness="hit", islands=2),
    "expga_random": fb.ExpGA(seeding="random", fitness="new", generations=10),
    "aequitas_random": fb.Aequitas(strategy="random", stray=1),
    "aequitas_semi": fb.Aequitas(strategy="semi-directed", runs=1),
    "adf_seeds": fb.ADF(seeds=20, steps=50),
    "sg_default": "sg",
    "dqn_fresh": fb.DQN.tuned(restart="fresh", exploration="exponential", scaling="standard"),
}


def described(data: fb.Dataset) -> dict[str, Any]:
    def constant(frame: Any) -> Any:
        return [data.labels.iloc[0]] * len(frame)

    space, halves = data.space, data.split(0.25, seed=1)
    codes = space.sample(50, np.random.default_rng(0))
    return {
        **{name: getattr(data, name) for name in ("features", "labels", "notes")},
        "hashes": [fb.verify(constant, part).data_hash for part in (data, *halves)],
        "halves": [half.features.index for half in halves],
        "space": [space.names, space.sizes, space.protected, space.variants],
        "codes": [space.encode(data.features), space.decode(codes), space.regions(codes)],
        "repr": repr(data),
    }


def read(text: str, encoding: str) -> Any:
    Path("table.csv").write_text(text, encoding=encoding)
    return fb.read_table("table.csv")


def answers(model: Any, data: fb.Dataset) -> Any:
    wrapped = fb.Model(model, data)
    given = [wrapped.predict(data.features)]
    with suppress(fb.InputError):
        given.append(wrapped.scores(data.features))
    return given


def own_method(oracle: Any, rng: np.random.Generator) -> None:
    codes = np.concatenate([oracle.rows[:100], oracle.space.sample(200, rng), oracle.rows[:20]])
    outcome = oracle.test(codes, scored=True)
    # The oracle's batches vary with timing, and a score's last bits with its batch.
    said = [outcome.low, outcome.high, oracle.scores(codes), oracle.gradients(codes)]
    oracle.record("scores", repr([np.round(numbers, 4).tolist() for numbers in said]))
    oracle.record("labels", repr([a.tolist() for a in (outcome.hit, outcome.new)]))
    oracle.record("predicted", repr(oracle.predict(codes).tolist()))
    oracle.record("state", repr([oracle.scores_are_free, oracle.spent, oracle.tests_left]))


def certificate(model: Any, data: fb.Dataset) -> dict[str, Any]:
    result = fb.certify(model, data, max_seconds=None)
    said = members(result)
    if result.method == "boxes":  # two ways of counting race for the example
        for name in ("inputs", "twins", "labels", "twin_labels"):
            said[name] = said["to_dict"][name] = len(said[name])
        del said["repr"]
    return said | {"grade": result.grade(fb.search(model, data, "themis", max_tests=200))}


for name in (*BUNDLED, "census-encoded", "credit-encoded", "bank-encoded"):
    pin(f"tables.load.{name}", lambda name: described(fb.load(name)), name)
for name in ("aged", "valid", "levels", "three"):
    pin(f"tables.own.{name}", lambda name: described(table(name)), name)
pin("tables.with_protected", lambda: described(table("german").with_protected(["age", "sex"])))
pin("tables.read.semicolons", read, FILES["semicolons"], "cp1252")
pin("tables.read.tabs", read, FILES["tabs"], "utf-16")
pin("tables.doubts", lambda: described(fb.load("compas", ignore=[])))
pin("tables.refused", refusal, fb.load, "german", protected="gender")

for name in (*SUBJECTS, *(f"missing-{kind}" for kind in ("rf", "gb", "svm", "mlp"))):
    pin(f"models.{name}", on, answers, name)
    pin(f"flips.{name}", on, fb.flips, name)
for kind in KINDS:
    pin(f"models.default.{kind}", lambda k: answers(fb.train(d := table("german"), k), d), kind)
pin("flips.noisy", lambda: refusal(fb.flips, noisy(), table("credit")))

for name in SUBJECTS:
    pin(f"search.frontier.{name}", on, fb.search, name, max_tests=2000, seed=1)
for label, method in METHODS.items():
    budgets = {"credit-mlp": 2000, "credit-torch": 2000, "valid-lr": 150, "three-lr": 150}
    if label != "adf":
        budgets |= {"credit-labels": 1000, "missing-dt": 300}
    for name, tests in budgets.items():
        if label != "frontier":
            pin(f"search.{label}.{name}", on, fb.search, name, method, max_tests=tests)
    for name in ("aged-lr", "credit-torch"):
        pin(f"search.{label}.queries.{name}", on, fb.search, name, method, max_queries=4001)
for label, method in VARIANTS.items():
    pin(f"search.{label}", on, fb.search, "credit-lr", method, max_tests=2000)
for name in ("credit-lr", "credit-torch", "valid-lr"):
    pin(f"search.own.{name}", on, fb.search, name, own_method, max_tests=1000)
agents = [fb.DQN(rewards=(reward, 0, 0), episodes=2, steps=100) for reward in (0, 10)]
pin("search.lockstep", on, fb.search_lockstep, "credit-lr", agents, seeds=[0, 1], max_tests=150)
pin("search.lockstep.labels", on, fb.search_lockstep, "credit-labels", agents[1], seeds=range(2))
pin("search.default_budget", on, fb.search, "credit-lr")
pin("search.exhaustive", on, fb.search, "levels-dt", "themis", max_tests=10**6)
pin("search.refused.noisy", lambda: refusal(fb.search, noisy(), table("credit"), max_tests=500))
pin("search.refused.gradients", refusal, on, fb.search, "credit-rf", "adf")
pin("search.refused.budget", refusal, on, fb.search, "adult-lr", max_queries=3)

for name in (
    *("credit-dt", "credit-lr", "credit-rules", "credit-blind", "credit-labels", "credit-torch"),
    *("adult-lr", "compas-dt", "aged-lr", "missing-dt", "valid-lr", "three-lr", "three-rf"),
    *("levels-gb", "levels-boosted", "levels-svm", "levels-threshold"),
):
    pin(f"certify.{name}", on, certificate, name)
pin("certify.noisy", lambda: refusal(fb.certify, noisy(), table("credit")))


def expga_run(kind: str, **options: Any) -> Any:
    frame = subject("compas-dt")[1].frame.iloc[:600]
    protected = {"age": False, "priors_count": False, "sex": True, "race": True}
    data = fb.DiscriminationData(frame, protected, "two_year_recid")
    options |= SETTINGS.get(kind, {}) | {"db_path": "runs.db", "analysis_id": "run"}
    given = fb.run_expga(data, 0.5, 60, 5, model_type=kind, **options)
    return given, fb.Store("runs.db").load("run"), data.input_bounds, data.sensitive_indices


for kind in KINDS:
    pin(f"run_expga.{kind}", expga_run, kind)
pin("run_expga.one_attribute", expga_run, "dt", one_attr_at_a_time=True, random_seed=1)
pin("run_expga.max_tsn", expga_run, "dt", max_tsn=333, cross_rate=0.5, mutation=0.3)
