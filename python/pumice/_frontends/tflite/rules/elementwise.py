"""Arithmetic, comparisons, activations and conversions, in whichever order their inputs have."""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from onnx import helper

from ..building import Value
from ..layouts import Tensor, align
from ..operators import Bounds, Operator, rule, to_onnx_name
from ..quantized import clamp, coding_of, rescale, round_away, steps_of, to_codes
from ..tensors import RefusalError


def _node(op: str, **attributes: object) -> Callable[..., Value]:
    return lambda first, *others: first.apply(op, *others, **attributes)


def _floor_mod(a: Value, b: Value) -> Value:
    if not a.is_float:
        return a.apply("Mod", b)
    rest = a.apply("Mod", b, fmod=1)
    return (~rest.equals(0) & (rest < 0).apply("Xor", b < 0)).where(rest + b, rest)


def _floor_div(a: Value, b: Value) -> Value:
    return (a / b).apply("Floor") if a.is_float else (a - _floor_mod(a, b)) / b


def _atan2(y: Value, x: Value) -> Value:
    def is_negative(value: Value) -> Value:
        """It is true of -0 too."""
        return (value < 0).apply("Or", value.apply("Reciprocal") < 0)

    ratio = y.equals(0).where(0, abs(x).equals(abs(y)).where(1, abs(y / x)))
    angle = ratio.apply("Atan")
    angle = is_negative(x).where(math.pi - angle, angle)
    return is_negative(y).where(-angle, angle)


def _square(x: Value) -> Value:
    return x * x


# ONNX has each of these under the same name.
_NAMESAKES = "ABS BITWISE_XOR CEIL COS ELU EQUAL EXP FLOOR GREATER HARD_SWISH LESS "
_NAMESAKES += "LOG NEG POW ROUND SIGN SIN SQRT TANH"

# These work on real numbers, so a quantized input is dequantized, and the result quantized again.
_FORMULAS: dict[str, Callable[..., Value]] = {
    **{name: _node(to_onnx_name(name)) for name in _NAMESAKES.split()},
    "ADD_N": lambda *terms: functools.reduce(operator.add, terms),
    "ATAN2": _atan2,
    "FLOOR_DIV": _floor_div,
    "FLOOR_MOD": _floor_mod,
    "GREATER_EQUAL": _node("GreaterOrEqual"),
    "LESS_EQUAL": _node("LessOrEqual"),
    "LOGICAL_AND": _node("And"),
    "LOGICAL_NOT": _node("Not"),
    "LOGICAL_OR": _node("Or"),
    "LOGISTIC": _node("Sigmoid"),
    "NOT_EQUAL": lambda a, b: ~a.equals(b),
    "RIGHT_SHIFT": lambda a, b: a >> b.clip(0, 8 * a.dtype.itemsize - 1),
    "RSQRT": lambda x: x.apply("Sqrt").apply("Reciprocal"),
    "SQUARE": _square,
    "SQUARED_DIFFERENCE": lambda a, b: _square(a - b),
    "STABLEHLO_ADD": operator.add,
    "STABLEHLO_MULTIPLY": operator.mul,
}

# These only choose among their inputs' elements, so they work on codes.
_CHOICES: dict[str, Callable[..., Value]] = {
    "MAXIMUM": _node("Max"),
    "MINIMUM": _node("Min"),
    "SELECT_V2": _node("Where"),
    "STABLEHLO_MAXIMUM": _node("Max"),
    "STABLEHLO_MINIMUM": _node("Min"),
}

_RELUS: dict[str, Bounds] = {
    "RELU": (0, None),
    "RELU6": (0, 6),
    "RELU_0_TO_1": (0, 1),
    "RELU_N1_TO_1": (-1, 1),
}


def _like_widest(tensors: list[Tensor], result: Value) -> Tensor:
    return max(tensors, key=lambda each: each.rank).holding(result)


@rule(*_FORMULAS)
def _formula(op: Operator) -> Tensor:
    inputs = align(op.tensors())
    return _like_widest(inputs, _FORMULAS[op.name](*(each.real for each in inputs)))


@rule(*_CHOICES)
def _choice(op: Operator) -> Tensor:
    inputs = align(op.tensors())
    return _like_widest(inputs, _CHOICES[op.name](*(each.value for each in inputs)))


@rule("SELECT")
def _select(op: Operator) -> Tensor:
    """A condition that is a vector chooses along the first axis."""
    condition, a, b = op.tensors()
    inputs = align([condition.with_axes(range(condition.rank, a.rank)), a, b])
    return _like_widest(inputs, inputs[0].value.where(inputs[1].value, inputs[2].value))


@rule("ADD", "SUB")
def _add(op: Operator) -> Tensor:
    a, b = inputs = align(op.tensors())
    combine = operator.add if op.name == "ADD" else operator.sub
    # It selects a kernel for scales that are powers of two, which rounds only ties differently.
    op.option("potScaleInt16")
    if not a.is_quantized:
        return _like_widest(inputs, clamp(combine(a.real, b.real), op.activation()))
    # Both terms are brought to a common scale, with this many bits to spare.
    headroom = 2 ** (15 if a.dtype == np.int16 else 20)
    scales = [float(coding_of(each).scale) for each in inputs]
    common = 2 * max(scales)
    terms = [
        rescale(steps_of(each) * headroom, scale / common)
        for each, scale in zip(inputs, scales, strict=True)
    ]
    total = rescale(combine(*terms), common / headroom / float(op.output_coding.scale))
    return _like_widest(inputs, to_codes(op, total, op.activation()))


