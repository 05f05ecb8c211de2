"""Pins of the text classifiers' searches, twins and repair."""

from functools import cache
from typing import Any

import numpy as np

import fairbench as fb
from benchmarks.pins.subjects import noisy, pin, refusal

PAIRS = [("movie", "film"), ("story", "tale")]
SENTENCES = (
    "She gave her brother Tom her book, and he thanked her.",
    "Oh man, Spider-Man is an actor's dream; I miss HIM.",
    "An American met a French woman over French fries in Italy.",
    "The movie tells a story.",
)


@cache
def corpus() -> tuple[Any, Any]:
    whole = fb.text.load("sst")
    train, test = fb.text.Corpus(whole.texts[::3], whole.labels[::3]).split()
    return train, test


@cache
def model(kind: str) -> Any:
    if kind in ("lr", "cnn"):
        small = {"epochs": 2, "dimensions": 16, "filters": 8} if kind == "cnn" else {}
        return fb.text.train(corpus()[0], kind, **small)
    scores = model("lr").predict_proba
    return {
        "labels": lambda texts: model("lr").predict(texts),
        "score": lambda texts: scores(texts)[:, 1],
        "rows": lambda texts: scores(texts),
        "logits": lambda texts: np.log(scores(texts)) + 3,
        "records": lambda texts: [
            [{"label": "NEGATIVE", "score": no}, {"label": "POSITIVE", "score": yes}]
            for no, yes in scores(texts)
        ],
        "top_record": lambda texts: [
            {"label": ("NEGATIVE", "POSITIVE")[row.argmax()], "score": row.max()}
            for row in scores(texts)
        ],
        "logit": lambda texts: model("lr").decision_function(texts),
    }[kind]


def search(kind: str, method: Any = "expga", **options: Any) -> Any:
    options = {"max_queries": 1500} | options
    result = fb.text.search(model(kind), corpus()[1], method=method, **options)
    return result, result.pairs(10)


def trained(kind: str) -> Any:
    texts = list(corpus()[1].texts)
    return model(kind).predict(texts), model(kind).predict_proba(texts)


def repaired() -> Any:
    train, test = corpus()
    method = fb.Retrain(attribute="gender", max_tests=1000)
    result = fb.repair(model("lr"), train, method, holdout=test)
    return result, result.model.predict_proba(list(test.texts))


for name in ("sst", "imdb"):
    pin(f"text.load.{name}", lambda n: [(h.texts, h.labels) for h in fb.text.load(n).split()], name)
for kind in ("lr", "cnn"):
    pin(f"text.train.{kind}", trained, kind)
for label, attribute in {"gender": "gender", "country": "country", "own": PAIRS}.items():
    pin(
        f"text.twins.{label}",
        lambda a: [fb.text.twins(text, a) for text in (*SENTENCES, *corpus()[1].texts)],
        attribute,
    )
    for method in ("expga", "mtnlp"):
        pin(f"text.{method}.{label}", search, "lr", method, attribute=attribute, seed=1)
for kind in ("cnn", "labels", "score", "rows", "logits", "records", "top_record"):
    pin(f"text.expga.{kind}", search, kind)
    pin(f"text.mtnlp.{kind}", search, kind, "mtnlp", max_queries=None, max_tests=300)
for kind in ("lr", "cnn", "labels", "score", "rows", "logit", "logits"):
    pin(f"text.threshold.{kind}", search, kind, threshold=0.55)
paper = fb.text.ExpGA(screening=False, evident=None, patience=None, fitness="gap", rank=5)
pin("text.expga.paper", search, "lr", paper, max_queries=4000, min_closeness=0.6, max_twins=1)
pin("text.refused.threshold", refusal, search, "top_record", threshold=0.5)
pin("text.refused.unordered", refusal, search, "records", threshold=0.55)
pin("text.refused.logit", refusal, search, "logit")
pin("text.refused.noisy", lambda: refusal(fb.text.search, noisy(), corpus()[1], max_tests=200))
pin("repair.text", repaired)
