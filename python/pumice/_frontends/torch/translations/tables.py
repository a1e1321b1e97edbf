"""The ways to replace what PyTorch's exporter does with an operator.

An operator of a library that may be absent is given by its name, as in "torchvision::roi_align".
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from ...._errors import UnsupportedError

aten: Any = torch.ops.aten

Function = TypeVar("Function", bound=Callable[..., Any])

TRANSLATIONS: dict[Any, Callable[..., Any]] = {}
DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {}
COMPOSITES: dict[Any, Callable[..., Any]] = {}
DISTRUSTED: set[Any] = set()


def _registering(table: dict[Any, Any], operators: Sequence[Any]) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        table.update(dict.fromkeys(operators, function))
        return function

    return register


def translates(*operators: Any) -> Callable[[Function], Function]:
    """Marks a function that builds ONNX nodes for operators on real numbers.

    It gets ONNX values for tensors and open sizes. It can assume nothing about an open size, which
    makes this the way to write whatever depends on sizes.
    """
    return _registering(TRANSLATIONS, operators)


def decomposes(*operators: Any) -> Callable[[Function], Function]:
    """Marks a function that writes operators in other PyTorch operators, without mutation.

    It may return `NotImplemented`, which leaves the call to the operator's translation.
    """
    return _registering(DECOMPOSITIONS, operators)


def decomposes_each(*operators: Any) -> Callable[[Callable[..., Any]], None]:
    """As `decomposes`, for a function that takes the operator before its arguments."""
    return lambda function: DECOMPOSITIONS.update({op: partial(function, op) for op in operators})


def replaces_composite(*operators: Any) -> Callable[[Function], Function]:
    """Marks a function that stands in for PyTorch's own definition, already during the export.

    That is for a definition which cannot be traced, because it reads a tensor's elements or loops
    over an open size. The function is also the decomposition, unless there is a translation.
    In that case it may return `NotImplemented`, which leaves the call to PyTorch's definition.
    """
    decompose = decomposes(*(each for each in operators if each not in TRANSLATIONS))
    return lambda function: decompose(_registering(COMPOSITES, operators)(function))


@torch.library.custom_op("pumice::placeholder", mutates_args=())  # type: ignore[untyped-decorator]
def placeholder(like: Tensor, shape: Sequence[int]) -> Tensor:
    """The result of a composite that has a translation, of which tracing needs only the shape.

    This has no translation, so a model is refused if a placeholder should get into its graph.
    """
    raise unsupported("running this operator on real tensors during an export")


placeholder.register_fake(lambda like, shape: like.new_empty(shape))


def by_definition(operator: Any, *arguments: Any, **options: Any) -> Any:
    """Calls a composite operator's own definition, whatever has replaced it."""
    return operator._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *arguments, **options)


def is_fixed(size: Any, value: int) -> bool:
    """Whether a size is that number. Unlike `==`, this assumes nothing about an open size."""
    return isinstance(size, int) and size == value


def distrust(*operators: Any) -> None:
    """Drops the exporter's translations. PyTorch decomposes the operators, or they are refused."""
    DISTRUSTED.update(operators)


def unsupported(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"{what} is not supported\n"
        "  write that step in another way, or run it outside the compiled module"
    )
