"""Keeps the weights that PyTorch's tools have quantized as small as their codes allow.

PyTorch has no tensors of 4 bits, and writes some dequantizations as plain casts, which the compiler
would fold into floats. So two patterns are rewritten:

    MatMul(x, Cast(bytes))                 ->  MatMul(x, DequantizeLinear(bytes, 1))
    DequantizeLinear(bytes from -8 to 7)   ->  DequantizeLinear(int4)
"""

from typing import Any

import numpy as np

from .translations.building import ir

_NIBBLES = {
    ir.DataType.INT8: (ir.DataType.INT4, -8, 7),
    ir.DataType.UINT8: (ir.DataType.UINT4, 0, 15),
}
_SCALES = ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.BFLOAT16

# This operator set has blocks and int4. It changes nothing else that the exporter writes.
_OPSET = 21


def keep_weights_packed(model: Any) -> None:
    graph, narrowed = model.graph, dict[Any, Any]()
    for node in list(graph.all_nodes()):
        if node.op_type == "Cast" and _widens_a_weight(node):
            one = np.ones((), ir.DataType(node.attributes.pop("to").value).numpy())
            _rewrite(node, [node.inputs[0], _add_constant(graph, node, "scale", one)])
        elif node.op_type == "DequantizeLinear" and node.attributes.get_int("block_size"):
            graph.opset_imports[""] = _OPSET
            _narrow(graph, node, narrowed)
    for weight in narrowed:
        if not weight.uses() and not weight.is_graph_output():
            del graph.initializers[weight.name]


def _weight_behind(value: Any, *views: str) -> Any:
    while (node := value.producer()) is not None and node.op_type in ("Identity", *views):
        value = node.inputs[0]
    return value if value.is_initializer() else None


def _is_multiplied(value: Any) -> bool:
    return all(
        _is_multiplied(node.outputs[0])
        if node.op_type in ("Identity", "Transpose")
        else node.op_type in ("Conv", "Gemm", "MatMul") and position == 1
        for node, position in value.uses()
    )


def _widens_a_weight(cast: Any) -> bool:
    weight = _weight_behind(cast.inputs[0], "Reshape", "Transpose")
    is_bytes = weight is not None and weight.dtype in _NIBBLES
    return is_bytes and cast.attributes["to"].value in _SCALES and _is_multiplied(cast.outputs[0])


def _add_constant(graph: Any, node: Any, role: str, array: Any) -> Any:
    tensor = ir.tensor(array, name=f"{node.outputs[0].name}.{role}")
    value = ir.Value(
        name=tensor.name, shape=tensor.shape, type=ir.TensorType(tensor.dtype), const_value=tensor
    )
    graph.register_initializer(value)
    return value


def _rewrite(node: Any, inputs: list[Any]) -> None:
    replacement = ir.Node("", "DequantizeLinear", inputs, node.attributes, name=node.name)
    replacement.metadata_props.update(node.metadata_props)
    ir.convenience.replace_nodes_and_values(
        node.graph, node, [node], [replacement], node.outputs, replacement.outputs
    )


def _narrow(graph: Any, node: Any, narrowed: dict[Any, Any]) -> None:
    """Drops zero points that are all 0, and takes 4 bits for codes that fit them."""
    codes, scale, zero = [*node.inputs, None][:3]
    weight, zeros = (
        _weight_behind(codes),
        zero and _weight_behind(zero, "Cast", "Reshape"),
    )
    if weight is None or (zero is not None and zeros is None):
        return
    values = weight.const_value.numpy()
    offsets = np.zeros(1, values.dtype) if zeros is None else zeros.const_value.numpy()
    dtype, least, most = _NIBBLES[weight.dtype]
    fits = all(x.size and least <= x.min() and x.max() <= most for x in (values, offsets))
    if fits:
        # Tied weights stay one.
        if weight not in narrowed:
            narrowed[weight] = _add_constant(graph, node, "codes", values.astype(dtype.numpy()))
        codes = narrowed[weight]
    if fits and offsets.any():
        counts = list(values.shape)
        counts[node.attributes.get_int("axis")] //= node.attributes.get_int("block_size")
        zero = _add_constant(graph, node, "zero", offsets.reshape(counts).astype(dtype.numpy()))
    _rewrite(node, [codes, scale, zero] if offsets.any() else [codes, scale])
