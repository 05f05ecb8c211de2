"""The layers of an ONNX graph, as torch, Keras and skl2onnx export a perceptron."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fairbench.models.lineage import Unreadable
from fairbench.models.structure.networks import Affine, Chain

_STEPS = {"Relu": "relu", "Sigmoid": "sigmoid", "Softmax": "softmax", "LogSoftmax": "log_softmax"}
_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")  # in any other, an operator's name says nothing
_IDLE = {"Identity", "Flatten", "Reshape", "Squeeze", "Cast", "Dropout"}
# With these, skl2onnx makes a label and each class's probability of a network's ending.
_LABELING = _IDLE | {"Sub", "Concat", "ArgMax", "ArrayFeatureExtractor", "ZipMap"}
_EPS = {1: 2**-23, 10: 2**-10, 11: 2**-52, 16: 2**-7}  # by the numbers of ONNX's float types


def _gemm(given: Any, weights: Any, bias: Any = 0.0) -> Affine:
    if given.get("transA"):
        raise Unreadable("it multiplies across rows")
    weights = given.get("alpha", 1.0) * (weights if given.get("transB") else weights.T)
    return Affine.of(weights, given.get("beta", 1.0) * np.ravel(bias))


def _batch_norm(given: Any, scale: Any, bias: Any, mean: Any, variance: Any) -> Affine:
    if given.get("training_mode"):
        raise Unreadable("its batch norm is in training mode")
    return Affine.scaling(mean, scale / np.sqrt(variance + given.get("epsilon", 1e-5)), bias)


# From a node's attributes, a 0 for each of its inputs' columns, and its constant inputs.
_AFFINE: dict[str, Callable[..., Affine]] = {
    "Gemm": lambda given, _, *constants: _gemm(given, *constants),
    "MatMul": lambda _, zeros, weights: Affine.of(weights.reshape(len(zeros), -1).T),
    "BatchNormalization": lambda given, _, *constants: _batch_norm(given, *constants),
    "Add": lambda _, zeros, shift: Affine.scaling(zeros, 1.0, shift),
    "Sub": lambda _, zeros, shift: Affine.scaling(zeros, 1.0, -shift),
    "Mul": lambda _, zeros, factor: Affine.scaling(zeros, factor),
    "Div": lambda _, zeros, divisor: Affine.scaling(zeros, 1 / divisor),
    "Scaler": lambda given, zeros: Affine.scaling(zeros + given["offset"], given["scale"]),
}


def onnx_chain(model: Any, width: int) -> Chain:
    """The graph's nodes from its one input of so many numbers. Raises `Unreadable`."""
    from onnx import helper, numpy_helper

    graph = model.graph
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    first, *others = (each for each in graph.input if each.name not in constants)
    if others or first.type.tensor_type.elem_type not in _EPS:
        raise Unreadable("its graph takes more than one matrix of floats")
    chain, value = Chain(width, _EPS[first.type.tensor_type.elem_type]), first.name
    outputs = [each.name for each in graph.output]
    results = {value}  # the last layer's output, and the labels and scores that are made of it
    for node in graph.node:
        if value == outputs[0]:
            break
        kind = node.op_type if node.domain in _DOMAINS else f"{node.domain}.{node.op_type}"
        inputs = [name for name in node.input if name]
        given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if kind == "Constant" and "value" in given:
            constants[node.output[0]] = numpy_helper.to_array(given["value"])
            continue
        fixed = [constants[name] for name in inputs if name in constants]
        if len(fixed) == len(inputs) == 1 and kind in ("Identity", "Transpose"):
            axes = given.get("perm") if kind == "Transpose" else range(fixed[0].ndim)
            constants[node.output[0]] = fixed[0].transpose(axes)
            continue
        gives = 1 if kind == "Scaler" else given.get("to", 0)  # a Scaler rounds to float32
        chain.eps = max(chain.eps, _EPS.get(gives, 0.0))
        if chain.ending and len(outputs) > 1:
            labels = kind in _LABELING and (kind != "Sub" or np.ravel(fixed).tolist() == [1])
            if not labels or set(inputs) - results - constants.keys():
                raise Unreadable(f"its graph has a {kind} after its {chain.ending}")
            results.update(node.output)
            continue
        in_order = inputs[:1] == [value] or (kind in ("Add", "Mul") and value in inputs)
        if not in_order or len(fixed) != len(inputs) - 1:
            raise Unreadable(f"its graph is no single chain of layers, at a {kind}")
        if kind in _AFFINE:
            numbers = (each.astype(float) for each in fixed)
            try:
                chain.then(_AFFINE[kind](given, np.zeros(chain.width), *numbers))
            except ValueError as error:
                raise Unreadable(f"its {kind} does not work on one row of numbers") from error
        elif "Softmax" in kind and given.get("axis", 1) not in (1, -1):
            chain.then(f"{kind} across rows")
        elif kind not in _IDLE or given.get("to", 1) not in _EPS or any(map(np.any, fixed[1:])):
            chain.then(_STEPS.get(kind, kind))
        results = {value := node.output[0]}
    if value != outputs[0] and not results.issuperset(outputs[:2]):
        raise Unreadable("its first output is not that of its last layer")
    return chain
