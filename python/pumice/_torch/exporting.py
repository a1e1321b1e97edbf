"""A module, an exported program or its file  ->  an ONNX model, and the shapes of its inputs."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
import torch
from torch.export import ExportedProgram

from .._errors import BadInputError, UnsupportedError, file_errors, refuse_lfs_pointer
from .._onnx.graphs import fed_inputs
from .._options import Shapes
from .branches import refuse_branches
from .converting import convert, exporter
from .dimensions import bound_dimensions, open_dimensions


def export(model: Any, example_inputs: Any, shapes: Shapes) -> tuple[onnx.ModelProto, Shapes]:
    if isinstance(model, torch.nn.Module):
        # The module itself, if torch.compile has wrapped it.
        program = _trace(getattr(model, "_orig_mod", model), example_inputs, shapes)
    else:
        program = model if isinstance(model, ExportedProgram) else _load(Path(model))
    converted = convert(program)
    return converted, bound_dimensions(program, fed_inputs(converted.graph), shapes)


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
