"""TensorFlow Lite's convolutions, products, pools and resizes, against LiteRT."""

from pathlib import Path

import numpy as np

from matching import assert_match
from tflite_cases import (
    FLAGS,
    IMAGE,
    ONE,
    RELU,
    RELU1,
    RELU6,
    TWO,
    WINDOW,
    Case,
    each,
    in_each_setting,
    run_both,
)
from tflite_files import OPTIMIZED, XNNPACK, Net

SAME, VALID = {"padding": 0}, {"padding": 1}
UNEVEN = {"strideH": 2, "strideW": 3}


def local_response(n: Net) -> None:
    """The reference kernel leaves out the last channel of each window, unlike TensorFlow."""
    n.kernels = OPTIMIZED
    n("LOCAL_RESPONSE_NORMALIZATION", n.x(*IMAGE), radius=1, bias=2, alpha=0.3, beta=0.6)


def mediapipe_transposed(n: Net) -> None:
    n.kernels = XNNPACK
    for padding, kernel, size in (
        (1, (2, 2), (12, 14)),
        (1, (4, 3), (12, 14)),
        (2, (3, 4), (13, 16)),
    ):
        inputs = n.x(*IMAGE), n.w(3, *kernel, 4), n.w(3)
        options = np.int32([padding, 2, 2])
        n("Convolution2DTransposeBias", *inputs, shape=(2, *size, 3), custom=options)


def mediapipe_unpooling(n: Net) -> None:
    n.kernels = XNNPACK
    options, shape = np.int32([2, 2, 2, 2, 2, 0, 0, 0, 0, 0]), (1, 2, 3, 4)
    pooled = n(
        "MaxPoolingWithArgmax2D", n.x(1, 4, 6, 4), to=["float32"] * 2, shape=shape, custom=options
    )
    n("MaxUnpooling2D", *pooled, shape=(1, 4, 6, 4), custom=options)


FLOATS: dict[str, Case] = {
    "conv": lambda n: [
        n("CONV_2D", n.x(*IMAGE), n.w(5, 3, 2, 4), n.w(5), **UNEVEN, **RELU6),
        n("CONV_2D", n.x(*IMAGE), n.w(6, 2, 3, 2), n.w(6), **ONE, **VALID, dilationHFactor=2),
        n("CONV_2D", n.x(*IMAGE), n.x(3, 3, 3, 4), n.w(3), **TWO, dilationWFactor=2),
    ],
    "depthwise": lambda n: [
        n(
            "DEPTHWISE_CONV_2D",
            n.x(*IMAGE),
            n.w(1, 3, 3, 4 * m),
            n.w(4 * m),
            depthMultiplier=m,
            **TWO,
        )
        for m in (1, 2)
    ],
    "transposed": lambda n: [
        n(
            "TRANSPOSE_CONV",
            [2, *size, 3],
            n.w(3, *kernel, 4),
            n.x(*IMAGE),
            n.w(3),
            to="float32",
            **options,
        )
        for size, kernel, options in [
            ((12, 21), (3, 4), UNEVEN | RELU),
            ((11, 13), (4, 3), TWO),
            ((12, 14), (1, 1), TWO),
            ((14, 15), (3, 3), TWO | VALID),
        ]
    ],
    "conv-3d": lambda n: [
        n(
            "CONV_3D",
            n.x(1, 4, 5, 6, 2),
            n.w(2, 3, 2, 2, 3),
            n.w(3),
            strideD=1,
            dilationDFactor=2,
            **UNEVEN,
        ),
        n(
            "CONV_3D_TRANSPOSE",
            [1, 4, 6, 4, 3],
            n.w(2, 3, 2, 3, 2),
            n.x(1, 4, 3, 2, 2),
            n.w(3),
            to="float32",
            strideD=1,
            **TWO,
        ),
    ],
    "fully-connected": lambda n: [
        n("FULLY_CONNECTED", n.x(*IMAGE), n.w(5, 28), n.w(5), **RELU),
        n("FULLY_CONNECTED", n.x(*IMAGE), n.w(5, 4), None, keepNumDims=True),
    ],
    "batch-matmul": lambda n: [
        n("BATCH_MATMUL", n.x(2, 3, 4, 5), n.x(3, 5, 2)),
        n("BATCH_MATMUL", n.x(2, 5, 4), n.w(3, 5), adjX=True, adjY=True),
    ],
    "pools": each(
        "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
        lambda n, op: [
            n(op, n.x(*IMAGE), **WINDOW, **TWO, **RELU1),
            n(op, n.x(*IMAGE), **WINDOW, **UNEVEN, **VALID),
            n(op, n.x(2, 3, 2, 4), **WINDOW, **ONE),
            n(op, n.x(2, 3, 2, 4), **WINDOW, **ONE, **VALID),
        ],
    ),
    "resizes": each(
        "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
        lambda n, op: [n(op, n.x(*IMAGE), s, **f) for f in FLAGS for s in ([11, 3], [1, 14])],
    ),
    # In float32, 41 * (2 / 82) is less than 1.
    "nearest-rounding": lambda n: n("RESIZE_NEAREST_NEIGHBOR", n.x(1, 2, 14, 1), [82, 46]),
    "blocks": lambda n: [
        n("DEPTH_TO_SPACE", n.x(2, 3, 2, 8), blockSize=2),
        n("SPACE_TO_DEPTH", n.x(2, 6, 3, 2), blockSize=3),
        n("SPACE_TO_BATCH_ND", n.x(*IMAGE), [2, 3], [[1, 1], [0, 2]]),
        n("SPACE_TO_BATCH_ND", n.x(2, 5, 3), [2], [[1, 0]]),
        n("BATCH_TO_SPACE_ND", n.x(12, 3, 2, 2), [2, 3], [[1, 0], [1, 2]]),
    ],
    "local-response": local_response,
    "mediapipe-transposed": mediapipe_transposed,
    "mediapipe-unpooling": mediapipe_unpooling,
}


@in_each_setting(FLOATS)
def test_operators_match_litert(case: Case, target: str, tmp_path: Path) -> None:
    for actual, expected in run_both(case, target, tmp_path):
        assert_match(actual, expected)
