"""TensorFlow Lite's arithmetic, reductions and indexing, against LiteRT."""

from pathlib import Path

import numpy as np

from matching import assert_match
from tflite_cases import IMAGE, RELU1, Case, each, in_each_setting, run_both
from tflite_files import Net, Ref


def strided(n: Net, x: Ref, begin: list, end: list, strides: list, **masks: int) -> Ref:
    return n("STRIDED_SLICE", x, begin, end, strides, **masks)


def spectrum(n: Net) -> None:
    n(
        "COMPLEX_ABS",
        n("RESHAPE", n("RFFT2D", n.x(3, 1, 6), [1, 8], to="complex64"), [3, 5]),
        to="float32",
    )
    both = n("RFFT2D", n.x(2, 4, 8), [4, 8], to="complex64")
    n("REAL", both, to="float32")
    n("IMAG", both, to="float32")


FLOATS: dict[str, Case] = {
    "unary": each(
        "ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LOGISTIC NEG RELU RELU6 RELU_0_TO_1 "
        "RELU_N1_TO_1 ROUND SIGN SIN SQUARE TANH ZEROS_LIKE LOG_SOFTMAX L2_NORMALIZATION",
        lambda n, op: n(op, n.x(2, 3, 4)),
    ),
    "of-positives": each("LOG RSQRT SQRT", lambda n, op: n(op, n.positive(2, 3, 4))),
    "with-options": lambda n: [
        n("GELU", n.x(3, 4), approximate=True),
        n("LEAKY_RELU", n.x(3, 4), alpha=1.5),
        n("SOFTMAX", n.x(*IMAGE), beta=0.7),
        n("FAKE_QUANT", n.x(3, 4), min=-1.1, max=0.9, numBits=4),
        n("BUCKETIZE", n.x(3, 4), to="int32", boundaries=[-1, 0, 0.5]),
        n("CUMSUM", n.x(*IMAGE), 2, exclusive=True, reverse=True),
    ],
    "binary": each(
        "ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM SQUARED_DIFFERENCE PRELU",
        lambda n, op: n(op, n.x(*IMAGE), n.x(6, 1, 4)),
    ),
    "same-shapes": each("ATAN2 ADD_N", lambda n, op: n(op, n.x(3, 4), n.x(3, 4))),
    "stablehlo": each(
        "ADD MAXIMUM MINIMUM MULTIPLY", lambda n, op: n(f"STABLEHLO_{op}", n.x(3, 4), n.x(3, 4))
    ),
    "power": lambda n: n("POW", n.positive(3, 4), n.x(4)),
    "fused": each("ADD SUB MUL DIV", lambda n, op: n(op, n.w(4), n.x(*IMAGE), **RELU1)),
    "integers": each(
        "ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD MAXIMUM BITWISE_XOR RIGHT_SHIFT",
        lambda n, op: n(op, n.x(5, 4, kind="int32"), n.feed(np.int32([-3, 2, 40, -1]))),
    ),
    "comparisons": each(
        "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL",
        lambda n, op: n(op, n.x(*IMAGE, kind="int32"), n.x(4, kind="int32"), to="bool"),
    ),
    "logic": lambda n: [
        n("LOGICAL_NOT", n(op, n.x(3, 4, kind="bool"), n.x(4, kind="bool")))
        for op in ("LOGICAL_AND", "LOGICAL_OR")
    ],
    "select": lambda n: [
        n("SELECT", n.x(3, kind="bool"), n.x(3, 3), n.x(3, 3), to="float32"),
        n("SELECT_V2", n.x(3, kind="bool"), n.x(3, 3), n.x(1), to="float32"),
    ],
    "casts": lambda n: [
        n("CAST", n.x(3, 4), to="int32"),
        n("CAST", n.x(3, 4, kind="int32"), to="bool"),
        n("CAST", n.x(3, 4, kind="int64"), to="float32"),
        n("BITCAST", n.x(3, 4), to="int32"),
    ],
    "reductions": each(
        "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD",
        lambda n, op: [n(op, n.x(2, 3, 2, 4), [1, -2, 1]), n(op, n.x(*IMAGE), 3, keepDims=True)],
    ),
    "any-and-all": each(
        "REDUCE_ANY REDUCE_ALL", lambda n, op: n(op, n.x(5, 2, 3, kind="bool"), [1])
    ),
    "arguments": lambda n: [
        n("ARG_MAX", n.x(*IMAGE), -1, to="int64", outputType=4),
        n("ARG_MIN", n.x(*IMAGE), [1], to="int32", outputType=2),
        n("TOPK_V2", n.x(3, 7), 3, to=["float32", "int32"]),
    ],
    "data-dependent": lambda n: [
        n("UNIQUE", n.x(20, kind="int32"), to=["int32", "int32"]),
        n("WHERE", n.x(3, 4, kind="bool"), to="int64"),
    ],
    "reshapes": lambda n: [
        n("RESHAPE", n.x(*IMAGE), [2, -1, 4]),
        n("RESHAPE", n.x(*IMAGE), newShape=[8, 42]),
        n("RESHAPE", n.x(2, 1, 3, 4), [1, 2, 3, 1, -1]),
        n("SQUEEZE", n.x(1, 3, 1, 4), squeezeDims=[-2]),
        n("SQUEEZE", n.x(1, 3, 1, 4)),
        n("EXPAND_DIMS", n.x(2, 3, 4), -2),
        n("TRANSPOSE", n.x(*IMAGE), [2, 0, 3, 1]),
    ],
    "sizes": lambda n: [
        n("FILL", n("SHAPE", n.x(2, 3, 4), to="int32", outType=2), n.x(), to="float32"),
        n("RANGE", 1, n("RANK", n.x(*IMAGE), to="int32"), 2),
        n("BROADCAST_TO", n.x(3, 1), n("BROADCAST_ARGS", [2, 1, 4], [3, 1])),
        n("TILE", n.x(2, 3, 2), [1, 2, 3]),
    ],
    "joins": lambda n: [
        n("CONCATENATION", n.x(*IMAGE), n.w(2, 6, 7, 1), axis=-1),
        n("PACK", n.x(2, 3, 4), n.w(2, 3, 4), axis=2, valuesCount=2),
        n("UNPACK", n.x(3, 2, 4), to=["float32"] * 2, axis=1, num=2),
        n("SPLIT", 3, n.x(*IMAGE), to=["float32"] * 2, numSplits=2),
        n("SPLIT_V", n.x(*IMAGE), [2, -1, 1], 2, to=["float32"] * 3, numSplits=3),
    ],
    "pads": lambda n: [
        n("PAD", n.x(*IMAGE), [[0, 0], [1, 2], [0, 1], [0, 3]]),
        n("PADV2", n.x(3, 4), [[1, 0], [2, 1]], 1.5),
        *(n("MIRROR_PAD", n.x(3, 4, 2), [[2, 1], [0, 3], [0, 0]], mode=mode) for mode in (0, 1)),
    ],
    "slices": lambda n: [
        n("SLICE", n.x(*IMAGE), [1, 2, 0, 1], [1, -1, 5, 2]),
        n("SLICE", n.x(5, 6), n.feed(np.int32([1, 2])), [3, 2]),
        n("REVERSE_V2", n.x(*IMAGE), [2]),
        n("REVERSE_SEQUENCE", n.x(4, 3, 2), n.feed(np.int32([3, 1])), seqDim=0, batchDim=2),
    ],
    "strided-slices": lambda n: [
        strided(n, n.x(*IMAGE), [0, -2, 9, 1], [9, 0, 1, 3], [1, -1, -2, 1]),
        strided(n, n.x(*IMAGE), [1, 1, 1], [2, 2, 2], [1, -2, 2], beginMask=3, endMask=6),
        strided(n, n.x(*IMAGE), [-1, 0, 2], [0, 4, 3], [1, 1, 1], shrinkAxisMask=5),
        strided(
            n,
            n.x(*IMAGE),
            [1, 0, 0, 1],
            [2, 0, 0, 3],
            [1] * 4,
            ellipsisMask=2,
            newAxisMask=4,
            shrinkAxisMask=1,
        ),
        strided(n, n.x(5, 6), [1, 2], [2, 3], [1, 1], offset=True),
        strided(n, n.x(5, 6), n.feed(np.int32([3])), n.feed(np.int32([4])), [1], shrinkAxisMask=1),
    ],
    "gathers": lambda n: [
        n("GATHER", n.x(*IMAGE), [3, 0, 3], axis=-1),
        n("GATHER", n.x(*IMAGE), n.feed(np.int64([[1, 5], [0, 2]])), axis=1),
        n("GATHER", n.x(*IMAGE), n.feed(np.int32([[1, 5, 6], [0, 2, 2]])), axis=2, batchDims=1),
        n("GATHER_ND", n.x(*IMAGE), n.feed(np.int32([[1, 5], [0, 2]]))),
        n("EMBEDDING_LOOKUP", n.feed(np.int32([4, 0])), n.w(5, 3), to="float32"),
        n("ONE_HOT", n.x(3, 4, kind="int32"), 5, 2.0, -1.0, to="float32", axis=1),
    ],
    "scatters": lambda n: [
        n("SCATTER_ND", n.feed(np.int32([[1], [3], [1]])), n.x(3, 2), [4, 2], to="float32"),
        n("SPARSE_TO_DENSE", n.feed(np.int32([[0, 1], [2, 0]])), [3, 2], n.x(2), 7.0, to="float32"),
        n("SEGMENT_SUM", n.x(4, 3), [0, 0, 1, 2]),
        n("DYNAMIC_UPDATE_SLICE", n.x(2, 5, 4), n.x(2, 2, 3), n.feed(np.int32([0, 1, 3]))),
        n("MATRIX_DIAG", n.x(2, 3)),
        n("MATRIX_SET_DIAG", n.x(2, 4, 3), n.x(2, 3)),
    ],
    "segments": each(
        "MAX MIN PROD SUM",
        lambda n, op: n(f"UNSORTED_SEGMENT_{op}", n.x(5, 3), n.feed(np.int32([1, 0, -1, 1, 2])), 3),
    ),
    "spectrum": spectrum,
}


@in_each_setting(FLOATS)
def test_operators_match_litert(case: Case, target: str, tmp_path: Path) -> None:
    for actual, expected in run_both(case, target, tmp_path):
        assert_match(actual, expected)
