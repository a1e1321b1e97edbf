"""Python's arithmetic on open sizes, which floors its quotients and has floats of 64 bits."""

import contextlib
import math
import operator
from typing import Any

import torch

from .building import INT64, constant, ir, op, scalar
from .tables import translates, unsupported

_ROUNDINGS = {math.ceil: "Ceil", math.floor: "Floor", math.trunc: "Identity"}
_ARITHMETIC = {
    operator.add: "Add",
    operator.sub: "Sub",
    operator.mul: "Mul",
    operator.truediv: "Div",
    operator.pow: "Pow",
    operator.neg: "Neg",
    operator.abs: "Abs",
    torch.sym_float: "Identity",
    torch.sym_max: "Max",
    torch.sym_min: "Min",
}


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


def round_in_float64(node: torch.fx.Node) -> None:
    """If the node rounds float arithmetic on sizes to an integer, does that in float64.

    The exporter takes float32, in which int(90 * 0.7) is 63 and not 62.
    """

    def formula(value: Any) -> Any:
        if isinstance(value, torch.fx.Node) and isinstance(value.meta["val"], torch.SymFloat):
            return [_ARITHMETIC[value.target], *map(formula, value.args)]
        return value

    if node.target in _ROUNDINGS:
        # A float that comes from a tensor is not the compiler's to evaluate.
        with contextlib.suppress(KeyError):
            node.args = ([_ROUNDINGS[node.target], formula(node.args[0])],)
            node.target = _evaluate_to_integer


def _evaluate(formula: Any) -> Any:
    if isinstance(formula, list):
        return getattr(op, formula[0])(*map(_evaluate, formula[1:]))
    if isinstance(formula, ir.Value):
        return op.Cast(formula, to=ir.DataType.DOUBLE)
    return constant(formula, ir.DataType.DOUBLE)


def _evaluate_to_integer(formula: Any) -> Any:
    return op.Cast(_evaluate(formula), to=INT64)


translates(_evaluate_to_integer)(_evaluate_to_integer)
