"""The experiments on film reviews: ExpGA against MT-NLP, and retraining."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairbench import text
from fairbench.core.errors import check_count
from fairbench.experiments.papers.exhibits import exhibit, scaled
from fairbench.experiments.papers.expga import published, views
from fairbench.experiments.papers.expga.published import TEXT_SUBJECTS
from fairbench.experiments.papers.expga.repairs import before_and_after
from fairbench.experiments.papers.expga.subjects import at_most, chosen, counts, once, timed
from fairbench.experiments.papers.setups import Setup
from fairbench.mitigation.repair import repair
from fairbench.mitigation.retrain import Retrain
from fairbench.text.result import TextSearchResult

MODELS = ("cnn", "lr")

METHODS: dict[str, text.ExpGA | text.MTNLP] = {
    # The paper's: every candidate is explained, and every seed is bred to the end.
    "expga": text.ExpGA(screening=False, evident=None, population=20, patience=None, fitness="gap"),
    "expga-screened": text.ExpGA(),
    "mtnlp": text.MTNLP(),
}

ROWS = scaled(tiny=200, quick=2_000, paper=None)
EPOCHS = scaled(tiny=1, quick=4, paper=None)

_SUBJECTS: Sequence[str] = scaled(tiny=("sst gender",), quick=TEXT_SUBJECTS, paper=TEXT_SUBJECTS)
_FILES = {"imdb": "imdb-train", "sst": "sst2"}
_TWINS = 3  # of a find, besides the one that it was found with, as in `fb.repair`


@dataclass(frozen=True)
class Reviews:
    """A corpus, split 80 to 20. `epochs` is the CNN's."""

    train: text.Corpus
    test: text.Corpus
    epochs: int | None

    def model(self, kind: str, seed: int = 0) -> Any:
        """The cnn or the lr, trained once."""
        settings: dict[str, Any] = {"epochs": self.epochs} if kind == "cnn" else {}
        key = self.train.hash, np.asarray(self.train.labels).tolist(), kind, seed, settings
        return once(key, lambda: text.train(self.train, kind, seed=seed, **settings))

    def neighbors(self, method: str) -> text.Neighbors:
        """Any near word, as in the papers; or for fairbench's defaults, those of like meaning."""
        strict = method == "expga-screened"
        key = self.train.hash, "neighbors", strict
        return once(key, lambda: text.Neighbors.learn(self.train, strict=strict))

    def search(self, model: Any, name: str, method: str, tests: int, seed: int) -> TextSearchResult:
        """A search around the training texts."""
        words: dict[str, Any] = {"attribute": name.split()[1], "neighbors": self.neighbors(method)}
        return text.search(model, self.train, METHODS[method], max_tests=tests, seed=seed, **words)


def _load(
    setup: Setup, subjects: Sequence[str], rows: int | None, epochs: int | None
) -> dict[str, Reviews]:
    """The corpus of each of the named subjects."""
    names = chosen("text subject", subjects, TEXT_SUBJECTS)
    if rows is not None:
        check_count("rows", rows, 100)
    if epochs is not None:
        check_count("epochs", epochs)
    corpora = {}
    for name in dict.fromkeys(name.split()[0] for name in names):
        file = setup._file(_FILES[name])
        corpus = text.load(name, path=file)
        setup._note(name, len(corpus), file)
        train, test = corpus.split(0.2)
        if rows is not None and rows < len(train):
            train = train.split(rows / len(train))[1]
        corpora[name] = Reviews(train, test, epochs)
    return {name: corpora[name.split()[0]] for name in names}


def _published_tests(model: str, name: str, method: str) -> int:
    """DSN / SUR. A method without a published cell gets the count of ExpGA."""
    tests = published.TEXT.set_index(["model", "subject", "method"])["tests"]
    return int(tests.get((model, name, method), tests[model, name, "expga"]))


def _search_cell(
    corpora: Mapping[str, Reviews], *, model: str, subject: str, method: str, budget: int, seed: int
) -> dict[str, Any]:
    own = corpora[subject]
    fitted, _ = own.model(model), own.neighbors(method)  # both off the clock
    result, seconds = timed(lambda: own.search(fitted, subject, method, budget, seed))
    return counts(result) | {"cpu_seconds": seconds}


