"""The texture pipeline of phones: what stays in images, and how they mix with buffers."""

import re
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

import oracle
import pumice
from graphs import Constant, Graph, normal, parse, positive, weight
from matching import Variant, assert_match, for_each, open_device

ADRENO = Variant("adreno-750", "fp16")


def between_convolutions(nodes: str, channels: int = 8, **tensors) -> Graph:
    """The nodes take `a`, of [1, 8, 6, 9], to `b`, which has so many channels."""
    return Graph(
        f"a = Conv<pads=[1,1,1,1]>(x, first)\n {nodes}\n y = Conv(b, last)",
        x=normal(1, 3, 6, 9),
        first=weight(8, 3, 3, 3),
        last=weight(4, channels, 1, 1),
        **tensors,
    )


FOLLOWERS = {
    "element-wise": between_convolutions("s = Sigmoid(a)  b = Mul(a, s)"),
    "broadcast": between_convolutions("p = GlobalMaxPool(a)  b = Sub(a, p)"),
    "concat": between_convolutions("r = Relu(a)  b = Concat<axis=1>(a, r)", channels=16),
    "ragged-concat": between_convolutions(
        "r = Relu(a)  s = Slice(a, start, end, axes)  b = Concat<axis=1>(s, r, s, a)",
        channels=22,
        start=[1],
        end=[4],
        axes=[1],
    ),
    "split": between_convolutions("l, r = Split<axis=1, num_outputs=2>(a)  b = Mul(l, r)", 4),
    "slice": between_convolutions("b = Slice(a, s, e, axes)", 5, s=[2, 1], e=[7, 8], axes=[1, 3]),
    "transpose": between_convolutions("b = Transpose<perm=[0,3,2,1]>(a)", channels=9),
    "max-pool": between_convolutions("b = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(a)"),
    "average-pool": between_convolutions("b = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(a)"),
    "resize": between_convolutions('b = Resize<mode="linear">(a, , s)', s=[1.0, 1.0, 2.0, 2.0]),
    "reduction": between_convolutions("b = ReduceMean(a, axes)", axes=[2]),
    "softmax": between_convolutions("b = Softmax<axis=1>(a)"),
    "instance-norm": between_convolutions(
        "b = InstanceNormalization(a, scale, bias)", scale=Constant(positive(8)), bias=weight(8)
    ),
    "layer-norm": between_convolutions("b = LayerNormalization(a, s)", s=Constant(positive(9))),
    "residual-block": between_convolutions(
        "r = Relu(a)  c = Conv<pads=[1,1,1,1]>(r, w)  b = Add(c, r)", w=weight(8, 8, 3, 3)
    ),
}


def inner_scopes(module: pumice.Module) -> list[str]:
    """Of the tensors between kernels."""
    plan = module._handle.plans[0]
    ports = {port.tensor for port in (*plan.entries[0].inputs, *plan.entries[0].outputs)}
    return [t.scope for at, t in enumerate(plan.tensors) if not t.is_weight and at not in ports]


def has_relaxed_sums(kernel) -> bool:
    code = kernel.disassemble()
    relaxed = re.findall(r"OpDecorate (%\w+) RelaxedPrecision", code)
    return not set(relaxed).isdisjoint(re.findall(r"(%\w+) = OpFAdd", code))


def count_copies(module: pumice.Module) -> int:
    plan = module._handle.plans[0]
    return sum(plan.kernels[each.kernel].name.startswith("copy") for each in plan.dispatches)


def check(graph: Graph, module: pumice.Module, precision: str = "fp16") -> None:
    assert_match(open_device("vulkan").load(module).run(graph.feeds), graph.expected, precision)


@for_each(FOLLOWERS)
def test_activations_stay_in_textures(graph: Graph) -> None:
    module = ADRENO.compile(graph.model)
    assert "global" not in inner_scopes(module)
    assert count_copies(module) == 1  # The input's.
    check(graph, module)


def test_channels_are_packed_behind_a_view(tmp_path: Path) -> None:
    graph = Graph(
        "r = Relu(x)  u = Unsqueeze(r, axes)  y = Conv<pads=[1,1,1,1]>(u, w)",
        x=normal(3, 6, 9),
        w=weight(8, 3, 3, 3),
        axes=[0],
    )
    check(graph, ADRENO.compile(graph.model, _dump_ir=tmp_path))
    assert "packed = 0" in next(tmp_path.glob("*-assign-layouts.mlir")).read_text()


def test_branches_that_want_different_scopes() -> None:
    """A scan reads buffers, an output is one, and the convolution reads an image."""
    graph = Graph(
        """
        a = Conv<pads=[1,1,1,1]>(x, w)
        r = Relu(a)
        y = Conv<pads=[1,1,1,1]>(r, v)
        sums = CumSum(r, axis)
        z = Conv(sums, v)
        """,
        outputs=["a", "y", "z"],
        x=normal(1, 3, 6, 9),
        w=weight(8, 3, 3, 3),
        v=weight(4, 8, 3, 3),
        axis=3,
    )
    module = ADRENO.compile(graph.model)
    assert {"global", "global.texture-nhwc"} <= set(inner_scopes(module))
    check(graph, module)


def test_a_tensor_too_large_for_an_image_stays_in_a_buffer() -> None:
    graph = Graph(
        """
        a = Conv<pads=[1,1]>(x, w)
        wide = Resize(a, , scales)
        b = Conv<pads=[1,1]>(wide, v)
        c = Conv<strides=[8]>(b, v)
        y = Conv(c, v)
        """,
        x=normal(1, 4, 600),
        w=weight(4, 4, 3),
        v=weight(4, 4, 3),
        scales=[1.0, 1.0, 8.0],
    )
    module = Variant("android-2022", "fp16").compile(graph.model)
    scopes = inner_scopes(module)
    assert "global" in scopes[1:-1]
    assert "global" not in (scopes[0], scopes[-1])
    check(graph, module)


