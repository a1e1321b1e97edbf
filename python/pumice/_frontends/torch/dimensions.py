"""Pumice's `Dim`s as PyTorch's, for tracing, and an exported program's dimensions as `Dim`s."""

import inspect
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from ..._arrays import as_array
from ..._dim import Dim
from ..._errors import BadInputError, quoted
from ..._options import Shapes
from ..onnx.shapes import Size, check_agreement, check_shape, check_size
from .sizes.space import nearest_size


class Examples:
    """The arguments of a module, whose tensors can be given any sizes that `shapes` allows."""

    def __init__(self, call: inspect.BoundArguments, shapes: Shapes, values: Any) -> None:
        self._call = call
        paths, self._structure = pytree.tree_flatten_with_path(dict(call.arguments))
        self._leaves = [value for _, value in paths]
        names = [input_name(call, path) for path, _ in paths]
        tensors = [
            n for n, v in zip(names, self._leaves, strict=True) if isinstance(v, torch.Tensor)
        ]
        self.shapes = {
            name: [_settled(size) for size in _requested_shape(name, shape, tensors)]
            for name, shape in shapes.items()
        }
        check_agreement(size for name, shape in shapes.items() for size in check_shape(name, shape))
        self._positions = {name: names.index(name) for name in self.shapes}
        # A value that does not fit its input is left for `convert_values` to report.
        self._values = {
            names.index(name): _as_tensor(values[name], self._leaves[names.index(name)])
            for name in tensors
            if isinstance(values, Mapping) and name in values
        }

        self.dims: dict[str, Dim] = {}
        # The name of the Dim at each open axis of an input.
        self.axes: dict[tuple[str, int], str] = {}
        # The sizes of the first trace. They are at least 2, as PyTorch specializes on 0 and 1.
        self.sizes: dict[str, int] = {}
        for name, shape in self.shapes.items():
            example = self._leaves[self._positions[name]]
            _check_example(name, example, shape)
            for axis, dim in enumerate(shape):
                if isinstance(dim, Dim):
                    self.dims[dim.name], self.axes[name, axis] = dim, dim.name
                    self.sizes.setdefault(dim.name, nearest_size(dim, max(example.shape[axis], 2)))

    def resize(self, sizes: Mapping[str, int]) -> tuple[Any, Any, Any]:
        """Returns the args, kwargs and `dynamic_shapes` with which to trace at these sizes."""
        # Tensors are cloned, because PyTorch would trace one that is passed twice as one input.
        leaves = [v.detach().clone() if isinstance(v, torch.Tensor) else v for v in self._leaves]
        # With an explicit range, PyTorch would refuse a trace that suits only a part of it.
        traced = {name: torch.export.Dim.AUTO for name in self.dims if sizes[name] >= 2}
        collection = torch.export.ShapesCollection()
        for name, shape in self.shapes.items():
            example, axes = leaves[self._positions[name]], {}
            for axis, size in enumerate(shape):
                if isinstance(size, Dim):
                    axes[axis], size = traced.get(size.name), sizes[size.name]
                if size != example.shape[axis]:
                    example = example.index_select(axis, torch.arange(size) % example.shape[axis])
            leaves[self._positions[name]] = example
            collection[example] = axes
        self._call.arguments.update(pytree.tree_unflatten(leaves, self._structure))
        return self._call.args, self._call.kwargs, collection if traced else None

    def known_values(self, args: Any, kwargs: Any) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """The traced arguments of fixed shapes that `values=` fixes, each with its value."""
        leaves = self._traced_leaves(args, kwargs)
        pairs = ((leaves[position], value) for position, value in self._values.items())
        return [
            (x, value)
            for x, value in pairs
            if all(isinstance(size, int) for size in x.shape) and x.shape == value.shape
        ]

    def _traced_leaves(self, args: Any, kwargs: Any) -> Any:
        return pytree.tree_leaves(dict(self._call.signature.bind(*args, **kwargs).arguments))

    def constrain(self, args: Any, kwargs: Any) -> list[tuple[str, Any]]:
        """Tells PyTorch what the Dims promise of its traced arguments.

        Gives the name and the traced size of each open axis.
        """
        leaves = self._traced_leaves(args, kwargs)
        sizes = []
        firsts: dict[str, Any] = {}
        for (source, axis), name in self.axes.items():
            size = leaves[self._positions[source]].shape[axis]
            sizes.append((name, size))
            if name in firsts:
                torch._check(size == firsts[name])
            else:
                firsts[name] = size
                torch._check(size >= self.dims[name].min)
                # PyTorch assumes a size of at least 2, so a bound of 2 would make it a constant.
                torch._check(size <= max(self.dims[name].max, 3))
        return sizes


