"""Resize and the operators that sample images, against ONNX Runtime."""

import numpy as np
import pytest
import torch

import pumice
from forms import (
    ReferenceGraph,
    check_refused,
    check_sizes,
    each_of,
    in_one_variant,
    without_oracle,
)
from graphs import Constant, Graph, exactly, integers, normal, positive, weight
from matching import Variant, assert_match, count_dispatches, for_each, in_every_variant

X = normal(2, 5, 7, 9)
TRANSFORMS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def resizes(operands: str, *attributes: str) -> str:
    return each_of(f"Resize<{{}}>({operands})", attributes)


def transformed(mode: str) -> list[str]:
    return [f'mode="{mode}", coordinate_transformation_mode="{name}"' for name in TRANSFORMS]


def crop(mode: str) -> str:
    transform = 'coordinate_transformation_mode="tf_crop_and_resize"'
    return f'mode="{mode}", {transform}, extrapolation_value=7.0'


def samples(modes: list[str], paddings: list[str]) -> str:
    attributes = [
        f'mode="{mode}", padding_mode="{padding}", align_corners={aligns}'
        for mode in modes
        for padding in paddings
        for aligns in (0, 1)
    ]
    return each_of("GridSample<{}>(x, grid)", attributes)


REGIONS = exactly([[0.3, 1.2, 16.1, 12.7], [-6, -3, 5.5, 4], [9, 7, 9.2, 7.1], [11, 2, 40, 31]])

# These run in every variant, since layouts and precision bear on them.
COMMON = {
    "between-convolutions": Graph(
        """
        a = Conv(x, w)
        doubled = Resize(a, , scales)
        b = Resize<mode="linear">(doubled, , , sizes)
        c = Resize<mode="cubic", antialias=1>(b, , , smaller)
        y = Conv(c, v)
        """,
        x=X,
        w=weight(6, 5, 1, 1),
        v=weight(3, 6, 1, 1),
        scales=[1.0, 1.0, 2.0, 2.0],
        sizes=[2, 6, 23, 29],
        smaller=[2, 6, 10, 11],
    ),
    "grid": Graph("y = GridSample(x, grid)", x=X, grid=normal(2, 4, 3, 2, scale=0.8)),
    # Rounded to fp16, the grid would miss by a pixel.
    "wide-affine-grid": Graph(
        "grid = AffineGrid(theta, size)  y = GridSample(x, grid)",
        x=normal(1, 1, 2, 1100),
        theta=exactly([[[0.875, 0, 0.0625], [0, 1, 0]]]),
        size=[1, 1, 2, 64],
    ),
    "regions": Graph(
        "y = RoiAlign<output_height=3, output_width=2, spatial_scale=0.5>(x, regions, batch)",
        x=X,
        regions=REGIONS,
        batch=exactly([1, 0, 1, 0], "int64"),
    ),
}

