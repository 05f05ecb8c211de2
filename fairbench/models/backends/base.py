"""What a backend is, and how whatever a model returns becomes an `Output`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter, bare
from fairbench.models.answers import Floats, Labels, Scores
from fairbench.models.estimators import is_deterministic
from fairbench.models.failures import Failure
from fairbench.tables.dataset import Dataset

Batch = Any  # a DataFrame of the backend's columns, or a list of strings
COLUMNS = Parameter("columns", "[...]", "fb.Model(model, data, columns=[...])")
COPY_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


class Output(NamedTuple):
    """What a model returned for n inputs, as arrays. A decider says what they mean.

    Attributes:
        labels: one value an input, which may also be a lone score. None lets `scores` decide.
        scores: shape (n, classes), on any scale.
        classes: the label of each column of `scores`, if they came with one.
        confidence: the probability of each of `labels`, if that came in place of `scores`.
        ordered: whether `classes` stand in the model's own order, and not in that of the alphabet.
        unanswered: for each input `REFUSED`, `UNPARSABLE` or "". Its scores then mean nothing.
    """

    labels: Labels | None = None
    scores: Scores | None = None
    classes: Labels | None = None
    confidence: Floats | None = None
    ordered: bool = True
    unanswered: Labels | None = None

    def take(self, rows: NDArray[np.intp]) -> "Output":
        """The output for some of the inputs, by their positions."""
        return self._replace(**{name: part[rows] for name, part in self.by_input().items()})

    def by_input(self) -> dict[str, Any]:
        """Those of its parts that have an entry for each input."""
        names = ("labels", "scores", "confidence", "unanswered")
        return {name: part for name in names if (part := getattr(self, name)) is not None}

    @staticmethod
    def joined(outputs: Sequence["Output"]) -> "Output":
        """The outputs for several batches as one."""
        first, parts = outputs[0], [output.by_input() for output in outputs]
        if len(outputs) == 1:
            return first
        for output, part in zip(outputs, parts, strict=True):
            named = np.array_equal(np.asarray(output.classes), np.asarray(first.classes))
            if not named or part.keys() != parts[0].keys():
                raise Failure("The model's answers differ in form from one batch to the next.")
        whole: dict[str, Any] = {n: np.concatenate([part[n] for part in parts]) for n in parts[0]}
        return first._replace(**whole)


class Stated(NamedTuple):
    """The arguments of `Model` that bear on how a model is asked.

    Attributes:
        earlier: the backend of a `Model` that is wrapped again with its threshold and columns.
        regresses: whether the model is a regressor, by its own word or by the table's target.
    """

    threshold: float | None = None
    missing: float | None = None
    earlier: "Backend | None" = None
    as_scores: bool = False
    regresses: bool = False

    def check_regressor(self, name: str) -> None:
        """Refuse a model that is known to be a regressor, where its decisions are needed."""
        if self.threshold is None and not self.as_scores:
            raise InputError(
                f"The {name} is a regressor. Say from which prediction on it decides, with ",
                Parameter("threshold", python="fb.Model(model, data, threshold=...)"),
                "; or, where twins are compared, how far apart theirs may lie, with ",
                Parameter("tolerance"),
                ".",
            )


class Backend(ABC):
    """Asks a model of one kind. `Model` counts the inputs, checks the output and reports errors.

    Attributes:
        columns: the columns that the model is given; none for texts.
        classes: the model's own labels, if it names them before it is asked.
        passes: the calls that labels with scores take: 1 or 2; 0 without scores; None until known.
        probabilities: whether its scores are known to lie between 0 and 1.
        from_logits: whether those are made here, of the model's logits or decision values.
        multilabel: whether any number of its labels can hold at once; None if it does not say.
        lone_score: whether it may give just one score, which by custom is its last class's.
        by_position: whether it takes its columns by their order, and not by their names.
        missing: the number that it takes for a missing value, if it has to be told.
        notes: warnings about the table's values, from `adapt`.
        may_refuse, random: whether it may leave an input `unanswered`, or answer it at random.
        max_queries, batch_size, samples: its own limits, and the queries that one input takes.
        draw: above 0 while `Model.again` wants a new answer, which no cached one may stand in for.
    """

    classes: Labels | None = None
    passes: int | None = None
    probabilities = True
    from_logits = False
    multilabel: bool | None = None
    lone_score = False
    by_position = False
    missing: float | None = None
    notes: Sequence[str] = ()
    may_refuse = random = False
    max_queries: int | None = None
    batch_size: int | None = None
    samples = 1
    draw = 0

    def __init__(self, model: Any, features: pd.Index | None) -> None:
        self.model = model
        self.name: str = getattr(model, "__name__", type(model).__name__)
        self.columns = pd.Index([]) if features is None else features

    @staticmethod
    @abstractmethod
    def accepts(model: Any) -> bool:
        """Whether the model is of this kind. It must not import an optional library to tell."""

    def adapt(self, data: Dataset, stated: Stated) -> None:
        """Settle what depends on the table, before the model is asked anything."""
        if stated.missing is not None:
            raise InputError(bare("missing"), " is only for XGBoost's Booster. Leave it out.")

    @abstractmethod
    def labels(self, batch: Batch) -> Output:
        """The model's decision, with scores only if they come with it."""

    def scores(self, batch: Batch) -> Output:
        """Its scores. Where `passes` is 1, also its labels, unless the highest score decides."""
        return self.labels(batch)

    def settings(self) -> dict[str, Any]:
        """What a result records of the model, beside its name."""
        return {}

    @cached_property
    def deterministic(self) -> bool:
        """Whether the model is known to answer the same each time."""
        return is_deterministic(self.model)


