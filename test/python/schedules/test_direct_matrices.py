"""Products whose fragments are loaded straight into registers.

A device without the feature FragmentLayout runs the same kernels with their fragments emulated.
"""

import json

import numpy as np
import pytest

import pumice
from forms import open_axes
from graphs import Constant, Graph, integers, normal, weight, zero
from matching import Variant, assert_match, open_device, schedules_of
from programs import ROOT
from small_networks import residual_convolution

HALVES = Variant("native", "fp16", "buffer")
NVIDIA = json.loads((ROOT / "test/lit/Inputs/fragments.json").read_text())


def direct(subgroups: list[int], fragments: list[int], more: str = "") -> str:
    return f"direct_matrices<subgroups = {subgroups}, fragments = {fragments}{more}>"


def load(schedule: str, model, **options) -> pumice.Model:
    module = HALVES.compile(model, _schedule=f"#schedule.{schedule}", **options)
    assert schedule in schedules_of(module)
    return open_device("vulkan").load(module)


def linear(rows: int, depth: int, columns: int) -> Graph:
    return Graph(
        "n = Neg(a)  m = Softmax(n)  p = MatMul(m, w)  s = Add(p, r)  y = Relu(s)",
        a=normal(rows, depth, scale=3),
        w=weight(depth, columns),
        r=normal(rows, columns, scale=0.01),
    )


def convolution(inputs: int, outputs: int, groups: int = 1) -> Graph:
    return Graph(
        f"c = Conv<pads=[1,2,1,0], strides=[1,2], group={groups}>(x, w, b)  y = Relu(c)",
        x=normal(2, inputs * groups, 5, 9),
        w=weight(outputs * groups, inputs, 3, 3),
        b=weight(outputs * groups),
    )


BYTES = Graph(
    "y = ConvInteger<pads=[1,1,1,1]>(x, w, xz)",
    x=integers(1, 64, 5, 6, low=0, high=256, dtype=np.uint8),
    w=Constant(integers(20, 64, 3, 3, low=-128, high=128, dtype=np.int8)),
    xz=zero(120),
)
GATE = Graph(
    "g = MatMul(a, u)  h = MatMul(a, w)  s = Sigmoid(g)  y = Mul(s, h)",
    a=normal(9, 130),
    u=weight(130, 16),
    w=weight(130, 16),
)
ACTIVATIONS = Graph("y = MatMul(a, b)", a=normal(2, 37, 70), b=normal(2, 70, 19))

CASES = {
    "ragged": (direct([2, 1, 1], [2, 1, 1], ", prefetch = 2"), linear(37, 170, 19)),
    "pairs": (direct([1, 2, 1], [1, 4, 1]), linear(21, 64, 104)),
    "pairs-along-k": (direct([1, 1, 4], [3, 2, 1]), convolution(16, 40, groups=2)),
    "subgroups-along-k": (direct([1, 2, 4], [1, 3, 1]), linear(21, 200, 101)),
    "staged": (direct([1, 2, 2], [2, 1, 2], ", staged = true"), linear(37, 400, 40)),
    "few-staged-rows": (direct([1, 4, 1], [1, 1, 1], ", staged = true"), convolution(32, 70)),
    "blocks": (direct([2, 1, 2], [1, 1, 1], ", prefetch = 3"), convolution(32, 24)),
    "steps-across-taps": (direct([1, 1, 2], [1, 1, 1]), convolution(24, 22)),
    "odd-channels": (direct([1, 1, 1], [1, 1, 1]), residual_convolution(10, 22)),
    "groups": (direct([1, 1, 1], [1, 1, 1], ", splits = 2"), convolution(8, 12, groups=3)),
    "gate": (direct([1, 1, 2], [1, 1, 1], ", splits = 4"), GATE),
    "across-k": (direct([1, 1, 1], [1, 1, 1]), ACTIVATIONS),
}


@pytest.mark.parametrize(("schedule", "graph"), CASES.values(), ids=CASES)
def test_floats(schedule: str, graph: Graph) -> None:
    assert_match(load(schedule, graph.model).run(graph.feeds), graph.expected, "fp16")


@pytest.mark.parametrize("more", ["", ", staged = true"])
def test_bytes_are_exact(more: str) -> None:
    target = json.loads(open_device("vulkan").target.to_json()) | {"prefers_signed_dots": True}
    schedule = direct([1, 2, 2], [1, 1, 1], more)
    module = pumice.compile(
        BYTES.model, pumice.Target.from_json(json.dumps(target)), _schedule=f"#schedule.{schedule}"
    )
    assert schedule in schedules_of(module)
    assert_match(open_device("vulkan").load(module).run(BYTES.feeds), BYTES.expected)


@pytest.mark.parametrize("quantize", ["int4", "int8"])
@pytest.mark.parametrize(
    "schedule", [direct([1, 1, 2], [1, 1, 4]), direct([1, 2, 1], [2, 1, 2], ", staged = true")]
)
def test_quantized_weights(schedule: str, quantize: str) -> None:
    graph = linear(19, 320, 40)
    expected = Variant("llvm").load(graph.model, quantize=quantize).run(graph.feeds)
    assert_match(load(schedule, graph.model, quantize=quantize).run(graph.feeds), expected, "fp16")


def test_sizes_may_be_open() -> None:
    def family(rows: int, depth: int, scale: float = 1) -> Graph:
        a, b = normal(rows, depth, scale=scale), normal(12, depth, scale=scale)
        return Graph("y = Gemm<transB=1>(a, b)", a=a, b=b)

    shapes = {"rows": pumice.Dim("rows", max=20), "depth": pumice.Dim("depth", max=200)}
    model = open_axes(family, rows=[5, 6], depth=[7, 9])
    loaded = load(direct([1, 1, 2], [1, 1, 1], ", prefetch = 2"), model, shapes=shapes)
    assert np.isnan(loaded.run(family(20, 200, np.nan).feeds)["y"]).all()
    for graph in family(3, 1), family(17, 75), family(20, 200):
        assert_match(loaded.run(graph.feeds), graph.expected, "fp16")


def test_only_a_target_with_the_feature_chooses_it() -> None:
    model = linear(197, 768, 768).model
    without = [name for name in NVIDIA["features"] if name != "FragmentLayout"]
    for features in NVIDIA["features"], without:
        target = pumice.Target.from_json(json.dumps(NVIDIA | {"features": features}))
        module = pumice.compile(model, target, precision="fp16")
        needs = json.loads(module._handle.plans[0].needs.to_json())["features"]
        is_direct = any(each.startswith("direct_matrices") for each in schedules_of(module))
        assert is_direct == ("FragmentLayout" in needs) == ("FragmentLayout" in features)
