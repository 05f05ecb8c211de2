"""A model's answer as one score an input, for calls that compare scores and not decisions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairbench.core.errors import InputError, listing, unknown
from fairbench.core.messages import Parameter
from fairbench.core.wording import series
from fairbench.models.answers import Answer
from fairbench.models.backends import Backend, Method, Output
from fairbench.models.deciders import TableDecider
from fairbench.models.failures import Failure
from fairbench.models.record import Record
from fairbench.models.text_decider import TextDecider

_OF_TEXTS = Parameter("pos_label", python="fb.Model.of_texts(model, pos_label=..., as_scores=True)")


class Scoring:
    """Gives answers whose `labels` are floats: a lone number, or the score of some classes.

    Args:
        wanted: the classes whose scores are added. By default the second of two.
    """

    def __init__(
        self, backend: Backend, decider: TableDecider | TextDecider, wanted: Sequence[Any]
    ) -> None:
        self._backend, self._decider, self._wanted = backend, decider, wanted
        if isinstance(decider, TableDecider) and backend.probabilities and not backend.lone_score:
            self._choose(list(decider.likely_classes(2)))

    @property
    def name(self) -> str:
        """What the score is, in a sentence."""
        if (classes := self._decider.score_classes) is None:
            return "score"
        named = (each if isinstance(each, str) else f"label {each}" for each in classes)
        backend, model = self._backend, self._backend.model
        is_margin = hasattr(model, "decision_function") and not hasattr(model, "predict_proba")
        noun = "probability of" if backend.probabilities and not is_margin else "score for"
        return f"{noun} {series(named, 'or')}"

    def answer(self, output: Output, record: Record) -> Answer:
        """The answer, or a `Failure` if the output is none."""
        if output.scores is None:
            answer = Answer(self._lone(output))
        else:
            answer = self._decider.answer(output, record)
            assert answer.scores is not None
            assert answer.classes is not None
            classes = answer.classes.tolist()
            chosen = [classes.index(label) for label in self._choose(classes)]
            answer = answer._replace(labels=answer.scores[:, chosen].sum(axis=1, dtype=float))
        if not np.isfinite(answer.labels).all():
            raise Failure("The model gave NaN or infinity as a score. It must score every input.")
        return answer

    def _lone(self, output: Output) -> Any:
        backend, numbers = self._backend, np.asarray(output.labels)
        if numbers.dtype == object:
            numbers = np.array(numbers.tolist())
        decides = isinstance(backend, Method) and backend.name == "predict"
        classes = backend.owner.classes if isinstance(backend, Method) and decides else None
        named = classes is not None or backend.classes is not None or output.confidence is not None
        if named or numbers.dtype.kind not in "fiu":
            raise InputError(
                "This model gives only labels, so there are no scores to compare. Have it give a "
                "number or its classes' probabilities, or leave out ",
                Parameter("tolerance"),
                ".",
            )
        return numbers.astype(float)

    def _choose(self, classes: list[Any]) -> list[Any]:
        of_texts = isinstance(self._decider, TextDecider)
        stated = next(iter(self._wanted), None) if of_texts else self._decider.pos_label
        if stated is not None and stated not in classes:
            raise unknown("class", stated, classes)
        chosen = [label for label in classes if label in self._wanted]
        multilabel = getattr(self._decider, "multilabel", False)
        if stated is not None:
            chosen = [stated]
        elif len(classes) == 2 and len(chosen) != 1 and not multilabel:
            chosen = classes[1:]
        elif not 0 < len(chosen) < len(classes):
            raise InputError(
                f"The model scores {listing(classes)}. Say whose score is compared, with ",
                _OF_TEXTS if of_texts else Parameter("favorable"),
                ".",
            )
        self._decider.score_classes = chosen
        return chosen
