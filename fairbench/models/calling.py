"""Calling a model: in batches, within its limits, and with an error that says how it failed."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np
import pandas as pd

from fairbench.core.deadline import in_time
from fairbench.core.errors import InputError, listing
from fairbench.core.messages import Message, Parameter, Private
from fairbench.core.run import Limits, allowance
from fairbench.models.backends.base import COLUMNS, Backend, Batch, Output
from fairbench.models.failures import Failure, is_busy, patiently
from fairbench.models.record import Record

Ask = Callable[[Batch], Output]


class Called(Limits, Protocol):
    """What a call needs of a `Model`."""

    backend: Backend
    record: Record

    @property
    def deterministic(self) -> bool: ...


def call_in_batches(model: Called, ask: Ask, batch: Batch) -> Output:
    """`ask(batch)`, for a method of the model's backend. Its inputs count as queries."""
    if isinstance(batch, pd.DataFrame) and _is_shuffled_range(batch.index):
        # Answers numbered from 0 could be by position or by this index. Sorted, both agree.
        in_order = call_in_batches(model, ask, batch.sort_index())
        return in_order.take(batch.index.to_numpy(dtype=np.intp))
    size, rows = model.batch_size, batch.iloc if isinstance(batch, pd.DataFrame) else batch
    with allowance().spending(len(batch) * model.samples, model):
        if size is None or len(batch) <= size:
            return _call_once(model, ask, batch)
        parts = (rows[start : start + size] for start in range(0, len(batch), size))
        return Output.joined([_call_once(model, ask, part) for part in parts])


def _call_once(model: Called, ask: Ask, batch: Batch) -> Output:
    model.record.rows += len(batch) * model.samples
    try:
        if model.deterministic:
            output = ask(batch)
        else:
            output = in_time(partial(patiently, partial(ask, batch)))
    except InputError:
        raise
    except Exception as error:
        raised = f"The model raised {type(error).__name__}: ", Private(str(error).strip())
        if is_busy(error):
            raise InputError(*raised, "\nIt stayed busy. Try again later.") from error
        raise Failure(*raised, "\n", _what_it_must_take(model.backend, batch)) from error
    for part in (output.labels, output.scores):
        if part is not None and len(part) != len(batch):
            noun = "text" if isinstance(batch, list) else "row"
            raise Failure(
                f"The model gave {len(part):,} answers for {len(batch):,} {noun}s. "
                f"It must give one label, or one row of scores, for each {noun}."
            )
    return output


def _what_it_must_take(backend: Backend, batch: Batch) -> str:
    if isinstance(batch, list):
        return "It must take a list of strings, empty and long ones too."
    order = Message(" Give their order with ", COLUMNS, ".") if backend.by_position else ""
    return Message(
        f"It must take a table of {listing(backend.columns.tolist())}. Leave out columns that it "
        "does not know with ",
        Parameter("ignore"),
        ", and inputs that it cannot take with ",
        Parameter("levels", python="levels= or valid="),
        ".",
        order,
    )


def _is_shuffled_range(index: pd.Index) -> bool:
    if index.dtype.kind not in "iuf" or index.is_monotonic_increasing or index.hasnans:
        return False
    return bool(index.max() == len(index) - 1 and (np.sort(index) == np.arange(len(index))).all())