FORMS = {
    "nearest": Graph(
        resizes(
            "x, , , sizes",
            *(
                f'{form}, nearest_mode="{to}"'
                for form in transformed("nearest")
                for to in ROUNDINGS
            ),
        ),
        x=normal(1, 1, 4, 12),
        sizes=[1, 1, 8, 3],
    ),
    "linear": Graph(resizes("x, , scales", *transformed("linear")), x=X, scales=[1, 1, 1.7, 0.6]),
    "linear-to-one": Graph(
        resizes("x, , , sizes", *transformed("linear")), x=X, sizes=[2, 5, 1, 4]
    ),
    "trilinear": Graph(
        resizes("x, , , sizes", 'mode="linear"'), x=normal(1, 2, 3, 1, 5), sizes=[1, 2, 7, 3, 4]
    ),
    "cubic": Graph(
        resizes(
            "x, , scales",
            *transformed("cubic"),
            'mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5',
        ),
        x=X,
        scales=[1, 1, 0.8, 2.3],
    ),
    "antialias": Graph(
        resizes(
            "x, , , sizes",
            'mode="linear", antialias=1',
            'mode="cubic", antialias=1, exclude_outside=1',
        ),
        x=normal(1, 3, 31, 6),
        sizes=[1, 3, 4, 11],
    ),
    "aspect-ratio": Graph(
        resizes(
            "x, , , sizes",
            'mode="linear", axes=[2,3], keep_aspect_ratio_policy="not_larger"',
            'mode="linear", axes=[2,3], keep_aspect_ratio_policy="not_smaller"',
        ),
        x=X,
        sizes=[12, 11],
    ),
    "crop": Graph(
        resizes("x, roi, , sizes", crop("linear"), crop("nearest")),
        x=X,
        roi=exactly([0, 0, 0.13, -0.21, 1, 1, 1, 0.87]),
        sizes=[2, 5, 4, 6],
    ),
    "opset-10": Graph(
        resizes("x, scales", 'mode="nearest"', 'mode="linear"'),
        opset=10,
        x=X,
        scales=[1, 1, 0.6, 1.5],
    ),
    "upsample": Graph('y = Upsample<mode="linear", scales=[1.0,1.0,2.0,1.5]>(x)', opset=7, x=X),
    "nearest-integers": Graph(
        "y = Resize(x, , scales)",
        x=integers(3, 5, high=2**31 - 1, dtype="int32"),
        scales=[2.0, 3.0],
    ),
    # Multiples of 4 are blended into whole numbers, however those are rounded.
    "linear-bytes": Graph(
        'y = Resize<mode="linear">(x, , scales)',
        x=exactly([[0, 252, 8], [128, 4, 200]], "uint8"),
        scales=[1.0, 2.0],
    ),
    "grid-modes": Graph(
        samples(["linear", "nearest", "cubic"], ["zeros", "border", "reflection"]),
        x=normal(1, 2, 4, 5),
        grid=normal(1, 5, 6, 2, scale=1.5),
    ),
    "grid-3d": Graph(
        samples(["linear"], ["reflection"]), x=normal(2, 2, 3, 2, 5), grid=normal(2, 2, 3, 2, 3)
    ),
    "affine-grids": Graph(
        each_of("AffineGrid<align_corners={}>(theta, size)", ["0", "1"]),
        theta=normal(2, 3, 4),
        size=[2, 1, 3, 4, 5],
    ),
    "region-modes": Graph(
        each_of(
            "RoiAlign<output_height=2, output_width=3, spatial_scale=0.5, {}>(x, regions, batch)",
            [
                "sampling_ratio=2",
                'mode="max"',
                'mode="max", sampling_ratio=3, coordinate_transformation_mode="output_half_pixel"',
            ],
        ),
        x=X,
        regions=REGIONS,
        batch=exactly([1, 0, 1, 0], "int64"),
    ),
    "region-maxima": Graph(
        "y = MaxRoiPool<pooled_shape=[2,4], spatial_scale=0.5>(x, regions)",
        x=normal(2, 3, 15, 19),
        regions=exactly(
            [[1, 0, 1, 37, 29], [0, -9, -5, 5, 3], [1, 30, 20, 70, 50], [0, 7, 7, 3, 3]]
        ),
    ),
    "deformable": ReferenceGraph(
        "y = DeformConv<group=2, offset_group=3, pads=[1,0,1,2], strides=[2,1], dilations=[1,2]>"
        "(x, w, offsets, b, mask)",
        x=normal(2, 6, 7, 5),
        w=weight(4, 3, 3, 2),
        offsets=normal(2, 36, 4, 5),
        b=weight(4),
        mask=positive(2, 18, 4, 5),
    ),
}


