"""Division that rounds, powers, signs, comparisons and shifts, and the types of their results."""

import math
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

from .building import constant, op
from .complex_numbers import times_complex_number
from .tables import aten, decomposes, decomposes_each, distrust, translates

# The translations mistake infinities or NaN.
distrust(aten.allclose.default, aten.heaviside.default, aten.isclose.default)

# The exporter promotes types only under an operator's main name, to which these aliases decompose.
distrust(
    *(aten.concat.default, aten.concatenate.default),
    *(aten.divide.Scalar, aten.divide.Tensor, aten.multiply.Scalar, aten.multiply.Tensor),
    *(aten.subtract.Scalar, aten.subtract.Tensor, aten.true_divide.Scalar, aten.true_divide.Tensor),
    *(aten.greater.Tensor, aten.greater_equal.Tensor, aten.less.Tensor, aten.less_equal.Tensor),
    *(aten.special_erf.default, aten.special_sinc.default),
)


def _promote(a: Any, b: Any) -> tuple[Tensor, Tensor]:
    """Tensors or numbers, as tensors of their common type."""
    _, dtype = elementwise_dtypes(a, b, type_promotion_kind=ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT)
    device = next((x.device for x in (a, b) if isinstance(x, Tensor)), None)
    a, b = (
        x.to(dtype) if isinstance(x, Tensor) else torch.scalar_tensor(x, dtype=dtype, device=device)
        for x in (a, b)
    )
    return a, b


@decomposes(aten.rsub.Scalar)
def _subtract_from_number(x: Tensor, number: Any, alpha: Any = 1) -> Tensor:
    """The exporter cannot promote a subtraction that starts with a number, as in `1.0 - mask`."""
    _, dtype = elementwise_dtypes(
        x, number, type_promotion_kind=ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
    )
    x = x.to(dtype)
    return -(x if alpha == 1 else x * alpha) + number


def _has_wrong_sign(rest: Tensor, divisor: Tensor) -> Tensor:
    """Whether truncation has left a remainder whose sign is not the divisor's."""
    return torch.where(divisor < 0, rest > 0, rest < 0)


@decomposes(aten.remainder.Tensor, aten.remainder.Scalar, aten.remainder.Scalar_Tensor)
def _remainder(a: Any, b: Any) -> Tensor:
    # a - floor(a / b) * b would lose every digit of a large quotient's remainder.
    a, b = _promote(a, b)
    if not a.is_floating_point():
        return torch.ops.prims.remainder(*torch.broadcast_tensors(a, b))
    rest = torch.fmod(a, b)
    return torch.where(_has_wrong_sign(rest, b), rest + b, rest)


@translates(torch.ops.prims.remainder.default)
def _integer_remainder(a: Any, b: Any) -> Any:
    return op.Mod(a, b)


@decomposes(aten.floor_divide.default)
def _floor_divide(a: Any, b: Any) -> Any:
    """As in Python, 1 // 0.1 is 9, although 1 / 0.1 is rounded to 10."""
    if all(isinstance(x, Tensor) and not x.is_floating_point() for x in (a, b)):
        return NotImplemented
    a, b = _promote(a, b)
    if not a.is_floating_point():
        return torch.floor_divide(a, b)
    rest = torch.fmod(a, b)
    whole = ((a - rest) / b).round() - _has_wrong_sign(rest, b).to(a.dtype)
    return torch.where(b == 0, a / b, whole)


