"""Hands an ONNX model to the compiler: checked, with functions expanded and every shape fixed."""

from os import PathLike
from pathlib import Path

import onnx

from .. import _native
from .._errors import BadInputError, UnsupportedError, quoted
from .._options import Shapes
from .checking import check, open_model
from .functions import expand_functions
from .nodes import convert_node, default_opset
from .shapes import fix_shapes
from .tensors import convert_tensor


def read(source: str | PathLike[str] | onnx.ModelProto, shapes: Shapes) -> _native.OnnxModel:
    if isinstance(source, str | PathLike):
        model, folder = open_model(Path(source)), Path(source).parent
    elif isinstance(source, onnx.ModelProto):
        check(source, "the model")
        model, folder = source, Path()
    else:
        raise BadInputError(
            f"cannot compile an object of type {type(source).__name__}\n"
            "  give the path of an .onnx or .mlir file, or an onnx.ModelProto"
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
    weights = {tensor.name: convert_tensor(tensor, folder) for tensor in graph.initializer}
    # An initializer may be listed as an input too. It is still a weight.
    inputs = [value for value in graph.input if value.name not in weights]
    fixed = fix_shapes(inputs, shapes)
    expanded = expand_functions(model, supported=set(_native.supported_onnx_ops()))
    return _native.OnnxModel(
        opset=default_opset(expanded),
        inputs=[
            (value.name, _native.OnnxTensor(value.type.tensor_type.elem_type, fixed[value.name]))
            for value in inputs
        ],
        initializers=list(weights.items()),
        nodes=[convert_node(node, folder) for node in expanded.graph.node],
        outputs=[value.name for value in graph.output],
    )
