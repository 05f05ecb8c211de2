"""Repairs: `auto` beside Fairlearn, the retraining of ExpGA, and the rates of random draws."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import fairbench as fb
from benchmarks.common import Row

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


def admissions(rows: int = 20_000) -> fb.Dataset:
    """A made table in which about 90% pass, and a group's lower scores are partly a proxy's."""
    rng = np.random.default_rng(0)
    minority, ability = rng.random(rows) < 0.2, rng.normal(size=rows)
    frame = pd.DataFrame(
        {
            "group": np.where(minority, "minority", "majority"),
            "test": (ability - 0.5 * minority + rng.normal(0, 0.5, rows)).round(1),
            "grades": (ability + rng.normal(0, 0.7, rows)).round(1),
            "district": np.where(rng.random(rows) < 0.2 + 0.5 * minority, "east", "west"),
            "income": (rng.normal(size=rows) - 0.6 * minority).round(1),
            "passed": rng.logistic(size=rows) < 4.7 + 3 * ability - minority,
        }
    )
    return fb.Dataset(frame, target="passed", favorable=True, protected="group")


SUBJECTS = {  # each table, and whether its model is boosted or a logistic regression
    "adult": (lambda: fb.load("adult", protected="sex"), False),
    "adult, boosted": (lambda: fb.load("adult", protected="sex"), True),
    "compas": (lambda: fb.load("compas", protected="sex"), False),
    "german": (lambda: fb.load("german", protected="sex"), False),
    "made": (admissions, False),
    "bank": (lambda: fb.load("bank"), False),
}


def auto(names: Iterable[str] = SUBJECTS, splits: int = 5) -> Iterator[Row]:
    """Means over the splits, on held-out rows."""
    for name in names:
        load, is_boosted = SUBJECTS[name]
        data = load()
        runs = pd.concat([one_split(data, is_boosted, seed) for seed in range(splits)])
        means = runs.drop(columns="chosen").groupby(level=0, sort=False).mean()
        for method, row in means.iterrows():
            detail = ", ".join(f"{key} {value:.3f}" for key, value in row.dropna().items())
            target = {"at_most": 0.13} if name.startswith("adult") and method == "auto" else {}
            yield {
                "measure": f"{name}, {method}: gap",
                "value": row["gap"],
                "detail": detail,
            } | target
        ours, widening = runs.loc["auto"], means["odds"]["auto"] - means["odds"]["original"]
        odds = (ours["odds"].to_numpy() - runs.loc["original", "odds"].to_numpy()).round(3)
        yield {
            "measure": f"{name}, auto: change of the equalized-odds gap",
            "value": widening,
            "at_most": 0,
            "detail": f"by split {odds.tolist()}; gaps {ours['gap'].round(3).tolist()}",
        }
        yield {
            "measure": f"{name}, auto: CPU seconds",
            "value": ours["seconds"].mean(),
            "at_most": 60,
            "detail": "; ".join(ours["chosen"]),
        }


def one_split(data: fb.Dataset, is_boosted: bool, seed: int) -> pd.DataFrame:
    """The original, the default repair and Fairlearn's two, all measured in the same way."""
    train, test = data.split(seed=seed)
    model = boosted(train) if is_boosted else fb.train(train, "lr")
    place = model.classes_.tolist().index(train.favorable)
    start = time.process_time()
    result = fb.repair(model, train, holdout=test, seed=seed)
    seconds = time.process_time() - start

    def ours(fitted: Any, when: str) -> Row:
        favored = fitted.predict(test.features) == train.favorable
        row = measured(favored, fitted.predict_proba(test.features)[:, place], test)
        reported = result.comparison.loc[when]
        return row | {"flips": reported["flip_ratio"], "proxies": reported["proxy_reliance"]}

    rate = (model.predict(train.features) == train.favorable).mean()
    rows = {
        "original": ours(model, "before"),
        "auto": ours(result.model, "after") | {"seconds": seconds, "chosen": result.method},
        "ExponentiatedGradient": exponentiated_gradient(model, train, test, rate),
        "ThresholdOptimizer": threshold_optimizer(model, place, train, test, rate),
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def measured(favored: Any, scores: Any, test: fb.Dataset) -> Row:
    """`favored` may be each row's chance of it."""
    y_true, groups = (test.labels == test.favorable).to_numpy(), test.groups.iloc[:, 0].to_numpy()
    favored = pd.Series(favored, dtype=float)
    gaps = [
        np.ptp(favored[rows].groupby(groups[rows]).mean())
        for rows in (y_true | ~y_true, y_true, ~y_true)
    ]
    return {
        "gap": gaps[0],
        "odds": max(gaps[1:]),
        "favored": favored.mean(),
        "auc": roc_auc_score(y_true, scores),
        "accuracy": 1 - np.abs(favored - y_true).mean(),
    }


def exponentiated_gradient(model: Any, train: fb.Dataset, test: fb.Dataset, rate: float) -> Row:
    """Trained for parity without the protected column; its models' mean score is cut at `rate`."""
    (hidden,) = train.protected
    prepare, final = clone(model[:-1]), clone(model[-1])
    known, new = (
        each.features.assign(**{hidden: train.features[hidden].iloc[0]}) for each in (train, test)
    )
    known, new = prepare.fit_transform(known), prepare.transform(new)
    search = ExponentiatedGradient(final, DemographicParity())
    start = time.process_time()
    search.fit(known, (train.labels == train.favorable) * 1, sensitive_features=train.groups)
    cost = {"flips": 0, "seconds": time.process_time() - start}

    def scores(rows: Any) -> Any:
        def score(fitted: Any) -> Any:
            is_constant = len(fitted.classes_) == 1
            return fitted.predict(rows) if is_constant else fitted.predict_proba(rows)[:, 1]

        drawn = search.weights_[search.weights_ > 0].items()
        return sum(weight * score(search.predictors_[i]) for i, weight in drawn)

    held = scores(new)
    return measured(held > np.quantile(scores(known), 1 - rate), held, test) | cost


def threshold_optimizer(
    model: Any, place: int, train: fb.Dataset, test: fb.Dataset, rate: float
) -> Row:
    """Parity by group thresholds. It takes no rate, so its curves are read off at `rate`."""
    (name,), groups = train.protected, train.groups.iloc[:, 0].astype(str)
    known = model.predict_proba(train.features)[:, place]
    identity = LinearRegression().fit([[0], [1]], [0, 1])
    optimizer = ThresholdOptimizer(estimator=identity, prefit=True, predict_method="predict")
    optimizer.fit(known[:, None], (train.labels == train.favorable) * 1, sensitive_features=groups)
    curves = optimizer._tradeoff_curve  # noqa: SLF001
    rules = {
        group: curve.iloc[(curve["x"] - rate).abs().argmin()] for group, curve in curves.items()
    }

    def chances(scores: Any, members: Any) -> Any:
        return sum(
            (members == group) * rule[f"p{side}"] * rule[f"operation{side}"](scores)
            for group, rule in rules.items()
            for side in (0, 1)
        )

    members = test.groups.iloc[:, 0].astype(str).to_numpy()
    held = model.predict_proba(test.features)[:, place]
    favored, flips = chances(held, members), np.zeros(len(test))
    for group, value in train.features[name].groupby(groups).first().items():
        twins = model.predict_proba(test.features.assign(**{name: value}))[:, place]
        moved = np.abs(chances(twins, np.full(len(test), group)) - favored)
        flips = np.maximum(flips, moved * (members != group))
    # Each group's thresholds rank its people by their score's place within the group.
    ranks = pd.Series(held).groupby(members).rank(pct=True)
    return measured(favored, ranks, test) | {"flips": flips.mean()}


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