@decomposes(aten.div.Tensor_mode, aten.div.Scalar_mode)
def _divide(a: Any, b: Any, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is None:
        return torch.div(a, b)
    a, b = _promote(a, b)
    if rounding_mode == "floor":
        return torch.floor_divide(a, b)
    if a.is_floating_point():
        return (a / b).trunc()
    return torch.ops.prims.div(*torch.broadcast_tensors(a, b))


@decomposes(aten.pow.Scalar, aten.pow.Tensor_Scalar, aten.pow.Tensor_Tensor)
def _power(a: Any, b: Any) -> Any:
    """ONNX's result has the type of the base, and PyTorch's that of both operands."""
    if isinstance(a, Tensor) and isinstance(b, Tensor) and a.dtype == b.dtype:
        return NotImplemented
    if isinstance(a, Tensor) and a.is_floating_point() and isinstance(b, int | float):
        # Unlike C's pow, PyTorch's gives NaN for these powers of minus infinity.
        return a.sqrt() if b == 0.5 else a.rsqrt() if b == -0.5 else NotImplemented
    if not isinstance(a, Tensor) and b.dtype == torch.float16:
        return torch.pow(a, b.float()).half()
    return torch.pow(*_promote(a, b))


@decomposes(aten.sign.default)
def _sign(x: Tensor) -> Any:
    """The sign of NaN is 0."""
    if x.dtype == torch.bool:
        return x.clone()
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


@decomposes(aten.signbit.default)
def _signbit(x: Tensor) -> Tensor:
    # Only its reciprocal tells -0 from 0.
    return (x < 0) | (x.reciprocal() < 0) if x.is_floating_point() else x < 0


@decomposes(aten.copysign.Tensor, aten.copysign.Scalar)
def _copysign(a: Tensor, b: Any) -> Tensor:
    dtype = torch.result_type(a, b)
    size = a.to(dtype if dtype.is_floating_point else torch.get_default_dtype()).abs()
    if isinstance(b, Tensor):
        return torch.where(b.signbit(), -size, size)
    return -size if math.copysign(1, b) < 0 else size


@decomposes_each(aten.fmax.default, aten.fmin.default)
def _ignoring_nan(operator: Any, a: Tensor, b: Tensor) -> Any:
    a, b = _promote(a, b)
    if a.is_floating_point():
        a, b = torch.where(a.isnan(), b, a), torch.where(b.isnan(), a, b)
    return torch.maximum(a, b) if operator == aten.fmax.default else torch.minimum(a, b)


def _is_whole(x: Tensor) -> bool:
    """ONNX rounds and classifies only floats."""
    return not (x.is_floating_point() or x.is_complex())


@decomposes(aten.ceil.default, aten.floor.default, aten.round.default, aten.trunc.default)
def _round_integers(x: Tensor) -> Any:
    return x.clone() if _is_whole(x) else NotImplemented


@decomposes(aten.isinf.default, aten.isnan.default)
def _is_special(x: Tensor) -> Any:
    return torch.zeros_like(x, dtype=torch.bool) if _is_whole(x) else NotImplemented


@decomposes(aten.isfinite.default)
def _is_finite(x: Tensor) -> Any:
    return torch.ones_like(x, dtype=torch.bool) if _is_whole(x) else NotImplemented


@decomposes(aten.round.decimals)
def _round(x: Tensor, *, decimals: int) -> Tensor:
    # A negative power of ten is no float, and would move the ties.
    scale, wide = 10.0 ** abs(decimals), x.to(torch.promote_types(x.dtype, torch.float32))
    rounded = (wide * scale).round() / scale if decimals >= 0 else (wide / scale).round() * scale
    return rounded.to(x.dtype)


@decomposes(aten.add.Tensor, aten.add.Scalar)
def _add(a: Any, b: Any, alpha: Any = 1) -> Any:
    """Booleans add up to their disjunction."""
    if all(isinstance(x, bool) or getattr(x, "dtype", None) == torch.bool for x in (a, b)):
        return torch.logical_or(*_promote(a, b)) if alpha else torch.logical_or(a, a)
    return NotImplemented


@decomposes_each(aten.mul.Tensor, aten.div.Tensor)
def _with_wide_number(operator: Any, x: Any, number: Any) -> Any:
    """PyTorch does not round a number to float16 before it multiplies or divides by it."""
    if isinstance(number, complex) and operator == aten.mul.Tensor:
        return times_complex_number(x, number)
    limits = torch.finfo(torch.float16)
    is_half = isinstance(x, Tensor) and x.dtype == torch.float16
    size = abs(number) if isinstance(number, int | float) else 0
    if is_half and size and not limits.smallest_normal <= size <= limits.max:
        return operator(x.float(), number).half()
    return NotImplemented


@decomposes(aten.elu.default)
def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
    """`input_scale` is only for the negative side."""
    if input_scale == 1:
        return NotImplemented
    return torch.where(x > 0, x, (x * input_scale).expm1() * alpha) * scale


def _shift(direction: str) -> Any:
    def translate(self: Any, other: Any) -> Any:
        dtype = other.dtype if isinstance(self, int) else self.dtype
        x, count = (constant(v, dtype) if isinstance(v, int) else v for v in (self, other))
        unsigned = type(dtype)[f"UINT{dtype.bitwidth}"]
        zero, count = constant(0, dtype), op.Cast(count, to=unsigned)
        # An arithmetic shift is a logical one of the complement, if the number is negative.
        fill = zero
        if direction == "RIGHT" and dtype.is_signed():
            fill = op.Where(op.Less(x, zero), constant(-1, dtype), zero)
        bits = op.BitShift(op.Cast(op.BitwiseXor(x, fill), to=unsigned), count, direction=direction)
        fits = op.Less(count, constant(dtype.bitwidth, unsigned))
        return op.BitwiseXor(op.Where(fits, op.Cast(bits, to=dtype), zero), fill)

    return translate


for _direction, _function, _method in [
    ("LEFT", aten.bitwise_left_shift, aten.__lshift__),
    ("RIGHT", aten.bitwise_right_shift, aten.__rshift__),
]:
    _overloads = _function.Tensor, _function.Tensor_Scalar, _function.Scalar_Tensor
    translates(*_overloads, _method.Tensor, _method.Scalar)(_shift(_direction))
