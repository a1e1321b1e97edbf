"""Opens ONNX files, and refuses those that are not valid models."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, EncodeError

from ..._errors import BadInputError, UnsupportedError, file_errors, refuse_lfs_pointer
from ..formats import refuse_by_content, refuse_by_name
from .graphs import all_nodes, subgraphs, without_weights
from .nesting import MAX_GRAPHS

_UNCHECKED = onnx.helper.make_opsetid("pumice.unchecked", 1)

# ONNX Runtime has these in operator sets from before the standard took them up.
_EARLY = ("LayerNormalization", "MeanVarianceNormalization", "ThresholdedRelu")


def open_model(path: Path) -> onnx.ModelProto:
    """Parses the model, without reading its external data."""
    refuse_lfs_pointer(path)
    refuse_by_content(path)
    with file_errors("read", path):
        content = path.read_bytes()
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.HasField("graph"):
        refuse_by_name(path)
        raise BadInputError(
            f"'{path}' is not an ONNX model, is truncated, or nests more than {MAX_GRAPHS} graphs\n"
            "  export or download it again"
        )
    return model


def check(model: onnx.ModelProto, label: str) -> None:
    """Takes an outline. Weights are left to `Tensors`: the checker cannot take more than 2 GB."""
    outline = without_weights(model)
    _fill_in(outline.graph)
    bodies = [outline.graph.node, *(function.node for function in outline.functions)]
    nodes = [node for body in bodies for node in all_nodes(body)]
    for tensor in _tensors(outline.graph, nodes):
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = "#"  # The checker looks for no such file.
    for owner in [outline, *outline.functions]:
        opset = next((entry.version for entry in owner.opset_import if not entry.domain), 0)
        body = outline.graph if isinstance(owner, onnx.ModelProto) else owner
        for node in all_nodes(body.node):
            if not node.domain and _is_foreign(node.op_type, opset):
                node.domain = _UNCHECKED.domain
        owner.opset_import.append(_UNCHECKED)
    try:
        onnx.checker.check_model(outline)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        reason = "\n  ".join(filter(None, str(error).splitlines()))
        if "topologically sorted" in reason:
            reason += "\n  the graph has a cycle or lacks a node: export it again"
        raise BadInputError(f"{label} is not valid ONNX\n  {reason}") from None
    except (EncodeError, ValueError) as error:
        raise UnsupportedError(f"cannot check {label}\n  {error}") from None


def _fill_in(graph: onnx.GraphProto) -> None:
    """Adds what the checker insists on, and the compiler does not read."""
    graph.name = graph.name or "main"
    for inner in (inner for node in all_nodes(graph.node) for inner in subgraphs(node)):
        inner.name = inner.name or "body"
    for value in graph.input:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.shape.SetInParent()
    for value in graph.output:
        value.type.CopyFrom(onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, []))


def _is_foreign(op: str, opset: int) -> bool:
    """ONNX Runtime puts some operators of its own in the default domain.

    The compiler either has a rule for such an operator, or lists it with all else that it lacks.
    """
    return not onnx.defs.has(op) or (op in _EARLY and not onnx.defs.has(op, opset))


def _tensors(main: onnx.GraphProto, nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.TensorProto]:
    graphs = [main, *(graph for node in nodes for graph in subgraphs(node))]
    attributes = [attribute for node in nodes for attribute in node.attribute]
    yield from (tensor for graph in graphs for tensor in graph.initializer)
    yield from (attribute.t for attribute in attributes)
    sparse = [tensor for graph in graphs for tensor in graph.sparse_initializer]
    for tensor in sparse + [attribute.sparse_tensor for attribute in attributes]:
        yield from (tensor.values, tensor.indices)
