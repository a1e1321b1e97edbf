"""Opens ONNX files, and turns away what is not a valid model."""

from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import uses_external_data

from .._errors import BadInputError, UnsupportedError, file_errors
from .graphs import all_nodes, subgraphs


def open_model(path: Path) -> onnx.ModelProto:
    """Leaves external data in its files."""
    with file_errors("read", path):
        content = path.read_bytes()
    if content.startswith(b"version https://git-lfs"):
        raise BadInputError(
            f"'{path}' is a Git LFS pointer, not the model\n  fetch the model with `git lfs pull`"
        )
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.HasField("graph"):
        raise BadInputError(
            f"'{path}' is not an ONNX model, or is truncated\n  export or download it again"
        )
    # Given a path, the checker makes sure that external data lies in the model's folder. But it
    # reads a file at only 50 MB/s.
    check(path if any(map(uses_external_data, _tensors(model))) else content, f"'{path}'")
    return model


def check(model: onnx.ModelProto | Path | bytes, label: str) -> None:
    try:
        onnx.checker.check_model(model)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        reason = "\n  ".join(filter(None, str(error).splitlines()))
        raise BadInputError(f"{label} is not valid ONNX\n  {reason}") from None
    except ValueError as error:
        raise UnsupportedError(f"cannot check {label}\n  {error}") from None


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    bodies = [model.graph.node, *(function.node for function in model.functions)]
    nodes = [node for body in bodies for node in all_nodes(body)]
    graphs = [model.graph, *(graph for node in nodes for graph in subgraphs(node))]
    attributes = [attribute for node in nodes for attribute in node.attribute]
    yield from (tensor for graph in graphs for tensor in graph.initializer)
    yield from (attribute.t for attribute in attributes)
    sparse = [tensor for graph in graphs for tensor in graph.sparse_initializer]
    for tensor in sparse + [attribute.sparse_tensor for attribute in attributes]:
        yield from (tensor.values, tensor.indices)
