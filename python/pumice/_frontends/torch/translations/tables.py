"""The three ways to replace what PyTorch's exporter does with an operator."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from ...._errors import UnsupportedError

aten: Any = torch.ops.aten

Function = TypeVar("Function", bound=Callable[..., Any])

TRANSLATIONS: dict[Any, Callable[..., Any]] = {}
DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {}
DISTRUSTED: set[Any] = set()


def translates(*operators: Any) -> Callable[[Function], Function]:
    """Marks a function that builds ONNX nodes for operators on real numbers.

    It gets ONNX values for tensors and open sizes. It can assume nothing about an open size, which
    makes this the way to write whatever depends on sizes.
    """

    def register(function: Function) -> Function:
        TRANSLATIONS.update(dict.fromkeys(operators, function))
        return function

    return register


def decomposes(*operators: Any) -> Callable[[Function], Function]:
    """Marks a function that writes operators in other PyTorch operators, without mutation.

    It may return `NotImplemented`, which leaves the call to the operator's translation.
    """

    def register(function: Function) -> Function:
        DECOMPOSITIONS.update(dict.fromkeys(operators, function))
        return function

    return register


def distrust(*operators: Any) -> None:
    """Drops the exporter's translations. PyTorch decomposes the operators, or they are refused."""
    DISTRUSTED.update(operators)


def unsupported(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"{what} is not supported\n"
        "  write that step in another way, or run it outside the compiled module"
    )
