"""Builds an ONNX graph node by node, and knows each value's type, rank and fixed sizes.

A TensorFlow Lite file's shapes hold only for its default inputs, and may be missing, so shapes are
inferred here. Arithmetic on sizes that are open stays in the graph, where the importer folds it.
"""

import itertools
from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper, shape_inference

from ..._arrays import Array
from .folding import fold

OPSET = 26

# None stands for a size that is not known here.
Shape = tuple[int | None, ...]
# A number takes the type of the node's other operands, and a list becomes a vector of int64.
Operand: TypeAlias = "Value | Array | float | Sequence[int] | None"

# Constants up to this size are identified by their contents, and shown to shape inference.
_SMALL = 64

_COMPARISONS = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
_ELEMENTWISE = _COMPARISONS | {"Abs", "Add", "BitShift", "Clip", "Div", "Max", "Min", "Mod"}
_ELEMENTWISE |= {"Mul", "Neg", "Pow", "Sign", "Sub", "Where", "BitCast", "Cast"}
# The importer takes these with any integers, but ONNX's shape inference does not.
_INFERRED_AS_FLOATS = {"ConvTranspose", "MaxPool", "ReduceMax", "ReduceMin"}


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the ONNX graph. `array` holds its elements if it is a constant."""

    graph: "Graph"
    name: str
    dtype: np.dtype[Any]
    shape: Shape
    array: Array | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f" or self.dtype.name == "bfloat16"

    def apply(self, op: str, *others: Operand, **attributes: Any) -> "Value":
        """Adds a node with this value as its first input."""
        return self.graph.add(op, self, *others, **attributes)

    def cast(self, dtype: DTypeLike) -> "Value":
        if self.dtype == dtype:
            return self
        return self.apply("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def size(self, axis: int) -> "Value":
        """Returns the length of an axis, as a scalar."""
        if (size := self.shape[axis]) is not None:
            return self.graph.constant(size, np.int64)
        return self.apply("Shape").at(axis % self.rank)

    def sizes(self) -> list["Value"]:
        return [self.size(axis) for axis in range(self.rank)]

    def at(self, index: int, axis: int = 0) -> "Value":
        """Sees through the joins and casts of a list of sizes, to the entries that are fixed."""
        for part in self.graph.parts.get(self.name, []):
            if index < (length := part.shape[0] or 0):
                return part.at(index).cast(self.dtype)
            index -= length
        return self.apply("Gather", np.array(index, np.int64), axis=axis)

    def part(self, axis: int, start: "int | Value", end: "int | Value") -> "Value":
        return self.apply("Slice", self.graph.vector([start]), self.graph.vector([end]), [axis])

    def reshape(self, sizes: "Sequence[int | Value] | Value") -> "Value":
        shape = sizes if isinstance(sizes, Value) else self.graph.vector(sizes)
        result = self.apply("Reshape", shape.cast(np.int64), allowzero=1, rank=shape.shape[0])
        if shape.array is not None:
            return result
        entries = (shape.at(axis).array for axis in range(result.rank))
        return replace(result, shape=tuple(None if e is None or e < 0 else int(e) for e in entries))

    def expand(self, sizes: "Sequence[int | Value] | Value") -> "Value":
        shape = sizes if isinstance(sizes, Value) else self.graph.vector(sizes)
        return self.apply("Expand", shape.cast(np.int64), rank=shape.shape[0])

    def transpose(self, order: Sequence[int]) -> "Value":
        """Adds a reshape if only axes of length 1 move, because more fuses with a reshape."""
        if list(order) == list(range(self.rank)):
            return self
        moved = [axis for axis in order if self.shape[axis] != 1]
        if moved != sorted(moved):
            return self.apply("Transpose", perm=list(order))
        squeezed = self.squeeze([axis for axis in order if self.shape[axis] == 1])
        return squeezed.unsqueeze([i for i, axis in enumerate(order) if self.shape[axis] == 1])

    def squeeze(self, axes: Iterable[int]) -> "Value":
        return self.apply("Squeeze", listed) if (listed := sorted(axes)) else self

    def unsqueeze(self, axes: Iterable[int]) -> "Value":
        return self.apply("Unsqueeze", listed) if (listed := sorted(axes)) else self

    def clip(self, low: "Value | float | None", high: "Value | float | None") -> "Value":
        return self.apply("Clip", low, high)

    def where(self, chosen: Operand, otherwise: Operand) -> "Value":
        return self.apply("Where", chosen, otherwise)

    def equals(self, other: Operand) -> "Value":
        return self.apply("Equal", other)

    def __add__(self, other: Operand) -> "Value":
        return self if isinstance(other, int) and other == 0 else self.apply("Add", other)

    def __sub__(self, other: Operand) -> "Value":
        return self if isinstance(other, int) and other == 0 else self.apply("Sub", other)

    def __rsub__(self, other: float) -> "Value":
        return self.graph.add("Sub", other, self)

    def __mul__(self, other: Operand) -> "Value":
        return self if isinstance(other, int | float) and other == 1 else self.apply("Mul", other)

    def __truediv__(self, other: Operand) -> "Value":
        """Integers are truncated."""
        return self.apply("Div", other)

    def __rshift__(self, other: Operand) -> "Value":
        return self.apply("BitShift", other, direction="RIGHT")

    def __neg__(self) -> "Value":
        return self.apply("Neg")

    def __abs__(self) -> "Value":
        return self.apply("Abs")

    def __lt__(self, other: Operand) -> "Value":
        return self.apply("Less", other)

    def __gt__(self, other: Operand) -> "Value":
        return self.apply("Greater", other)

    def __and__(self, other: "Value") -> "Value":
        return self.apply("And", other)

    def __invert__(self) -> "Value":
        return self.apply("Not")


class Graph:
    def __init__(self) -> None:
        # What errors, profiles and options call the nodes that are added next.
        self.node_name = ""
        self.depth = 0
        # For a vector of integers that a Concat or a Cast gives, the vectors that it is made of.
        self.parts: dict[str, list[Value]] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._numbers = itertools.count()
        self._small: dict[object, Value] = {}
        self._folded: dict[object, list[Value]] = {}
        self._known: ChainMap[object, list[Value]] = ChainMap()
        self._initializers: dict[str, Array] = {}

    def placeholder(self, dtype: DTypeLike, shape: Sequence[int | None], name: str = "") -> Value:
        return Value(self, name or f"#{next(self._numbers)}", np.dtype(dtype), tuple(shape))

    def constant(self, values: Any, dtype: DTypeLike | None = None) -> Value:
        array = np.asarray(values, dtype)
        value = Value(self, f"#{next(self._numbers)}", array.dtype, array.shape, array)
        if array.size > _SMALL:
            return value
        return self._small.setdefault((array.dtype, array.shape, array.tobytes()), value)

    def vector(self, items: Sequence[int | Value]) -> Value:
        """Joins numbers and scalars into a vector of int64."""
        parts = [
            item.cast(np.int64).unsqueeze([0]) if isinstance(item, Value) else [item]
            for item in items
        ]
        return self.add("Concat", *parts, axis=0) if parts else self.constant([], np.int64)

    def iota(self, count: Value) -> Value:
        return self.add("Range", 0, count.cast(np.int64), 1)

    def add(self, op: str, *operands: Operand, **attributes: Any) -> Value:
        return self.add_many(op, 1, *operands, **attributes)[0]

    def add_many(
        self, op: str, count: int, *operands: Operand, rank: int | None = None, **attributes: Any
    ) -> list[Value]:
        """Adds a node with `count` outputs, unless an equal one is in scope or it can be folded.

        `rank` is that of the result, for when inference cannot tell. By default it is the input's.
        """
        inputs = self._as_values(operands)
        key = (op, count, *(each and each.name for each in inputs), repr(attributes))
        if known := self._folded.get(key) or self._known.get(key):
            return known
        arrays = [each.array if each else None for each in inputs]
        if (folded := fold(op, arrays, attributes)) is not None:
            return self._folded.setdefault(key, [self.constant(folded)])
        if op in _ELEMENTWISE:
            outputs = [self.placeholder(*_infer_elementwise(op, inputs, attributes))]
        else:
            types = _infer(op, count, inputs, attributes, rank)
            outputs = [self.placeholder(*each) for each in types]
        self.emit(op, inputs, outputs, **attributes)
        first = outputs[0]
        if (
            op in ("Cast", "Concat")
            and first.dtype.kind == "i"
            and first.rank == 1
            and first.shape[0]
        ):
            self.parts[first.name] = [each for each in inputs if each]
        return self._known.setdefault(key, outputs)

    def emit(
        self, op: str, inputs: Sequence[Value | None], outputs: Sequence[Value], **attributes: Any
    ) -> None:
        """Adds a node whose outputs the caller has described."""
        for each in inputs:
            if each and each.array is not None:
                self._initializers[each.name] = each.array
        names = [each.name if each else "" for each in inputs]
        results = [each.name for each in outputs]
        self._nodes.append(helper.make_node(op, names, results, self.node_name, **attributes))

    def subgraph(
        self, inputs: Sequence[Value], build: Callable[[], Sequence[Value]]
    ) -> tuple[onnx.GraphProto, list[Value]]:
        """Returns the nodes that `build` adds as a graph of their own, and that graph's outputs."""
        outer = self._nodes, self._known, self.node_name, self.depth
        self._nodes, self._known, self.depth = [], self._known.new_child(), self.depth + 1
        try:
            outputs = [self.rename(each, "") for each in build()]
            return self._as_graph(inputs, outputs), outputs
        finally:
            self._nodes, self._known, self.node_name, self.depth = outer

    def rename(self, value: Value, name: str) -> Value:
        if name == value.name:
            return value
        renamed = self.placeholder(value.dtype, value.shape, name)
        self.emit("Identity", [value], [renamed])
        return renamed

    def finish(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(self._as_graph(inputs, outputs), opset_imports=opsets)
        for name, array in self._initializers.items():
            model.graph.initializer.add().CopyFrom(numpy_helper.from_array(array, name))
        return model

    def _as_graph(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> onnx.GraphProto:
        ports = [[describe(each) for each in side] for side in (inputs, outputs)]
        return helper.make_graph(self._nodes, "tflite", ports[0], ports[1])

    def _as_values(self, operands: Sequence[Operand]) -> list[Value | None]:
        # A condition comes first, and is not the type that a number should take.
        types = [each.dtype for each in operands if isinstance(each, Value)]
        dtype = next((each for each in types if each.kind != "b"), np.dtype(np.bool_))

        def convert(operand: Operand) -> Value | None:
            if operand is None or isinstance(operand, Value):
                return operand
            if isinstance(operand, np.ndarray):
                return self.constant(operand)
            return self.constant(operand, np.int64 if isinstance(operand, Sequence) else dtype)

        return [convert(each) for each in operands]


def describe(value: Value) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(value.name, element, value.shape)


def _infer_elementwise(
    op: str, inputs: Sequence[Value | None], attributes: dict[str, Any]
) -> tuple[DTypeLike, Shape]:
    given = [each for each in inputs if each]
    shape: list[int | None] = []
    for sizes in itertools.zip_longest(*(each.shape[::-1] for each in given), fillvalue=1):
        fixed = set(sizes) - {1, None}
        if len(fixed) > 1:
            raise ValueError(f"the sizes {sizes} do not broadcast")
        shape.insert(0, fixed.pop() if fixed else None if None in sizes else 1)
    if "to" in attributes:
        return helper.tensor_dtype_to_np_dtype(attributes["to"]), tuple(shape)
    return np.bool_ if op in _COMPARISONS else given[op == "Where"].dtype, tuple(shape)


def _infer(
    op: str,
    count: int,
    inputs: Sequence[Value | None],
    attributes: dict[str, Any],
    rank: int | None,
) -> list[tuple[DTypeLike, Shape]]:
    given = [each for each in inputs if each]
    types = {each.name: describe(each).type for each in given}
    if op in _INFERRED_AS_FLOATS:
        for each in given:
            if each is given[0] or op == "ConvTranspose":
                types[each.name].tensor_type.elem_type = onnx.TensorProto.FLOAT
    data = {
        each.name: numpy_helper.from_array(each.array)
        for each in given
        if each.array is not None and each.array.size <= _SMALL
    }
    names = [str(number) for number in range(count)]
    node = helper.make_node(op, [each.name if each else "" for each in inputs], names, **attributes)
    found = shape_inference.infer_node_outputs(onnx.defs.get_schema(op, OPSET), node, types, data)

    def read(kind: onnx.TypeProto.Tensor) -> tuple[DTypeLike, Shape]:
        dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type)
        shape = tuple(d.dim_value if d.HasField("dim_value") else None for d in kind.shape.dim)
        if not kind.HasField("shape"):
            shape = (None,) * (given[0].rank if rank is None else rank)
        return given[0].dtype if op in _INFERRED_AS_FLOATS else dtype, shape

    return [read(found[name].tensor_type) for name in names]
