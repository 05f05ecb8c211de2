"""Where the Pairs widget gets its pairs: a table, texts, or a result that the user has."""

import functools
from collections.abc import Callable
from typing import Any

import pandas as pd

from fairbench import text
from fairbench.core.detached import stoppable
from fairbench.core.errors import InputError, listing
from fairbench.core.run import report
from fairbench.individual.flips import flips
from fairbench.individual.methods import METHODS, resolve
from fairbench.individual.pairs import PairsResult
from fairbench.individual.search import search
from fairbench.models.adapter import Model
from fairbench.tables.dataset import Dataset, Names
from fairbench.text import text_search, training
from fairbench.text.attributes import ATTRIBUTES, attribute_of
from fairbench.text.corpus import BUNDLED, corpus_of
from fairbench_widgets import source
from fairbench_widgets.controls import USERS, dropdown
from fairbench_widgets.method_form import MethodForm
from fairbench_widgets.subject_form import SubjectForm, Trainer

_corpus = functools.cache(text.load)


Examined = tuple[Any, Dataset | None]  # the model that gave some pairs, and its table if it has one
Job = Callable[[], tuple[Examined, Callable[[], PairsResult]]]


class TableFinder:
    """Controls for `flips` or `search`: the `first` stand before the budget's, the `last` after."""

    def __init__(self, model: Any, data: str | Dataset, finds: Any, protected: Names) -> None:
        if not isinstance(finds, str):
            resolve(finds)
        self._method = MethodForm("source of finds", finds, {"flips": None} | METHODS)
        self._subject = SubjectForm(model, data, protected)
        self.first = {
            "Data": self._subject.table,
            "Model": self._subject.kind,
            "Finds from": self._method.dropdown,
        }
        self.last = {"Protected": self._subject.protected, "Settings": self._method.settings}

    @property
    def searches(self) -> bool:
        """Whether a budget and a seed apply."""
        return self._method.name != "flips"

    def job(self, keywords: dict[str, Any]) -> Job:
        """The work that gives the model, and the work that then gives the pairs."""
        subject, method, searches = self._subject.job(), self._method.job(), self.searches

        def job() -> tuple[Examined, Callable[[], PairsResult]]:
            chosen = method()
            model, data, _ = subject()
            if searches:
                return (model, data), lambda: search(model, data, chosen, **keywords)
            return (model, data), lambda: flips(model, data)

        return job

    def code(self, keywords: dict[str, Any]) -> list[str]:
        """Lines that do the same."""
        lines, model, data = self._subject.code()
        call = source.call("fb.flips", model, data)
        if self.searches:
            call = source.call("fb.search", model, data, self._method.code(), **keywords)
        return [*lines, f"result = {call}"]


class TextFinder:
    """Controls for `text.search`. A kind of model is trained on a split of the corpus."""

    searches = True

    def __init__(self, model: Any, texts: Any, finds: Any, attribute: Any) -> None:
        self._model, self._texts, self._words = model, texts, attribute
        self._users_corpus: Any = () if isinstance(texts, str) else corpus_of(texts)
        if not isinstance(model, str):
            Model.of_texts(model)  # these three refuse what they cannot take
        if not isinstance(attribute, str):
            attribute_of(attribute)
        if not isinstance(finds, str):
            text_search.resolve(finds)
        self._method = MethodForm("text method", finds, text_search.METHODS)
        users = f"your {len(self._users_corpus):,} texts"
        self._corpus = dropdown("bundled corpus", texts, {n: n for n in BUNDLED}, users)
        self._kind = dropdown("kind of text model", model, training.KINDS, "your model")
        self._attribute = dropdown("attribute", attribute, {n: n for n in ATTRIBUTES}, "your words")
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
        words = self._words if self._attribute.value == USERS else self._attribute.value

        def job() -> tuple[Examined, Callable[[], PairsResult]]:
            chosen, model = method(), self._model
            report("reading the texts")
            texts = self._users_corpus if name == USERS else stoppable(lambda: _corpus(name))
            if kind != USERS:
                known, texts = texts.split()
                model = self._trainer.model((name, kind), lambda: text.train(known, kind))
            report("learning which words are alike")
            near = stoppable(lambda: text.Neighbors.learn(texts))
            return (model, None), lambda: text.search(
                model, texts, chosen, attribute=words, neighbors=near, **keywords
            )

        return job

    def code(self, keywords: dict[str, Any]) -> list[str]:
        """Lines that do the same."""
        texts = source.call("fb.text.load", source.literal(self._corpus.value))
        if self._corpus.value == USERS:
            texts = source.name_of(self._texts, "data")
        model, lines = source.name_of(self._model, "model"), []
        if self._kind.value != USERS:
            training_call = source.call("fb.text.train", "train", source.literal(self._kind.value))
            lines = [f"train, test = {texts}.split()", f"model = {training_call}"]
            model, texts = "model", "test"
        words = source.literal(self._attribute.value)
        if self._attribute.value == USERS:
            words = source.literal([list(row) for row in attribute_of(self._words).rows])
        arguments = model, texts, self._method.code(), f"attribute={words}"
        return [*lines, "result = " + source.call("fb.text.search", *arguments, **keywords)]


def are_texts(data: Any) -> bool:
    """Whether the data argument names or holds texts."""
    if isinstance(data, str):
        return data in BUNDLED
    return isinstance(data, text.Corpus | pd.Series | list | tuple)


def examined_for(model: Any, data: Any, result: PairsResult) -> Examined:
    """The model and the table that a given result came from, checked."""
    texts = isinstance(result.inputs, pd.Series)
    if isinstance(model, str) or not (texts or isinstance(data, Dataset)):
        raise InputError(
            "With a result, pass the fitted model and the data that gave it, as in "
            "Pairs(model, data, result); or the result alone, as in Pairs(result)."
        )
    if texts:
        Model.of_texts(model)
        return model, None
    if list(result.inputs.columns) != list(data.features.columns):
        raise InputError(
            f"The result has the columns {listing(result.inputs.columns)}, and the table has "
            "others. Pass the table that gave the result."
        )
    return model, data.with_protected(result.settings["protected"])
