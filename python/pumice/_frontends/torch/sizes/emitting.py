"""Expressions over sizes  ->  ONNX nodes that the compiler folds, and leaves to the host."""

import itertools
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...._errors import UnsupportedError
from .expressions import COMPARISONS, TO_ONNX, Expression, fold, spell
from .space import Space

# The name of each open size, by its input and its axis.
Axes = Mapping[tuple[str, int], str]

DOMAIN = helper.make_opsetid("pumice", 1)

# A float in a size is a scale, such as 1.5 or 1 / 3.
_MAX_DENOMINATOR = 10_000


class Emitter:
    """Collects the nodes of the main graph that compute sizes. Each size is a vector of one."""

    def __init__(self, axes: Axes, space: Space) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._places = {name: place for place, name in reversed(list(axes.items()))}
        self._space = space
        self._emitted: dict[str, str] = {}
        self._count = itertools.count()

    def size(self, expression: Expression) -> str:
        """The host has only integers, so floats become fractions, if that changes no value."""
        exact, denominator = _fraction(expression)
        if denominator != 1 or not self._space.where(("eq", exact, expression)).all():
            raise _inexact(expression)
        return self._emit(exact)

    def shape(self, sizes: Sequence[Expression]) -> str:
        return self._add("Concat", *map(self.size, sizes), axis=0)

    def require(self, condition: Expression, message: str) -> None:
        self.nodes.append(make_assert(self.size(condition), message))

    def _emit(self, expression: Expression) -> str:
        # The key is text, because True and 1 are equal as keys of a dict.
        key = repr(expression)
        if key not in self._emitted:
            self._emitted[key] = self._build(expression)
        return self._emitted[key]

    def _build(self, expression: Expression) -> str:
        match expression:
            case str():
                source, axis = self._places[expression]
                return self._add("Shape", source, start=axis, end=axis + 1)
            case "ne", a, b:
                return self._emit(("not", ("eq", a, b)))
            case "floordiv", a, b:
                # Div rounds toward 0, so the dividend's two signs are divided apart.
                divisor = self._emit(("max", b, 1))
                parts = ("max", a, 0), ("add", ("max", ("sub", 0, a), 0), ("sub", ("max", b, 1), 1))
                return self._add("Sub", *(self._add("Div", self._emit(x), divisor) for x in parts))
            case tuple():
                return self._add(TO_ONNX[expression[0]], *map(self._emit, expression[1:]))
        return self._add("Constant", value=numpy_helper.from_array(np.array([expression])))

    def _add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        result = f"%%size_{next(self._count)}"
        self.nodes.append(helper.make_node(operator, inputs, [result], **attributes))
        return result


def make_assert(condition: str, message: str, name: str = "sizes") -> onnx.NodeProto:
    return helper.make_node("Assert", [condition], [], name, domain=DOMAIN.domain, message=message)


def _inexact(expression: Expression) -> UnsupportedError:
    return UnsupportedError(
        f"the model depends on {spell(expression)}, which a run cannot work out in integers\n"
        "  give those sizes as numbers in shapes="
    )


def _times(a: Expression, b: Expression) -> Expression:
    return b if a == 1 else a if b == 1 else ("mul", a, b)


def _floor(a: Expression, b: Expression) -> Expression:
    """Builds floor(a / b) from the emitted division, which needs a positive divisor."""
    if isinstance(b, int) and b > 0:
        return a if b == 1 else ("floordiv", a, b)
    return "floordiv", ("where", ("lt", b, 0), ("sub", 0, a), a), ("abs", b)


def _ceil(a: Expression, b: Expression) -> Expression:
    return "sub", 0, _floor(("sub", 0, a), b)


def _fraction(expression: Expression) -> tuple[Expression, Expression]:
    """A numerator and a denominator, both of integers."""
    if isinstance(expression, float) and np.isfinite(expression):
        return Fraction(expression).limit_denominator(_MAX_DENOMINATOR).as_integer_ratio()
    if isinstance(expression, int | str):
        return expression, 1
    if not isinstance(expression, tuple):
        raise _inexact(expression)
    operation, operands = expression[0], [_fraction(operand) for operand in expression[1:]]
    (a, b), (c, d) = operands[0], operands[-1]
    match operation:
        case "mul":
            return _times(a, c), _times(b, d)
        case "truediv":
            return _times(a, d), _times(b, c)
        case "floordiv":
            return _floor(_times(a, d), _times(b, c)), 1
        case "mod":
            a, c = _times(a, d), _times(c, b)
            return ("sub", a, ("mul", _floor(a, c), c)), _times(b, d)
        case "pow" if isinstance(c, int) and c > 0 and d == 1:
            return fold("mul", [a] * c), 1 if b == 1 else fold("mul", [b] * c)
        case "floor":
            return _floor(a, b), 1
        case "ceil":
            return _ceil(a, b), 1
        case "trunc":
            return ("where", ("lt", a, 0), _ceil(a, b), _floor(a, b)), 1
        case "add" | "sub" | "max" | "min":
            return (operation, _times(a, d), _times(c, b)), _times(b, d)
        case _ if operation in COMPARISONS:
            return (operation, _times(a, d), _times(c, b)), 1
        case _ if operation in TO_ONNX and all(below == 1 for _, below in operands):
            return (operation, *(above for above, _ in operands)), 1
    raise _inexact(expression)
