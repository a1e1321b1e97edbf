"""The seeded layers to which fit_costs.py fits the desktop's cost models."""

import math
import random
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import onnx.parser

WIDTHS = [16, 32, 48, 64, 96, 128, 192, 256, 320, 384, 512, 768, 1024, 1536, 2048, 3072, 4096]
# In a network, a layer's weights come from memory and its input from the cache. So each run first
# reads this many floats, which is more than an H200's cache holds, and then writes the input.
FLUSHED = 24 << 20

RESIDUAL = "y = Add(s, r)"
EPILOGUES = ["y = Relu(s)", "y = Gelu(s)", RESIDUAL]


@dataclass
class Layer:
    """`nodes` computes y from the inputs, each of which first gets its own layout."""

    nodes: str
    inputs: dict[str, list[int]]
    multiply_adds: int
    weights: dict[str, list[int]] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    has_bytes: bool = False

    def build(self) -> onnx.ModelProto:
        element, number = ("int8", 3) if self.has_bytes else ("float16", 10)
        ports = [f"{element}{shape} {name}0" for name, shape in self.inputs.items()]
        copies = [f"{name} = Max({name}0, least)" for name in self.inputs]
        model = onnx.parser.parse_model(f"""
            <ir_version: 10, opset_import: ["": 23]>
            g (float[{FLUSHED}] flushed, {", ".join(ports)}) => (z) {{
                lowest = ReduceMin(flushed)  least = Cast<to={number}>(lowest)
                {" ".join(copies)}  {self.nodes}  z = ReduceMax(y) }}""")
        for name, shape in self.weights.items():
            values = np.random.default_rng(0).integers(-100, 100, shape, np.int8)
            if not (self.has_bytes and name == "w"):
                values = (values / np.float32(4096)).astype(
                    np.float32 if self.has_bytes else np.float16
                )
            model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
        return model

    def feeds(self) -> dict[str, np.ndarray]:
        """All but `flushed`."""
        random, dtype = np.random.default_rng(0), np.int8 if self.has_bytes else np.float16
        return {
            f"{name}0": random.integers(-2, 3, shape, np.int8).astype(dtype)
            for name, shape in self.inputs.items()
        }


def _finish(layer: Layer, result: list[int], bias: list[int], draw: random.Random) -> Layer:
    """Adds a bias to the product p, and an activation or a residual."""
    epilogue = draw.choice(EPILOGUES)
    if layer.has_bytes:
        epilogue = "f = Cast<to=1>(p)  s = Mul(f, b)  n = Round(s)  y = Cast<to=3>(n)"
    else:
        layer.nodes += "  s = Add(p, b)"
    if epilogue == RESIDUAL and result != layer.inputs["r"]:
        epilogue = "y = Identity(s)"
    layer.nodes += f"  {epilogue}"
    layer.weights["b"] = bias
    return layer


def _matmul(draw: random.Random) -> Layer:
    rows = draw.choice([16, 50, 77, 128, 197, 256, 400, 512, 1024, 1500, 4096, 8192])
    inputs, outputs = draw.choices(WIDTHS[5:], range(1, 13), k=2)
    weights = {"w": [inputs, outputs]}
    layer = Layer("p = MatMul(r, w)", {"r": [rows, inputs]}, rows * inputs * outputs, weights)
    return _finish(layer, [rows, outputs], [outputs], draw)


def _quantized(draw: random.Random) -> Layer:
    rows = draw.choice([4, 8, 8, 32, 128, 512, 512])
    inputs, outputs = draw.choices([1024, 2048, 3072, 4096, 8192], k=2)
    # So few rows take as long as a fragment's.
    work = max(rows, 16) * inputs * outputs
    weights, options = {"w": [inputs, outputs]}, {"quantize": "int4"}
    return Layer("y = MatMul(r, w)", {"r": [rows, inputs]}, work, weights, options)


def _convolution(draw: random.Random, has_bytes: bool = False) -> Layer:
    side, taps = draw.choice([7, 14, 20, 28, 40, 56, 80, 128, 256]), draw.choice([1, 3, 3])
    first = draw.randrange(len(WIDTHS) - 4)
    inputs, outputs = draw.choices(WIDTHS[max(first - 2, 0) : first + 3], k=2)
    node = f"p = Conv{'Integer' * has_bytes}<pads={[taps // 2] * 4}>(r, w)"
    weight = [outputs, inputs, taps, taps]
    x, work = {"r": [1, inputs, side, side]}, side**2 * math.prod(weight)
    layer = Layer(node, x, work, {"w": weight}, has_bytes=has_bytes)
    return _finish(layer, [1, outputs, side, side], [outputs, 1, 1], draw)


def _attention(draw: random.Random) -> Layer:
    """A quarter are steps of a decoder, whose heads share their keys."""
    width, heads = (
        draw.choice([32, 40, 64, 64, 64, 80, 128]),
        draw.choice([4, 6, 8, 12, 16, 32, 96]),
    )
    queries = keys = draw.choice([49, 77, 128, 197, 256, 512, 1024, 1500, 2048, 4096])
    causal, sharing = draw.choice([0, 0, 1]), 1
    if draw.random() < 0.25:
        width, heads, sharing, causal = draw.choice([64, 128]), 32, draw.choice([1, 4, 4, 8]), 0
        queries, keys = draw.choice([1, 4, 8]), draw.choice([256, 600, 2048, 8192])
    shapes = {name: [1, heads // sharing, keys, width] for name in "kv"}
    shapes["r"] = [1, heads, queries, width]
    work = 2 * heads * max(queries, 16) * keys * width
    return Layer(f"y = Attention<is_causal={causal}>(r, k, v)", shapes, work)


def draw_layer(seed: int) -> Layer:
    """From a twentieth of a microsecond's arithmetic on an H200 to a few hundred."""
    draw = random.Random(seed)
    kinds = [_matmul, _convolution] * 4
    kinds += [_attention, _quantized, lambda draw: _convolution(draw, has_bytes=True)]
    while True:
        layer = kinds[seed % len(kinds)](draw)
        if 1e7 < layer.multiply_adds < 4e10 and math.prod(layer.weights.get("w", [])) < 2e7:
            return layer
