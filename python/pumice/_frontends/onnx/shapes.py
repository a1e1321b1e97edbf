"""Fixes or bounds every input's shape, from what the model declares and what the user asks for."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from ..._dim import Dim
from ..._errors import BadInputError, UnsupportedError, quoted
from ..._options import Shapes

# A declared dimension is a size, or else open: a name, which may be empty.
_Declared = list[int | str]
Size = int | Dim


def fix_shapes(
    inputs: Sequence[onnx.ValueInfoProto], shapes: Shapes, fed: Sequence[str] | None = None
) -> dict[str, list[Size]]:
    """Returns the shapes of the `fed` inputs, by default all. Any input settles dimensions."""
    fed = [value.name for value in inputs] if fed is None else fed
    if odd := [v.name for v in inputs if v.name in fed and not v.type.HasField("tensor_type")]:
        raise UnsupportedError(
            "\n".join(f"input '{name}' is not a dense tensor" for name in odd)
            + "\n  export the model with tensors as inputs"
        )
    declared = {value.name: _declared_shape(value) for value in inputs}
    given, sizes = _sort_requests(shapes, declared)
    # An input that declares no rank takes any shape.
    for name in (value.name for value in inputs if not value.type.tensor_type.HasField("shape")):
        if name in given:
            declared[name] = [""] * len(given[name])
        elif name in fed:
            raise BadInputError(
                f"input '{name}' declares no shape, nor a number of axes\n"
                f"  give its whole shape, as in --shape {name}=1x128, "
                f"or shapes={ {name: (1, 128)} }"
            )
    for name, shape in given.items():
        _check_fit(name, shape, declared[name], sizes)
    sizes = _implied_sizes(given, declared) | sizes
    fixed = {
        name: given[name] if name in given else _fill(name, declared[name], sizes) for name in fed
    }
    check_agreement(size for shape in fixed.values() for size in shape)
    return fixed


def _declared_shape(value: onnx.ValueInfoProto) -> _Declared:
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param
        for dim in value.type.tensor_type.shape.dim
    ]


def _sort_requests(
    shapes: Shapes, declared: Mapping[str, _Declared]
) -> tuple[dict[str, list[Size]], dict[str, Size]]:
    """Splits the user's `shapes` into shapes of inputs and sizes of named dimensions."""
    names = {dim for shape in declared.values() for dim in shape if isinstance(dim, str) and dim}
    given, sizes = {}, {}
    for name, request in shapes.items():
        is_shape = isinstance(request, Iterable)
        if name in names and not (is_shape and name in declared):
            sizes[name] = check_size(name, request)
        elif name in declared:
            given[name] = check_shape(name, request)
        else:
            raise BadInputError(
                f"the model has no input or dimension '{name}'\n"
                f"  its inputs: {quoted(declared)}; its open dimensions: {quoted(sorted(names))}"
            )
    return given, sizes


def check_shape(name: str, shape: Any) -> list[Size]:
    """A lone size is the shape of a vector."""
    return [check_size(name, size) for size in (shape if isinstance(shape, Iterable) else [shape])]


def check_size(name: str, size: Any) -> Size:
    if isinstance(size, Dim):
        return size
    if not isinstance(size, int | np.integer) or not 0 <= size < 2**63:
        raise BadInputError(
            f"{size!r} is no size for '{name}'\n  give a whole number from 0 up, or a pumice.Dim"
        )
    return operator.index(size)


def _check_fit(
    name: str, shape: list[Size], declared: _Declared, sizes: Mapping[str, Size]
) -> None:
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


def check_agreement(sizes: Iterable[Size]) -> None:
    first: dict[str, Dim] = {}
    for dim in sizes:
        if isinstance(dim, Dim) and dim != first.setdefault(dim.name, dim):
            raise BadInputError(
                f"one dimension has two ranges: {first[dim.name]} and {dim}\n"
                "  give both the same range, or different names"
            )


def _implied_sizes(
    given: Mapping[str, list[Size]], declared: Mapping[str, _Declared]
) -> dict[str, Size]:
    """One input's shape settles its named dimensions for the other inputs.

    Some exporters give all open dimensions one name, so a name with several sizes settles nothing.
    """
    seen = defaultdict(set)
    for name, shape in given.items():
        for size, dim in zip(shape, declared[name], strict=True):
            if isinstance(dim, str) and dim:
                seen[dim].add(size)
    return {dim: sizes.pop() for dim, sizes in seen.items() if len(sizes) == 1}


def _fill(name: str, declared: _Declared, sizes: Mapping[str, Size]) -> list[Size]:
    shape = [sizes.get(dim, dim) if isinstance(dim, str) else dim for dim in declared]
    if "" in shape:
        example = [dim if isinstance(dim, int) else 1 for dim in shape]
        raise BadInputError(
            f"input '{name}' has an open dimension: {_spell(shape)}\n"
            f"  give its shape: --shape {name}={'x'.join(map(str, example))}, "
            f"or shapes={ {name: tuple(example)} }"
        )
    # A size and a bound to show: the first axis is usually the batch.
    examples = {
        dim: (128, 512) if axis else (1, 8)
        for axis, dim in enumerate(shape)
        if isinstance(dim, str)
    }
    if examples:
        many = len(examples) > 1
        sized = " ".join(f"--shape {dim}={size}" for dim, (size, _) in examples.items())
        bounded = " ".join(f"--shape {dim}=1..{bound}" for dim, (_, bound) in examples.items())
        raise BadInputError(
            f"input '{name}' has the open dimension{'s' * many} {quoted(examples)}\n"
            f"  give {'their sizes or their bounds' if many else 'its size or its bound'}: "
            f"{sized}, or {bounded}\n"
            f"  in Python, shapes={ {dim: size for dim, (size, _) in examples.items()} }, "
            "or a pumice.Dim in place of a size"
        )
    return [size for size in shape if not isinstance(size, str)]


def _spell(shape: Sequence[Size | str]) -> str:
    return f"[{', '.join(str(dim) or '?' for dim in shape)}]"
