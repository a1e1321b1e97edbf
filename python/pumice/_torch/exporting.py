"""A module, an exported program or its file  ->  an ONNX model, and the shapes of its inputs."""

import inspect
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, OutputKind
from torch.utils import _pytree as pytree

from .._errors import (
    BadInputError,
    Error,
    UnsupportedError,
    file_errors,
    quoted,
    refuse_lfs_pointer,
)
from .._onnx.graphs import fed_inputs, rename_tensors
from .._options import Shapes
from .branches import refuse_branches
from .dimensions import bound_dimensions, open_dimensions, path_parts
from .translations import TRANSLATIONS


def export(model: Any, example_inputs: Any, shapes: Shapes) -> tuple[onnx.ModelProto, Shapes]:
    if isinstance(model, torch.nn.Module):
        # The module itself, if torch.compile has wrapped it.
        program = _trace(getattr(model, "_orig_mod", model), example_inputs, shapes)
    else:
        program = model if isinstance(model, ExportedProgram) else _load(Path(model))
    converted = convert(program)
    return converted, bound_dimensions(program, fed_inputs(converted.graph), shapes)


def convert(program: ExportedProgram) -> onnx.ModelProto:
    with exporter("convert the model to ONNX"):
        # The optimizer of onnxscript 0.5.6 changes ResNet-18's results. The compiler needs none.
        converted = torch.onnx.export(
            program,
            dynamo=True,
            optimize=False,
            verbose=False,
            custom_translation_table=TRANSLATIONS,
        )
    if changed := converted.exported_program.graph_signature.buffers_to_mutate.values():
        raise UnsupportedError(
            f"the model changes its buffers as it runs: {quoted(changed)}\n"
            "  call its eval(), or pass what changes as an input and return the new value"
        )
    model: onnx.ModelProto = converted.model_proto
    _name_outputs(model.graph, _output_names(program))
    return model


@contextmanager
def exporter(task: str) -> Iterator[None]:
    """Hushes PyTorch's advice to its own developers, and makes its failures Pumice's errors."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        # The ONNX exporter wraps the reason in a page of general advice.
        cause: BaseException = error
        while isinstance(cause, torch.onnx.OnnxExporterError) and cause.__cause__:
            cause = cause.__cause__
        reason = "".join(f"\n  {line}" for line in str(cause).splitlines() if line.strip())
        raise UnsupportedError(f"PyTorch cannot {task}: {type(cause).__name__}{reason}") from error
    finally:
        logging.disable(disabled)


def _load(path: Path) -> ExportedProgram:
    refuse_lfs_pointer(path)
    with file_errors("read", path), path.open("rb") as file:
        try:
            with exporter("read the file"):
                return torch.export.load(file)
        except UnsupportedError as error:
            raise BadInputError(
                f"'{path}' is no exported program that PyTorch {torch.__version__} can read\n"
                "  write it again with torch.export.save"
            ) from error


def _trace(module: torch.nn.Module, example_inputs: Any, shapes: Shapes) -> ExportedProgram:
    if example_inputs is None:
        raise BadInputError(
            "a torch.nn.Module needs inputs to be traced with\n"
            "  give example_inputs=(tensor, ...), or a dict by the names of forward's parameters"
        )
    if isinstance(example_inputs, Mapping):
        positional, keywords = (), dict(example_inputs)
    else:
        is_several = isinstance(example_inputs, tuple | list)
        positional, keywords = tuple(example_inputs) if is_several else (example_inputs,), {}
    try:
        call = inspect.signature(module.forward).bind(*positional, **keywords)
    except TypeError as error:
        raise BadInputError(
            f"example_inputs do not fit the module: {error}\n"
            f"  give what it takes: forward{inspect.signature(module.forward)}"
        ) from None
    dimensions = open_dimensions(call, shapes)
    with (
        _evaluating(module),
        exporter("export the module"),
        module.register_forward_hook(refuse_branches, with_kwargs=True),
    ):
        return torch.export.export(
            module,
            call.args,
            call.kwargs,
            dynamic_shapes=dimensions,
            strict=False,
            # Else every strided convolution is refused, for what PyTorch assumes of its strides.
            prefer_deferred_runtime_asserts_over_guards=True,
        )


@contextmanager
def _evaluating(module: torch.nn.Module) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    try:
        for part in modes:
            part.training = False
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode


def _output_names(program: ExportedProgram) -> list[str]:
    """By their place in what `forward` returns: "output", "output_1", "logits", "boxes_0"."""
    specs = [s for s in program.graph_signature.output_specs if s.kind == OutputKind.USER_OUTPUT]
    results = pytree.tree_unflatten(specs, program.call_spec.out_spec)
    names = []
    for path, spec in pytree.tree_leaves_with_path(results):
        if not isinstance(spec.arg, ConstantArgument):
            parts = path_parts(path)
            is_named = bool(parts) and not parts[0].isdecimal()
            names.append("_".join(parts if is_named else ["output", *parts]))
    return names


def _name_outputs(graph: onnx.GraphProto, names: list[str]) -> None:
    """The exporter names an output after the operator that happens to come last."""
    taken = {value.name for value in fed_inputs(graph)}
    rename_tensors(graph, lambda name: name if name in taken or not name else f"%{name}")
    for value, name in zip(graph.output, names, strict=True):
        while name in taken:
            name += "_output"
        taken.add(name)
        graph.node.append(onnx.helper.make_node("Identity", [value.name], [name]))
        value.name = name
