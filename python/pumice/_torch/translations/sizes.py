"""Python's arithmetic on open sizes, in forms that the compiler evaluates as sizes."""

import operator
from typing import Any

from .building import INT64, op, scalar
from .tables import translates, unsupported


def _integer(number: Any) -> Any:
    if not isinstance(number, int) and getattr(number, "dtype", None) != INT64:
        raise unsupported("// or % on an open size and a float")
    return scalar(number)


@translates(operator.floordiv)
def _floor_divide(a: Any, b: Any) -> Any:
    """ONNX's Div truncates. If ranges prove both signs, all but one Div folds away."""
    a, b, zero = _integer(a), _integer(b), scalar(0)
    a, b = a * (1 - op.Cast(b < zero, to=INT64) * 2), op.Abs(b)
    below_zero = op.Max(-a, zero) + (b - 1) * op.Cast(a < zero, to=INT64)
    return op.Div(op.Max(a, zero), b) - op.Div(below_zero, b)


@translates(operator.mod)
def _remainder(a: Any, b: Any) -> Any:
    if isinstance(b, int) and b < 0:
        return -op.Mod(-_integer(a), scalar(-b))
    return op.Mod(_integer(a), _integer(b))
