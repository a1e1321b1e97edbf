"""Small ONNX graphs, written in ONNX's text syntax, with their inputs and expected outputs.

Graph("y = Conv<pads=[1,1,1,1]>(x, w)", x=normal(1, 3, 7, 7), w=weight(5, 3, 3, 3))

A keyword names an input. A `Constant`, a number or a list makes it an initializer. The outputs are
the values that no node reads.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

import oracle

# Arrays are drawn only when a test needs them.
Draw = Callable[[np.random.Generator], NDArray[Any]]


def normal(*shape: int, scale: float = 1, dtype: DTypeLike = np.float32) -> Draw:
    return lambda random: random.normal(0, scale, shape).astype(dtype)


def positive(*shape: int) -> Draw:
    return lambda random: random.uniform(0.5, 2, shape).astype(np.float32)


def quarters(*shape: int) -> Draw:
    """Multiples of 1/4, which are exact in fp16 and often tie. For discontinuous operators."""
    return lambda random: np.asarray(random.integers(-12, 12, shape) / 4, np.float32)


def integers(*shape: int, low: int = -9, high: int = 10, dtype: DTypeLike = np.int64) -> Draw:
    return lambda random: random.integers(low, high, shape, dtype)


def booleans(*shape: int) -> Draw:
    return integers(*shape, low=0, high=2, dtype=np.bool_)


def exactly(values: Any, dtype: DTypeLike = np.float32) -> Draw:
    return lambda _: np.array(values, dtype)


def filled(value: float, *shape: int) -> Draw:
    return lambda _: np.full(shape, value, np.float32)


@dataclass(frozen=True)
class Constant:
    draw: Draw


def weight(*shape: int) -> Constant:
    """Scaled so that a convolution's outputs are about as large as its inputs."""
    return Constant(normal(*shape, scale=math.prod(shape[1:]) ** -0.5))


def any_of(dtype: Any, *shape: int) -> Draw:
    limits = np.iinfo(dtype)
    return integers(*shape, low=limits.min, high=limits.max + 1, dtype=dtype)


def scales(size: float, *shape: int) -> Constant:
    return Constant(lambda random: positive(*shape)(random) * np.float32(size))


def zero(value: int, dtype: Any = np.uint8) -> Constant:
    return Constant(exactly(value, dtype))


def parse(text: str, opset: int = 20) -> onnx.ModelProto:
    """A whole model: `main(float[2] x) => (float[2] y) { y = Relu(x) }`."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "custom": 1]>'
    return onnx.parser.parse_model(header + text)


class Graph:
    def __init__(
        self,
        nodes: str,
        *,
        opset: int = 20,
        outputs: Sequence[str] = (),
        **tensors: Draw | Constant | float | list[Any],
    ) -> None:
        self._nodes = nodes
        self._opset = opset
        self._outputs = outputs
        self._tensors = {name: _as_tensor(value) for name, value in tensors.items()}

    @cached_property
    def feeds(self) -> oracle.Arrays:
        random = np.random.default_rng(0)
        return {name: draw(random) for name, draw in self._tensors.items() if callable(draw)}

    @cached_property
    def expected(self) -> oracle.Arrays:
        return oracle.prepare(self._untyped_model(), threads=1)(self.feeds)

    @property
    def model(self) -> onnx.ModelProto:
        """A fresh copy, for the test to change."""
        model = self._untyped_model()
        for output in model.graph.output:
            output.CopyFrom(_value_info(output.name, self.expected[output.name]))
        return model

    def _untyped_model(self) -> onnx.ModelProto:
        model = parse(f"main() => () {{ {self._nodes} }}", self._opset)
        graph = model.graph
        graph.input.extend(_value_info(name, array) for name, array in self.feeds.items())
        random = np.random.default_rng(1)
        graph.initializer.extend(
            numpy_helper.from_array(tensor.draw(random), name)
            for name, tensor in self._tensors.items()
            if isinstance(tensor, Constant)
        )
        read = {name for node in graph.node for name in node.input}
        unread = [name for node in graph.node for name in node.output if name not in read]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in self._outputs or unread)
        return model


def _as_tensor(value: Draw | Constant | float | list[Any]) -> Draw | Constant:
    if callable(value) or isinstance(value, Constant):
        return value
    is_float = np.size(value) > 0 and np.asarray(value).dtype.kind == "f"
    return Constant(exactly(value, np.float32 if is_float else np.int64))


def _value_info(name: str, array: NDArray[Any]) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element, array.shape)
