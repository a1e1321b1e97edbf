"""Graphs that press against a device's limits."""

from typing import Any

import onnx
import pytest

import pumice
from graphs import Graph, exactly, integers, normal, weight
from matching import (
    Variant,
    assert_match,
    count_dispatches,
    for_each,
    in_vulkan_variants,
    needs,
    open_device,
)

# The least that an Android phone of 2022 offers.
WEAK_PHONE = {
    "name": "android-2022",
    "backend": "Vulkan",
    "family": "Portable",
    "vulkan_version": 11,
    "features": [],
    "limits": {
        "storage_buffer_bytes": 128 << 20,
        "shared_memory_bytes": 16 << 10,
        "workgroup_size": 128,
        "workgroup_count": 65535,
        "storage_buffers": 4,
        "sampled_images": 16,
        "storage_images": 4,
        "image_extent": 4096,
        "image_layers": 256,
    },
}

GRAPHS = {
    "many-rows": Graph("y = Softmax(x)", x=normal(65536, 4)),
    "many-long-rows": Graph("y = Softmax(x)", x=normal(65537, 65)),
    "wider-than-an-image": Graph("y = Relu(x)", x=normal(1, 4, 1, 16385)),
    "stored-wider-than-an-image": Graph(
        "c = Conv(x, w)  y = Conv(c, w)", x=normal(1, 4, 1, 16385), w=weight(4, 4, 1, 1)
    ),
    "forty-inputs": Graph(
        f"y = Sum({', '.join(f'x{n}' for n in range(40))})",
        **{f"x{n}": normal(3, 5) for n in range(40)},
    ),
    "forty-inputs-joined": Graph(
        f"y = Concat<axis=1>({', '.join(f'x{n}' for n in range(40))})",
        **{f"x{n}": normal(3, 5) for n in range(40)},
    ),
    "row-longer-than-shared-memory": Graph("y = Softmax(x)", x=normal(1, 16385)),
    "large-window": Graph("y = AveragePool<kernel_shape=[20,20]>(x)", x=normal(1, 4, 23, 25)),
}


def assert_within(module: pumice.Module, target: dict[str, Any]) -> None:
    needed = needs(module)
    assert set(needed.get("features", [])) <= set(target["features"])
    for limit, amount in needed["limits"].items():
        assert amount <= target["limits"][limit], limit


@in_vulkan_variants
@for_each(GRAPHS)
def test_matches(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


@pytest.mark.parametrize("storage", ["buffer", "texture"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@for_each(GRAPHS)
def test_stays_within_a_weak_target(graph: Graph, precision: str, storage: str) -> None:
    module = Variant("android-2022", precision, storage).compile(graph.model)
    assert_within(module, WEAK_PHONE)
    assert_match(open_device("vulkan").load(module).run(graph.feeds), graph.expected, precision)


@pytest.mark.parametrize("storage", ["buffer", "texture"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_more_weights_than_a_device_has_allocations(precision: str, storage: str) -> None:
    # Alternating maxima and minima round nothing, however long the chain is.
    graph = Graph(
        "\n".join(f"x{n + 1} = {['Max', 'Min'][n % 2]}(x{n}, w{n})" for n in range(5000)),
        x0=normal(1, 8, scale=10),
        **{
            f"w{n}": [(-1) ** (n + 1) * (8 - n / 1000 + lane) for lane in range(8)]
            for n in range(5000)
        },
    )
    Variant("vulkan", precision, storage).check(graph)


@pytest.mark.parametrize("storage", ["buffer", "texture"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_weight_larger_than_one_binding(precision: str, storage: str) -> None:
    graph = Graph("y = Gather(w, i)", w=weight(32769, 1024), i=exactly([32768, 0, 32767], "int64"))
    module = Variant("android-2022", precision, storage).compile(graph.model)
    assert_within(module, WEAK_PHONE)
    assert_match(open_device("vulkan").load(module).run(graph.feeds), graph.expected, precision)


@pytest.mark.parametrize(("node", "dispatches"), [("Neg(x)", 1), ("Add(x, one)", 2)])
def test_ports_larger_than_one_binding(node: str, dispatches: int) -> None:
    """With a third tensor, the result's two parts no longer fit among four bindings."""
    graph = Graph(f"y = {node}", x=integers(2**24 + 5), one=integers(1))
    module = pumice.compile(graph.model, "android-2022")
    assert count_dispatches(module) == dispatches
    assert_within(module, WEAK_PHONE)
    assert_match(open_device("vulkan").load(module).run(graph.feeds), graph.expected)


def test_samples_larger_than_all_bindings_are_never_stored() -> None:
    """Those of Faster R-CNN's 1,000 regions would take 800 MB."""
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18]>
        pool (float[1, 256, 50, 68] x, float[1000, 4] boxes, int64[1000] images) => (y) {
            y = RoiAlign<output_height=7, output_width=7, sampling_ratio=2>(x, boxes, images)
        }""")
    assert_within(pumice.compile(model, "android-2022"), WEAK_PHONE)


def test_experts_larger_than_all_bindings_are_read_in_place() -> None:
    """For as many tokens as the bound allows, the chosen matrices would take 4 GiB."""
    graph = Graph(
        "chosen = Gather(w, i)  turned = Transpose<perm=[0,2,1]>(chosen)  y = MatMul(x, turned)",
        x=normal(3, 1, 64),
        w=weight(4, 128, 64),
        i=exactly([2, 0, 3], "int64"),
    )
    source = graph.model
    for port in *source.graph.input, *source.graph.output:
        port.type.tensor_type.shape.dim[0].dim_param = "tokens"
    shapes = {"tokens": pumice.Dim("tokens", max=2**17)}
    module = pumice.compile(source, "android-2022", shapes=shapes)
    assert_within(module, WEAK_PHONE)
    model = open_device("vulkan").load(module)
    assert model.memory.arena < 2**28
    assert_match(model.run(graph.feeds), graph.expected)
