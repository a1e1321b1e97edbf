"""Contractions on cooperative matrices: groups of channels, bytes, splits and classes of sizes."""

import numpy as np
import pytest

import pumice
from forms import open_axes
from graphs import Constant, Graph, integers, normal, weight, zero
from matching import (
    Variant,
    assert_match,
    count_dispatches,
    for_each,
    matrix_shape,
    open_device,
    schedules_of,
    splitting,
)
from pumice._verify.reference import changed

HALVES = Variant("native", "fp16", "buffer")


def matrices(subgroups: list[int], splits: int = 1, accumulator: str = "F32") -> str:
    shape, size = matrix_shape(accumulator)
    return (
        f"matrices<shape = {shape}, subgroups = {subgroups}, fragments = [1, 1, 1], "
        f"subgroup_size = {size}{splitting(splits)}>"
    )


def device_with(**fields) -> pumice.Target:
    return changed(open_device("vulkan").target, **fields)


def load(schedule: str, model, variant: Variant = HALVES, **options) -> pumice.Model:
    module = variant.compile(model, _schedule=f"#schedule.{schedule}", **options)
    assert schedule in schedules_of(module)
    return open_device("vulkan").load(module)


GROUPED = {
    "whole-tiles": Graph(
        "c = Conv<group=2, pads=[1,1,1,1]>(x, w, b)  y = Relu(c)",
        x=normal(2, 16, 5, 6),
        w=weight(64, 8, 3, 3),
        b=weight(64),
    ),
    "ragged": Graph("y = Conv<group=3, pads=[3,3]>(x, w)", x=normal(1, 18, 21), w=weight(36, 6, 7)),
}


@for_each(GROUPED)
def test_a_grouped_convolution_runs_on_matrices(graph: Graph) -> None:
    assert_match(load(matrices([2, 2, 1]), graph.model).run(graph.feeds), graph.expected, "fp16")


NARROW = {
    "rows": Graph(
        "c = Conv<pads=[4,3,2,5], strides=[2,1], dilations=[1,2]>(x, w, b)  y = Relu(c)",
        x=normal(1, 32, 160, 120),
        w=weight(3, 32, 7, 9),
        b=weight(3),
    ),
    "whole-window": Graph(
        "y = Conv<pads=[1,1,1,1]>(x, w)", x=normal(2, 64, 130, 120), w=weight(2, 64, 3, 3)
    ),
}


@for_each(NARROW)
def test_a_narrow_convolution_has_its_taps_as_channels(graph: Graph) -> None:
    module = HALVES.compile(graph.model)
    loaded = open_device("vulkan").load(module)
    assert_match(loaded.run(graph.feeds), graph.expected, "fp16")
    rows = loaded.profile(graph.feeds, warm_up_s=0, duration_s=0, peaks=False).rows
    (product,) = (row for row in rows if "matrices" in row.schedule)
    assert product.outputs[0].shape[1] == 9 * graph.expected["y"].shape[1]


SPLIT = {
    "product": Graph(
        "p = MatMul(a, w)  s = Add(p, r)  y = Relu(s)",
        a=normal(2, 9, 333),
        w=weight(333, 18),
        r=normal(2, 9, 18),
    ),
    "gate": Graph(
        "g = MatMul(a, u)  h = MatMul(a, w)  s = Sigmoid(g)  y = Mul(s, h)",
        a=normal(9, 130),
        u=weight(130, 16),
        w=weight(130, 16),
    ),
    "grouped": GROUPED["ragged"],
}


@for_each(SPLIT)
def test_workgroups_may_share_a_sum(graph: Graph) -> None:
    model = load(matrices([1, 1, 2], splits=4), graph.model)
    assert_match(model.run(graph.feeds), graph.expected, "fp16")


def test_a_shared_sum_may_have_an_open_length() -> None:
    def family(rows: int, depth: int) -> Graph:
        return Graph("y = MatMul(a, b)", a=normal(rows, depth), b=normal(depth, 12))

    shapes = {"rows": pumice.Dim("rows", max=20), "depth": pumice.Dim("depth", max=200)}
    model = open_axes(family, rows=[5, 6], depth=[7, 9])
    loaded = load(matrices([1, 1, 1], splits=4), model, shapes=shapes)
    for graph in family(20, 200), family(3, 1), family(17, 75):
        assert_match(loaded.run(graph.feeds), graph.expected, "fp16")


def test_a_desktop_splits_a_deep_product_and_no_other() -> None:
    desktop = Variant(device_with(family="Desktop", compute_units=64), "fp16")
    for depth, dispatches in (65536, 2), (256, 1):
        graph = Graph("y = MatMul(a, b)", a=normal(16, depth), b=normal(depth, 16))
        assert count_dispatches(desktop.compile(graph.model)) == dispatches


BYTES = {
    "convolution": Graph(
        "y = ConvInteger<pads=[1,1,1,1]>(x, w, xz)",
        x=integers(1, 24, 5, 6, low=0, high=256, dtype=np.uint8),
        w=Constant(integers(20, 24, 3, 3, low=-128, high=128, dtype=np.int8)),
        xz=zero(120),
    ),
    "product": Graph(
        "y = MatMulInteger(x, w)",
        x=integers(19, 100, low=-128, high=128, dtype=np.int8),
        w=Constant(integers(100, 64, low=-128, high=128, dtype=np.int8)),
    ),
}


@for_each(BYTES)
@pytest.mark.parametrize("splits", [1, 2])
def test_matrices_of_bytes_are_exact(graph: Graph, splits: int) -> None:
    variant = Variant(device_with(prefers_signed_dots=True), storage="buffer")
    model = load(matrices([2, 1, 2], splits, "I32"), graph.model, variant)
    assert_match(model.run(graph.feeds), graph.expected)


def test_each_class_of_sizes_has_its_own_schedules(tmp_path) -> None:
    def family(batch: int, length: int) -> Graph:
        return Graph(
            "p = MatMul(x, w)  y = Relu(p)", x=normal(batch, length, 128), w=weight(128, 256)
        )

    # Register tiles compile far sooner than matrices on a driver that runs on the CPU.
    desktop = Variant(device_with(family="Desktop", compute_units=8), "fp32", "buffer")
    model = open_axes(family, batch=[2, 3], length=[5, 7])
    shapes = {"batch": pumice.Dim("batch", max=8), "length": pumice.Dim("length", max=256)}
    module = desktop.compile(model, shapes=shapes)
    loaded, used = open_device("vulkan").load(module), set()
    for graph in family(1, 3), family(1, 17), family(1, 64), family(3, 90), family(8, 256):
        assert_match(loaded.run(graph.feeds), graph.expected)
        rows = loaded.profile(graph.feeds, warm_up_s=0, duration_s=0).rows
        (schedule,) = (row.schedule for row in rows if row.count and "matmul" in row.kernel)
        used.add(schedule)
    assert len(used) >= 3
    # The classes share one copy of the weight.
    module.save(tmp_path / "m.pumice")
    assert (tmp_path / "m.pumice").stat().st_size < 2 * 128 * 256 * 4