@exhibit(
    "ExpGA against MT-NLP on film reviews",
    table=views.searches_table,
    figure=views.searches_figure,
    formats=views.FORMATS,
    note="expga has the paper's settings, and may replace a word by any near one. expga-screened "
    "has fairbench's defaults, and keeps to synonyms. A region is a distinct review. Ours are "
    "means ± standard deviations over seeds, and our seconds are CPU seconds. The paper copies "
    "MT-NLP's numbers from that method's own paper.",
)
def reviews(
    setup: Setup,
    *,
    models: Sequence[str] = MODELS,
    subjects: Sequence[str] = _SUBJECTS,
    methods: Sequence[str] = tuple(METHODS),
    max_tests: int | None = scaled(tiny=50, quick=1_000, paper=None),
    repeats: int = scaled(tiny=1, quick=2, paper=3),
    rows: int | None = ROWS,
    epochs: int | None = EPOCHS,
) -> pd.DataFrame:
    """Each method on each text model and subject.

    Args:
        max_tests: a search gets the paper's count, but at most this.
        rows: the most training texts; None takes 80% of the corpus.
        epochs: of the CNN; None is `fb.text.train`'s default.
    """
    models, methods = chosen("model", models, MODELS), chosen("method", methods, list(METHODS))
    at_most(1, max_tests)
    check_count("repeats", repeats)
    corpora = _load(setup, subjects, rows, epochs)
    cells = [
        {"model": model, "subject": name, "method": method, "seed": seed}
        | {"budget": at_most(_published_tests(model, name, method), max_tests)}
        for model in models
        for name in corpora
        for method in methods
        for seed in range(repeats)
    ]
    return setup._sweep(partial(_search_cell, corpora), cells)


def _retraining_cell(
    corpora: Mapping[str, Reviews], *, subject: str, seed: int, max_tests: int | None
) -> dict[str, Any]:
    own, attribute = corpora[subject], subject.split()[1]
    budget = at_most(_published_tests("cnn", subject, "expga"), max_tests)
    # A share that never binds, so that half of the finds are added, as in the paper.
    words: dict[str, Any] = {"attribute": attribute, "neighbors": own.neighbors("expga")}
    settings = Retrain(search=METHODS["expga"], share=99, max_tests=budget, **words)
    row = before_and_after(
        repair(own.model("cnn"), own.train, settings, holdout=own.test, seed=seed)
    )
    row["left"] = row.pop("left_unseen")
    found = own.search(own.model("cnn"), subject, "expga", budget, seed)
    return row | {"left_by_chance": _still(own.model("cnn", seed=1), found, attribute, seed)}


def _still(model: Any, found: TextSearchResult, attribute: str, seed: int) -> float:
    """The share of a search's finds on which another model discriminates too."""
    if not found.found:
        return float("nan")
    rng, families = np.random.default_rng(seed), []
    for find, twin in zip(found.inputs, found.twins, strict=True):
        others = text.twins(find, attribute)
        families.append([find, twin, *(others[i] for i in rng.permutation(len(others))[:_TWINS])])
    texts = pd.Series(families).explode()
    distinct = texts.unique().tolist()
    labels = texts.map(dict(zip(distinct, model.predict(distinct), strict=True)))
    return float((labels.groupby(level=0).nunique() > 1).mean())


@exhibit(
    "Retraining the CNN on half of ExpGA's finds",
    table=views.repairs_table,
    figure=views.repairs_figure,
    formats=views.FORMATS,
    note="left is the share of the other half that still discriminates. left_by_chance is that of "
    "all finds, for a network trained on the old texts from another seed, with no repair. The "
    "ratios and regions are those of a search before, and of a fresh one after.",
)
def review_retraining(
    setup: Setup,
    *,
    subjects: Sequence[str] = _SUBJECTS,
    max_tests: int | None = scaled(tiny=50, quick=1_000, paper=None),
    repeats: int = scaled(tiny=1, quick=2, paper=3),
    rows: int | None = ROWS,
    epochs: int | None = EPOCHS,
) -> pd.DataFrame:
    """Search, train anew with found pairs, and search again. Parameters are as in `reviews`."""
    at_most(1, max_tests)
    check_count("repeats", repeats)
    corpora = _load(setup, subjects, rows, epochs)
    cell = partial(_retraining_cell, corpora, max_tests=max_tests)
    return setup._sweep(cell, {"subject": list(corpora), "seed": range(repeats)})
