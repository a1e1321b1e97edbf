"""Opens ONNX files, and refuses those that are not valid models."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, EncodeError

from ... import _native
from ..._errors import BadInputError, UnsupportedError, file_errors, refuse_lfs_pointer
from .graphs import all_nodes, qualified_op, subgraphs, without_weights
from .nesting import MAX_GRAPHS, check_nesting

_UNCHECKED = onnx.helper.make_opsetid("pumice.unchecked", 1)


def open_model(path: Path) -> onnx.ModelProto:
    """Parses the model, without reading its external data."""
    refuse_lfs_pointer(path)
    with file_errors("read", path):
        content = path.read_bytes()
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.HasField("graph"):
        raise BadInputError(
            f"'{path}' is not an ONNX model, is truncated, or nests more than {MAX_GRAPHS} graphs\n"
            "  export or download it again"
        )
    return model


def check(model: onnx.ModelProto, label: str) -> None:
    """Runs ONNX's checker without the weights, which it cannot handle beyond 2 GB."""
    for body in [model.graph, *model.functions]:
        check_nesting(body.node)
    outline = without_weights(model)
    bodies = [outline.graph.node, *(function.node for function in outline.functions)]
    nodes = [node for body in bodies for node in all_nodes(body)]
    for tensor in _tensors(outline.graph, nodes):
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = "#"  # The checker looks for no such file.
    # ONNX Runtime puts some of its own operators in the default domain.
    foreign = {op for op in _native.supported_onnx_ops() if not onnx.defs.has(op)}
    for node in nodes:
        if qualified_op(node) in foreign:
            node.domain = _UNCHECKED.domain
    for imports in [outline.opset_import, *(f.opset_import for f in outline.functions)]:
        imports.append(_UNCHECKED)
    try:
        onnx.checker.check_model(outline)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        reason = "\n  ".join(filter(None, str(error).splitlines()))
        if "topologically sorted" in reason:
            reason += "\n  the graph has a cycle, lacks a node or is out of order: export it again"
        raise BadInputError(f"{label} is not valid ONNX\n  {reason}") from None
    except (EncodeError, ValueError) as error:
        raise UnsupportedError(f"cannot check {label}\n  {error}") from None


def _tensors(main: onnx.GraphProto, nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.TensorProto]:
    graphs = [main, *(graph for node in nodes for graph in subgraphs(node))]
    attributes = [attribute for node in nodes for attribute in node.attribute]
    yield from (tensor for graph in graphs for tensor in graph.initializer)
    yield from (attribute.t for attribute in attributes)
    sparse = [tensor for graph in graphs for tensor in graph.sparse_initializer]
    for tensor in sparse + [attribute.sparse_tensor for attribute in attributes]:
        yield from (tensor.values, tensor.indices)
