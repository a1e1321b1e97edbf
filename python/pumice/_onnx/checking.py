"""Opens ONNX files, and turns away what is not a valid model."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import uses_external_data

from .._errors import BadInputError, UnsupportedError, file_errors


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
    check(path if _has_external_data(model.graph) else content, f"'{path}'")
    return model


def check(model: onnx.ModelProto | Path | bytes, label: str) -> None:
    try:
        onnx.checker.check_model(model)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        reason = "\n  ".join(filter(None, str(error).splitlines()))
        raise BadInputError(f"{label} is not valid ONNX\n  {reason}") from None
    except ValueError as error:
        raise UnsupportedError(f"cannot check {label}\n  {error}") from None


def _has_external_data(graph: onnx.GraphProto) -> bool:
    constants = (attribute.t for node in graph.node for attribute in node.attribute)
    return any(map(uses_external_data, [*graph.initializer, *constants]))
