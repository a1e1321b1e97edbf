"""The seeded layers to which fit_costs.py fits the desktop's cost models."""

import math
import random
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import onnx.parser

WIDTHS = [16, 32, 48, 64, 96, 128, 192, 256, 320, 384, 512, 768, 1024, 1536, 2048, 3072, 4096]


@dataclass
class Layer:
    """`nodes` computes y. They read each input as r, k or v, which then has its own layout."""

    nodes: str
    inputs: dict[str, list[int]]
    multiply_adds: int
    weight: list[int] | None = None
    options: dict[str, Any] = field(default_factory=dict)
    has_bytes: bool = False

    def build(self) -> onnx.ModelProto:
        element, copy = ("int8", "Neg") if self.has_bytes else ("float16", "Relu")
        ports = ", ".join(f"{element}{shape} {name}0" for name, shape in self.inputs.items())
        copies = "".join(f"{name} = {copy}({name}0) " for name in self.inputs)
        model = onnx.parser.parse_model(
            f'<ir_version: 10, opset_import: ["": 23]> g ({ports}) => (y) {{{copies}{self.nodes}}}'
        )
        if self.weight:
            values = np.random.default_rng(0).integers(-100, 100, self.weight, np.int8)
            values = values if self.has_bytes else (values / np.float32(4096)).astype(np.float16)
            model.graph.initializer.append(onnx.numpy_helper.from_array(values, "w"))
        return model


def _matmul(draw: random.Random) -> Layer:
    rows = draw.choice([16, 50, 77, 128, 197, 256, 512, 1500, 4096, 8192])
    inputs, outputs = draw.choices(WIDTHS[3:], k=2)
    return Layer("y = MatMul(r, w)", {"r": [rows, inputs]}, rows * inputs * outputs, [inputs, outputs])


def _quantized(draw: random.Random) -> Layer:
    rows = draw.choice([4, 8, 8, 32, 128, 512, 512])
    inputs, outputs = draw.choices([1024, 2048, 3072, 4096, 8192], k=2)
    # So few rows take as long as a fragment's.
    work = max(rows, 16) * inputs * outputs
    options = {"quantize": "int4"}
    return Layer("y = MatMul(r, w)", {"r": [rows, inputs]}, work, [inputs, outputs], options)


def _convolution(draw: random.Random, has_bytes: bool = False) -> Layer:
    side, taps = draw.choice([7, 14, 20, 28, 40, 56, 80, 128, 256]), draw.choice([1, 3, 3])
    inputs, outputs = draw.choices(WIDTHS[:-2], k=2)
    node = f"y = Conv{'Integer' * has_bytes}<pads={[taps // 2] * 4}>(r, w)"
    weight = [outputs, inputs, taps, taps]
    x = {"r": [1, inputs, side, side]}
    return Layer(node, x, side**2 * math.prod(weight), weight, has_bytes=has_bytes)


def _attention(draw: random.Random) -> Layer:
    """A quarter are steps of a decoder, whose heads share their keys."""
    width, heads = draw.choice([32, 40, 64, 64, 64, 80, 128]), draw.choice([4, 6, 8, 12, 16, 32, 96])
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
    kinds = [_matmul, _convolution, _attention] * 3
    kinds += [_quantized, lambda draw: _convolution(draw, has_bytes=True)]
    while True:
        layer = kinds[seed % len(kinds)](draw)
        if 1e7 < layer.multiply_adds < 4e10 and math.prod(layer.weight or [1]) < 2e7:
            return layer
