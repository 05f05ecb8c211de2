"""The experiments on film reviews: ExpGA against MT-NLP, and retraining."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd

import fairbench as fb
from fairbench.core.ranges import Count
from fairbench.experiments.papers.caching import once
from fairbench.experiments.papers.experiment import exhibit
from fairbench.experiments.papers.expga import figures, published, summaries
from fairbench.experiments.papers.expga.published import TEXT_SUBJECTS
from fairbench.experiments.papers.expga.repairs import before_and_after
from fairbench.experiments.papers.expga.subjects import MaxTests, at_most, counts
from fairbench.experiments.papers.measuring import sampled, timed
from fairbench.experiments.papers.parameters import Names, Repeats, scaled
from fairbench.experiments.papers.setups import Setup
from fairbench.text.domain import judge_texts
from fairbench.text.result import TextSearchResult

MODELS = ("cnn", "lr")

METHODS: dict[str, fb.text.ExpGA | fb.text.MTNLP] = {
    # The paper's: every candidate is explained, and every seed is bred to the end.
    "expga": fb.text.ExpGA(
        screening=False, evident=None, population=20, patience=None, fitness="gap"
    ),
    "expga-screened": fb.text.ExpGA(),
    "mtnlp": fb.text.MTNLP(),
}

Models = Annotated[Sequence[str], Names(*MODELS, noun="model", sort=True), "under test"]
Methods = Annotated[Sequence[str], Names(*METHODS, noun="method", sort=True), "the testers"]
Subjects = Annotated[
    Sequence[str], Names(*TEXT_SUBJECTS, noun="text subject", sort=True), "corpus and attribute"
]
Rows = Annotated[int | None, Count(100), "the most to train on; None takes 80% of all"]
Epochs = Annotated[int | None, Count(), "of the CNN; None is the library's default"]

ROWS = scaled(tiny=200, quick=2_000, paper=None)
EPOCHS = scaled(tiny=1, quick=4, paper=None)

_SUBJECTS: Sequence[str] = scaled(tiny=("sst gender",), quick=TEXT_SUBJECTS, paper=TEXT_SUBJECTS)
_MAX_TESTS: int | None = scaled(tiny=50, quick=1_000, paper=10_000)
_FILES = {"imdb": "imdb-train", "sst": "sst2"}
_TWINS = 3  # of a find, besides the one that it was found with, as in `fb.repair`


@dataclass(frozen=True)
class Reviews:
    """A corpus, split 80 to 20. `epochs` is the CNN's."""

    train: fb.text.Corpus
    test: fb.text.Corpus
    epochs: int | None

    def model(self, kind: str, seed: int = 0) -> Any:
        """The cnn or the lr, trained once."""
        settings: dict[str, Any] = {"epochs": self.epochs} if kind == "cnn" else {}
        key = self.train.hash, np.asarray(self.train.labels).tolist(), kind, seed, settings
        return once(key, lambda: fb.text.train(self.train, kind, seed=seed, **settings))

    def neighbors(self, method: str) -> fb.text.Neighbors:
        """Any near word, as in the papers; or for fairbench's defaults, those of like meaning."""
        strict = method == "expga-screened"
        key = self.train.hash, "neighbors", strict
        return once(key, lambda: fb.text.Neighbors.learn(self.train, strict=strict))

    def search(self, model: Any, name: str, method: str, tests: int, seed: int) -> TextSearchResult:
        """A search around the training texts."""
        words: dict[str, Any] = {"attribute": name.split()[1], "neighbors": self.neighbors(method)}
        return fb.text.search(
            model, self.train, METHODS[method], max_tests=tests, seed=seed, **words
        )


def _load(
    setup: Setup, subjects: Sequence[str], rows: int | None, epochs: int | None
) -> dict[str, Reviews]:
    """The corpus of each of the named subjects."""
    corpora = {}
    for name in dict.fromkeys(name.split()[0] for name in subjects):
        file = setup.file(_FILES[name])
        corpus = fb.text.load(name, path=file)
        setup.note(name, len(corpus), file)
        train, test = corpus.split(0.2)
        corpora[name] = Reviews(sampled(train, rows), test, epochs)
    return {name: corpora[name.split()[0]] for name in subjects}


def _published_tests(model: str, name: str, method: str) -> int:
    """DSN / SUR. A method without a published cell gets the count of ExpGA."""
    tests = published.TEXT.set_index(["model", "subject", "method"])["tests"]
    return int(tests.get((model, name, method), tests[model, name, "expga"]))