def after_relu(node: str, x: tuple[int, ...], w: tuple[int, ...]) -> Graph:
    return Graph(f"r = Relu(x)  y = {node}(r, w)", x=normal(*x), w=weight(*w))


TILED = {
    # Lines and depths that no tile divides, so that both have ragged ends.
    "padded": after_relu("Conv<pads=[1,2,1,2], dilations=[1,2]>", (2, 13, 3, 29), (9, 13, 3, 3)),
    "short-lines": after_relu("Conv<pads=[1,1,1,1]>", (1, 70, 11, 2), (16, 70, 3, 3)),
    "two-steps": after_relu("Conv", (1, 40, 7, 7), (4, 40, 1, 1)),
    "first-layer": after_relu("Conv<pads=[3,3,3,3], strides=[2,2]>", (1, 3, 9, 29), (9, 3, 7, 7)),
    "transposed": after_relu(
        "ConvTranspose<pads=[1,1,1,1], strides=[2,2]>", (1, 13, 5, 11), (13, 8, 4, 4)
    ),
    "taps-beyond-the-map": after_relu(
        "Conv<pads=[6,9,6,7], dilations=[6,8]>", (1, 8, 7, 7), (8, 8, 3, 3)
    ),
    "matmul": after_relu("MatMul", (3, 29, 70), (70, 19)),
}


@for_each(TILED)
@pytest.mark.parametrize(("target", "sums"), [("adreno-660", "fp16"), ("mali-g610", "fp32")])
def test_tiles_of_phones(graph: Graph, target: str, sums: str) -> None:
    module = Variant(target, "fp16").compile(graph.model, accumulate=sums)
    code = "".join(kernel.disassemble() for kernel in module._handle.plans[0].kernels)
    assert any(map(has_relaxed_sums, module._handle.plans[0].kernels)) == (sums == "fp16")
    assert target != "mali-g610" or "OpControlBarrier" not in code
    check(graph, module)


def test_sums_stay_in_fp32_where_tensors_do() -> None:
    module = Variant("adreno-660", "fp32").compile(TILED["matmul"].model, accumulate="fp16")
    assert all("RelaxedPrecision" not in k.disassemble() for k in module._handle.plans[0].kernels)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    ("attributes", "size"),
    [("pads=[1,0,1,2]", (11, 12)), ("pads=[2,3,1,4], dilations=[2,3]", (12, 16))],
    ids=["plain", "dilated"],
)
def test_winograd(attributes: str, size: tuple[int, int], precision: str) -> None:
    """The last patches are partly outside the result, and the padding is lopsided."""
    graph = Graph(
        f"a = Conv(x, first)  c = Conv<{attributes}>(a, w, b)  y = Relu(c)",
        x=normal(2, 4, *size),
        first=weight(258, 4, 1, 1),
        w=weight(257, 258, 3, 3),
        b=weight(257),
    )
    module = Variant("adreno-750", precision).compile(graph.model)
    assert not any("conv3x3" in kernel.name for kernel in module.kernels)
    check(graph, module, precision)


def test_a_huge_map_is_convolved_directly() -> None:
    """Winograd's tensors would take 1 GiB, which is all that an arena is sure to get."""
    model = parse("""main(float[1,128,512,512] x) => (float[1,128,512,512] y) {
        y = Conv<pads=[1,1,1,1]>(x, w) }""")
    model.graph.initializer.append(numpy_helper.from_array(np.ones((128, 128, 3, 3), "f"), "w"))
    module = Variant("adreno-750", "fp16").compile(model)
    assert any("conv3x3" in kernel.name for kernel in module.kernels)


def wide_convolution(w, dtype=np.float32) -> Graph:
    return Graph(
        "[wide] y = Conv<pads=[1,1,1,1]>(x, w)", x=normal(1, 256, 12, 11, dtype=dtype), w=w
    )


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_winograd_passes_nan_on_and_refuses_infinity(precision: str) -> None:
    graph = wide_convolution(weight(256, 256, 3, 3))
    model = Variant("vulkan", precision).load(graph.model)

    def with_block(row: int, column: int, block: list[list[float]]) -> oracle.Arrays:
        x = graph.feeds["x"].copy()
        x[0, 77, row : row + len(block), column : column + len(block[0])] = block
        return {"x": x}

    # In the last block, every point of the patch is NaN or finite.
    inf = np.inf
    for place in (0, 0, [[inf]]), (11, 10, [[-inf]]), (4, 6, [[inf, inf], [inf, -inf]]):
        with pytest.raises(pumice.BadInputError, match=r"^node 'wide': its input has an infinite"):
            model.run(with_block(*place))
    feeds = with_block(5, 6, [[np.nan]])
    assert_match(model.run(feeds), oracle.reference(graph.model, feeds), precision)


def test_winograd_refuses_an_overflow_that_a_float16_model_does_not_have() -> None:
    small = Constant(normal(256, 256, 3, 3, scale=1e-3, dtype=np.float16))
    graph = wide_convolution(small, np.float16)
    model = open_device("vulkan").load(pumice.compile(graph.model))
    with pytest.raises(pumice.BadInputError, match=r"^node 'wide': .* 65504"):
        model.run({"x": np.full_like(graph.feeds["x"], 2e4)})


def test_a_filter_with_an_infinity_is_convolved_directly() -> None:
    def draw(random):
        w = weight(256, 256, 3, 3).draw(random)
        w[5, 9, 1, 1] = np.inf
        return w

    Variant("vulkan").check(wide_convolution(Constant(draw)))
