"""Convolutions and matrix products, of floats, of quantized tensors, or of one of each (hybrid)."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..building import Value
from ..layouts import Tensor, plain
from ..operators import Bounds, Operator, rule
from ..quantized import (
    clamp,
    coding_of,
    round_dynamically,
    round_once,
    round_twice,
    round_wide,
    to_codes,
    to_multiplier,
)
from ..tensors import RefusalError

_WITH_ZERO_POINTS = {"Conv": "ConvInteger", "MatMul": "MatMulInteger"}


@dataclass(frozen=True)
class _Product:
    """An ONNX node that multiplies, and a view of its result that comes before the bias."""

    node: str
    attributes: dict[str, Any] = field(default_factory=dict)
    crop: Callable[[Value], Value] | None = None

    def of_floats(self, x: Value, weight: Value) -> Value:
        return self._cropped(x.apply(self.node, weight, **self.attributes))

    def of_bytes(self, x: Value, x_zero: int, weight: Value, weight_zero: int) -> Value:
        """Returns exact sums in int32. The integer nodes keep a large weight packed."""
        if node := _WITH_ZERO_POINTS.get(self.node):
            zeros = np.array(x_zero, x.dtype), np.array(weight_zero, weight.dtype)
            return x.apply(node, weight, *zeros, **self.attributes)
        return self.of_floats(x.cast(np.int32) - x_zero, weight.cast(np.int32) - weight_zero)

    def _cropped(self, result: Value) -> Value:
        return self.crop(result) if self.crop else result


def _as_bytes(tensor: Tensor) -> list[tuple[Value, int, int]]:
    """Splits codes into bytes, each with its zero point and its place value."""
    codes, zero = tensor.value, coding_of(tensor).zero
    if codes.dtype.itemsize == 1:
        return [(codes, zero, 1)]
    high = codes.cast(np.int32) >> 8
    low = codes.cast(np.int32) - high * 256
    return [(high.cast(np.int8), zero >> 8, 256), (low.cast(np.uint8), zero & 255, 1)]


def _multiply_codes(product: _Product, x: Tensor, weight: Tensor) -> Value:
    """Sums of 16-bit codes may pass 32 bits, so they are put together from sums of bytes."""
    pairs = list(itertools.product(_as_bytes(x), _as_bytes(weight)))
    dtype = np.int32 if len(pairs) == 1 else np.int64
    terms = [
        product.of_bytes(a, a_zero, b, b_zero).cast(dtype) * (a_place * b_place)
        for (a, a_zero, a_place), (b, b_zero, b_place) in pairs
    ]
    return functools.reduce(operator.add, terms)


def _layer(
    op: Operator, product: _Product, x: Tensor, weight: Tensor, bias: Tensor | None, bounds: Bounds
) -> Value:
    """Multiplies operands that are in ONNX's order, adds the bias and applies the activation."""
    per_channel = [-1] if product.node == "MatMul" else [-1] + [1] * (x.rank - 2)
    if not x.is_quantized:
        filters = weight.real.cast(x.dtype)
        if bias and product.node == "Conv":
            y = x.value.apply("Conv", filters, bias.real.cast(x.dtype), **product.attributes)
        else:
            y = product.of_floats(x.value, filters)
            y = y + bias.real.reshape(per_channel).cast(x.dtype) if bias else y
        return clamp(y, bounds)

    coding = coding_of(weight)
    if coding.block:
        raise RefusalError("with a quantized input and a weight that is quantized in blocks")
    sums = _multiply_codes(product, x, weight)
    if bias:
        sums = sums + bias.value.reshape(per_channel).cast(sums.dtype)
    scales = coding.scales if coding.is_uniform else coding.scales.reshape(per_channel)
    # The kernels that began with one scale for the weight multiply the scales in float32.
    is_single = coding.is_uniform and (product.node == "MatMul" or x.dtype == np.uint8)
    factor = (scales if is_single else scales.astype(np.float64)) * coding_of(x).scale
    multiplier = to_multiplier(np.asarray(factor, np.float64) / float(op.output_coding.scale))
    if op.name == "FULLY_CONNECTED":
        return to_codes(op, round_once(sums, multiplier), bounds)
    is_wide = sums.dtype == np.int64 and not (bias and bias.dtype == np.int32)
    return to_codes(op, (round_wide if is_wide else round_twice)(sums, multiplier), bounds)


def _is_hybrid(x: Tensor, weight: Tensor) -> bool:
    return weight.is_quantized and not x.is_quantized


def hybrid_weight(weight: Tensor) -> Tensor:
    """Old converters declared the signed codes of a hybrid operator's weight as uint8."""
    if weight.dtype != np.uint8 or not weight.is_quantized:
        return weight
    coding = coding_of(weight)
    if coding.is_narrow:
        return weight
    signed = replace(coding, zeros=np.zeros_like(coding.zeros))
    return Tensor(weight.stored.cast(np.int8), weight.order, signed)


