"""Keeps a module that asks whether it is traced from being compiled to other results than eager's.

Most code asks only to avoid what a trace cannot do, and computes the same either way. So:

1. The module is traced with the true answer.
2. If it has asked, it runs on its example twice, once with each answer.
3. If those runs differ, it is traced again and told that it is not traced. That trace must give
   the eager results, or else the module is refused.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import onnx
import torch
from torch.export import ExportedProgram

from ..._errors import UnsupportedError
from .example_runs import Arguments, differs_from_eager, run_example
from .sizes.shape_rules import all_operators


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
        nodes = all_operators(program.graph_module)
        self.has_symbolic_ops |= any(node.target.namespace == "onnx_symbolic" for node in nodes)
        # A module can also tell from its tensors that it is traced.
        if not self.is_traced and differs_from_eager(
            module, partial(run_example, program.module()), call
        ):
            raise UnsupportedError("its trace still differs, although it was told otherwise")


def export_as_eager(
    module: torch.nn.Module, call: Arguments, export: Callable[[Answer], onnx.ModelProto]
) -> onnx.ModelProto:
    def run_as_traced(arguments: Arguments) -> list[torch.Tensor]:
        with answer.given():
            return run_example(module, arguments)

    model = export(answer := Answer(is_traced=True))
    if (
        not answer.was_asked
        or answer.has_symbolic_ops
        or not differs_from_eager(module, run_as_traced, call)
    ):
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
