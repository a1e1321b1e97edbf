"""Hands an ONNX model to the compiler: checked, with functions expanded and every size bounded."""

from os import PathLike
from pathlib import Path

import onnx

from ... import _native
from ..._errors import BadInputError
from ..._options import Shapes
from .checking import check, open_model
from .functions import expand_functions
from .graphs import default_opset, fed_inputs
from .names import select_nodes
from .nodes import convert_graph
from .opsets import settle_opset
from .shapes import fix_shapes
from .tensors import Tensors


def read(
    source: str | PathLike[str] | onnx.ModelProto, shapes: Shapes, named: dict[str, list[str]]
) -> tuple[_native.OnnxModel, dict[str, list[str]]]:
    """Returns the model, and for each option in `named` the full names of the nodes it selects."""
    if isinstance(source, str | PathLike):
        path = Path(source)
        model = open_model(path)
        check(model, f"'{path}'")
    elif isinstance(source, onnx.ModelProto):
        model, path = source, Path("model.onnx")
        check(model, "the model")
    else:
        raise BadInputError(
            f"cannot compile an object of type {type(source).__name__}\n"
            "  give the path of an .onnx, .tflite, .pt2 or .mlir file, an onnx.ModelProto, "
            "a torch.nn.Module or an ExportedProgram"
        )

    graph = model.graph
    fixed = fix_shapes(fed_inputs(graph), shapes)
    nodes = expand_functions(model).graph.node
    converted = convert_graph(graph, nodes, fixed, Tensors(path))
    selected = {option: select_nodes(nodes, names, option) for option, names in named.items()}
    return _native.OnnxModel(settle_opset(default_opset(model), nodes), converted), selected
