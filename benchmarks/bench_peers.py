"""fairbench beside other packages on the same job: phemus, Fairlearn and lime."""

import contextlib
import io
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from fairlearn import metrics
from lime.lime_tabular import LimeTabularExplainer
from sklearn.metrics import precision_score
from sklearn.tree import DecisionTreeClassifier

import fairbench as fb
from benchmarks.common import Row, race, subject

_SEEDS = 40  # expected of phemus's global phase, which fails with fewer than 13
_STEPS = 300  # of each of its local walks
_CANDIDATES, _SAMPLES = 100, 5000


def run() -> Iterator[Row]:
    yield from _against_phemus()
    yield _against_fairlearn()
    for kind in ("mlp", "rf"):
        yield _against_lime(kind)


def _against_phemus() -> Iterator[Row]:
    """On a bare tree, the model whose single-row calls cost phemus least."""
    data = fb.load("credit-encoded")
    tree = DecisionTreeClassifier(random_state=0).fit(data.features.to_numpy(), data.labels)
    model = fb.Model(tree, data)
    draws = round(_SEEDS / fb.certify(model, data).lower)
    with ProcessPoolExecutor(1) as apart:  # importing phemus replaces warnings.warn
        found, seconds = apart.submit(_phemus, tree, draws).result()
    for method in ("aequitas", "frontier"):
        call = partial(fb.search, model, data, method, max_tests=20_000)
        (ours,), result = race(call, repeats=3), call()
        yield {
            "measure": f"Finds per second, {method} / phemus",
            "value": result.found / ours / (found / seconds),
            "detail": f"{result.found:,} in {ours:.2f} s against {found:,} in {seconds:.1f} s",
        }


def _phemus(tree: DecisionTreeClassifier, draws: int) -> tuple[int, float]:
    """Its distinct finds, counted as ours are, and its seconds."""
    import Phemus

    data = fb.load("credit-encoded")
    table = data.features.assign(label=data.labels)
    with tempfile.TemporaryDirectory() as folder:
        rows, model, finds = (str(Path(folder, name)) for name in ("rows", "model", "finds"))
        table.to_csv(rows, index=False)
        joblib.dump(tree, model)
        sex = table.columns.get_loc("sex")
        theirs = Phemus.Dataset(table.shape[1] - 1, sex, "DecisionTree", "sex", "label", rows)
        ends = [[c.levels.iloc[0], c.levels.iloc[-1]] for c in data.space.columns]
        theirs.input_bounds = [*np.array(ends).tolist(), [0, 0]]
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            Phemus.aequitas_fully_directed_sklearn(theirs, 1, 0, draws, _STEPS, model, finds)
        seconds = time.perf_counter() - start
        return len(pd.read_csv(finds).drop(columns=["sex", "label"]).drop_duplicates()), seconds


def _against_fairlearn() -> Row:
    """Both start from recorded decisions, and give the same four rates for each group."""
    model, adult = subject("adult", "lr")
    frame = adult.features[["sex", "race"]].assign(
        label=(adult.labels == adult.favorable).astype(int),
        decision=(model.predict(adult.features) == adult.favorable).astype(int),
    )
    rates = {
        "counted": metrics.selection_rate,
        "true_positive_rate": metrics.true_positive_rate,
        "false_positive_rate": metrics.false_positive_rate,
        "precision": partial(precision_score, zero_division=np.nan),
    }

    def ours() -> pd.DataFrame:
        data = fb.Dataset(frame, protected=["sex", "race"], target="label", decisions="decision")
        return fb.verify(None, data).rates

    start = time.perf_counter()
    theirs = metrics.MetricFrame(
        metrics=rates,
        y_true=frame["label"],
        y_pred=frame["decision"],
        sensitive_features=frame[["sex", "race"]],
        n_boot=100,
        ci_quantiles=[0.025, 0.975],
        random_state=0,
    )
    slow = time.perf_counter() - start
    np.testing.assert_allclose(ours()[list(rates)], theirs.by_group)
    (fast,) = race(ours)
    return {
        "measure": "Fairlearn's MetricFrame with 100 draws / verify",
        "value": slow / fast,
        "at_least": 100,
        "detail": f"{slow:.1f} s against {fast:.3f} s; {len(frame):,} rows, by sex and race",
    }


def _against_lime(kind: str) -> Row:
    """Ours is a whole search that ends once its seeds are chosen and tested."""
    model, data = subject("census-encoded", kind)
    method = fb.ExpGA(candidates=_CANDIDATES, samples=_SAMPLES, generations=0)
    call = partial(fb.search, model, data, method)
    assert len(call().details["candidates"]) == _CANDIDATES
    (fast,) = race(call)

    rows = data.features.to_numpy(dtype=float)
    start = time.perf_counter()
    explainer = LimeTabularExplainer(
        rows, discretize_continuous=False, feature_selection="none", random_state=0
    )

    def scores(numbers: np.ndarray) -> np.ndarray:
        return model.predict_proba(pd.DataFrame(numbers, columns=data.features.columns))

    for row in rows[:_CANDIDATES]:
        explainer.explain_instance(row, scores, top_labels=1, num_samples=_SAMPLES)
    slow = time.perf_counter() - start
    return {
        "measure": f"lime row by row / seed selection, {kind}",
        "value": slow / fast,
        "at_least": 10,
        "detail": f"{slow:.1f} s against {fast:.3f} s for {_CANDIDATES} candidates",
    }