def _as_tensor(value: Any, example: torch.Tensor) -> torch.Tensor:
    array = as_array(value)
    # PyTorch cannot read NumPy's bfloat16.
    tensor = torch.tensor(array.astype("float64") if array.dtype.kind not in "biu" else array)
    is_number = tensor.dim() == 0 and example.numel() == 1
    return (tensor.view(example.shape) if is_number else tensor).to(example.dtype)


def path_parts(path: Sequence[Any]) -> list[str]:
    """The keys, indices and attributes that lead to a leaf of a pytree."""
    return [str(key).strip(".[]'") for key in path]


def input_name(call: inspect.BoundArguments, path: Sequence[Any]) -> str:
    """As PyTorch names a tensor within the arguments: "x", "images_0", "batch_mask"."""
    parts = path_parts(path)
    if call.signature.parameters[parts[0]].kind == inspect.Parameter.VAR_KEYWORD:
        del parts[0]
    return re.sub("[^a-z0-9]", "_", "_".join(parts).lower())


def output_name(path: Sequence[Any]) -> str:
    """Names a result by its place in what `forward` returns: "output", "output_1" or "logits"."""
    parts = path_parts(path)
    return "_".join(parts if parts and not parts[0].isdecimal() else ["output", *parts])


def claim_name(name: str, taken: set[str]) -> str:
    """Lengthens an output's name until no other port has it."""
    while name in taken:
        name += "_output"
    taken.add(name)
    return name


def _requested_shape(name: str, shape: Any, inputs: Sequence[str]) -> list[Size]:
    if name not in inputs:
        raise BadInputError(
            f"the module has no input '{name}'\n  give whole shapes for some of {quoted(inputs)}"
        )
    return check_shape(name, shape)


def _check_example(name: str, example: torch.Tensor, shape: Sequence[Size]) -> None:
    if example.dim() != len(shape) or (example.numel() == 0 and example.shape != tuple(shape)):
        raise BadInputError(
            f"the example of input '{name}' is {list(example.shape)}, "
            f"and cannot be [{', '.join(map(str, shape))}]\n"
            f"  give an example of {len(shape)} dimensions that is not empty"
        )


def input_values(program: ExportedProgram) -> dict[str, Any]:
    """The traced value of each of the user's inputs."""
    inputs = set(program.graph_signature.user_inputs)
    nodes = program.graph.find_nodes(op="placeholder")
    return {node.name: node.meta.get("val") for node in nodes if node.name in inputs}


def bound_dimensions(
    program: ExportedProgram, shapes: Shapes
) -> tuple[dict[tuple[str, int], str], dict[str, Size]]:
    """The name of each dynamic axis of an input, and the size or the Dim for each name.

    A program does not record the names of its dimensions. Each is named here after the first axis
    that has it: "x_0".
    """
    axes: dict[tuple[str, int], str] = {}
    names: dict[Any, str] = {}
    requested: dict[Any, Any] = {}
    places: dict[Any, str] = {}
    for source, value in input_values(program).items():
        for axis, size in enumerate(getattr(value, "shape", ())):
            if isinstance(size, torch.SymInt) and not (symbol := size.node.expr).is_number:
                axes[source, axis] = names.setdefault(symbol, f"{source}_{axis}")
                places.setdefault(symbol, f"axis {axis} of input '{source}'")
                if len(shape := check_shape(source, shapes.get(source, ()))) == value.dim():
                    requested.setdefault(symbol, shape[axis])

    bounds: dict[str, Size] = {}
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
    return axes, {name: _settled(size) for name, size in bounds.items()}


def settle(shapes: Shapes) -> Shapes:
    return {name: _settled(shape) for name, shape in shapes.items()}


def _settled(request: Any) -> Any:
    """A Dim of one size is traced as a constant."""
    if isinstance(request, Iterable):
        return [_settled(size) for size in request]
    return request.max if isinstance(request, Dim) and request.min == request.max else request


def _check_range(place: str, size: Size, low: int, high: float) -> Size:
    """Checks a size against the exported range. A minimum of 2 is only PyTorch's default."""
    least, most = (size.min, size.max) if isinstance(size, Dim) else (size, size)
    if most > high or (least < low and low > 2):
        raise BadInputError(
            f"{place} was exported for sizes from {low} to {high:.0f}, and cannot be {size}\n"
            "  keep to that range, or export the program with a wider one"
        )
    return size
