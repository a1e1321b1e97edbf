"""Schedules that the policies choose for real GPUs, forced on this device."""

import json
from pathlib import Path

import pytest

from graphs import Graph, normal
from matching import Variant, assert_match, for_each, open_device
from small_networks import residual_convolution

PRODUCTS = {
    "conv": residual_convolution(24, 22),
    "matmul": Graph("y = MatMul(a, b)", a=normal(2, 37, 70), b=normal(2, 70, 19)),
}
ROWS = {
    "along-lanes": Graph("y = Softmax(x)", x=normal(5, 301)),
    "across-lanes": Graph("y = Softmax<axis=0>(x)", x=normal(301, 6)),
}


def check(graph: Graph, schedule: str, folder: Path) -> None:
    model = Variant("native", "fp16").load(graph.model, _schedule=schedule, _dump_ir=folder)
    assert schedule in next(folder.glob("*-choose-schedules.mlir")).read_text()
    assert_match(model.run(graph.feeds), graph.expected, "fp16")


@for_each(PRODUCTS)
@pytest.mark.parametrize(
    ("subgroups", "fragments", "pipeline"),
    [
        ([1, 2, 4], [1, 1, 1], ", prefetch = 2, double_buffer = true"),
        ([2, 1, 1], [2, 1, 1], ", lag = true"),
        ([1, 1, 2], [1, 2, 2], ""),
        ([2, 1, 2], [1, 1, 1], ", prefetch = 4, double_buffer = true, lag = true"),
        ([2, 1, 2], [3, 1, 1], ""),
    ],
)
def test_matrices(graph: Graph, subgroups, fragments, pipeline, tmp_path: Path) -> None:
    target = json.loads(open_device("vulkan").target.to_json())
    shape = next(s for s in target["matrix_shapes"] if s["accumulator"] == "F32")
    schedule = (
        f"#schedule.matrices<shape = {[shape[axis] for axis in 'mnk']}, subgroups = {subgroups}, "
        f"fragments = {fragments}, subgroup_size = {target['subgroup_size']}{pipeline}>"
    )
    check(graph, schedule, tmp_path)


@for_each(PRODUCTS)
@pytest.mark.parametrize(("rows", "texels", "unroll", "split"), [(4, 2, 4, 1), (3, 2, 8, 4)])
def test_tiles(graph: Graph, rows, texels, unroll, split, tmp_path: Path) -> None:
    schedule = (
        f"#schedule.tiles<threads = 64, columns = 2, rows = {rows}, texels = {texels}, "
        f"unroll = {unroll}, split = {split}>"
    )
    check(graph, schedule, tmp_path)


@for_each(PRODUCTS)
@pytest.mark.parametrize("flags", ["flat = true, peel = true", "buffer_weights = true"])
def test_tile_flags(graph: Graph, flags: str, tmp_path: Path) -> None:
    sizes = "threads = 64, columns = 2, rows = 3, texels = 2, unroll = 4, split = 2"
    check(graph, f"#schedule.tiles<{sizes}, {flags}>", tmp_path)
    chosen = next(tmp_path.glob("*-choose-schedules.mlir")).read_text()
    assert "buffer_weights" not in flags or "global.texture-weight" not in chosen


@pytest.mark.parametrize("node", ["Relu(x)", "MaxPool<kernel_shape=[2,2]>(x)"])
def test_tiles_of_other_groups_can_be_peeled(node: str, tmp_path: Path) -> None:
    sizes = "threads = 64, columns = 2, rows = 3, texels = 2, unroll = 4, split = 1"
    graph = Graph(f"y = {node}", x=normal(2, 9, 8, 11))
    check(graph, f"#schedule.tiles<{sizes}, peel = true>", tmp_path)


@for_each(ROWS)
@pytest.mark.parametrize("team", [1, 4, 128])
def test_rows(graph: Graph, team: int, tmp_path: Path) -> None:
    check(graph, f"#schedule.rows<threads = 128, team = {team}>", tmp_path)
