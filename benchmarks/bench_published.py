"""EIDIG, MAFT, AFT, LIMI and FairSIFT beside their published figures, on rebuilt subjects."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import fairbench as fb
from benchmarks.common import Row, subject

ALL = 10**7  # tests, more than a thousand seeds lead to

# Published: the saved finds in LingfengZhang98/EIDIG, and a log in wangzh1998/MAFT.
FROM_1000_SEEDS = [
    ("ADF", fb.ADF(seeds=1000), "sex", "29,335"),
    ("EIDIG", fb.EIDIG(seeds=1000, patience=None), "sex", "41,422"),
    ("EIDIG-∞", fb.EIDIG(seeds=1000, patience=None, interval=None), "sex", "38,061"),
    ("MAFT", fb.MAFT(seeds=1000, patience=None), "sex", "56,026 of 98,815"),
    ("MAFT", fb.MAFT(seeds=1000, patience=None), "race", "95,454 of 145,312"),
    ("MAFT", fb.MAFT(seeds=1000, patience=None), "age", "322,927 of 377,805"),
]
# Published: the results in hmamman/SBFTID, in percent, after up to a million proposals.
RATIOS = {
    ("sex", "fairsift"): {"dt": 86.46, "rf": 81.70, "lr": 38.55, "mlp": 45.87},
    ("sex", "aft"): {"dt": 70.31, "rf": 70.97, "lr": 14.51, "mlp": 9.07},
    ("age", "fairsift"): {"dt": 99.39, "rf": 98.13, "lr": 87.75, "mlp": 93.30},
    ("age", "aft"): {"dt": 91.87, "rf": 97.00, "lr": 90.93, "mlp": 68.81},
}
# Published: LIMI's paper. Finds in an hour or a million tests, and their ATN in percent.
LIMI_FINDS = {
    ("mlp", "sex"): 86_065,
    ("mlp", "race"): 132_018,
    ("mlp", "age"): 148_221,
    ("rf", "sex"): 13_360,
}
SIMILARITY = {"limi": 80.98, "adf": 63.79, "eidig": 63.45, "expga": 41.20}


def run() -> Iterator[Row]:
    yield from _gradient_methods()
    yield from _label_methods()
    yield from _limi()


def _gradient_methods() -> Iterator[Row]:
    train, test = _coarse_census("sex").split()
    model = fb.train(train, "mlp", hidden=(30, 20, 15, 15, 10), scale=False)
    accuracy = 100 * model.score(test.features, test.labels)
    yield {"measure": "EIDIG's network: accuracy", "value": accuracy, "detail": "published: 84.32"}
    for name, method, protected, published in FROM_1000_SEEDS:
        result, detail = _search(model, _coarse_census(protected), method, ALL, published)
        yield {"measure": f"{name}, {protected}: found", "value": result.found, "detail": detail}


def _label_methods() -> Iterator[Row]:
    train = _census("sex").split()[0]
    models = {kind: subject("census-encoded", kind)[0] for kind in ("rf", "lr")}
    models["dt"] = fb.train(train, "dt", max_depth=None)
    models["mlp"] = fb.train(train, "mlp", hidden=(30, 20, 15, 10, 5), scale=False)
    for (protected, method), ratios in RATIOS.items():
        for kind, published in ratios.items():
            result, detail = _search(models[kind], _census(protected), method, 50_000, published)
            measure = f"{method}, {kind}, {protected}: ratio in percent"
            yield {"measure": measure, "value": 100 * result.ratio, "detail": detail}
    published = RATIOS["sex", "aft"]["dt"]
    result, detail = _search(models["dt"], _census("sex"), "aft", 400_000, published)
    yield {"measure": "aft, dt, sex, a long run", "value": 100 * result.ratio, "detail": detail}


def _limi() -> Iterator[Row]:
    for (kind, protected), published in LIMI_FINDS.items():
        model = subject("census-encoded", kind)[0]
        result, detail = _search(model, _census(protected), "limi", 10**6, f"{published:,}")
        measure = f"LIMI variant, {kind}, {protected}: found"
        yield {"measure": measure, "value": result.found, "detail": detail}
    for method, published in SIMILARITY.items():
        result, detail = _search(*subject("census-encoded", "mlp"), method, 50_000, published)
        similarity = 100 * result.naturalness.similarity
        yield {"measure": f"{method}, mlp, sex: ATN", "value": similarity, "detail": detail}


def _search(model: Any, data: fb.Dataset, method: Any, tests: int, published: object) -> Any:
    start = time.process_time()
    result = fb.search(model, data, method, max_tests=tests)
    return result, (
        f"published: {published}. Ours: {result.tests:,} tests, {result.queries:,} queries, "
        f"{time.process_time() - start:.1f} CPU s, ended by {result.stopped_by!r}"
    )


def _census(protected: str) -> fb.Dataset:
    return fb.load("census-encoded", protected=protected)


def _coarse_census(protected: str) -> fb.Dataset:
    """EIDIG's twelve columns, whose numbers are binned and whose missing values are filled."""
    raw, census = fb.load("adult").frame, _census(protected)
    frame = census.frame.drop(columns=["fnlwgt", "education"])
    for name in ("workclass", "occupation", "native-country"):
        known = frame[name][frame[name] != 100]
        frame[name] = known.reindex(frame.index, fill_value=known.mode()[0])
    frame["education-num"] = raw["education-num"]
    money = [0, 99_998]
    cuts = {"age": [25, 45, 65], "hours-per-week": [25, 40, 60]}
    for name, edges in (cuts | {"capital-gain": money, "capital-loss": money}).items():
        frame[name] = 1 + np.digitize(raw[name], edges, right=True)
    return fb.Dataset(frame, target=census.target, favorable=1, protected=protected)
