"""Transposed convolution and the rarer forms of sliding windows, against ONNX Runtime."""

import pytest

from forms import check_refused, check_sizes, each_of, in_one_variant
from graphs import Graph, integers, normal, quarters, weight
from matching import Variant, for_each, in_every_variant

X = normal(2, 6, 5, 7)


def transposed(x: tuple[int, ...], w: tuple[int, ...], *attributes: str) -> Graph:
    return Graph(each_of("ConvTranspose<{}>(x, w)", attributes), x=normal(*x), w=weight(*w))


# These run in every variant, since layouts and precision bear on them.
COMMON = {
    "upsampling": Graph(
        "t = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(x, w, b)  y = Relu(t)",
        x=X,
        w=weight(6, 5, 4, 4),
        b=weight(5),
    ),
    "indices": Graph("y, at = MaxPool<kernel_shape=[3,2], strides=[2,1], pads=[1,1,1,0]>(x)", x=X),
    "powers-beyond-fp16": Graph(
        "y = LpPool<kernel_shape=[2,3]>(x)", x=normal(1, 5, 4, 5, scale=900)
    ),
}

FORMS = {
    "transposed": transposed(
        (1, 3, 4, 5),
        (3, 2, 3, 2),
        "pads=[1,0,2,1]",
        "strides=[2,3], pads=[1,0,1,0], output_padding=[1,2]",
        "strides=[2,4], pads=[5,4,0,3]",
        "dilations=[2,3], pads=[1,4,0,0]",
        "strides=[2,6], dilations=[2,4]",
        "strides=[3,5], dilations=[2,3], pads=[4,7,1,0]",
    ),
    "transposed-sizes": transposed(
        (1, 3, 4, 5),
        (3, 2, 3, 4),
        'strides=[2,3], auto_pad="SAME_UPPER"',
        'strides=[2,3], auto_pad="SAME_LOWER"',
        'strides=[5,3], auto_pad="SAME_UPPER"',
        "strides=[2,3], output_shape=[8,13]",
    ),
    "transposed-groups": transposed(
        (2, 6, 3, 4), (6, 2, 3, 3), "group=2, strides=[2,2]", "group=6"
    ),
    "transposed-1d": transposed((2, 5, 9), (5, 3, 16), "strides=[8], pads=[4,4]"),
    "transposed-3d": transposed((1, 2, 3, 2, 4), (2, 3, 3, 2, 3), "strides=[2,2,2]"),
    "transposed-run-time-weights": Graph(
        "y = ConvTranspose<strides=[2,1]>(x, w)", x=X, w=normal(6, 3, 3, 2)
    ),
    "columns": Graph(
        "y = Col2Im<strides=[2,3], dilations=[2,2], pads=[1,0,2,1]>(x, image, block)",
        x=normal(2, 18, 12),
        image=[8, 9],
        block=[3, 2],
    ),
    "indices-of-ties": Graph(
        """
        a, rows = MaxPool<kernel_shape=[2,2,3], dilations=[1,2,1]>(x)
        b, columns = MaxPool<kernel_shape=[2,3,2], strides=[2,2,2], ceil_mode=1, storage_order=1>(x)
        """,
        x=quarters(2, 2, 3, 6, 5),
    ),
    "bytes": Graph(
        "y = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)",
        x=integers(1, 3, 4, 5, low=-128, high=0, dtype="int8"),
    ),
    "norms": Graph(each_of("LpPool<kernel_shape=[3,2], pads=[1,0,1,1], p={}>(x)", "13"), x=X),
    "unpool": Graph(
        """
        shape = Shape(x)
        maxima, at = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
        y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(maxima, at, shape)
        """,
        x=X,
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


@pytest.mark.parametrize(
    "nodes",
    [
        'y = Conv<strides=[2,3], auto_pad="SAME_UPPER">(x, w)',
        'y = AveragePool<kernel_shape=[3,4], strides=[2,3], auto_pad="SAME_LOWER">(x)',
        "y, at = MaxPool<kernel_shape=[3,2], strides=[2,2], ceil_mode=1>(x)",
        "y = ConvTranspose<strides=[2,3], pads=[1,1,0,1]>(x, w)",
    ],
    ids=["same", "average", "maximum", "transposed"],
)
def test_sizes_may_vary(nodes: str) -> None:
    check_sizes(
        lambda h, w: Graph(nodes, opset=18, x=normal(1, 3, h, w), w=weight(3, 3, 3, 4)),
        h=[3, 12, 8, 7],
        w=[13, 4, 8, 9],
    )


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = ConvTranspose<group=4>(x, w)", "does not suit the filter"),
        ("y = ConvTranspose<pads=[4,0,4,0]>(x, w)", "leave no result"),
        ("y = ConvTranspose<strides=[0,1]>(x, w)", "'strides' is"),
        ('y = LpPool<kernel_shape=[2,2], auto_pad="SAME">(x)', "must be 'NOTSET', "),
    ],
)
def test_malformed_nodes_are_refused(nodes: str, message: str) -> None:
    check_refused(Graph(nodes, x=X, w=weight(6, 2, 3, 3)), message)
