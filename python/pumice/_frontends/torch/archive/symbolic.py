"""Parses the symbolic sizes of a saved program, which PyTorch would hand to `eval`.

"Mul(Integer(2), Symbol('s0', positive=True, integer=True))"  ->  2*s0
"""

import ast
import functools
import re
from typing import Any

import sympy
from torch.utils._sympy import functions
from torch.utils._sympy.numbers import int_oo

from .unsafe import UnsafeError, show

# PyTorch counts up to the number in a symbol's name.
SYMBOL = re.compile(r"[a-z_]+\d{1,6}")

_SYMPY = (
    "Abs Add And Equality GreaterThan ITE LessThan Mul Not Or Piecewise Pow Rational "
    "StrictGreaterThan StrictLessThan Unequality ceiling floor"
)
_PYTORCH = (
    "CeilDiv CeilToInt CleanDiv FloatPow FloatTrueDiv FloorDiv FloorToInt Identity IntTrueDiv "
    "IsNonOverlappingAndDenseIndicator Max Min Mod ModularIndexing OpaqueUnaryFn_log2 "
    "OpaqueUnaryFn_sqrt PowByNatural PythonMod RoundDecimal RoundToInt ToFloat TruncToFloat "
    "TruncToInt Where"
)
_CLASSES = {name: getattr(sympy, name) for name in _SYMPY.split()}
_CLASSES |= {name: getattr(functions, name) for name in _PYTORCH.split()}
_CLASSES["ExprCondPair"] = sympy.Tuple
_CONSTANTS = {"true": sympy.true, "false": sympy.false, "oo": sympy.oo, "int_oo": int_oo}

# SymPy would work out a tower of powers, however long that takes.
_POWERS = "Pow", "PowByNatural", "FloatPow"
_MAX_EXPONENT = 64


@functools.lru_cache(maxsize=1024)
def parse_size(text: str) -> Any:
    try:
        return _build(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError):
        raise UnsafeError(f"the size {show(text)} is more than arithmetic") from None


def _build(node: ast.expr) -> Any:
    match node:
        case ast.Name(id=name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.Call(func=ast.Name(id="Symbol"), args=[ast.Constant(value=str() as name)]):
            if SYMBOL.fullmatch(name):
                facts = {
                    str(fact.arg): ast.literal_eval(fact.value) is True for fact in node.keywords
                }
                return sympy.Symbol(name, **facts)
        case ast.Call(func=ast.Name(id="Float"), args=[ast.Constant(value=str() as digits)]):
            return sympy.Float(float(digits))
        case ast.Call(func=ast.Name(id="Integer"), args=[value]):
            return _build(value)
        case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if name in _CLASSES:
            operands = [_build(argument) for argument in args]
            if name not in _POWERS or _is_modest(*operands):
                return _CLASSES[name](*operands)
        case ast.Constant(value=int() as number):
            return sympy.Integer(number)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_build(operand)
    raise ValueError


def _is_modest(base: Any, exponent: Any) -> bool:
    """SymPy has already folded any power of two numbers that PyTorch writes."""
    return not exponent.is_number or (not base.is_number and abs(exponent) <= _MAX_EXPONENT)
