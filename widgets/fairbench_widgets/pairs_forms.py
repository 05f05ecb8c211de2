"""Where the Pairs widget gets its pairs: a table, texts, or a result that the user has."""

import functools
from typing import Any

import pandas as pd

from fairbench import text
from fairbench.core.errors import InputError, listing
from fairbench.individual.methods import METHODS, resolve
from fairbench.individual.pairs import PairsResult
from fairbench.models.adapter import Model, gives_scores
from fairbench.tables.dataset import Dataset, Names
from fairbench.text import text_search, training
from fairbench.text.attributes import ATTRIBUTES, attribute_of
from fairbench.text.corpus import BUNDLED, corpus_of
from fairbench_widgets.calls import Call, Given, Piece
from fairbench_widgets.controls import USERS, dropdown
from fairbench_widgets.method_form import MethodForm
from fairbench_widgets.subject_form import SubjectForm

_corpus = functools.cache(text.load)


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

    def call(self, keywords: dict[str, Any]) -> Call:
        """The call that gives the pairs."""
        model, data, _ = self._subject.calls()
        if self.searches:
            return Call("fb.search", model, data, self._method.call(), **keywords)
        return Call("fb.flips", model, data)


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
        self.first = {
            "Corpus": self._corpus,
            "Classifier": self._kind,
            "Attribute": self._attribute,
            "Search by": self._method.dropdown,
        }
        self.last = {"Its settings": self._method.settings}

    def call(self, keywords: dict[str, Any]) -> Call:
        """The call that gives the pairs."""
        model: Piece = Given(self._model, "model")
        texts: Piece = Given(self._texts, "data")
        if self._corpus.value != USERS:
            loading = Call("fb.text.load", self._corpus.value).run_as(_corpus)
            texts = loading.staged("reading the texts").named("texts")
        elif self._kind.value != USERS and not isinstance(self._texts, text.Corpus):
            raise InputError("Training needs labeled texts. Choose a bundled corpus.")
        if self._kind.value != USERS:
            known, texts = texts.method("split").unpacked("train", "test")
            model = Call("fb.text.train", known, self._kind.value).kept("training").named("model")
        words = self._attribute.value
        if words == USERS:
            words = [list(row) for row in attribute_of(self._words).rows]
        near = Call("fb.text.Neighbors.learn", texts).staged("learning which words are alike")
        given = {"attribute": words, "neighbors": near}
        return Call("fb.text.search", model, texts, self._method.call(), **given, **keywords)


def are_texts(data: Any) -> bool:
    """Whether the data argument names or holds texts."""
    if isinstance(data, str):
        return data in BUNDLED
    return isinstance(data, text.Corpus | pd.Series | list | tuple)


def examined_for(model: Any, data: Any, result: PairsResult) -> tuple[Any, ...]:
    """The model and the table that a given result came from, checked.

    Texts have None for the table. A model that only scores gives nothing: it decides no person.
    """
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
    return (
        ()
        if gives_scores(model, data)
        else (model, data.with_protected(result.settings["protected"]))
    )