@rule("MUL")
def _multiply(op: Operator) -> Tensor:
    a, b = inputs = align(op.tensors())
    if not a.is_quantized:
        return _like_widest(inputs, clamp(a.real * b.real, op.activation()))
    factor = coding_of(a).scale * coding_of(b).scale / op.output_coding.scale
    steps = rescale(steps_of(a) * steps_of(b), factor)
    return _like_widest(inputs, to_codes(op, steps, op.activation()))


@rule("DIV")
def _divide(op: Operator) -> Tensor:
    a, b = inputs = align(op.tensors())
    return _like_widest(inputs, clamp(a.real / b.real, op.activation()))


@rule(*_RELUS)
def _relu(op: Operator) -> Tensor:
    x = op.tensor(0)
    if not x.is_quantized:
        return x.holding(clamp(x.value, _RELUS[op.name]))
    steps = rescale(steps_of(x), coding_of(x).scale / op.output_coding.scale)
    return x.holding(to_codes(op, steps, _RELUS[op.name]))


@rule("LEAKY_RELU")
def _leaky_relu(op: Operator) -> Tensor:
    x, alpha = op.tensor(0), np.float32(op.option("alpha"))
    if not x.is_quantized:
        return x.holding(x.value.apply("LeakyRelu", alpha=float(alpha)))
    scale, target = coding_of(x).scale, op.output_coding.scale
    return x.holding(_leak(op, x, scale / target, steps_of(x), scale * alpha / target))


@rule("PRELU")
def _prelu(op: Operator) -> Tensor:
    x, alpha = inputs = align(op.tensors())
    if not x.is_quantized:
        return _like_widest(inputs, x.value.apply("PRelu", alpha.real))
    ratio = float(coding_of(x).scale) / float(op.output_coding.scale)
    products, factor = steps_of(x) * steps_of(alpha), ratio * float(coding_of(alpha).scale)
    return _like_widest(inputs, _leak(op, x, ratio, products, factor))


def _leak(op: Operator, x: Tensor, ratio: ArrayLike, negative: Value, factor: ArrayLike) -> Value:
    """Scales x by `ratio`, or where that is below zero, `negative` by `factor`."""
    below, above = rescale(negative, factor), rescale(steps_of(x), ratio)
    return to_codes(op, (steps_of(x) < 0).where(below, above))


@rule("GELU")
def _gelu(op: Operator) -> Tensor:
    x = op.tensor(0)
    return x.holding(
        x.real.apply("Gelu", approximate="tanh" if op.option("approximate") else "none")
    )


@rule("CAST", "DENSIFY")
def _cast(op: Operator) -> Tensor:
    """A sparse tensor has been made dense when it was read."""
    x = op.tensor(0)
    return x.holding(x.value.cast(op.output_type))


@rule("BITCAST")
def _bitcast(op: Operator) -> Tensor:
    x = op.tensor(0)
    if x.dtype.itemsize != op.output_type.itemsize:
        raise RefusalError("between types of different widths")
    return x.holding(x.value.apply("BitCast", to=helper.np_dtype_to_tensor_dtype(op.output_type)))


@rule("QUANTIZE")
def _quantize(op: Operator) -> Tensor:
    x, coding = op.tensor(0), op.output_coding
    if x.quantization is None or x.is_packed:
        if op.output_type.itemsize > 2:
            raise RefusalError("from floats to more than 16 bits")
        return x.holding(x.value)
    factor = float(x.quantization.scale) / float(coding.scale)
    return x.holding(to_codes(op, steps_of(x) if factor == 1 else rescale(steps_of(x), factor)))


@rule("DEQUANTIZE")
def _dequantize(op: Operator) -> Tensor:
    x = op.tensor(0)
    if x.is_quantized and x.stored.array is not None and op.output_type == np.float32:
        return replace(x, is_packed=True)
    if not (x.is_quantized or x.value.is_float):
        raise RefusalError(f"of {x.dtype.name} without a scale, or of more than 16 bits")
    return x.holding(x.real)


@rule("FAKE_QUANT")
def _fake_quantize(op: Operator) -> Tensor:
    """The range is shifted a little, so that 0 is one of its levels."""
    x, top = op.tensor(0), np.float32(2 ** op.option("numBits") - 1)
    low, high = np.float32(op.option("min")), np.float32(op.option("max"))
    if not low < high or top < 1:
        raise ValueError("its range is empty")
    scale = (high - low) / top
    zero = np.clip(np.floor(-low / scale + np.float32(0.5)), 0, top)
    low, high = -zero * scale, (top - zero) * scale
    steps = round_away((x.value.clip(float(low), float(high)) - float(low)) * float(1 / scale))
    return x.holding(steps * float(scale) + float(low))


@rule("BUCKETIZE")
def _bucketize(op: Operator) -> Tensor:
    x = op.tensor(0)
    edges = np.asarray(op.option("boundaries"), np.float32)
    is_past = ~(x.value.cast(np.float32).unsqueeze([x.rank]) < edges)
    return x.holding(is_past.cast(np.int32).apply("ReduceSum", [x.rank], keepdims=0))
