"""Pumice's `Dim`s as PyTorch's, for tracing, and an exported program's dimensions as `Dim`s."""

import inspect
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import onnx
import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from .._dim import Dim
from .._errors import BadInputError, quoted
from .._onnx.shapes import Size, check_agreement, check_shape, check_size
from .._options import Shapes


def open_dimensions(call: inspect.BoundArguments, shapes: Shapes) -> Any:
    """Resizes the examples in `call` to fit `shapes`, and gives them as `dynamic_shapes`."""
    paths, structure = pytree.tree_flatten_with_path(dict(call.arguments))
    names = [_input_name(call, path) for path, _ in paths]
    # Given one tensor twice, PyTorch would trace one input.
    leaves = [v.detach().clone() if isinstance(v, torch.Tensor) else v for _, v in paths]
    tensors = [name for name, v in zip(names, leaves, strict=True) if isinstance(v, torch.Tensor)]
    wanted = {name: _requested_shape(name, shape, tensors) for name, shape in shapes.items()}
    check_agreement(size for shape in wanted.values() for size in shape)

    collection = torch.export.ShapesCollection()
    traced: dict[Dim, tuple[Any, int]] = {}
    for name, shape in wanted.items():
        example = leaves[names.index(name)]
        if example.dim() != len(shape) or (example.numel() == 0 and example.shape != tuple(shape)):
            raise BadInputError(
                f"the example of input '{name}' is {list(example.shape)}, "
                f"and cannot be [{', '.join(map(str, shape))}]\n"
                f"  give an example of {len(shape)} dimensions that is not empty"
            )
        axes = {}
        for axis, size in enumerate(shape):
            if isinstance(size, Dim):
                axes[axis], size = traced.setdefault(size, _traced(size, example.shape[axis]))
            if size != example.shape[axis]:
                example = example.index_select(axis, torch.arange(size) % example.shape[axis])
        leaves[names.index(name)] = example
        collection[example] = axes
    call.arguments.update(pytree.tree_unflatten(leaves, structure))
    return collection if traced else None


def path_parts(path: Sequence[Any]) -> list[str]:
    """The keys, indices and attributes that lead to a leaf of a pytree."""
    return [str(key).strip(".[]'") for key in path]


def _input_name(call: inspect.BoundArguments, path: Sequence[Any]) -> str:
    """As PyTorch names a tensor within the arguments: "x", "images_0", "batch_mask"."""
    parts = path_parts(path)
    if call.signature.parameters[parts[0]].kind == inspect.Parameter.VAR_KEYWORD:
        del parts[0]
    return re.sub("[^a-z0-9]", "_", "_".join(parts).lower())


def _requested_shape(name: str, shape: Any, inputs: Sequence[str]) -> list[Size]:
    if name not in inputs:
        raise BadInputError(
            f"the module has no input '{name}'\n  give whole shapes for some of {quoted(inputs)}"
        )
    return check_shape(name, shape)


def _traced(dim: Dim, example: int) -> tuple[Any, int]:
    """PyTorch's Dim, and a size to trace with. It takes sizes below 2 for constants."""
    if dim.min == dim.max or dim.max < 2:
        return torch.export.Dim.STATIC, dim.max
    name = re.sub(r"\W|^(?=\d)", "_", dim.name)
    return torch.export.Dim(name, min=dim.min, max=dim.max), min(max(example, dim.min, 2), dim.max)


def bound_dimensions(
    program: ExportedProgram, inputs: Sequence[onnx.ValueInfoProto], shapes: Shapes
) -> Shapes:
    """`shapes`, and a Dim for each dimension that they leave open.

    A program does not record the names of its dimensions. Each is named here, in `inputs` too,
    after the first axis that has it: "x_0".
    """
    names: dict[Any, str] = {}
    requested: dict[Any, Any] = {}
    places: dict[Any, str] = {}
    for value, axis, symbol in _symbols(program, inputs):
        name = names.setdefault(symbol, f"{value.name}_{axis}")
        places.setdefault(symbol, f"axis {axis} of input '{value.name}'")
        dimensions = value.type.tensor_type.shape.dim
        dimensions[axis].dim_param = name
        shape = check_shape(value.name, shapes.get(value.name, ()))
        if len(shape) == len(dimensions):
            requested.setdefault(symbol, shape[axis])

    bounds: dict[str, Any] = {}
    for symbol, name in names.items():
        allowed = program.range_constraints[symbol]
        low, high = int(allowed.lower), float(allowed.upper)
        if (size := shapes.get(name, requested.get(symbol))) is not None:
            bounds[name] = _check_range(places[symbol], check_size(name, size), low, high)
        elif math.isinf(high):
            raise BadInputError(
                f"{places[symbol]} is dynamic, and has no upper bound\n"
                "  export it with one, as in torch.export.Dim('batch', max=8), "
                f"or give shapes={{'{name}': pumice.Dim('{name}', max=8)}}"
            )
        else:
            bounds[name] = Dim(name, min=max(low, 1), max=int(high))
    return {**bounds, **{name: _settled(shape) for name, shape in shapes.items()}}


def _settled(request: Any) -> Any:
    """A Dim of one size is traced as a constant."""
    if isinstance(request, Iterable):
        return [_settled(size) for size in request]
    return request.max if isinstance(request, Dim) and request.min == request.max else request


def _symbols(
    program: ExportedProgram, inputs: Iterable[onnx.ValueInfoProto]
) -> Iterator[tuple[onnx.ValueInfoProto, int, Any]]:
    examples = {n.name: n.meta.get("val") for n in program.graph.find_nodes(op="placeholder")}
    for value in inputs:
        for axis, size in enumerate(getattr(examples[value.name], "shape", ())):
            if isinstance(size, torch.SymInt) and not size.node.expr.is_number:
                yield value, axis, size.node.expr


def _check_range(place: str, size: Size, low: int, high: float) -> Size:
    """PyTorch reports a least size of 2 where it has only assumed one."""
    least, most = (size.min, size.max) if isinstance(size, Dim) else (size, size)
    if most > high or (least < low and low > 2):
        raise BadInputError(
            f"{place} was exported for sizes from {low} to {high:.0f}, and cannot be {size}\n"
            "  keep to that range, or export the program with a wider one"
        )
    return size
