"""Finds where a traced module's own Python code has decided something by an open size.

Tracing follows the example, and notes each condition that it cannot prove for all sizes. Most are
PyTorch's own, about strides, and do not bear on the result. Its ONNX exporter drops them all. It
takes every open size for 2 or more, and so notes no test for 0 or 1.
"""

import itertools
from pathlib import Path
from traceback import FrameSummary, StackSummary
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .._errors import UnsupportedError

_PYTORCH = Path(torch.__file__).parent


def refuse_branches(module: torch.nn.Module, args: Any, kwargs: Any, result: Any) -> None:
    """A forward hook, because PyTorch forgets where its conditions came from once it has traced."""
    tensors = (x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor))
    sizes = [size for x in tensors for size in x.shape if isinstance(size, torch.SymInt)]
    if not sizes:
        return
    for conditions in sizes[0].node.shape_env.deferred_runtime_asserts.values():
        for condition in conditions:
            if frame := _asker(condition.stack.summary()):
                raise UnsupportedError(
                    f"the module tests a size that a Dim leaves open, at {frame.filename}:"
                    f"{frame.lineno}: {frame.line}\n"
                    "  only the example's branch would be compiled: give that size as a number in "
                    "shapes=, or do without the test"
                )


def _asker(stack: StackSummary) -> FrameSummary | None:
    """The frame that took a condition for true or false, unless that is PyTorch's."""
    for caller, callee in itertools.pairwise(stack):
        if callee.name == "__bool__" and not Path(caller.filename).is_relative_to(_PYTORCH):
            return caller
    return None
