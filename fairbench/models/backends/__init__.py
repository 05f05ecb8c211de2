"""How each kind of model is asked. To add a kind, write a `Backend` and name it in `BACKENDS`."""

from typing import Any

import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter
from fairbench.models.backends.base import Backend, Output
from fairbench.models.backends.booster import Booster
from fairbench.models.backends.estimator import Estimator
from fairbench.models.backends.function import Function
from fairbench.models.backends.hugging_face import HuggingFace
from fairbench.models.backends.method import Method
from fairbench.models.backends.onnx_graph import Onnx
from fairbench.models.backends.prompt import Prompt
from fairbench.models.backends.regressor import Regressor
from fairbench.models.backends.text_estimator import TextEstimator
from fairbench.models.backends.torch_module import TextModule, TorchModule
from fairbench.models.backends.trained import Trained

__all__ = ["BACKENDS", "Backend", "Estimator", "Function", "Method", "Output", "backend_for"]

# For each kind of input, the first backend that accepts a model asks it.
BACKENDS: dict[str, list[type[Backend]]] = {
    "table": [Prompt, TorchModule, Onnx, Booster, Regressor, Trained, Estimator, Method, Function],
    "text": [Prompt, HuggingFace, TextModule, TextEstimator, Function],
}


def backend_for(model: Any, features: pd.Index | None) -> Backend:
    """The backend for a model of a table with these features, or of texts if they are None."""
    if isinstance(model, type):
        raise InputError(f"{model.__name__} is a class. Pass a fitted instance of it.")
    for backend in BACKENDS["text" if features is None else "table"]:
        if backend.accepts(model):
            return backend(model, features)
    call = "fb.text.train(corpus, 'lr')" if features is None else "fb.train(data, 'rf')"
    raise InputError(
        "The model must have a predict method, or be a torch module or a function; it is "
        f"{'None' if model is None else 'a ' + type(model).__name__}. ",
        Parameter("train", python=f"To train one, call {call}."),
    )
