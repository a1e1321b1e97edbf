"""Expressions over open sizes, such as ("eq", ("mod", "rows", 2), 0) for `rows % 2 == 0`.

An expression is a number, the name of a size, or a tuple of an operation and its operands. SymPy's
will not do, because PyTorch declares its symbols positive, and `size == 0` then folds to false.
"""

import ast
import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch

from ...._errors import UnsupportedError

Expression: TypeAlias = int | float | str | tuple[Any, ...]
# A size for each name, or arrays of sizes that broadcast together.
Point: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class Assumption:
    condition: Expression
    # Where it was made, as in "at net.py:12: if x.shape[0] == 1:".
    origin: str


def _whole(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: np.asarray(function(x)).astype(np.int64)


def _power(base: Any, exponent: Any) -> Any:
    return np.power(base, exponent) if np.all(exponent >= 0) else np.float_power(base, exponent)


class _Operation(NamedTuple):
    evaluate: Callable[..., Any]
    spelling: str
    # The names of its classes in SymPy or in torch.utils._sympy.functions.
    sympy: str
    # The syntax nodes and the functions that stand for it in a guard.
    python: Sequence[type[ast.AST] | str] = ()
    # The operator that computes it on integers.
    onnx: str = ""


_OPERATIONS = {
    "add": _Operation(operator.add, "({} + {})", "Add", [ast.Add], "Add"),
    "sub": _Operation(operator.sub, "({} - {})", "", [ast.Sub], "Sub"),
    "mul": _Operation(operator.mul, "({} * {})", "Mul", [ast.Mult], "Mul"),
    "floordiv": _Operation(np.floor_divide, "({} // {})", "FloorDiv CleanDiv", [ast.FloorDiv]),
    "mod": _Operation(np.mod, "({} % {})", "Mod PythonMod", [ast.Mod]),
    "truediv": _Operation(np.true_divide, "({} / {})", "IntTrueDiv FloatTrueDiv", [ast.Div]),
    "pow": _Operation(_power, "({} ** {})", "Pow PowByNatural FloatPow", [ast.Pow]),
    "max": _Operation(np.maximum, "max({}, {})", "Max", ["max", "torch.sym_max"], "Max"),
    "min": _Operation(np.minimum, "min({}, {})", "Min", ["min", "torch.sym_min"], "Min"),
    "abs": _Operation(np.abs, "abs({})", "Abs", ["abs"], "Abs"),
    "log2": _Operation(np.log2, "log2({})", "OpaqueUnaryFn_log2"),
    "floor": _Operation(_whole(np.floor), "floor({})", "floor FloorToInt", ["math.floor"]),
    "ceil": _Operation(_whole(np.ceil), "ceil({})", "ceiling CeilToInt", ["math.ceil"]),
    "trunc": _Operation(
        _whole(np.trunc), "int({})", "TruncToInt TruncToFloat", ["int", "math.trunc"]
    ),
    "round": _Operation(_whole(np.rint), "round({})", "RoundToInt", ["round"]),
    "eq": _Operation(np.equal, "({} == {})", "Equality", [ast.Eq], "Equal"),
    "ne": _Operation(np.not_equal, "({} != {})", "Unequality", [ast.NotEq]),
    "lt": _Operation(np.less, "({} < {})", "StrictLessThan", [ast.Lt], "Less"),
    "le": _Operation(np.less_equal, "({} <= {})", "LessThan", [ast.LtE], "LessOrEqual"),
    "gt": _Operation(np.greater, "({} > {})", "StrictGreaterThan", [ast.Gt], "Greater"),
    "ge": _Operation(np.greater_equal, "({} >= {})", "GreaterThan", [ast.GtE], "GreaterOrEqual"),
    "and": _Operation(np.logical_and, "({} and {})", "And", [ast.And], "And"),
    "or": _Operation(np.logical_or, "({} or {})", "Or", [ast.Or], "Or"),
    "not": _Operation(np.logical_not, "(not {})", "Not", onnx="Not"),
    "where": _Operation(np.where, "({1} if {0} else {2})", "Where ITE", onnx="Where"),
}
_FROM_SYMPY = {kind: name for name, row in _OPERATIONS.items() for kind in row.sympy.split()}
FROM_PYTHON = {syntax: name for name, row in _OPERATIONS.items() for syntax in row.python}
TO_ONNX = {name: row.onnx for name, row in _OPERATIONS.items() if row.onnx}
_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}
COMPARISONS = tuple(_OPPOSITES)


def evaluate(expression: Expression, point: Point) -> Any:
    def visit(part: Expression) -> Any:
        if isinstance(part, tuple):
            return _OPERATIONS[part[0]].evaluate(*map(visit, part[1:]))
        return point[part] if isinstance(part, str) else part

    # A division by 0 can only be at sizes that an earlier assumption excludes.
    with np.errstate(all="ignore"):
        return visit(expression)