def _search_cell(
    corpora: Mapping[str, Reviews], *, model: str, subject: str, method: str, budget: int, seed: int
) -> dict[str, Any]:
    corpus = corpora[subject]
    fitted, _ = corpus.model(model), corpus.neighbors(method)  # both off the clock
    result, seconds = timed(lambda: corpus.search(fitted, subject, method, budget, seed))
    return counts(result) | {"cpu_seconds": seconds}


@exhibit(
    "ExpGA against MT-NLP on film reviews",
    table=summaries.searches,
    figure=figures.searches,
    formats=summaries.FORMATS,
    measure=summaries.RATIO,
    paper_has={"max_tests": None},
    note="expga has the paper's settings, and may replace a word by any near one. expga-screened "
    "has fairbench's defaults, and keeps to synonyms. A region is a distinct review. Ours are "
    "means ± standard deviations over seeds, and our seconds are CPU seconds. The paper copies "
    "MT-NLP's numbers from that method's own paper.",
)
def reviews(
    setup: Setup,
    *,
    models: Models = MODELS,
    subjects: Subjects = _SUBJECTS,
    methods: Methods = tuple(METHODS),
    max_tests: MaxTests = _MAX_TESTS,
    repeats: Repeats = scaled(tiny=1, quick=2, paper=3),
    rows: Rows = ROWS,
    epochs: Epochs = EPOCHS,
) -> pd.DataFrame:
    """Each method on each text model and subject."""
    corpora = _load(setup, subjects, rows, epochs)
    cells = [
        {"model": model, "subject": name, "method": method, "seed": seed}
        | {"budget": at_most(_published_tests(model, name, method), max_tests)}
        for model in models
        for name in corpora
        for method in methods
        for seed in range(repeats)
    ]
    return setup.sweep(partial(_search_cell, corpora), cells)


def _retraining_cell(
    corpora: Mapping[str, Reviews], *, subject: str, seed: int, max_tests: int | None
) -> dict[str, Any]:
    corpus, attribute = corpora[subject], subject.split()[1]
    budget = at_most(_published_tests("cnn", subject, "expga"), max_tests)
    # A share that never binds, so that half of the finds are added, as in the paper.
    words: dict[str, Any] = {"attribute": attribute, "neighbors": corpus.neighbors("expga")}
    settings = fb.Retrain(search=METHODS["expga"], share=99, max_tests=budget, **words)
    model, control = corpus.model("cnn"), corpus.model("cnn", seed=1)
    row = before_and_after(fb.repair(model, corpus.train, settings, holdout=corpus.test, seed=seed))
    row["left"] = row.pop("left_unseen")
    found = corpus.search(model, subject, "expga", budget, seed)
    return row | {"left_by_chance": _share_left(control, found, attribute, seed)}


def _share_left(model: Any, found: TextSearchResult, attribute: str, seed: int) -> float:
    """The share of a search's finds on which another model discriminates too."""
    if not found.found:
        return float("nan")
    rng, twins = np.random.default_rng(seed), []
    for find, twin in zip(found.inputs, found.twins, strict=True):
        others = fb.text.twins(find, attribute)
        twins.append([twin, *(others[i] for i in rng.permutation(len(others))[:_TWINS])])
    return float(judge_texts(fb.Model.of_texts(model), list(found.inputs), twins).hit.mean())


@exhibit(
    "Retraining the CNN on half of ExpGA's finds",
    table=summaries.repairs,
    figure=figures.repairs,
    formats=summaries.FORMATS,
    measure=summaries.REPAIRED,
    blanks=summaries.NO_FINDS,
    paper_has={"max_tests": None},
    note="left is the share of the other half that still discriminates. left_by_chance is that of "
    "all finds, for a network trained on the old texts from another seed, with no repair. The "
    "ratios and regions are those of a search before, and of a fresh one after.",
)
def review_retraining(
    setup: Setup,
    *,
    subjects: Subjects = _SUBJECTS,
    max_tests: MaxTests = _MAX_TESTS,
    repeats: Repeats = scaled(tiny=1, quick=2, paper=3),
    rows: Rows = ROWS,
    epochs: Epochs = EPOCHS,
) -> pd.DataFrame:
    """Search, train anew with found pairs, and search again."""
    corpora = _load(setup, subjects, rows, epochs)
    cell = partial(_retraining_cell, corpora, max_tests=max_tests)
    return setup.sweep(cell, {"subject": list(corpora), "seed": range(repeats)})
