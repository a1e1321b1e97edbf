"""Fixes the shape of every input, from what the model declares and what the user asks for."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from .._errors import BadInputError, UnsupportedError, quoted
from .._options import Shapes

# A declared dimension is a size, or else open: a name, which may be empty.
_Declared = list[int | str]


def fix_shapes(inputs: Iterable[onnx.ValueInfoProto], shapes: Shapes) -> dict[str, list[int]]:
    declared = {value.name: _declared_shape(value) for value in inputs}
    given, sizes = _sort_requests(shapes, declared)
    for name, shape in given.items():
        _check_fit(name, shape, declared[name], sizes)
    sizes = _implied_sizes(given, declared) | sizes
    return {
        name: given[name] if name in given else _fill(name, dimensions, sizes)
        for name, dimensions in declared.items()
    }


def _declared_shape(value: onnx.ValueInfoProto) -> _Declared:
    if not value.type.HasField("tensor_type"):
        raise UnsupportedError(
            f"input '{value.name}' is not a dense tensor\n  export the model with tensors as inputs"
        )
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param
        for dim in value.type.tensor_type.shape.dim
    ]


def _sort_requests(
    shapes: Shapes, declared: Mapping[str, _Declared]
) -> tuple[dict[str, list[int]], dict[str, int]]:
    """Parts the shapes of inputs from the sizes of named dimensions."""
    names = {dim for shape in declared.values() for dim in shape if isinstance(dim, str) and dim}
    given, sizes = {}, {}
    for name, request in shapes.items():
        is_shape = isinstance(request, Iterable)
        if name in names and not (is_shape and name in declared):
            sizes[name] = _size(name, request)
        elif name in declared:
            dimensions = request if isinstance(request, Iterable) else [request]
            given[name] = [_size(name, size) for size in dimensions]
        else:
            raise BadInputError(
                f"the model has no input or dimension '{name}'\n"
                f"  its inputs: {quoted(declared)}; its open dimensions: {quoted(sorted(names))}"
            )
    return given, sizes


def _size(name: str, size: Any) -> int:
    if not isinstance(size, int | np.integer) or not 0 <= size < 2**63:
        raise BadInputError(f"{size!r} is no size for '{name}'\n  give a whole number from 0 up")
    return operator.index(size)


def _check_fit(name: str, shape: list[int], declared: _Declared, sizes: Mapping[str, int]) -> None:
    problem = f"input '{name}' is declared as {_spell(declared)} and cannot be {_spell(shape)}"
    if len(shape) != len(declared):
        raise BadInputError(f"{problem}\n  give {len(declared)} dimensions")
    for axis, (size, dim) in enumerate(zip(shape, declared, strict=True)):
        if isinstance(dim, int) and size != dim:
            raise BadInputError(
                f"{problem}\n  keep axis {axis} at {dim}, or export the model with that axis open"
            )
        if isinstance(dim, str) and size != sizes.get(dim, size):
            raise BadInputError(f"{problem}\n  '{dim}' is also given as {sizes[dim]}: drop one")


def _implied_sizes(
    given: Mapping[str, list[int]], declared: Mapping[str, _Declared]
) -> dict[str, int]:
    """One input's shape settles its named dimensions for the other inputs.

    Some exporters give all open dimensions one name, so a name with several sizes settles nothing.
    """
    seen = defaultdict(set)
    for name, shape in given.items():
        for size, dim in zip(shape, declared[name], strict=True):
            if isinstance(dim, str) and dim:
                seen[dim].add(size)
    return {dim: sizes.pop() for dim, sizes in seen.items() if len(sizes) == 1}


def _fill(name: str, declared: _Declared, sizes: Mapping[str, int]) -> list[int]:
    shape = [sizes.get(dim, dim) if isinstance(dim, str) else dim for dim in declared]
    still_open = list(dict.fromkeys(dim for dim in shape if isinstance(dim, str)))
    if "" in still_open:
        example = [1 if isinstance(dim, str) else dim for dim in shape]
        raise BadInputError(
            f"input '{name}' has an open dimension: {_spell(shape)}\n"
            f"  give its shape: --shape {name}={'x'.join(map(str, example))}, "
            f"or shapes={ {name: tuple(example)} }"
        )
    if still_open:
        many = len(still_open) > 1
        raise BadInputError(
            f"input '{name}' has the open dimension{'s' * many} {quoted(still_open)}\n"
            f"  give {'their sizes' if many else 'its size'}: "
            f"{' '.join(f'--shape {dim}=1' for dim in still_open)}, "
            f"or shapes={dict.fromkeys(still_open, 1)}"
        )
    return [int(size) for size in shape]


def _spell(shape: Sequence[int | str]) -> str:
    return f"[{', '.join(str(dim) or '?' for dim in shape)}]"
