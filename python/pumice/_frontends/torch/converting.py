"""An exported program  ->  an ONNX model."""

import io
import logging
import sys
import textwrap
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

import onnx
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, OutputKind
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import _pytree as pytree

from ..._errors import Error, UnsupportedError, quoted
from ..onnx.graphs import fed_inputs, rename_tensors
from .buffers import expose_buffers, return_buffers
from .dimensions import claim_name, output_name
from .lowering import decompose, translate
from .sizes.watching import describe_line, is_users

# How much of one of PyTorch's messages is shown. The exception's cause has all of it.
_MOST_LINES, _LONGEST_LINE = 4, 400


def convert(program: ExportedProgram) -> onnx.ModelProto:
    _refuse_complex_ports(program)
    with exporter("convert the model to ONNX"):
        decomposed = decompose(program)
        _refuse_changes(decomposed)
        _drop_constant_results(decomposed)
        buffers = return_buffers(decomposed)
        model = translate(decomposed)
    expose_buffers(model.graph, buffers)
    _name_outputs(model.graph, _output_names(program) + [f"present_{name}" for name in buffers])
    return model


@contextmanager
def exporter(task: str) -> Iterator[None]:
    """Silences PyTorch's warnings and logs, and turns its exceptions into Pumice's errors."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        # On a failure, PyTorch prints the graph that it has traced so far.
        with (
            warnings.catch_warnings(action="ignore"),
            torch.no_grad(),
            redirect_stderr(io.StringIO()) as printed,
        ):
            yield
        print(printed.getvalue(), end="", file=sys.stderr)
    except MemoryError:
        raise
    except Exception as error:
        # The ONNX exporter wraps the reason in a page of general advice.
        cause: BaseException = error
        while isinstance(cause, torch.onnx.OnnxExporterError) and cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, Error):
            # On its way out of a graph, an error has been given a node and a stack trace.
            cause.args = (str(cause).partition("\n\nWhile executing")[0],)
            if cause is error:
                raise
            raise cause from None
        frames = [f for f in traceback.extract_tb(cause.__traceback__) if is_users(f.filename)]
        place = f" {describe_line(frames[-1].filename, frames[-1].lineno or 0)}" if frames else ""
        if isinstance(cause, GuardOnDataDependentSymNode):
            raise UnsupportedError(
                f"PyTorch cannot {task}, whose Python code depends on a tensor's elements{place}\n"
                "  use torch.where or torch.cond there, state the answer with torch._check, "
                "or fix the inputs that decide it with values="
            ) from error
        raise UnsupportedError(f"PyTorch cannot {task}{place}{_summarize(cause)}") from error
    finally:
        logging.disable(disabled)


def _summarize(error: BaseException) -> str:
    """Its first paragraph. PyTorch appends advice on debugging, and the graph."""
    paragraph = f"{type(error).__name__}: {str(error).strip()}".split("\n\n")[0]
    lines = [textwrap.shorten(line, _LONGEST_LINE) for line in paragraph.splitlines()]
    return "".join(f"\n  {line}" for line in lines[:_MOST_LINES])


def _refuse_complex_ports(program: ExportedProgram) -> None:
    """The exporter would silently turn a complex input or output into reals with one more axis."""
    signature = program.graph_signature
    ports = {*signature.user_inputs, *signature.user_outputs}
    values = {node.name: node.meta.get("val") for node in program.graph.nodes if node.name in ports}
    if names := [n for n, x in values.items() if isinstance(x, torch.Tensor) and x.is_complex()]:
        raise UnsupportedError(
            f"inputs and outputs of complex types are not supported: {quoted(names)}\n"
            "  convert them in the model, with torch.view_as_complex and torch.view_as_real"
        )


def _refuse_changes(program: ExportedProgram) -> None:
    if changed := program.graph_signature.parameters_to_mutate.values():
        raise UnsupportedError(
            f"the model changes its parameters as it runs: {quoted(changed)}\n"
            "  call its eval(), or pass what changes as an input and return the new value"
        )


def _drop_constant_results(program: ExportedProgram) -> None:
    """A number, a string or None in `forward`'s result is no output."""
    specs, output = program.graph_signature.output_specs, program.graph.output_node()
    pairs = zip(specs, output.args[0], strict=True)
    kept = [(spec, node) for spec, node in pairs if not isinstance(spec.arg, ConstantArgument)]
    specs[:], output.args = [spec for spec, _ in kept], (tuple(node for _, node in kept),)


def _output_names(program: ExportedProgram) -> list[str]:
    specs = [s for s in program.graph_signature.output_specs if s.kind == OutputKind.USER_OUTPUT]
    leaves = pytree.tree_leaves_with_path(pytree.tree_unflatten(specs, program.call_spec.out_spec))
    return [
        output_name(path) for path, spec in leaves if not isinstance(spec.arg, ConstantArgument)
    ]


def _name_outputs(graph: onnx.GraphProto, names: list[str]) -> None:
    """Renames the outputs, which the exporter names after whichever operator computes them."""
    taken = {value.name for value in fed_inputs(graph)}
    rename_tensors(graph, lambda name: name if name in taken or not name else f"%{name}")
    for value, name in zip(graph.output, names, strict=True):
        free = claim_name(name, taken)
        graph.node.append(onnx.helper.make_node("Identity", [value.name], [free]))
        value.name = free
