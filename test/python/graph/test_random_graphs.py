"""Random graphs against ONNX Runtime. A seed decides the graph, its inputs and its variant."""

import itertools
import os
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx.helper import make_node

import oracle
from matching import VULKAN_VARIANTS, Variant, assert_match
from random_graphs import RandomGraph

FIRST = int(os.environ.get("PUMICE_FIRST_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("PUMICE_RANDOM_GRAPHS", "24")))
TARGETS = ["native", "vulkan", "adreno-660", "adreno-750", "mali-g610", "android-2022"]
VARIANTS = [
    *VULKAN_VARIANTS,
    *itertools.starmap(Variant, itertools.product(TARGETS, ["fp32", "fp16"])),
]

# This leaves room below fp16's 65,504 for what a kernel stores on the way to a node's result.
LARGEST = 2000
# An output below this may hold little but rounding errors, as log(1 + x) does for tiny x.
SMALLEST = 0.01
# Rounding errors can cancel by luck in one trial, but hardly in all of these.
TRIALS = 4


def with_fp16_rounding(model: onnx.ModelProto) -> onnx.ModelProto:
    """A model that rounds every float tensor to fp16, with dither, and has them all as outputs."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = [*graph.input, *graph.value_info, *graph.output]
    floats = {v.name for v in values if v.type.tensor_type.elem_type == TensorProto.FLOAT}
    nodes, rounded = [], {}

    def round_tensor(name: str) -> None:
        noise, noisy, half, back = (f"{name}_{part}" for part in ("noise", "noisy", "half", "back"))
        spread = {"low": 1 - 2**-12, "high": 1 + 2**-12, "seed": float(len(nodes))}
        nodes.append(make_node("RandomUniformLike", [name], [noise], **spread))
        nodes.append(make_node("Mul", [name, noise], [noisy]))
        nodes.append(make_node("Cast", [noisy], [half], to=TensorProto.FLOAT16))
        nodes.append(make_node("Cast", [half], [back], to=TensorProto.FLOAT))
        rounded[name] = back

    for value in graph.input:
        if value.name in floats:
            round_tensor(value.name)
    for node in graph.node:
        node.input[:] = [rounded.get(name, name) for name in node.input]
        nodes.append(node)
        if node.output[0] in floats:
            round_tensor(node.output[0])
    outputs = [*graph.output, *(onnx.ValueInfoProto(name=name) for name in rounded.values())]
    graph = onnx.helper.make_graph(nodes, "rounded", graph.input, outputs, graph.initializer)
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=model.opset_import)


def error_of_fp16(graph: RandomGraph, expected: list[oracle.Arrays]) -> float:
    """What rounding to fp16 costs ONNX Runtime itself. It is infinite for values out of range."""
    if any(0 < np.abs(y).max() < SMALLEST for outputs in expected for y in outputs.values()):
        return np.inf
    run, errors = oracle.prepare(with_fp16_rounding(graph.model), threads=1), []
    for feeds, wanted in list(zip(graph.runs, expected, strict=True)) * TRIALS:
        actual = run(feeds)
        if not all(np.abs(array).max() <= LARGEST for array in actual.values()):
            return np.inf
        errors += [oracle.mismatch(actual.get(f"{y}_back", actual[y]), wanted[y]) for y in wanted]
    return max(errors)


def draw(seed: int, variant: Variant) -> tuple[RandomGraph, list[oracle.Arrays], Variant]:
    """The seed's graph, its right outputs in each run, and a variant that is exact enough."""
    # A sum that cancels is beyond any engine in fp16. If it cancels further, it is beyond fp32 too,
    # and the seed's next graph takes its place.
    random, error = np.random.default_rng(seed), np.inf
    while error > 3 * oracle.TOLERANCE["fp16"]:
        graph = RandomGraph(random)
        expected = list(map(oracle.prepare(graph.model, threads=1), graph.runs))
        error = error_of_fp16(graph, expected)
    if error > oracle.TOLERANCE["fp16"] / 4:
        variant = replace(variant, precision="fp32")
    return graph, expected, variant


def check(seed: int, variant: Variant) -> None:
    graph, expected, variant = draw(seed, variant)
    print(variant, list(graph.dims.values()), graph.text, sep="\n")
    model = variant.load(graph.model, shapes=graph.dims)
    for feeds, wanted in zip(graph.runs, expected, strict=True):
        assert_match(model.run(feeds), wanted, variant.precision)


@pytest.mark.parametrize("seed", SEEDS)
def test_matches(seed: int) -> None:
    check(seed, VARIANTS[seed % len(VARIANTS)])


@pytest.mark.parametrize("seed", SEEDS[::8])
def test_matches_on_the_cpu(seed: int) -> None:
    check(seed, Variant("llvm"))
