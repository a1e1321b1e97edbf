"""Hands an ONNX model to the compiler: checked, with functions expanded and every size bounded."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import onnx

from ... import _native
from ..._errors import BadInputError, Error, UnsupportedError
from ..._images import Image
from ..._options import Shapes
from ..._state import State, pair_ports
from .branches import hoist_appends
from .checking import check, open_model
from .cutting import cut
from .functions import expand_functions, unsupported_operators
from .graphs import all_nodes, default_opset, qualified_op, weights_of
from .heads import find_head_sizes
from .images import Input, add_images
from .lending import LendingModel
from .names import full_name, select_nodes
from .nodes import convert_graph
from .opsets import settle_opset
from .outline import make_outline
from .shapes import fix_shapes
from .tensors import Tensors
from .values import convert_values


def read(
    source: str | PathLike[str] | onnx.ModelProto | LendingModel,
    shapes: Shapes,
    named: dict[str, list[str]],
    values: Mapping[str, Any] | None,
    outputs: Sequence[str] | None,
    state: State | None,
    images: Mapping[str, Image] | None,
) -> tuple[_native.OnnxModel, dict[str, list[str]], dict[str, str]]:
    """Returns the model, the full names of the nodes that each option in `named` selects, and for
    each state the output with its next value.
    """
    lent = source.files if isinstance(source, LendingModel) else None
    model, path, label = _open(source.proto if isinstance(source, LendingModel) else source)
    fixed = convert_values(model.graph, {} if values is None else values)
    # An initializer that is listed as an input is a weight, unless it is given a shape.
    listed = {value.name: value for value in model.graph.input}
    weights = {
        name: weight
        for name, weight in weights_of(model.graph).items()
        if name not in listed or name not in shapes
    } | fixed
    fed = [name for name in listed if name not in weights]
    ports = [value for name, value in listed.items() if name in fixed or name not in weights]
    shapes = {**shapes, **{name: tuple(fixed[name].dims) for name in fixed if name in listed}}

    outline = make_outline(model, {*fed, *fixed})
    states = pair_ports(state, fed, [value.name for value in model.graph.output])
    if outputs is not None:
        needed = cut(outline.graph, outputs, states, fed)
        fed = [name for name in fed if name in needed]
        weights = {name: weight for name, weight in weights.items() if name in needed}
        # An inner tensor that has become an output may complete another pair.
        states = pair_ports(state, fed, [value.name for value in outline.graph.output])
    check(outline, label)

    nodes = hoist_appends(list(expand_functions(outline).graph.node), states, weights)
    with _listing_unsupported(nodes):
        opset = settle_opset(default_opset(model), nodes)
        sizes = fix_shapes(ports, {**find_head_sizes(model.graph, fed), **shapes}, fed)
    inputs: list[Input] = [(listed[name], sizes[name]) for name in fed]
    if images:
        inputs, constants, nodes = add_images(images, inputs, nodes, outline.graph.output)
        weights |= constants
    graph = convert_graph(inputs, weights, nodes, outline.graph.output, Tensors(path, lent))
    selected = {option: select_nodes(nodes, names, option) for option, names in named.items()}
    converted = _native.OnnxModel(opset, graph)
    converted.metadata = {_as_text(each.key): _as_text(each.value) for each in model.metadata_props}
    return converted, selected, states


def _as_text(field: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not valid UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="replace")


def _open(source: object) -> tuple[onnx.ModelProto, Path, str]:
    """The model, the path beside which its external data lies, and its name in errors."""
    if isinstance(source, str | PathLike):
        path = Path(source)
        return open_model(path), path, f"'{path}'"
    if isinstance(source, onnx.ModelProto):
        return source, Path("model.onnx"), "the model"
    raise BadInputError(
        f"cannot compile an object of type {type(source).__name__}\n"
        "  give the path of an .onnx, .tflite, .pt2 or .mlir file, an onnx.ModelProto, "
        "a torch.nn.Module or an ExportedProgram"
    )


@contextmanager
def _listing_unsupported(nodes: Iterable[onnx.NodeProto]) -> Iterator[None]:
    """Puts the missing operators before an error that keeps the compiler from listing them.

    Nobody should have to find a model's shapes only to learn that it cannot run.
    """
    try:
        yield
    except Error as error:
        lacking = unsupported_operators(nodes)
        # The compiler may drop a branch, so only the main graph's operators are sure to be needed.
        if lacking.isdisjoint(map(qualified_op, nodes)):
            raise
        lines = ["the model uses operators that Pumice does not support:"]
        for op in sorted(lacking):
            first, *rest = (node for node in all_nodes(nodes) if qualified_op(node) == op)
            lines.append(f"{op}: at '{full_name(first)}'" + f" and {len(rest)} more" * bool(rest))
        lines.append("replace them, or cut the model before them with outputs=")
        raise UnsupportedError("\n  ".join(lines) + f"\nbesides, {error}") from None