def _rows(op: Operator, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Returns a matrix product's operands. A hybrid one rounds each row of its input."""
    is_asymmetric = op.option("asymmetricQuantizeInputs")
    if not _is_hybrid(x, weight):
        return x, weight
    # LiteRT has a kernel of its own for blocks, which always uses zero points.
    is_asymmetric = is_asymmetric or coding_of(weight).block > 0
    return x.holding(round_dynamically(x.value, [-1], is_asymmetric)), hybrid_weight(weight)


def dense(op: Operator, x: Value, position: int) -> Value:
    """Multiplies floats with the operator's weight of the shape [outputs, inputs]."""
    rows, weight = Tensor.of(x), op.tensor(position).to((1, 0))
    if not op.tensor(0).is_quantized:
        rows, weight = _rows(op, rows, weight)
    return rows.value.apply("MatMul", weight.real)


def _optional(op: Operator, position: int) -> Tensor | None:
    return op.tensor(position).to() if op.has(position) else None


@rule("FULLY_CONNECTED")
def _fully_connected(op: Operator) -> Value:
    x, weight = op.tensor(0).to(), op.tensor(1).to((1, 0))
    if not op.option("keepNumDims"):
        rows = x.value.reshape([-1, weight.stored.size(0)])
        x = replace(Tensor.of(rows), quantization=x.quantization if x.is_quantized else None)
    x, weight = _rows(op, x, weight)
    return _layer(op, _Product("MatMul"), x, weight, _optional(op, 2), op.activation())


@rule("BATCH_MATMUL")
def _batch_matmul(op: Operator) -> Value:
    def operand(position: int, is_transposed: bool) -> Tensor:
        tensor = op.tensor(position)
        *batch, rows, columns = plain(tensor.rank)
        return tensor.to((*batch, columns, rows) if is_transposed else None)

    a, b = _rows(op, operand(0, op.option("adjX")), operand(1, op.option("adjY")))
    if a.is_quantized and op.output_type == np.int32:
        return _multiply_codes(_Product("MatMul"), a, b)
    return _layer(op, _Product("MatMul"), a, b, None, (None, None))


def is_same(op: Operator) -> bool:
    return bool([True, False][op.option("padding")])


def _window(op: Operator, axes: str) -> tuple[list[int], list[int]]:
    """Returns the strides and the dilations."""
    strides = [op.option(f"stride{axis}") for axis in axes]
    dilations = [op.option(f"dilation{axis}Factor", 1) for axis in axes]
    if min(strides + dilations) < 1:
        raise ValueError("a stride or a dilation is not positive")
    return strides, dilations


def _images(x: Tensor, weight: Tensor, is_asymmetric: bool) -> tuple[Tensor, Tensor]:
    """Returns a convolution's operands. A hybrid one rounds each image of its input."""
    if not _is_hybrid(x, weight):
        return x, weight
    rounded = round_dynamically(x.value, list(range(1, x.rank)), is_asymmetric)
    return x.holding(rounded), hybrid_weight(weight)


# For each convolution, its spatial axes, and the order that gives its filter ONNX's layout.
_CONVOLUTIONS = {
    "CONV_2D": ("HW", (0, 3, 1, 2)),
    "CONV_3D": ("DHW", (4, 3, 0, 1, 2)),
    "DEPTHWISE_CONV_2D": ("HW", (3, 0, 1, 2)),
}


@rule(*_CONVOLUTIONS)
def _convolution(op: Operator) -> Tensor:
    axes, order = _CONVOLUTIONS[op.name]
    x, weight = op.image(0, len(order)), op.tensor(1).to(order)
    # As in LiteRT, the multiplier follows from the shapes.
    op.option("depthMultiplier")
    channels = x.shape[-1] or op.declared_shape(op.inputs[0])[-1]
    group = channels // (weight.stored.shape[1] or op.declared_shape(op.inputs[1])[order[1]])
    strides, dilations = _window(op, axes)
    attributes = {"strides": strides, "dilations": dilations, "group": group}
    product = _Product("Conv", attributes | {"auto_pad": "SAME_UPPER" if is_same(op) else "VALID"})
    per_channel = weight.quantization is not None and not weight.quantization.is_uniform
    x, weight = _images(x, weight, per_channel or op.name == "DEPTHWISE_CONV_2D")
    return x.holding(_layer(op, product, x, weight, _optional(op, 2), op.activation()))


def transposed_convolution(
    op: Operator,
    operands: tuple[Tensor, Tensor, Tensor | None],
    sizes: Sequence[Value],
    window: tuple[list[int], list[int]],
    pads_same: bool,
    bounds: Bounds,
) -> Tensor:
    """Computes the whole result, and cuts `sizes` from it.

    What is cut off in front is the padding of the convolution that goes the other way.
    """
    x, weight, bias = operands
    strides, dilations = window

    def crop(whole: Value) -> Value:
        before: list[int | Value] = [0, 0]
        after: list[int | Value] = [0, 0]
        for axis, (size, stride, dilation) in enumerate(zip(sizes, *window, strict=True), 2):
            span = (weight.stored.size(axis) - 1) * dilation + 1
            steps = (size - 1) / stride if pads_same else (size - span) / stride
            cut = (steps * stride + span - size).apply("Max", 0) / 2
            before.append(-cut)
            after.append(size + cut - whole.size(axis))
        return whole.apply("Pad", op.graph.vector(before + after))

    product = _Product("ConvTranspose", {"strides": strides, "dilations": dilations}, crop)
    x, weight = _images(x, weight, is_asymmetric=True)
    return x.holding(_layer(op, product, x, weight, bias, bounds))


@rule("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE")
def _transposed(op: Operator) -> Tensor:
    axes, order = ("HW", (3, 0, 1, 2)) if op.name == "TRANSPOSE_CONV" else _CONVOLUTIONS["CONV_3D"]
    operands = op.image(2, len(order)), op.tensor(1).to(order), _optional(op, 3)
    sizes = [op[0].cast(np.int64).at(1 + axis) for axis in range(len(axes))]
    window = _window(op, axes)
    return transposed_convolution(op, operands, sizes, window, is_same(op), op.activation())
