"""Writes a convolutional network in ncnn's formats, with the fusions of ncnn's own optimizer."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx

# A layer's parameters go by number. An array's number is subtracted from this one.
_ARRAY = -23300
_FP32_WEIGHTS = bytes(4)
_ACTIVATIONS = {"Relu": 1, "Clip": 3, "Sigmoid": 4}
_WITH_ACTIVATION = ("Convolution", "ConvolutionDepthWise", "InnerProduct")


@dataclass
class _Layer:
    kind: str
    inputs: list[str]
    outputs: list[str]
    parameters: dict[int, Any] = field(default_factory=dict)
    weights: bytes = b""


def write(model: onnx.ModelProto, structure: Path, weights: Path) -> None:
    """The model's constants and batch norms must be folded. Ports keep their names."""
    layers = _split_shared_blobs(_Converter(model.graph).layers)
    lines = ["7767517", f"{len(layers)} {sum(len(layer.outputs) for layer in layers)}"]
    for number, layer in enumerate(layers):
        head = layer.kind, f"layer{number}", len(layer.inputs), len(layer.outputs)
        parameters = (f"{key}={value}" for key, value in layer.parameters.items())
        lines.append(" ".join(map(str, [*head, *layer.inputs, *layer.outputs, *parameters])))
    structure.write_text("\n".join(lines) + "\n")
    weights.write_bytes(b"".join(layer.weights for layer in layers))


class _Converter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.layers = [_Layer("Input", [], [graph.input[0].name])]
        self._constants = {
            each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer
        }
        self._uses = Counter(name for node in graph.node for name in node.input)
        self._producers = {name: node for node in graph.node for name in node.output}
        gates = {node.output[0] for node in map(self._find_gate, graph.node) if node}
        for node in graph.node:
            if node.output[0] not in gates:
                self._add(node)

    def _find_gate(self, node: onnx.NodeProto) -> onnx.NodeProto | None:
        """The sigmoid of x * sigmoid(x)."""
        for x, other in (node.input, node.input[::-1]) if node.op_type == "Mul" else ():
            gate = self._producers.get(other)
            if gate and gate.op_type == "Sigmoid" and gate.input[0] == x:
                return gate
        return None

    def _add(self, node: onnx.NodeProto) -> None:
        given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        constants = [self._constants[name] for name in node.input if name in self._constants]
        inputs = [name for name in node.input if name not in self._constants]
        source = next((each for each in self.layers if each.outputs == inputs), None)
        can_fuse = source and source.kind in _WITH_ACTIVATION and self._uses[inputs[0]] == 1
        layer = _Layer("", inputs, list(node.output))
        match node.op_type:
            case "Conv" | "Gemm":
                is_vector = node.op_type == "Gemm" or self._is_pooled(inputs[0])
                _fill_product(layer, {} if is_vector else given, *constants)
            case "Relu" | "Clip" | "Sigmoid" if can_fuse:
                source.outputs = layer.outputs
                source.parameters[9] = _ACTIVATIONS[node.op_type]
                if constants:
                    source.parameters[_ARRAY - 10] = "2,{:e},{:e}".format(*map(float, constants))
                return
            case "Flatten":  # Global pooling has made a vector already.
                source.outputs = layer.outputs
                return
            case "Relu":
                layer.kind = "ReLU"
            case "Mul" if gate := self._find_gate(node):
                layer.kind, layer.inputs = "Swish", list(gate.input)
            case "Add" | "Mul":
                layer.kind, layer.parameters = "BinaryOp", {0: 0 if node.op_type == "Add" else 2}
            case "MaxPool":
                size, stride, pad = (given[key][0] for key in ("kernel_shape", "strides", "pads"))
                layer.kind, layer.parameters = "Pooling", {0: 0, 1: size, 2: stride, 3: pad, 5: 1}
            case "GlobalAveragePool":
                layer.kind, layer.parameters = "Pooling", {0: 1, 4: 1}
            case other:
                raise ValueError(f"{other} is not converted for ncnn")
        self.layers.append(layer)

    def _is_pooled(self, name: str) -> bool:
        node = self._producers.get(name)
        if not node or node.op_type == "GlobalAveragePool":
            return bool(node)
        # A product is a vector if both of its factors are.
        factors = node.input if node.op_type == "Mul" and not self._find_gate(node) else []
        return all(map(self._is_pooled, factors or node.input[:1]))


def _fill_product(layer: _Layer, window: dict[str, Any], weights: Any, bias: Any) -> None:
    """`window` has a convolution's attributes, and is empty for a product with a vector."""
    layer.weights = _FP32_WEIGHTS + np.concatenate([weights.ravel(), bias], dtype="<f4").tobytes()
    if not window:
        layer.kind, layer.parameters = "InnerProduct", {0: len(bias), 1: 1, 2: weights.size}
        return
    size, stride, pad = (window[key][0] for key in ("kernel_shape", "strides", "pads"))
    layer.kind = "Convolution"
    layer.parameters = {0: len(bias), 1: size, 3: stride, 4: pad, 5: 1, 6: weights.size}
    if window["group"] > 1:
        layer.kind, layer.parameters[7] = "ConvolutionDepthWise", window["group"]


def _split_shared_blobs(layers: list[_Layer]) -> list[_Layer]:
    """In ncnn, a blob has one reader."""
    uses = Counter(name for layer in layers for name in layer.inputs)
    copies: dict[str, list[str]] = {}
    result = []
    for layer in layers:
        layer.inputs = [copies[name].pop() if name in copies else name for name in layer.inputs]
        result.append(layer)
        (name,) = layer.outputs
        if uses[name] > 1:
            copies[name] = [f"{name}_{number}" for number in range(uses[name])]
            result.append(_Layer("Split", [name], list(copies[name])))
    return result
