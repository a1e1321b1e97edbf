"""What fingerprint.py compiles: each case gives a model and its options, for every target."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import networks
import pumice
import random_llama
import zoo

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "test/python"))

from graphs import Constant, Graph, exactly, integers, normal, scales, weight, zero  # noqa: E402
from random_graphs import RandomGraph  # noqa: E402
from small_networks import SMALL, residual_convolution  # noqa: E402

# A case may write files to the folder that it is given.
Case = Callable[[Path], tuple[Any, dict[str, Any]]]

_FILES = {
    "nvidia": ROOT / "test/lit/Inputs/desktop.json",
    "nvidia-fragments": ROOT / "test/lit/Inputs/fragments.json",
    "amd": ROOT / "test/python/profiles/navi31.json",
    "lavapipe": ROOT / "test/released/1/lavapipe.json",
}
TARGETS = [*sorted(path.stem for path in (ROOT / "lib/Target/profiles").glob("*.json")), *_FILES]

_RANDOM_GRAPHS = 40


def resolve_target(name: str) -> str | pumice.Target:
    return pumice.Target.from_json(_FILES[name].read_text()) if name in _FILES else name


def _attention(queries: int, keys: int, depth: int, causal: int = 0) -> Graph:
    return Graph(
        f"y = Attention<is_causal={causal}>(q, k, v)",
        opset=23,
        q=normal(1, 8, queries, depth),
        k=normal(1, 8, keys, depth),
        v=normal(1, 8, keys, depth),
    )


def _gate(rows: int) -> Graph:
    return Graph(
        """
        n = RMSNormalization(x, gain)  g = MatMul(n, gate)  u = MatMul(n, up)  s = Sigmoid(g)
        a = Mul(g, s)  h = Mul(a, u)  d = MatMul(h, down)  y = Add(d, x)
        """,
        opset=23,
        x=normal(1, rows, 256),
        gain=weight(256),
        gate=weight(256, 512),
        up=weight(256, 512),
        down=weight(512, 256),
    )


_LAYERS = SMALL | {
    "convolution": residual_convolution(24, 22),
    "wide convolution": Graph(
        "c = Conv<pads=[1,1,1,1]>(x, w)  y = Relu(c)",
        x=normal(1, 128, 28, 28),
        w=weight(128, 128, 3, 3),
    ),
    "transposed convolution": Graph(
        "y = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(x, w)",
        x=normal(1, 32, 16, 16),
        w=weight(32, 16, 4, 4),
    ),
    "bytes": Graph(
        "y = QLinearConv<pads=[1,1,1,1]>(x, xs, xz, w, ws, wz, xs, xz)",
        x=integers(1, 32, 14, 14, low=0, high=255, dtype=np.uint8),
        xs=0.02,
        xz=zero(120),
        w=Constant(integers(32, 32, 3, 3, dtype=np.int8)),
        ws=scales(0.01, 32),
        wz=zero(0, np.int8),
    ),
    "batched product": Graph("y = MatMul(a, b)", a=normal(2, 37, 70), b=normal(2, 70, 19)),
    "deep product": Graph("y = MatMul(a, b)", a=normal(24, 4096), b=weight(4096, 64)),
    "gate of a token": _gate(1),
    "gate of a few tokens": _gate(3),
    "gate of a prompt": _gate(96),
    "softmax along rows": Graph("y = Softmax(x)", x=normal(50, 3001)),
    "softmax along columns": Graph("y = Softmax<axis=0>(x)", x=normal(301, 6)),
    "long rows": Graph("y = ReduceMean(x, axes)", x=normal(2, 200000), axes=[1]),
    "attention": _attention(197, 197, 64),
    "causal attention": _attention(256, 256, 128, causal=1),
    "attention of a token": _attention(1, 700, 64),
    "regions": Graph(
        "y = RoiAlign<output_height=3, output_width=2>(x, boxes, images)",
        x=normal(2, 8, 9, 11),
        boxes=exactly([[0, 0, 10, 8], [1.5, 2, 6, 7.25]]),
        images=exactly([1, 0], np.int64),
    ),
    "sort": Graph("v, i = TopK(x, k)  y = CumSum(v, axis)", x=normal(3, 900), k=[20], axis=[1]),
}
_OPTIONS: dict[str, dict[str, Any]] = {"fp32": {}, "fp16": {"precision": "fp16"}}
_QUANTIZED = {"int4": "int4", "int8": pumice.Quantize(8, symmetric=False)}


def _layers() -> dict[str, Case]:
    def case(graph: Graph, **options: Any) -> Case:
        return lambda _: (graph.model, options)

    cases = {
        f"{name}, {kind}": case(graph, **options)
        for name, graph in _LAYERS.items()
        for kind, options in _OPTIONS.items()
    }
    for name in ("gate of a token", "gate of a prompt"):
        for kind, quantize in _QUANTIZED.items():
            cases[f"{name}, {kind}"] = case(_LAYERS[name], precision="fp16", quantize=quantize)
    for name in SMALL:
        cases[f"{name}, fp16 sums"] = case(SMALL[name], precision="fp16", accumulate="fp16")
    return cases


def _decoder() -> dict[str, Case]:
    def case(folder: Path) -> tuple[Path, dict[str, Any]]:
        random_llama.write(path := folder / "decoder.onnx", random_llama.SMALL)
        return path, random_llama.options(random_llama.SMALL)

    return {"decoder": case}


def _random_graphs() -> dict[str, Case]:
    def case(seed: int, _: Path) -> tuple[Any, dict[str, Any]]:
        graph = RandomGraph(np.random.default_rng(seed))
        return graph.model, {"shapes": graph.dims, "precision": "fp16" if seed % 2 else None}

    return {f"random {seed}": functools.partial(case, seed) for seed in range(_RANDOM_GRAPHS)}


def _networks() -> dict[str, Case]:
    def case(network: networks.Network) -> Case:
        return lambda _: (network.onnx_file(), {"precision": "fp16", "shapes": network.shapes})

    return {name: case(network) for name, network in networks.RANDOM.items()}


def _zoo() -> dict[str, Case]:
    def case(export: zoo.Export) -> Case:
        return lambda _: (export.onnx_file(), {"precision": "fp16"})

    return {str(export): case(export) for export in zoo.EXPORTS}


SUITES: dict[str, Callable[[], dict[str, Case]]] = {
    "layers": _layers,
    "decoder": _decoder,
    "random": _random_graphs,
    "networks": _networks,
    "zoo": _zoo,
}


def all_cases() -> dict[str, Case]:
    return {name: case for suite in SUITES.values() for name, case in suite().items()}