def spell(expression: Expression) -> str:
    def visit(part: Expression) -> str:
        if isinstance(part, tuple):
            return _OPERATIONS[part[0]].spelling.format(*map(visit, part[1:]))
        return str(part)

    text = visit(expression)
    return text[1:-1] if text.startswith("(") else text


def names_in(expression: Expression) -> set[str]:
    if isinstance(expression, tuple):
        return set().union(*map(names_in, expression[1:]))
    return {expression} if isinstance(expression, str) else set()


def negate(condition: Expression) -> Expression:
    if not isinstance(condition, tuple):
        return not condition
    if condition[0] in _OPPOSITES:
        return _OPPOSITES[condition[0]], *condition[1:]
    return "not", condition


def fold(operation: str, operands: Iterable[Expression]) -> Expression:
    return functools.reduce(lambda a, b: (operation, a, b), operands)


def all_of(conditions: Iterable[Expression]) -> Expression:
    return fold("and", list(conditions) or [True])


def any_of(conditions: Iterable[Expression]) -> Expression:
    return fold("or", list(conditions) or [False])


class Symbols:
    """PyTorch's symbols in one trace, as expressions over the named sizes of its inputs."""

    def __init__(self, axes: Iterable[tuple[str, Any]]) -> None:
        """Takes the name of each open axis, and its traced size."""
        self._axes = list(axes)
        self.names = {name for name, _ in self._axes}
        self._known: dict[Any, Expression] = {}
        sizes = [(name, _sympy(size)) for name, size in self._axes]
        for name, size in sorted(sizes, key=lambda axis: not _is_symbol(axis[1])):
            # A derived dimension, such as 2 * batch + 1, may be the only one with its symbol.
            for symbol in getattr(size, "free_symbols", set()) - self._known.keys():
                offset, factor = size.subs(symbol, 0), size.coeff(symbol)
                if size == symbol:
                    self._known[symbol] = name
                elif offset.is_Integer and factor.is_Integer and size == factor * symbol + offset:
                    self._known[symbol] = "floordiv", ("sub", name, int(offset)), int(factor)

    def relations(self) -> list[Assumption]:
        """That each axis has its traced size, which may be a number or follow from other axes."""
        sizes = ((name, self.convert(size)) for name, size in self._axes)
        return [
            Assumption(("eq", name, size), "for the shapes of its inputs")
            for name, size in sizes
            if size is not None and size != name
        ]

    def numbers(self) -> dict[str, int]:
        """The sizes that the trace has as constants."""
        sizes = {name: self.convert(size) for name, size in self._axes}
        return {name: size for name, size in sizes.items() if isinstance(size, int)}

    def convert(self, size: Any) -> Expression | None:
        """Takes a SymInt, its node or its SymPy expression. None if it depends on data."""
        size = _sympy(size)
        if isinstance(size, int | float):
            return size
        if size not in self._known:
            if not size.free_symbols <= self._known.keys():
                return None
            self._known[size] = self._translate(size)
        return self._known[size]

    def _translate(self, size: Any) -> Expression:
        kind = type(size).__name__
        if kind in ("BooleanTrue", "BooleanFalse"):
            return bool(size)
        if size.is_Number or kind in ("IntInfinity", "NegativeIntInfinity"):
            return int(size) if size.is_Integer else float(size)
        if kind == "Piecewise":
            *pieces, (result, _) = (map(self.convert, piece) for piece in size.args)
            for value, condition in reversed(pieces):
                result = "where", condition, value, result
            return result or 0
        operands: list[Any] = [self.convert(operand) for operand in size.args]
        if kind in ("ToFloat", "Identity"):
            return "mul", operands[0], 1.0 if kind == "ToFloat" else 1
        if kind == "OpaqueUnaryFn_sqrt":
            return "pow", operands[0], 0.5
        if kind == "IsNonOverlappingAndDenseIndicator":
            # It tells only how a tensor lies in memory.
            return 1
        if kind not in _FROM_SYMPY:
            raise UnsupportedError(
                f"the model depends on the value of {size}, where a size is open\n"
                "  give that size as a number in shapes="
            )
        operation = _FROM_SYMPY[kind]
        is_chain = len(operands) > 2 and operation != "where"
        return fold(operation, operands) if is_chain else (operation, *operands)


SYMBOLIC = torch.SymInt | torch.SymFloat | torch.SymBool


def _sympy(size: Any) -> Any:
    node = size.node if isinstance(size, SYMBOLIC) else size
    return node.expr if isinstance(node, torch.fx.experimental.sym_node.SymNode) else node


def _is_symbol(size: Any) -> bool:
    return bool(getattr(size, "is_Symbol", False))
