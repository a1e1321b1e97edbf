"""Puts Pumice's definitions of composite operators in the place of PyTorch's, while it traces."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch

from .translations import COMPOSITES
from .translations.tables import by_definition

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


@contextmanager
def replacing_composites() -> Iterator[None]:
    """Only tracing consults these kernels, so eager code in other threads is not affected."""
    with ExitStack() as changes:
        for operator, function in COMPOSITES.items():
            originals = {_COMPOSITE: partial(by_definition, operator)} | operator.py_kernels
            kernels = {key: _or_else(function, original) for key, original in originals.items()}
            changes.callback(operator._dispatch_cache.clear)
            changes.enter_context(patch.dict(operator.py_kernels, kernels))
            operator._dispatch_cache.clear()
        yield


def _or_else(function: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    def kernel(*arguments: Any, **options: Any) -> Any:
        result = function(*arguments, **options)
        return original(*arguments, **options) if result is NotImplemented else result

    return kernel
