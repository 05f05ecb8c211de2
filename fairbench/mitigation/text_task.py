"""The steps of `repair` for a text classifier, whose one repair is retraining."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.detached import stoppable
from fairbench.core.errors import InputError, listing
from fairbench.core.messages import Parameter, bare
from fairbench.core.run import Run, report
from fairbench.core.settings import settings_of
from fairbench.mitigation.auto import AutoRepair
from fairbench.mitigation.check import Evaluation
from fairbench.mitigation.draft import Draft
from fairbench.mitigation.learner import fitted, unfitted
from fairbench.mitigation.methods import Chain, name_of
from fairbench.mitigation.retrain import Retrain
from fairbench.mitigation.rows import Bools, Positions, labels_of
from fairbench.models.adapter import Model
from fairbench.text import Corpus, Neighbors, search, twins
from fairbench.text.domain import judge_texts

_BATCH = 128  # texts that are judged at once, each with its twins
_MOST_TWINS = 3  # of a text, as in a search


class TextTask:
    """One call of `repair` on a Corpus: the steps of `TableTask`, and the loop's `PairSource`."""

    most_added = 0.5  # ExpGA's paper adds half of its finds, and holds the others back
    label_note = "Both twins of an added pair have the true label of the text that they came from."

    def __init__(
        self, model: Any, data: Any, holdout: Any, chain: Chain, seed: int, run: Run, *, refit: Any
    ) -> None:
        if refit is not None:
            raise InputError(bare("refit"), " is for the models of tables. Leave it out.")
        if len(chain) > 1 or not isinstance(chain[0], Retrain | AutoRepair):
            raise InputError("Texts have no groups, so their one repair is 'retrain'. Pass that.")
        self._method = chain[0] if isinstance(chain[0], Retrain) else Retrain()
        self._data, self._holdout, self._run = data, holdout, run
        self._training, self._held = _labeled("data", data), _labeled("holdout", holdout)
        self.original, self._learner = Model.of_texts(model), unfitted(model, seed)
        self._check()
        self.rows, self.seed, self.rng = len(self._training), seed, np.random.default_rng(seed)
        self._held_twins = [self._some_twins(text) for text in self._held]
        self._neighbors = self._method.neighbors
        self._evaluations: dict[Model, Evaluation] = {}

    def evaluate_original(self) -> Evaluation:
        return self.evaluate(self.original, self._held)

    def evaluate(self, model: Model, held: Corpus) -> Evaluation:
        """A model on the held-out texts. Each is asked once, for its round and for the result."""
        if model not in self._evaluations:
            self._evaluations[model] = _judged(model, held, self._held_twins)
        return self._evaluations[model]

    def repaired(self) -> Draft:
        return self._method.retrained(Draft(self.original, None, self._training), self, self._run)

    def compared(self, before: Evaluation, model: Model) -> tuple[Evaluation, Evaluation]:
        return before, self.evaluate(model, self._held)

    def describe(self, draft: Draft, before: Evaluation, after: Evaluation) -> dict[str, Any]:
        method, words = self._method, self._method.neighbors
        recorded = {"name": method.name} | settings_of(method)
        recorded["neighbors"] = words.settings() if isinstance(words, Neighbors) else None
        settings = {"model": self.original.name, "holdout_hash": self._holdout.hash}
        note = (
            f"{sum(map(bool, self._held_twins)):,} of the {len(self._held):,} held-out texts have "
            "a sensitive word, and only those can flip."
        )
        return {
            "method": name_of((replace(method, neighbors=None),)),
            "settings": settings | {"method": [recorded], "max_seconds": self._run.max_seconds},
            "notes": (*draft.notes, note, *self._data.notes),
        }

    def for_the_user(self, model: Model) -> Any:
        return model.model

    # The `PairSource`.

    def search(self, model: Model, method: Any, **options: Any) -> Any:
        self._neighbors = self._neighbors or Neighbors.learn(self._training)
        options |= {"attribute": self._method.attribute, "neighbors": self._neighbors}
        return search(model.model, self._training, method, **options)

    def accuracy(self, model: Model) -> float:
        return float(self.evaluate(model, self._held).correct.mean())

    def refitted(self, draft: Draft, found: Any, picked: Positions) -> Draft:
        added = labels_of(self._training)[found.source_index.iloc[picked].to_numpy(dtype=int)]
        texts = [*draft.data, *found.inputs.iloc[picked], *found.twins.iloc[picked]]
        labels = np.concatenate([labels_of(draft.data), added, added])
        self._run.check()
        model = stoppable(lambda: fitted(self._learner, texts, labels))
        return replace(draft, model=Model.of_texts(model), data=Corpus(texts, labels))

    def rechecker(self, found: Any) -> Callable[[Model], Bools]:
        pairs = zip(found.inputs, found.twins, strict=True)
        others = [list(dict.fromkeys([twin, *self._some_twins(text)])) for text, twin in pairs]
        return lambda model: _judged(model, Corpus(found.inputs), others).flipped

    def are_among(self, inputs: Any, others: Any) -> Bools:
        return np.asarray(inputs.isin(others))

    def _some_twins(self, text: str) -> list[str]:
        every = twins(text, self._method.attribute)
        return [every[place] for place in self.rng.permutation(len(every))[:_MOST_TWINS]]

    def _check(self) -> None:
        if self._learner is None:
            raise InputError(
                f"{self.original.name} cannot be refitted: that takes a scikit-learn Pipeline on "
                "strings, or a model from fb.text.train. To fine-tune it yourself, add the .inputs "
                "and .twins of fb.text.search to its training texts."
            )
        if self._method.label != "average":
            problem = "A pair of texts gets its source's true label. Leave out "
            raise InputError(problem, Parameter("label"), ".")
        classes = getattr(self.original.model, "classes_", None)
        labels = pd.unique(labels_of(self._training))
        if classes is not None and set(labels.tolist()).isdisjoint(np.asarray(classes).tolist()):
            raise InputError(
                f"The model answers {listing(classes)}, but the texts' labels are "
                f"{listing(labels)}. Give the Corpus the model's labels."
            )


def _labeled(name: str, corpus: Any) -> Corpus:
    """The texts that have a label, numbered from 0."""
    if not isinstance(corpus, Corpus) or corpus.labels is None or corpus.labels.isna().all():
        raise InputError(
            f"Retraining on texts needs a Corpus with labels as {name}. Get both with "
            "fb.text.Corpus(texts, labels).split()."
        )
    known = corpus.labels.notna().to_numpy()
    return Corpus(corpus.texts[known].tolist(), corpus.labels[known].tolist())


def _judged(model: Model, corpus: Corpus, their_twins: list[list[str]]) -> Evaluation:
    texts, verdicts = list(corpus), []
    for start in range(0, len(texts), _BATCH):
        report("checking", start / len(texts))
        batch = slice(start, start + _BATCH)
        verdicts.append(judge_texts(model, texts[batch], their_twins[batch]))
    labels = np.concatenate([each.labels for each in verdicts])
    return Evaluation(corpus, labels, np.concatenate([each.hit for each in verdicts]))
