"""Where the Pairs widget gets its pairs: a table, texts, or a result that the user has."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import ipywidgets as ui
import pandas as pd

from fairbench import text
from fairbench.core.detached import stoppable
from fairbench.core.errors import InputError, check_choice, listing
from fairbench.core.run import report
from fairbench.individual.flips import flips
from fairbench.individual.methods import METHODS, resolve
from fairbench.individual.pairs import PairsResult
from fairbench.individual.search import search
from fairbench.tables.dataset import Dataset, Names
from fairbench.text import text_search, training
from fairbench.text.attributes import ATTRIBUTES, attribute_of
from fairbench.text.classifier import Classifier
from fairbench.text.corpus import BUNDLED, corpus_of
from fairbench_widgets import source
from fairbench_widgets.method import OWN, MethodChoice
from fairbench_widgets.subject import Subject, Trainer

_corpus = functools.cache(text.load)


class Asked(NamedTuple):
    """The model that gave some pairs, and its table. Texts have none."""

    model: Any
    data: Dataset | None


Job = Callable[[], tuple[Asked, Callable[[], PairsResult]]]


class TableFinder:
    """Controls for `flips` or `search`."""

    def __init__(self, model: Any, data: str | Dataset, finds: Any, protected: Names) -> None:
        if not isinstance(finds, str):
            resolve(finds)
        self._method = MethodChoice("source of finds", finds, {"flips": None} | METHODS)
        self.subject = Subject(model, data, protected)
        self.first = {
            "Data": self.subject.table,
            "Model": self.subject.kind,
            "Finds from": self._method.dropdown,
        }
        self.last = {"Protected": self.subject.protected, "Settings": self._method.settings}

    @property
    def searches(self) -> bool:
        """Whether a budget and a seed apply."""
        return self._method.name != "flips"

    def job(self, keywords: dict[str, Any]) -> Job:
        """The work that gives the model, and the work that then gives the pairs."""
        subject, method, searches = self.subject.job(), self._method.job(), self.searches

        def job() -> tuple[Asked, Callable[[], PairsResult]]:
            chosen = stoppable(method)
            model, data, _ = subject()
            if searches:
                return Asked(model, data), lambda: search(model, data, chosen, **keywords)
            return Asked(model, data), lambda: flips(model, data)

        return job

    def code(self, keywords: dict[str, Any]) -> list[str]:
        """Lines that do the same."""
        lines, model, data = self.subject.code()
        call = source.call("fb.flips", model, data)
        if self.searches:
            call = source.call("fb.search", model, data, self._method.code(), **keywords)
        return [*lines, f"result = {call}"]


class TextFinder:
    """Controls for `text.search`. A kind of model is trained on a split of the corpus."""

    searches = True

    def __init__(self, model: Any, texts: Any, finds: Any, attribute: Any) -> None:
        corpora = [(name, name) for name in BUNDLED]
        kinds = [(name, kind) for kind, name in training.KINDS.items()]
        attributes = [(name, name) for name in ATTRIBUTES]
        self._model, self._texts, self._words = model, texts, attribute
        if not isinstance(texts, str):
            self._own = corpus_of(texts)
            corpora = [(f"your {len(self._own):,} texts", OWN), *corpora]
        if isinstance(model, str):
            check_choice("kind of text model", model, training.KINDS)
        else:
            Classifier(model)
            kinds.insert(0, ("your model", OWN))
        if isinstance(attribute, str):
            check_choice("attribute", attribute, ATTRIBUTES)
        else:
            attribute_of(attribute)
            attributes.insert(0, ("your words", OWN))
        if not isinstance(finds, str):
            text_search.resolve(finds)
        self._method = MethodChoice("text method", finds, text_search.METHODS)
        self._corpus, self._kind, self._attribute = (
            ui.Dropdown(options=options, value=given if isinstance(given, str) else OWN)
            for options, given in ((corpora, texts), (kinds, model), (attributes, attribute))
        )
        self._trainer = Trainer()
        self.first = {
            "Corpus": self._corpus,
            "Classifier": self._kind,
            "Attribute": self._attribute,
            "Search by": self._method.dropdown,
        }
        self.last = {"Its settings": self._method.settings}

    def job(self, keywords: dict[str, Any]) -> Job:
        """The work that gives the model, and the work that then gives the pairs."""
        name, kind, method = self._corpus.value, self._kind.value, self._method.job()
        words = self._words if self._attribute.value == OWN else self._attribute.value

        def job() -> tuple[Asked, Callable[[], PairsResult]]:
            chosen, model = method(), self._model
            report("reading the texts")
            texts = self._own if name == OWN else stoppable(lambda: _corpus(name))
            if kind != OWN:
                known, texts = texts.split()
                model = self._trainer.model((name, kind), lambda: text.train(known, kind))
            report("learning which words are alike")
            near = stoppable(lambda: text.Neighbors.learn(texts))
            return Asked(model, None), lambda: text.search(
                model, texts, chosen, attribute=words, neighbors=near, **keywords
            )

        return job

    def code(self, keywords: dict[str, Any]) -> list[str]:
        """Lines that do the same."""
        texts = source.call("fb.text.load", source.literal(self._corpus.value))
        if self._corpus.value == OWN:
            texts = source.name_of(self._texts, "data")
        model, lines = source.name_of(self._model, "model"), []
        if self._kind.value != OWN:
            training_call = source.call("fb.text.train", "train", source.literal(self._kind.value))
            lines = [f"train, test = {texts}.split()", f"model = {training_call}"]
            model, texts = "model", "test"
        words = source.literal(self._attribute.value)
        if self._attribute.value == OWN:
            words = source.literal([list(row) for row in attribute_of(self._words).rows])
        arguments = model, texts, self._method.code(), f"attribute={words}"
        return [*lines, "result = " + source.call("fb.text.search", *arguments, **keywords)]


def are_texts(data: Any) -> bool:
    """Whether the data argument names or holds texts."""
    if isinstance(data, str):
        return data in BUNDLED
    return isinstance(data, text.Corpus | pd.Series | list | tuple)


def asked_for(model: Any, data: Any, result: PairsResult) -> Asked:
    """The model and the table that a given result came from, checked."""
    texts = isinstance(result.inputs, pd.Series)
    if isinstance(model, str) or not (texts or isinstance(data, Dataset)):
        raise InputError(
            "With a result, pass the fitted model and the data that gave it, as in "
            "Pairs(model, data, result); or the result alone, as in Pairs(result)."
        )
    if texts:
        Classifier(model)
        return Asked(model, None)
    if list(result.inputs.columns) != list(data.features.columns):
        raise InputError(
            f"The result has the columns {listing(result.inputs.columns)}, and the Dataset has "
            "others. Pass the Dataset that gave the result."
        )
    return Asked(model, data.with_protected(result.settings["protected"]))
