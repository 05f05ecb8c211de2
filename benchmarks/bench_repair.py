"""Repairs: `auto` on adult, ExpGA's retraining claim, and the rates against Fairlearn's own."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import fairbench as fb
from benchmarks.common import Row

GAP = "statistical_parity_difference"
# Fan et al.'s retrained MLP: the earlier finds that are gone, and a fresh search's ratio.
PUBLISHED = {
    "census-encoded": (0.999, 0.1114),
    "credit-encoded": (0.977, 0.1397),
    "bank-encoded": (0.916, 0.4165),
}


def run() -> Iterator[Row]:
    yield from auto()
    yield from retraining()
    yield from against_fairlearn()


def boosted(data: fb.Dataset) -> Any:
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    text = make_column_selector(dtype_exclude="number")
    prepare = make_column_transformer((encoder, text), remainder="passthrough")
    booster = HistGradientBoostingClassifier(random_state=0)
    return make_pipeline(prepare, booster).fit(data.features, data.labels)


def auto(splits: int = 5) -> Iterator[Row]:
    data, results, seconds = fb.load("adult", protected="sex"), [], []
    for seed in range(splits):
        train, test = data.split(seed=seed)
        model, start = boosted(train), time.process_time()
        results.append(fb.repair(model, train, holdout=test, seed=seed))
        seconds.append(time.process_time() - start)
    before, after = (
        pd.DataFrame([result.comparison.loc[when] for result in results])
        for when in ("before", "after")
    )
    for measure, values, start, most in (
        ("people who flip, %", 100 * after["flip_ratio"], 100 * before["flip_ratio"], 0.1),
        ("parity gap", after[GAP], before[GAP], 0.03),
    ):
        yield {
            "measure": f"auto on adult: {measure}",
            "value": values.mean(),
            "at_most": most,
            "detail": f"{values.min():.3f} to {values.max():.3f}; before, {start.mean():.3f}",
        }
    odds = "equalized_odds_difference"
    yield {
        "measure": "auto on adult: points of accuracy lost",
        "value": 100 * (before["accuracy"].mean() - after["accuracy"].mean()),
        "at_most": 2.5,
        "detail": f"from {before['accuracy'].mean():.1%}; the equalized-odds gap goes from "
        f"{before[odds].mean():.3f} to {after[odds].mean():.3f}",
    }
    yield {
        "measure": "auto on adult: CPU seconds",
        "value": np.mean(seconds),
        "at_most": 120,
        "detail": "; ".join(result.method for result in results),
    }
    proxies = pd.concat(result.proxies for result in results)
    top = proxies[proxies["column"] == "relationship"].mean(numeric_only=True)
    yield {
        "measure": "auto on adult: decisions that lean on relationship, %",
        "value": 100 * top["leans_after"],
        "detail": f"before, {top['leans_before']:.1%}; it reveals {top['reveals']:.0%} of sex",
    }


def retraining() -> Iterator[Row]:
    for table, (gone, ratio) in PUBLISHED.items():
        train, test = fb.load(table).split()
        model = fb.train(train, "mlp")
        for label in ("average", "favorable"):
            rounds = fb.repair(model, train, fb.Retrain(label=label), holdout=test).rounds
            first, last = rounds.iloc[0], rounds.iloc[-1]
            yield {
                "measure": f"retrain on {table}, {label} label: earlier finds gone, %",
                "value": 100 * last["gone"],
                "at_least": 97,
                "detail": f"published {gone:.1%}; {last['gone_unseen']:.1%} of those not added; "
                f"accuracy {first['accuracy']:.1%} to {last['accuracy']:.1%}; a fresh search "
                f"{first['ratio']:.1%} to {last['ratio']:.1%} (published {ratio:.1%}), in "
                f"{first['regions']:,.0f} to {last['regions']:,.0f} regions",
            }


def against_fairlearn() -> Iterator[Row]:
    train, test = fb.load("compas", protected="sex").split()
    model, sex = fb.train(train, "lr"), train.features["sex"]
    wanted = train.labels == train.favorable
    direct = fb.train(
        fb.Dataset(train.features.assign(y=wanted * 1), target="y", protected="sex"), "lr"
    )
    thresholds = ThresholdOptimizer(estimator=direct, prefit=True, predict_method="predict_proba")
    thresholds.fit(train.features, wanted * 1, sensitive_features=sex)
    reduction = ExponentiatedGradient(
        direct, DemographicParity(), max_iter=20, sample_weight_name="model__sample_weight"
    )
    reduction.fit(train.features, wanted * 1, sensitive_features=sex)
    people, groups = test.features, test.features["sex"].to_numpy()
    for name, chances in (
        ("group_thresholds", thresholds._pmf_predict(people, sensitive_features=groups)),  # noqa: SLF001
        ("reductions", reduction._pmf_predict(people)),  # noqa: SLF001
    ):
        theirs = pd.Series(chances[:, 1]).groupby(groups).mean()
        ours = fb.repair(model, train, name, holdout=test).rates["after"]
        yield {
            "measure": f"{name} on compas: held-out rates' distance from Fairlearn's expected ones",
            "value": (ours - theirs).abs().max(),
            "detail": f"ours {ours.round(3).tolist()}, Fairlearn's {theirs.round(3).tolist()}",
        }
