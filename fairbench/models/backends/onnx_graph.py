"""An ONNX graph, run by onnxruntime. Neither package is imported without one."""

from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, listing
from fairbench.core.messages import Parameter
from fairbench.models.backends.base import COLUMNS, Output
from fairbench.models.backends.numeric import Numeric
from fairbench.models.estimators import derives_from

_TYPES = {"float": "float32", "double": "float64", "string": "object"}


def load_onnx(file: Path) -> Any:
    """The `onnx.ModelProto` in a file. It holds no code."""
    onnx = _packages()[0]
    onnx.checker.check_model(file)
    return onnx.load(file)


def _packages() -> tuple[ModuleType, ModuleType]:
    try:
        import onnx
        import onnxruntime
    except ImportError as error:
        raise InputError(
            "An ONNX model needs two more packages: pip install 'fairbench-workbench[onnx]'."
        ) from error
    return onnx, onnxruntime


class Onnx(Numeric):
    """An `onnx.ModelProto` or an `InferenceSession`, with one matrix or an input for each column.

    Its first output is a network's, or else labels that the scores follow, as skl2onnx has it.
    """

    kind = "This ONNX model"

    def __init__(self, model: Any, features: pd.Index) -> None:
        super().__init__(model, features)
        self.name, inputs = "ONNX model", self._session.get_inputs()
        self._labeled_scores = len(outputs := self._session.get_outputs()) > 1 and not any(
            name in outputs[0].type for name in ("float", "double")
        )
        self.classes = _classes(model) if self._labeled_scores else None
        # skl2onnx writes an underscore for whatever else is no letter or digit.
        named = {_identifier(name): name for name in features}
        self.by_position = len(inputs) == 1 and inputs[0].shape[1:] not in ([], [1])
        if self.by_position:
            width = inputs[0].shape[-1]
            if isinstance(width, int) and width != len(features):
                raise InputError(
                    f"The ONNX model takes {width} numbers, but the table has {len(features)} "
                    f"features: {listing(features)}. Leave the others out with ",
                    *(Parameter("ignore", "[...]"), ", or list the model's with ", COLUMNS, "."),
                )
        elif len(inputs) > 1 or len(features) > 1:
            if absent := [each.name for each in inputs if _identifier(each.name) not in named]:
                raise InputError(
                    f"The ONNX model takes {listing(absent)}, which the table's features lack. "
                    "Add or rename the columns."
                )
            self.columns = pd.Index([named[_identifier(each.name)] for each in inputs])

    @staticmethod
    def accepts(model: Any) -> bool:
        return derives_from(model, "onnxruntime", "InferenceSession") or is_graph(model)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    @cached_property
    def _session(self) -> Any:
        if not is_graph(self.model):
            return self.model
        runtime = _packages()[1]
        options = runtime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4  # its errors are raised too
        try:
            graph = self.model.SerializeToString()
            return runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its exceptions share no other base
            raise InputError(
                f"onnxruntime cannot run this model: {error}. Export it with standard operators, "
                "or upgrade onnxruntime."
            ) from error

    def labels(self, batch: pd.DataFrame) -> Output:
        if not self._labeled_scores:
            return super().labels(batch)
        labels, scores = self._run(batch)
        return self.meaning(scores)._replace(labels=labels.ravel())

    def _outputs(self, frame: pd.DataFrame) -> NDArray[Any]:
        return self._run(frame)[-1]

    def _run(self, frame: pd.DataFrame) -> list[NDArray[Any]]:
        """The outputs that are used, each of shape (rows, values)."""
        inputs = self._session.get_inputs()
        names = [each.name for each in self._session.get_outputs()[: 1 + self._labeled_scores]]
        given = [self.numbers(frame)] if self.by_position else [v for _, v in frame.items()]
        feed = {each.name: _cast(values, each) for each, values in zip(inputs, given, strict=True)}
        size, count = next(iter(inputs[0].shape), None), len(frame)
        if not isinstance(size, int) or size < 1:
            return [_matrix(each, count) for each in self._session.run(names, feed)]
        parts = []  # it was exported for batches of one size, so the last one is filled up
        for start in range(0, count, size):
            rows = np.minimum(np.arange(start, start + size), count - 1)
            outputs = self._session.run(names, {name: each[rows] for name, each in feed.items()})
            parts.append([_matrix(each, size) for each in outputs])
        return [np.vstack(each)[:count] for each in zip(*parts, strict=True)]


def is_graph(model: Any) -> bool:
    """Whether it is an `onnx.ModelProto`."""
    return type(model).__name__ == "ModelProto" and hasattr(model, "opset_import")


def _identifier(name: Any) -> str:
    return "".join(letter if letter.isalnum() else "_" for letter in str(name)).lstrip("_")


def _cast(values: Any, expected: Any) -> NDArray[Any]:
    """The matrix or one column, in the type and the shape of the graph's input."""
    name = expected.type.removeprefix("tensor(").removesuffix(")")
    dtype = np.dtype(_TYPES.get(name, name))
    if isinstance(values, pd.Series):
        if name == "string":
            values = values.astype(object).map(str)
        values = values.to_numpy(dtype, na_value=np.nan) if dtype.kind == "f" else values.to_numpy()
        values = values[:, None] if len(expected.shape) > 1 else values
    cast = np.asarray(values.astype(dtype))
    if dtype.kind in "iu" and (cast != values).any():
        raise ValueError(f"its input {expected.name} takes only whole numbers")
    return cast


def _matrix(output: Any, rows: int) -> NDArray[Any]:
    if isinstance(output, list):  # a dict of the classes' scores for each row
        output = np.array([[row[label] for label in sorted(row)] for row in output])
    values = output.astype(float) if output.dtype.kind == "f" else output
    return np.asarray(values).reshape(rows, -1)


def _classes(model: Any) -> NDArray[Any] | None:
    """The labels that a classifier's graph names, in the order of its scores."""
    for node in reversed(model.graph.node) if is_graph(model) else ():
        for each in node.attribute:
            if each.name.startswith("classlabels_"):
                labels = [*each.ints, *(label.decode() for label in each.strings)]
                return np.array(sorted(labels) if node.op_type == "ZipMap" else labels)
    return None
