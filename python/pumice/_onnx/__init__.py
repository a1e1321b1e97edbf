"""Hands an ONNX model to the compiler: checked, with functions expanded and every size bounded."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

import onnx

from .. import _native
from .._errors import BadInputError, UnsupportedError, quoted
from .._options import Shapes
from .checking import check, open_model
from .functions import expand_functions
from .graphs import all_nodes, default_opset, fed_inputs, qualified_op
from .names import select_nodes
from .nodes import convert_graph
from .shapes import fix_shapes
from .tensors import Tensors

# As in the compiler.
_OLDEST_OPSET = 7


def read(
    source: str | PathLike[str] | onnx.ModelProto, shapes: Shapes, node_names: Sequence[str]
) -> tuple[_native.OnnxModel, list[str]]:
    """The model, and the full names of the nodes that `node_names` stand for."""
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
            "  give the path of an .onnx, .pt2 or .mlir file, an onnx.ModelProto, "
            "a torch.nn.Module or an ExportedProgram"
        )

    graph = model.graph
    # The compiler holds float64 constants as float32, so such an output would change its type.
    doubles = [
        v.name for v in graph.output if v.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE
    ]
    if doubles:
        raise UnsupportedError(
            f"outputs of type float64 are not supported: {quoted(doubles)}\n"
            "  export the model in float32"
        )
    fixed = fix_shapes(fed_inputs(graph), shapes)
    nodes = expand_functions(model, supported=set(_native.supported_onnx_ops())).graph.node
    converted = convert_graph(graph, nodes, fixed, Tensors(path))
    return _native.OnnxModel(_opset(model, nodes), converted), select_nodes(nodes, node_names)


def _opset(model: onnx.ModelProto, nodes: Iterable[onnx.NodeProto]) -> int:
    """A model that is too old will do if none of its operators has changed since."""
    opset = default_opset(model)
    if opset >= _OLDEST_OPSET:
        return opset
    standard = (op for op in map(qualified_op, all_nodes(nodes)) if onnx.defs.has(op, opset))
    versions = (onnx.defs.get_schema(op, _OLDEST_OPSET).since_version for op in standard)
    return _OLDEST_OPSET if max(versions, default=0) <= opset else opset
