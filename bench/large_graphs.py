"""Random models of any size, in shapes that strain different parts of the compiler and the runtime.

Each function takes about how many nodes, or bytes of weights, the model is to have. Its input is
`x`, and may have the open dimension `length`.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class _Graph:
    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def constant(self, values: Any, dtype: type = np.float32) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def weight(self, *shape: int, terms: int = 1, mean: float = 0) -> str:
        """Small enough that a sum of so many terms shrinks what it multiplies."""
        values = self.random.random(shape, np.float32) - np.float32(0.5)
        return self.constant(values / np.float32(math.sqrt(terms)) + np.float32(mean))

    def model(self, shape: Sequence[int | str], output: str) -> onnx.ModelProto:
        """The output has the rank of the input."""
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
        y = helper.make_tensor_value_info(output, TensorProto.FLOAT, [None] * len(shape))
        graph = helper.make_graph(self.nodes, "main", [x], [y], self._constants)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])


def residual(nodes: int) -> onnx.ModelProto:
    """Blocks of two convolutions, each with its batch norm."""
    g, channels = _Graph(), 24

    def convolve(x: str, window: int) -> str:
        filters = g.weight(channels, channels, window, window, terms=channels * window**2)
        y = g.op("Conv", x, filters, pads=[window // 2] * 4)
        scale, shift, mean, variance = (g.weight(channels, mean=m) for m in (0, 0, 0, 1))
        return g.op("BatchNormalization", y, scale, shift, mean, variance)

    x = "x"
    while len(g.nodes) < nodes:
        y = convolve(g.op("Relu", convolve(x, 3)), 1)
        x = g.op("Relu", g.op("Add", x, y))
    return g.model([1, channels, 6, 6], x)


def transformer(nodes: int) -> onnx.ModelProto:
    """As older exporters write it: norms, attention, GELU and shape arithmetic are spelled out."""
    g, width, heads = _Graph(), 72, 3
    last = g.integers(-1)

    def linear(x: str) -> str:
        matrix = g.op("Transpose", g.weight(width, width, terms=width))
        return g.op("Add", g.op("MatMul", x, matrix), g.weight(width))

    def norm(x: str) -> str:
        centred = g.op("Sub", x, g.op("ReduceMean", x, last))
        variance = g.op("ReduceMean", g.op("Pow", centred, g.constant(2)), last)
        unit = g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, g.constant(1e-5))))
        return g.op("Add", g.op("Mul", unit, g.weight(width, mean=1)), g.weight(width))

    def with_features(x: str, *features: int) -> str:
        rows = g.op("Gather", g.op("Shape", x), g.integers(0, 1))
        return g.op("Reshape", x, g.op("Concat", rows, g.integers(*features), axis=0))

    def attend(x: str, mask: str) -> str:
        q, k, v = (
            g.op("Transpose", with_features(linear(x), heads, width // heads), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = g.op("Div", g.op("MatMul", q, k), g.constant(math.sqrt(width // heads)))
        mixed = g.op("MatMul", g.op("Softmax", g.op("Add", scores, mask)), v)
        return linear(with_features(g.op("Transpose", mixed, perm=[0, 2, 1, 3]), width))

    def gelu(x: str) -> str:
        share = g.op("Add", g.op("Erf", g.op("Div", x, g.constant(2**0.5))), g.constant(1))
        return g.op("Mul", g.op("Mul", x, share), g.constant(0.5))

    x = "x"
    mask = g.op("ReduceMin", x, last, keepdims=0)
    while len(g.nodes) < nodes:
        x = g.op("Add", x, attend(norm(x), mask))
        x = g.op("Add", x, linear(gelu(linear(norm(x)))))
    return g.model([1, "length", width], x)


def chain(nodes: int) -> onnx.ModelProto:
    """Element-wise ops whose numbers all differ, so that no two dispatches share a kernel."""
    g, x = _Graph(), "x"
    while len(g.nodes) < nodes:
        x = g.op("Mul", x, g.constant(g.random.uniform(0.9, 1.1)))
        x = g.op("Neg", g.op("Abs", g.op("Add", x, g.constant(g.random.uniform(-0.1, 0.1)))))
    return g.model([8, 32], x)


def concatenated(nodes: int) -> onnx.ModelProto:
    """Convolutions of one input, whose results all live until one Concat."""
    g, branches = _Graph(), []
    while len(g.nodes) < nodes:
        branches.append(g.op("Relu", g.op("Conv", "x", g.weight(8, 8, 1, 1), g.weight(8))))
    return g.model([1, 8, 4, 4], g.op("Concat", *branches, axis=1))


def summed(nodes: int) -> onnx.ModelProto:
    """Products and softmaxes of one tensor, whose results all live until one Sum."""
    g, branches = _Graph(), []
    shared = g.op("Tanh", "x")
    while len(g.nodes) < nodes:
        branches.append(g.op("Softmax", g.op("MatMul", shared, g.weight(16, 16))))
        branches.append(g.op("Softmax", g.op("Mul", shared, g.weight(16)), axis=0))
    return g.model([8, 16], g.op("Sum", *branches))


def shuffled(nodes: int) -> onnx.ModelProto:
    """One row of reshapes and transposes, which an attention and a product of one vector read."""
    g, x = _Graph(), "x"
    while len(g.nodes) < nodes:
        x = g.op("Transpose", g.op("Reshape", x, g.integers(20, 12)))
    query = g.op("MatMul", g.op("Reshape", x, g.integers(1, 240)), g.weight(240, 12, terms=240))
    shares = g.op("Softmax", g.op("MatMul", query, x))
    return g.model([12, 20], g.op("MatMul", shares, g.op("Transpose", x)))


def one_matrix(size: int) -> onnx.ModelProto:
    g, depth = _Graph(), 4096
    columns = size // (4 * depth)
    return g.model([1, depth], g.op("Gemm", "x", g.weight(columns, depth, terms=depth), transB=1))


def many_matrices(size: int) -> onnx.ModelProto:
    g, width, x = _Graph(), 256, "x"
    for _ in range(size // (4 * width**2)):
        x = g.op("Gemm", x, g.weight(width, width, terms=width), transB=1)
    return g.model([1, width], x)
