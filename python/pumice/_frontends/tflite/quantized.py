"""The arithmetic of LiteRT's reference kernels on quantized tensors.

Those kernels scale an integer sum by a fixed-point multiplier. Most round twice in doing so, which
moves some results by one level from the nearest, so the same steps are taken here, in integers.
"""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..._arrays import Array
from .building import Value
from .layouts import Tensor
from .operators import Bounds, Operator
from .tensors import Quantization, RefusalError

# With 0.5 itself, the largest float below one half would be rounded up.
_ALMOST_HALF = float(np.nextafter(np.float32(0.5), np.float32(0)))

# A multiplier stands for mantissa * 2^(exponent - 31).
Multiplier = tuple[Array, Array]


def coding_of(tensor: Tensor) -> Quantization:
    if tensor.quantization is None:
        raise RefusalError("with integers that have no scale")
    return tensor.quantization


def steps_of(tensor: Tensor) -> Value:
    """Returns the codes less their zero point, as int32."""
    return tensor.value.cast(np.int32) - coding_of(tensor).zero


def round_away(x: Value) -> Value:
    """Rounds halves away from zero, as C's round does."""
    return _with_sign_of(x, (abs(x) + _ALMOST_HALF).apply("Floor"))


def quantize(x: Value, coding: Quantization, dtype: DTypeLike) -> Value:
    limits = np.iinfo(np.dtype(dtype))
    levels = round_away(x.cast(np.float32) / float(coding.scale)) + coding.zero
    return levels.clip(limits.min, limits.max).cast(dtype)


def clamp(x: Value, bounds: Bounds) -> Value:
    if bounds == (0, None) and x.is_float:
        return x.apply("Relu")
    return x if bounds == (None, None) else x.clip(*bounds)


def clamp_codes(op: Operator, codes: Value, bounds: Bounds) -> Value:
    """Limits codes to the output's type and to an activation's bounds, and gives them that type."""
    coding, limits = op.output_coding, np.iinfo(op.output_type)

    def code(bound: float | None, limit: int) -> int:
        if bound is None:
            return limit
        steps = float(np.float32(bound) / coding.scale)
        return int(np.clip(coding.zero + np.trunc(steps + np.copysign(0.5, steps)), *extremes))

    extremes = limits.min, limits.max
    return codes.clip(code(bounds[0], limits.min), code(bounds[1], limits.max)).cast(op.output_type)


def to_codes(op: Operator, steps: Value, bounds: Bounds = (None, None)) -> Value:
    return clamp_codes(op, steps + op.output_coding.zero, bounds)


def to_multiplier(factor: ArrayLike) -> Multiplier:
    fraction, exponent = np.frexp(np.asarray(factor, np.float64))
    mantissa = np.trunc(fraction * 2**31 + np.copysign(0.5, fraction)).astype(np.int64)
    carries, vanishes = mantissa == 2**31, exponent < -31
    mantissa, exponent = mantissa >> carries, exponent.astype(np.int64) + carries
    return np.where(vanishes, 0, mantissa), np.where(vanishes, 0, exponent)


def rescale(x: Value, factor: ArrayLike) -> Value:
    return round_twice(x, to_multiplier(factor))


def round_twice(x: Value, multiplier: Multiplier) -> Value:
    """Rounds the product with the mantissa half up, and then its shift away from zero.

    For example, 5 * 0.25 gives 2 and not 1: 5 * 0.5 is rounded to 3, and 3 / 2 to 2.
    """
    mantissa, exponent = multiplier
    product = x.cast(np.int64) * np.asarray(mantissa << exponent.clip(0))
    high = ((product + 2**30) >> 31).cast(np.int32)
    if (exponent >= 0).all():
        return high
    halves = (abs(high).cast(np.uint32) * 2) >> np.asarray((-exponent).clip(0), np.uint32)
    return _with_sign_of(high, ((halves + 1) >> 1).cast(np.int32))


def round_wide(x: Value, multiplier: Multiplier) -> Value:
    """Scales the 64-bit sums of an int16 kernel by 15 bits of the mantissa, and rounds half up."""
    mantissa, exponent = multiplier
    short = np.asarray(np.minimum((mantissa + 2**15) >> 16, 2**15 - 1))
    return (((x * short) >> np.asarray(14 - exponent)) + 1) >> 1


def round_once(x: Value, multiplier: Multiplier) -> Value:
    """Rounds the exact product away from zero, as FULLY_CONNECTED does."""
    mantissa, exponent = multiplier
    size, shift = abs(x).cast(np.int64), 30 - exponent
    if x.dtype == np.int32:
        halves = (size * mantissa) >> np.asarray(shift)
    else:
        # The whole product could pass 64 bits.
        high = size >> 16
        low = ((size - high * 2**16) * mantissa) >> 16
        halves = (high * mantissa + low) >> np.asarray(shift - 16)
    return _with_sign_of(x, (halves + 1) >> 1)


def round_dynamically(x: Value, axes: list[int], is_asymmetric: bool) -> Value:
    """Rounds floats to 8 bits over their range along `axes`, and returns them as floats again.

    A hybrid kernel does this to its input before it multiplies that with 8-bit weights.
    """
    if not is_asymmetric:
        peak = abs(x).apply("ReduceMax", axes)
        peak = peak.equals(0).where(1, peak)
        return round_away(x * x.graph.add("Div", 127, peak)) * (peak / 127)
    low = x.apply("ReduceMin", axes).apply("Min", 0)
    span = x.apply("ReduceMax", axes).apply("Max", 0) - low
    scale = span.equals(0).where(1, span / 255)
    zero = round_away(-128 - low / scale)
    return (round_away(zero + x * scale.apply("Reciprocal")).clip(-128, 127) - zero) * scale


def _with_sign_of(x: Value, size: Value) -> Value:
    return (x < 0).where(-size, size)