@in_every_variant
@for_each(COMMON)
def test_matches(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


@in_one_variant
@for_each(FORMS)
def test_forms_match(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


@in_one_variant
@pytest.mark.parametrize("shape", [(2, 2, 1, 5), (2, 2, 3, 1, 5)], ids=["2d", "3d"])
def test_an_axis_of_one_pixel_reflects_onto_that_pixel(shape, variant: Variant) -> None:
    # With aligned corners such an axis has no length. ONNX Runtime divides by that length, and then
    # reads outside its input, so PyTorch is the oracle.
    rank = len(shape) - 2
    graph = Graph(
        samples(["linear"], ["reflection"]), x=normal(*shape), grid=normal(2, *[3] * rank, rank)
    )
    x, grid = map(torch.from_numpy, graph.feeds.values())
    expected = {
        f"y{aligns}": torch.nn.functional.grid_sample(x, grid, "bilinear", "reflection", aligns > 0)
        for aligns in (0, 1)
    }
    actual = variant.load(without_oracle(graph)).run(graph.feeds)
    assert_match(actual, {name: y.numpy() for name, y in expected.items()})


def test_a_camera_frame_takes_one_kernel_before_the_convolution() -> None:
    graph = Graph(
        """
        planes = Transpose<perm=[0,3,1,2]>(frame)
        floats = Cast<to=1>(planes)
        small = Resize<mode="linear">(floats, , , sizes)
        unit = Div(small, white)
        centred = Sub(unit, mean)
        image = Div(centred, deviation)
        y = Conv<strides=[2,2]>(image, w)
        """,
        frame=integers(1, 90, 120, 3, low=0, high=256, dtype="uint8"),
        sizes=[1, 3, 56, 56],
        white=255.0,
        mean=Constant(positive(3, 1, 1)),
        deviation=Constant(positive(3, 1, 1)),
        w=weight(8, 3, 3, 3),
    )
    variant = Variant("vulkan", "fp16")
    assert count_dispatches(variant.compile(graph.model)) == 2
    variant.check(graph)


@pytest.mark.parametrize(("mode", "dispatches"), [("nearest", 2), ("linear", 4)])
def test_equal_resizes_store_no_tables(mode: str, dispatches: int) -> None:
    graph = Graph(
        f"""
        p = Resize<mode="{mode}">(a, , scales)  y = Conv(p, w)
        q = Resize<mode="{mode}">(b, , scales)  z = Conv(q, w)
        """,
        **dict.fromkeys("ab", normal(1, 8, 16, 16)),
        scales=[1.0, 1.0, 2.0, 2.0],
        w=weight(8, 8, 1, 1),
    )
    assert count_dispatches(pumice.compile(graph.model)) == dispatches


def test_a_long_axis_is_resized_exactly() -> None:
    """Its coordinates have numerators beyond 32 bits, and are finer than floats."""
    old, new = 50021, 70001
    graph = Graph("y = Resize(x, , , sizes)", x=exactly(np.arange(old), "int32"), sizes=[new])
    nearest = ((2 * np.arange(new) + 1) * old - 1) // (2 * new)
    np.testing.assert_array_equal(Variant().load(graph.model).run(graph.feeds)["y"], nearest)


@pytest.mark.parametrize(
    "nodes",
    [
        resizes("x, , scales", 'mode="nearest"', 'mode="linear"'),
        resizes("x, , , sizes", 'mode="linear", antialias=1'),
        resizes("x, , , box", 'mode="linear", axes=[2,3], keep_aspect_ratio_policy="not_larger"'),
        """
        shape = Shape(x)
        halved = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
        y = Resize<mode="linear">(halved, , , shape)
        """,
        "y = GridSample(x, grid)",
    ],
    ids=["scales", "sizes", "aspect-ratio", "like-another", "grid"],
)
def test_sizes_may_vary(nodes: str) -> None:
    check_sizes(
        lambda h, w: Graph(
            nodes,
            x=normal(1, 3, h, w),
            scales=[1, 1, 2, 1.5],
            sizes=[1, 3, 5, 6],
            box=[8, 9],
            grid=Constant(normal(1, 3, 4, 2)),
        ),
        h=[3, 17, 8],
        w=[19, 4, 7],
    )


def test_the_number_of_regions_may_vary() -> None:
    check_sizes(
        lambda count: Graph(
            "y = RoiAlign<output_height=2, output_width=2>(x, regions, batch)",
            x=X,
            regions=lambda random: np.sort(normal(count, 4, scale=6)(random)),
            batch=integers(count, low=0, high=2),
        ),
        count=[11, 0, 3],
    )


def test_a_region_with_too_many_samples_fails_the_run() -> None:
    graph = Graph(
        "y = RoiAlign(x, regions, batch)", x=X, regions=exactly([[0, 0, 1e9, 1e9]]), batch=[0]
    )
    with pytest.raises(pumice.BadInputError, match="more than 65536 samples"):
        Variant("llvm").load(without_oracle(graph)).run(graph.feeds)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ('y = Resize<mode="area">(x, , good)', "'linear' or 'cubic', not 'area'"),
        ("y = Resize(x)", "either scales or sizes"),
        ("y = Resize(x, , zero)", "a scale is 0"),
        ("y = Resize<axes=[2,3]>(x, , good)", "has 4 entries, but needs 2"),
        ("y = GridSample(x, x)", r"but needs \[2, 5, 7, 2\]"),
    ],
)
def test_malformed_nodes_are_refused(nodes: str, message: str) -> None:
    check_refused(Graph(nodes, x=X, good=[1.0, 1, 2, 2], zero=[1.0, 1, 0, 2]), message)
