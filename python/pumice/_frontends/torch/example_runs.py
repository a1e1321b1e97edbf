"""Runs a module on its example without a lasting effect, and compares such runs."""

import inspect
import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from ..._errors import UnsupportedError
from .buffers import restoring_buffers
from .converting import exporter
from .dimensions import input_name

# Makes new copies of the example's args and kwargs, because a module may write to them.
Arguments = Callable[[], tuple[Any, ...]]

# Two ways to compute the same in float32 stay well below this relative error.
_TOLERANCE = 1e-3

_HALVES = (torch.float16, torch.bfloat16)
_PRODUCTS = ("mm", "addmm", "bmm", "baddbmm", "_grouped_mm", "convolution")


def differs_from_eager(
    module: torch.nn.Module, other: Callable[[Arguments], list[torch.Tensor]], call: Arguments
) -> bool:
    """Whether `other` gives other results than the module. That is false if the module has no
    results to rely on, as when it draws NumPy's random numbers."""

    def differs_on(arguments: Arguments) -> bool:
        expected = run_example(module, arguments)
        is_same = _agree(module, expected, other(arguments))
        return not is_same and _agree(module, expected, run_example(module, arguments))

    try:
        with exporter("run the module"):
            # Transformers leaves out a mask that has no padding, but only in eager mode.
            is_padded = _padded_masks(module, call())
            unpadded: list[Arguments] = (
                [partial(_without_padding, module, call)] if is_padded else []
            )
            return any(map(differs_on, [call, *unpadded]))
    except UnsupportedError:
        # An example only has to have the right shapes, so it may well be one that cannot be run.
        return False


def _padded_masks(module: torch.nn.Module, arguments: tuple[Any, ...]) -> list[torch.Tensor]:
    bound = inspect.signature(module.forward).bind(*arguments[0], **arguments[1])
    leaves = pytree.tree_leaves_with_path(dict(bound.arguments))
    masks = (x for path, x in leaves if input_name(bound, path).endswith("mask"))
    return [
        x
        for x in masks
        if torch.is_tensor(x) and x.dim() == 2 and not x.is_floating_point() and not x.all()
    ]


def _without_padding(module: torch.nn.Module, call: Arguments) -> tuple[Any, ...]:
    for mask in _padded_masks(module, arguments := call()):
        mask.fill_(1)
    return arguments


def _agree(
    module: torch.nn.Module, expected: list[torch.Tensor], actual: list[torch.Tensor]
) -> bool:
    """Allows for the rounding of the module's coarsest type."""
    floats = [x for x in (*module.parameters(), *expected) if x.is_floating_point()]
    tolerance = max([_TOLERANCE, *(math.sqrt(torch.finfo(x.dtype).eps) for x in floats)])

    def is_close(x: torch.Tensor, y: torch.Tensor) -> bool:
        x, y = (each.double().nan_to_num(0, 0, 0) for each in (x, y))
        return x.shape == y.shape and bool((x - y).norm() <= tolerance * x.norm())

    return len(expected) == len(actual) and all(map(is_close, expected, actual))


def run_example(module: torch.nn.Module, call: Arguments) -> list[torch.Tensor]:
    """Leaves the module's attributes and buffers, and PyTorch's random numbers, as they were."""
    args, kwargs, *_ = call()
    with ExitStack() as restoring:
        for part in module.modules():
            restoring.enter_context(patch.dict(vars(part)))
            restoring.enter_context(patch.dict(part._buffers))
        restoring.enter_context(restoring_buffers(module))
        restoring.enter_context(torch.random.fork_rng(None if torch.cuda.is_initialized() else []))
        # The fast path of nn.TransformerEncoder, which no trace takes, zeroes the padded positions.
        restoring.enter_context(patch.object(torch.backends.mha, "_is_fastpath_enabled", False))
        if any(x.dtype in _HALVES for x in module.parameters()):
            restoring.enter_context(_WideProducts())
        results = pytree.tree_leaves(module(*args, **kwargs))
        return [x.clone() for x in results if torch.is_tensor(x)]


class _WideProducts(TorchDispatchMode):  # type: ignore[misc]
    """Multiplies 16-bit floats in float32, because most CPUs emulate them some 30 times slower."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.overloadpacket.__name__ not in _PRODUCTS or args[0].dtype not in _HALVES:
            return func(*args, **kwargs or {})
        wide = pytree.tree_map_only(
            torch.Tensor, lambda x: x.float() if x.dtype in _HALVES else x, args
        )
        return func(*wide, **kwargs or {}).to(args[0].dtype)
