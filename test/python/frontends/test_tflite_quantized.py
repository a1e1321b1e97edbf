"""TensorFlow Lite's quantized weights and operators, against LiteRT."""

from collections.abc import Callable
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
    TANH,
    TWO,
    WINDOW,
    Case,
    in_each_setting,
    lstm,
    run_both,
)
from tflite_files import OPTIMIZED, Net, Q, Ref, make


def integer_lstm(n: Net) -> None:
    x, hidden, cell = Q("int8", 0.01, 3), Q("int8", 1 / 128, -2), Q("int16", 2**-12)
    weights = [n.w(4, size, kind=Q("int8", 0.008)) for size in [3] * 4 + [4] * 4]
    biases = [n.w(4, kind=Q("int32", 0.01 * 0.008)) for _ in range(4)]
    states = [n.tensor(kind, (2, 4), isVariable=True) for kind in (hidden, cell)]
    inputs = n.x(2, 3, 3, kind=x), *weights, *[None] * 3, *biases, None, None, *states, *[None] * 4
    n("UNIDIRECTIONAL_SEQUENCE_LSTM", *inputs, to=hidden, **TANH)
    n.graph.operators[-1].intermediates = [n.tensor(hidden).index for _ in range(5)]


def nibbles(n: Net, shape: tuple[int, ...], scale: object) -> Ref:
    pairs = n.draw((np.prod(shape) // 2,), Q("uint8", 1))
    return n.constant(pairs, Q("int4", scale), shape)


def in_blocks(n: Net) -> None:
    """Only the optimized kernels have this."""
    n.kernels = OPTIMIZED
    weight = nibbles(n, (80, 64), 1)
    scales = n.constant(n.random.uniform(0.01, 0.02, (80, 2)).astype(np.float16))
    details = make("BlockwiseQuantization", scales=scales.index, zeroPoints=-1, blockSize=32)
    coding = make("QuantizationParameters", detailsType=2, details=details)
    n.graph.tensors[weight.index].quantization = coding
    n("FULLY_CONNECTED", n.x(2, 64), weight, n.w(80))


def channels(count: int, axis: int = 0, dtype: str = "int8", size: float = 0.002) -> Q:
    return Q(dtype, np.linspace(size, 2 * size, count), axis=axis)


def coded(dtype: str, span: float, offset: int = 0) -> Q:
    """A type whose values reach about `span`. Only 8-bit types have zero points."""
    if dtype == "int16":
        return Q(dtype, span / 32767)
    return Q(dtype, span / 127, offset + 128 * (dtype == "uint8"))


def layer(n: Net, op: str, dtype: str, x: tuple, shape: tuple, axis: int = 0, **options) -> Ref:
    """A product with a weight, which has a scale for each channel where the type allows it."""
    source, count = coded(dtype, 1, -7), shape[axis]
    kind = Q("uint8", 0.003, 120) if dtype == "uint8" else channels(count, axis)
    bias_type = options.pop("bias", "int64" if dtype == "int16" else "int32")
    bias = n.w(count, kind=Q(bias_type, kind.scale * source.scale))
    inputs = [n.x(*x, kind=source), n.w(*shape, kind=kind), bias]
    if op == "TRANSPOSE_CONV":
        inputs = [[x[0], 2 * x[1], 2 * x[2], count], inputs[1], inputs[0], bias]
    return n(op, *inputs, to=coded(dtype, 3, 5), **options)


def image(n: Net, dtype: str, span: float = 2.1, offset: int = 3) -> Ref:
    return n.x(*IMAGE, kind=coded(dtype, span, offset))


# These must give exactly the reference kernels' codes.
EXACT: dict[str, Callable[[Net, str], object]] = {
    "products": lambda n, t: [
        layer(n, "CONV_2D", t, (1, 5, 5, 16), (32, 3, 3, 16), **TWO, **RELU1),
        layer(n, "DEPTHWISE_CONV_2D", t, IMAGE, (1, 3, 3, 8), 3, depthMultiplier=2, **ONE),
        layer(n, "TRANSPOSE_CONV", t, IMAGE, (3, 3, 3, 4), **TWO),
        layer(n, "FULLY_CONNECTED", t, (3, 72), (64, 72), **RELU),
    ],
    "arithmetic": lambda n, t: [
        n(op, image(n, t), n.x(7, 4, kind=coded(t, 1.3, -9)), to=coded(t, 2.9, 4), **RELU6)
        for op in ("ADD", "SUB", "MUL")
    ],
    "rectifiers": lambda n, t: [
        n("RELU", image(n, t), to=coded(t, 5, -20)),
        n("LEAKY_RELU", image(n, t), to=coded(t, 1.7, -20), alpha=0.2),
    ],
    "conversions": lambda n, t: [
        n("DEQUANTIZE", n("QUANTIZE", n.x(*IMAGE), to=coded(t, 2, 3)), to="float32"),
        n("QUANTIZE", n.feed(np.arange(-9, 9, dtype=np.float32) / 8), to=Q(t, 0.25)),
        n("QUANTIZE", image(n, t), to=coded("int8", 4.4, -2)),
    ],
    "pools": lambda n, t: [
        n("AVERAGE_POOL_2D", image(n, t), **WINDOW, **TWO),
        n("MAX_POOL_2D", image(n, t), **WINDOW, **TWO, **RELU1),
        n("MEAN", image(n, t), [1, 2], to=coded(t, 0.9, 1)),
        n("SUM", image(n, t), [3], to=coded(t, 7, 1)),
    ],
    "moves": lambda n, t: [
        n("PAD", image(n, t), [[0, 0], [1, 0], [0, 2], [0, 0]]),
        n("CONCATENATION", image(n, t), image(n, t), axis=3),
        n("RESIZE_NEAREST_NEIGHBOR", image(n, t), [12, 14]),
        n("ARG_MAX", image(n, "int8" if t == "int16" else t), 3, to="int32", outputType=2),
    ],
}


QUANTIZED: dict[str, Case] = {
    f"{name}-{dtype}": lambda n, case=case, dtype=dtype: case(n, dtype)
    for name, case in EXACT.items()
    for dtype in ("int8", "uint8", "int16")
} | {
    "bilinear": lambda n: [
        n("RESIZE_BILINEAR", image(n, t), [11, 14], **flags)
        for t in ("int8", "int16")
        for flags in FLAGS
    ],
    "prelu": lambda n: n(
        "PRELU", image(n, "int8"), n.w(4, kind=Q("int8", 0.003, 9)), to=coded("int8", 3)
    ),
    "batch-matmul": lambda n: [
        n("BATCH_MATMUL", image(n, t), n.x(4, 5, kind=coded(t, 1, 9)), to=coded(t, 4, 2))
        for t in ("int8", "int16")
    ],
    "int4-weights": lambda n: n(
        "FULLY_CONNECTED", image(n, "int8"), nibbles(n, (6, 28), 0.02), None, to=coded("int8", 2)
    ),
    "int16-with-narrow-bias": lambda n: layer(
        n, "CONV_2D", "int16", IMAGE, (4, 3, 3, 4), bias="int32", quantizedBiasType=2, **ONE
    ),
}


# LiteRT has tables or fixed-point approximations for these, and Pumice computes them in floats.
WITHIN_ONE_LEVEL: dict[str, Case] = {
    "activations": lambda n: [
        n("LOGISTIC", image(n, "int8"), to=Q("int8", 1 / 256, -128)),
        n("TANH", image(n, "uint8"), to=Q("uint8", 1 / 128, 128)),
        n("SOFTMAX", image(n, "int8"), to=Q("int8", 1 / 256, -128), beta=1),
        n("L2_NORMALIZATION", image(n, "int8"), to=Q("int8", 1 / 128)),
        *(n(op, image(n, "int8"), to=coded("int8", 3, -9)) for op in ("HARD_SWISH", "GELU", "ABS")),
    ],
    "lstm": integer_lstm,
    "others": lambda n: [
        n("SQUARED_DIFFERENCE", image(n, "int8"), image(n, "int8", 1), to=coded("int8", 9)),
        n("CONCATENATION", image(n, "uint8"), image(n, "uint8", 1.3, -5), axis=1),
        n("RESIZE_BILINEAR", image(n, "uint8"), [11, 14], halfPixelCenters=True),
    ],
}


FLOATS: dict[str, Case] = {
    "weight-only": lambda n: n(
        "CONV_2D",
        n.x(1, 4, 4, 16),
        n("DEQUANTIZE", n.w(32, 3, 3, 16, kind=channels(32)), to="float32"),
        n.w(32),
        **ONE,
    ),
    "hybrid-matrices": lambda n: [
        n("FULLY_CONNECTED", n.x(3, 80), n.w(64, 80, kind=Q("int8", 0.01)), n.w(64)),
        n(
            "FULLY_CONNECTED",
            n.x(3, 8),
            n.w(5, 8, kind=channels(5)),
            None,
            asymmetricQuantizeInputs=True,
        ),
        n("BATCH_MATMUL", n.x(2, 3, 8), n.w(8, 4, kind=Q("int8", 0.01))),
        n("EMBEDDING_LOOKUP", n.feed(np.int32([4, 0])), n.w(5, 4, kind=channels(5)), to="float32"),
    ],
    "hybrid-convolutions": lambda n: [
        n("CONV_2D", n.x(*IMAGE), n.w(5, 3, 3, 4, kind=channels(5)), n.w(5), **ONE),
        n("CONV_2D", n.x(*IMAGE), n.w(5, 3, 3, 4, kind=Q("int8", 0.01)), n.w(5), **ONE),
        n(
            "DEPTHWISE_CONV_2D",
            n.x(*IMAGE),
            n.w(1, 3, 3, 4, kind=channels(4, 3)),
            n.w(4),
            depthMultiplier=1,
            **ONE,
        ),
        n(
            "TRANSPOSE_CONV",
            [2, 12, 14, 3],
            n.w(3, 3, 3, 4, kind=channels(3)),
            n.x(*IMAGE),
            to="float32",
            **TWO,
        ),
    ],
    "hybrid-lstm": lambda n: lstm(
        n, n.x(2, 2, 3), kind=Q("int8", 0.01), asymmetricQuantizeInputs=True
    ),
    "int4": lambda n: n(
        "FULLY_CONNECTED", n.x(2, 64), nibbles(n, (80, 64), np.linspace(0.1, 0.2, 80)), None
    ),
    "int4-blocks": in_blocks,
    "int2": lambda n: n(
        "EMBEDDING_LOOKUP",
        n.feed(np.int32([4, 0])),
        n.constant(n.draw((10,), Q("uint8", 1)), Q("int2", 0.5), (5, 8)),
        to="float32",
    ),
}


@in_each_setting(FLOATS | QUANTIZED)
def test_operators_match_litert(case: Case, target: str, tmp_path: Path) -> None:
    for actual, expected in run_both(case, target, tmp_path):
        assert_match(actual, expected)


@in_each_setting(WITHIN_ONE_LEVEL)
def test_approximated_operators_are_within_one_level(
    case: Case, target: str, tmp_path: Path
) -> None:
    actual, expected = run_both(case, target, tmp_path)[0]
    for name, wanted in expected.items():
        assert actual[name].dtype == wanted.dtype
        np.testing.assert_allclose(actual[name].astype(int), wanted.astype(int), 0, 1, err_msg=name)
