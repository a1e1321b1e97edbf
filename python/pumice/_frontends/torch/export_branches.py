"""Keeps a module that asks whether it is traced from being compiled to other results than eager's.

Most code asks only to avoid what a trace cannot do, and computes the same either way. So:

1. The module is traced with the true answer.
2. If it has asked, it runs on its example twice, once with each answer.
3. If those runs differ, it is traced again and told that it is not traced. That trace must give
   the eager results, or else the module is refused.
"""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import onnx
import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from ..._errors import UnsupportedError
from .converting import exporter

# Makes new copies of the example's args and kwargs, because a module may write to them.
Arguments = Callable[[], tuple[Any, ...]]

# Two ways to compute the same in float32 stay well below this relative error.
_TOLERANCE = 1e-3

_HALVES = (torch.float16, torch.bfloat16)
_PRODUCTS = ("mm", "addmm", "bmm", "baddbmm", "_grouped_mm", "convolution")


class Answer:
    """What `torch.compiler.is_compiling()` and `is_exporting()` tell the module's own code."""

    def __init__(self, is_traced: bool) -> None:
        self.is_traced = is_traced
        self.was_asked = False
        # An operator of `torch.onnx.ops.symbolic` has no eager results to compare with.
        self.has_symbolic_ops = False

    @contextmanager
    def given(self) -> Iterator[None]:
        """Replaces the flag that both functions return, which also reaches imported copies."""
        answer, truth = self, bool(torch.compiler.is_exporting())

        class Flag(int):
            def __bool__(self) -> bool:
                package = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
                if package in ("torch", "pumice"):
                    return truth
                answer.was_asked = True
                return answer.is_traced

        flags, flag = vars(torch.compiler), Flag(self.is_traced)
        before = {name: flags[name] for name in ("_is_compiling_flag", "_is_exporting_flag")}
        flags.update(dict.fromkeys(before, flag))
        try:
            yield
        finally:
            # If the module has raised an exception, the export has ended and reset them already.
            flags.update({name: old for name, old in before.items() if flags[name] is flag})

    def inspect(self, module: torch.nn.Module, program: ExportedProgram, call: Arguments) -> None:
        """Takes each trace that was made with this answer."""
        graphs = (m.graph for m in program.graph_module.modules() if hasattr(m, "graph"))
        targets = (str(node.target) for graph in graphs for node in graph.nodes)
        self.has_symbolic_ops |= any(target.startswith("onnx_symbolic.") for target in targets)
        # A module can also tell from its tensors that it is traced.
        if not self.is_traced and _differ(module, partial(_run, program.module(), call), call):
            raise UnsupportedError("its trace still differs, although it was told otherwise")


def export_as_eager(
    module: torch.nn.Module, call: Arguments, export: Callable[[Answer], onnx.ModelProto]
) -> onnx.ModelProto:
    def run_as_traced() -> list[torch.Tensor]:
        with answer.given():
            return _run(module, call)

    model = export(answer := Answer(is_traced=True))
    if not answer.was_asked or answer.has_symbolic_ops or not _differ(module, run_as_traced, call):
        return model
    try:
        return export(Answer(is_traced=False))
    except UnsupportedError as error:
        reason = str(error).partition("\n")[0]
        raise UnsupportedError(
            f"{type(module).__name__} gives other results while it is traced than in eager mode, "
            f"and its eager code cannot be compiled: {reason}\n"
            "  if the traced results are the right ones, compile torch.export.export(module, ...); "
            'for a Transformers model, try attn_implementation="eager"'
        ) from error


def _differ(
    module: torch.nn.Module, other: Callable[[], list[torch.Tensor]], call: Arguments
) -> bool:
    """Whether `other` gives other results than the module, beyond the rounding of its types."""
    try:
        with exporter("run the module"):
            expected, actual = _run(module, call), other()
    except UnsupportedError:
        # An example only has to have the right shapes, so it may well be one that cannot be run.
        return False
    floats = [x for x in (*module.parameters(), *expected) if x.is_floating_point()]
    tolerance = max([_TOLERANCE, *(math.sqrt(torch.finfo(x.dtype).eps) for x in floats)])

    def differs(x: torch.Tensor, y: torch.Tensor) -> bool:
        x, y = (each.double().nan_to_num(0, 0, 0) for each in (x, y))
        return x.shape != y.shape or bool((x - y).norm() > tolerance * x.norm())

    return len(expected) != len(actual) or any(map(differs, expected, actual))


def _run(module: torch.nn.Module, call: Arguments) -> list[torch.Tensor]:
    """Leaves the module's attributes and buffers, and PyTorch's random numbers, as they were."""
    args, kwargs, *_ = call()
    with ExitStack() as restoring:
        for part in module.modules():
            copies = {name: x.clone() for name, x in part.named_buffers(recurse=False)}
            restoring.enter_context(patch.dict(vars(part)))
            restoring.enter_context(patch.dict(part._buffers, copies))
        restoring.enter_context(torch.random.fork_rng(None if torch.cuda.is_initialized() else []))
        # The fast path of nn.TransformerEncoder, which no trace takes, zeroes the padded positions.
        restoring.enter_context(patch.object(torch.backends.mha, "_is_fastpath_enabled", False))
        if any(x.dtype in _HALVES for x in module.parameters()):
            restoring.enter_context(_WideProducts())
        return [x for x in pytree.tree_leaves(module(*args, **kwargs)) if torch.is_tensor(x)]


class _WideProducts(TorchDispatchMode):  # type: ignore[misc]
    """Multiplies 16-bit floats in float32, because most CPUs emulate them some 30 times slower."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.overloadpacket.__name__ not in _PRODUCTS or args[0].dtype not in _HALVES:
            return func(*args, **kwargs or {})
        wide = pytree.tree_map_only(
            torch.Tensor, lambda x: x.float() if x.dtype in _HALVES else x, args
        )
        return func(*wide, **kwargs or {}).to(args[0].dtype)
