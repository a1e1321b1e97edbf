"""Tensors that are made from numbers alone."""

from collections.abc import Callable
from typing import Any

import torch
from torch.onnx._internal.exporter._core import TorchTensor, torch_dtype_to_onnx_dtype

from .building import FLOAT, INT64, constant, ir, op, positions, scalar, vector
from .tables import aten, translates, unsupported

_FLOATS = torch.bfloat16, torch.float16, torch.float32, torch.float64
_INTEGERS = torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64
_TYPES = {torch_dtype_to_onnx_dtype(dtype): dtype for dtype in _FLOATS + _INTEGERS}


def _evaluate(operator: Any, numbers: tuple[Any, ...], dtype: Any) -> Any:
    """Lets PyTorch compute the tensor, since its float64 decides last digits and even length."""
    if dtype not in _TYPES:
        raise unsupported(f"{operator} of the type {dtype}")
    return op.Constant(value=TorchTensor(operator(*numbers, dtype=_TYPES[dtype])))


def _are_fixed(numbers: tuple[Any, ...]) -> bool:
    return not any(isinstance(number, ir.Value) for number in numbers)


def _real(number: Any) -> Any:
    return op.Cast(number, to=FLOAT) if isinstance(number, ir.Value) else constant(number, FLOAT)


def _arange(operator: Any) -> Callable[..., Any]:
    def translate(*numbers: Any, dtype: Any, **placement: Any) -> Any:
        bounds = [0, *numbers, 1] if len(numbers) == 1 else [*numbers, 1][:3]
        whole = [int(n) if isinstance(n, float) and n.is_integer() else n for n in bounds]
        if all(isinstance(n, int) or getattr(n, "dtype", None) == INT64 for n in whole):
            return op.Cast(op.Range(*map(scalar, whole)), to=dtype)
        if _are_fixed(numbers):
            return _evaluate(operator, numbers, dtype)
        return op.Cast(op.Range(*map(_real, bounds)), to=dtype)

    return translate


def _linspace(start: Any, end: Any, steps: Any) -> Any:
    """Each half counts from its own end, so that both ends are exact."""
    start, end, last = _real(start), _real(end), _real(op.Max(scalar(steps) - 1, scalar(1)))
    index, step = _real(positions(steps)), (end - start) / last
    return op.Where(index * 2.0 < _real(steps), start + step * index, end - step * (last - index))


def _logspace(start: Any, end: Any, steps: Any, base: float = 10.0) -> Any:
    return op.Pow(_real(base), _linspace(start, end, steps))


def _evaluated(operator: Any, formula: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """`formula` is for arguments that are open sizes or tensors."""

    def translate(*numbers: Any, dtype: Any, **placement: Any) -> Any:
        if _are_fixed(numbers):
            return _evaluate(operator, numbers, dtype)
        if formula is None or not ir.DataType(dtype).is_floating_point():
            raise unsupported(f"{operator} of the type {dtype} with an argument that varies")
        return op.Cast(formula(*numbers), to=dtype)

    return translate


@translates(aten.full.default)
def _full(size: list[Any], fill_value: Any, *, dtype: Any, **placement: Any) -> Any:
    if isinstance(fill_value, ir.Value):
        return op.Expand(op.Cast(fill_value, to=dtype), vector(*size))
    return op.Expand(_evaluate(aten.full.default, ([], fill_value), dtype), vector(*size))


for _operator in aten.arange.default, aten.arange.start, aten.arange.start_step:
    translates(_operator)(_arange(_operator))
for _space, _formula in (aten.linspace, _linspace), (aten.logspace, _logspace):
    for _name in "default", "Tensor_Tensor", "Tensor_Scalar", "Scalar_Tensor":
        translates(getattr(_space, _name))(_evaluated(_space.default, _formula))
for _window in aten.bartlett_window, aten.blackman_window, aten.hamming_window, aten.hann_window:
    for _operator in (getattr(_window, name) for name in _window.overloads() if "out" not in name):
        translates(_operator)(_evaluated(_operator))
