"""A ReLU network of scikit-learn, of `train`, of torch or of ONNX."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fairbench.models.backends.numeric import Numeric
from fairbench.models.backends.onnx_graph import is_graph
from fairbench.models.estimators import derives_from, package_of
from fairbench.models.lineage import Features, Unreadable, stock_name
from fairbench.models.structure.inputs import Inputs, Parts, dense
from fairbench.models.structure.networks import Affine, Chain, ReluNetwork
from fairbench.models.structure.reader import Columns, Reader
from fairbench.models.structure.readers.linear import NOT_FINITE
from fairbench.models.structure.readers.onnx_chain import onnx_chain
from fairbench.models.structure.readers.torch_chain import torch_chain

_MOST_OUTPUTS = 64
_ENDINGS = {"logistic": "sigmoid", "softmax": "softmax", "identity": None}


def _chain_reader(parts: Parts) -> Callable[[], Chain] | None:
    model, width = parts.classifier, len(parts.model.columns)
    if isinstance(parts.model.backend, Numeric):
        if derives_from(model, "torch", "Module"):
            return lambda: torch_chain(model, width)
        return (lambda: onnx_chain(model, width)) if is_graph(model) else None
    if _is_trained(parts):
        return lambda: torch_chain(model.network_, model.n_features_in_).then("softmax")
    is_perceptron = stock_name(model) in ("MLPClassifier", "MLPRegressor")
    return (lambda: _perceptron_chain(parts)) if is_perceptron else None


def _is_trained(parts: Parts) -> bool:
    model = parts.classifier
    return (package_of(model), type(model).__name__) == ("fairbench", "NetworkClassifier")


def _perceptron_chain(parts: Parts) -> Chain:
    model = parts.classifier
    chain = Chain(model.n_features_in_, float(np.finfo(model.coefs_[0].dtype).eps))
    for depth, (weights, bias) in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        if depth and model.activation != "identity":
            chain.then("relu" if model.activation == "relu" else f"{model.activation} activation")
        chain.then(Affine.of(weights.T, bias))
    ending = _ENDINGS.get(model.out_activation_, model.out_activation_)
    return chain.then(ending) if ending else chain


def _read(parts: Parts, columns: Columns) -> ReluNetwork:
    read_chain = _chain_reader(parts)
    assert read_chain is not None
    model, chain, inputs = parts.model, read_chain(), Inputs.of(parts, columns)
    if chain.eps > np.finfo(np.float32).eps:
        raise Unreadable("it computes in 16-bit floats, which soon overflow or lose all digits")
    if _is_trained(parts):
        center, spread = parts.classifier.center_, parts.classifier.spread_
        pairs = zip(inputs.blocks, inputs.owned, strict=True)
        inputs = replace(inputs, blocks=[(dense(b) - center[n]) / spread[n] for b, n in pairs])
    if not all(np.isfinite(block.sum()) for block in inputs.blocks):
        raise Unreadable(NOT_FINITE)
    *layers, last = chain.finished()
    if (outputs := len(last.bias)) > _MOST_OUTPUTS:
        raise Unreadable(f"it has more than {_MOST_OUTPUTS} outputs")
    backend = model.backend
    gives = "scores" if backend.lone_score else getattr(backend, "gives", None)
    misread_logs = chain.ending == "log_softmax" and gives != "logits"
    if misread_logs or (chain.ending and (chain.ending == "sigmoid") != (outputs == 1)):
        raise Unreadable(f"it ends in a {chain.ending} of {outputs} outputs")
    logits, count = bool(chain.ending) or gives == "logits", max(outputs, 2)

    labels, threshold, positive = None, None, [1]
    if not model.as_scores:
        labels = model.class_labels(count)
        if model.threshold is not None:
            threshold, positive = model.threshold, [labels.tolist().index(model.pos_label)]
        elif stated := parts.threshold():
            threshold, positive = float(stated.value), [stated.positive]
    elif (scored := model.decider.score_classes) is not None:
        positive = [model.class_labels(count).tolist().index(label) for label in scored]
    if outputs == 1:
        if positive == [0] and (gives == "scores" or not logits):
            # A lone score is that of the positive class, and a lone probability the second's.
            last = last if gives == "scores" else last.then(Affine.of([[-1]], 1))
            labels, positive = None if labels is None else labels[::-1], [1]
        if not logits and threshold is None:
            threshold = 0.5
        last = last.then(Affine.of([[0], [1]]))
    elif not logits and (labels is None or threshold is not None):
        raise Unreadable("its probabilities come from no softmax")
    return ReluNetwork(inputs, [*layers, last], chain.eps, labels, positive, logits, threshold)


def _with_a_weight(parts: Parts, columns: Columns) -> Features:
    read_chain = _chain_reader(parts)
    assert read_chain is not None
    pairs = zip(parts.features(columns), read_chain().finished()[0].gross_weights.T, strict=True)
    return [feature for feature, weights in pairs if weights.any()]


READER = Reader(
    "ReLU network",
    recognizes=lambda parts: _chain_reader(parts) is not None,
    forms={ReluNetwork: _read},
    used=_with_a_weight,
)