def read_output(returned: Any, batch: Batch) -> Output:
    """Labels (1-D) or scores (2-D) from a list, an array, a tensor, a Series or a DataFrame.

    For texts, also Hugging Face's forms: records of a label and a score, and an object's `logits`.
    """
    of_texts = isinstance(batch, list)
    if of_texts:
        returned = getattr(returned, "logits", returned)
        if _are_records(returned):
            return _read_records(returned)
    if isinstance(returned, pd.Series | pd.DataFrame):
        returned = _in_row_order(returned, pd.RangeIndex(len(batch)) if of_texts else batch.index)
    if hasattr(returned, "detach"):
        returned = returned.detach().cpu()
        if str(returned.dtype) == "torch.bfloat16":  # which NumPy lacks
            returned = returned.float()
    values = np.asarray(returned)
    if of_texts and values.dtype.kind == "U":  # NumPy would make text of the numbers among them
        values = np.array(returned, dtype=object)
    if values.ndim == 1 or (values.ndim == 2 and values.shape[1] == 1):
        return Output(values.ravel())
    if values.ndim == 2 and values.dtype.kind in "fiub":
        names = returned.columns if isinstance(returned, pd.DataFrame) else None
        classes = None if names is None or isinstance(names, pd.RangeIndex) else names.to_numpy()
        return Output(None, values.astype(float, copy=False), classes)
    advice = " A function of one prompt goes into fb.text.Prompted." * isinstance(returned, str)
    raise Failure(
        f"The model gave a {type(returned).__name__} of shape {values.shape}. It must give one "
        f"label for each input, or a row of numbers with one score per class.{advice}"
    )


def _are_records(returned: Any) -> bool:
    first = returned[0] if isinstance(returned, list) and returned else None
    return isinstance(first[0] if isinstance(first, list) and first else first, Mapping)


def _read_records(returned: list[Any]) -> Output:
    """From a dict with a label and its score for each text, or from a list of those."""
    records = [[row] if isinstance(row, Mapping) else row for row in returned]
    if not all({"label", "score"} <= record.keys() for row in records for record in row):
        raise InputError("The model gave dicts without 'label' and 'score'. Return the labels.")
    rows = [{record["label"]: record["score"] for record in row} for row in records]
    labels = np.array([max(row, key=row.__getitem__) for row in rows], dtype=object)
    classes = sorted({label for row in rows for label in row})
    if len(classes) == 1 or any(len(row) < len(classes) for row in rows):  # only the best few
        return Output(labels, confidence=np.array([max(row.values()) for row in rows], dtype=float))
    scores = np.array([[row[label] for label in classes] for row in rows], dtype=float)
    return Output(labels, scores, np.array(classes, dtype=object), ordered=False)


def _in_row_order(answers: pd.Series | pd.DataFrame, rows: pd.Index) -> pd.Series | pd.DataFrame:
    """Answers that carry the rows' index in another order, as after a sort, put back in theirs."""
    index = answers.index
    if index.equals(rows) or index.equals(pd.RangeIndex(len(index))) or len(index) != len(rows):
        return answers
    if index.nlevels != rows.nlevels or not (index.isin(rows).all() and rows.isin(index).all()):
        return answers
    if not rows.is_unique:
        raise InputError(
            "The model gave its answers in another order, and the rows' index repeats, so they "
            "cannot be matched. Give the table another index, with frame.reset_index()."
        )
    return answers.take(index.get_indexer(rows))
