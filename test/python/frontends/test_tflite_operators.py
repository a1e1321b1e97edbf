"""Each TensorFlow Lite operator, against LiteRT's reference kernels."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from flatbuffers import flexbuffers

from matching import Variant, assert_match, only_with_full
from tflite_files import OPTIMIZED, XNNPACK, Net, Q, Ref, make, open_litert, run_litert

Case = Callable[[Net], object]

IMAGE = 2, 6, 7, 4
SAME, VALID = {"padding": 0}, {"padding": 1}
ONE, TWO = {"strideH": 1, "strideW": 1}, {"strideH": 2, "strideW": 2}
UNEVEN = {"strideH": 2, "strideW": 3}
RELU, RELU1, RELU6, TANH = ({"fusedActivationFunction": number} for number in (1, 2, 3, 4))
WINDOW = {"filterHeight": 3, "filterWidth": 2}
FLAGS = [{}, {"alignCorners": True}, {"halfPixelCenters": True}]


def each(names: str, case: Callable[[Net, str], object]) -> Case:
    """One file with these operators side by side."""
    return lambda n: [case(n, name) for name in names.split()]


def strided(n: Net, x: Ref, begin: list, end: list, strides: list, **masks: int) -> Ref:
    return n("STRIDED_SLICE", x, begin, end, strides, **masks)


def lstm_weights(n: Net, *, full: bool = False, kind: str | Q = "float32") -> list:
    """For 3 inputs and 4 cells. A full one has peepholes and a projection, but no input gate."""
    outputs = 2 if full else 4

    def gates(*shape: int, kind: str | Q = "float32") -> list:
        return [None if full and gate == 0 else n.w(*shape, kind=kind) for gate in range(4)]

    peepholes = [None, n.w(4), n.w(4)] if full else [None] * 3
    projection = [n.w(2, 4), n.w(2)] if full else [None] * 2
    weights = gates(4, 3, kind=kind) + gates(4, outputs, kind=kind)
    return weights + peepholes + gates(4) + projection


def lstm(n: Net, x: Ref, op: str = "UNIDIRECTIONAL_SEQUENCE_LSTM", **options: object) -> Ref:
    weights = lstm_weights(n, kind=options.pop("kind", "float32"))
    return n(op, x, *weights, n.variable(2, 4), n.variable(2, 4), *[None] * 4, **TANH, **options)


def rnn_inputs(n: Net) -> list:
    return [n.w(4, 3), n.w(4, 4), n.w(4), n.variable(2, 4)]


def branch(n: Net, condition: bool) -> None:
    branches = []
    for op in "ADD", "MUL":
        inner = Net(parent=n)
        branches.append(inner.returns(inner(op, inner.x(*IMAGE), inner.x(4), shape=IMAGE)))
    options = {"thenSubgraphIndex": branches[0], "elseSubgraphIndex": branches[1]}
    n("IF", n.feed([condition]), n.x(*IMAGE), n.w(4), to="float32", shape=IMAGE, **options)


def loop(n: Net) -> None:
    test, body = Net(parent=n), Net(parent=n)
    count, _, _ = test.x(kind="int32"), test.x(2, 3), test.x(3, 3)
    test("LESS", count, 5, to="bool")
    count, x, weight = body.x(kind="int32"), body.x(2, 3), body.x(3, 3)
    y = body("TANH", body("FULLY_CONNECTED", x, weight, None), shape=(2, 3))
    body.returns(body("ADD", count, 1), y, weight)
    options = {"condSubgraphIndex": test.number, "bodySubgraphIndex": body.number}
    initial = n.feed(np.int32(2)), n.x(2, 3), n.w(3, 3)
    n("WHILE", *initial, to=["int32", "float32", "float32"], **options)


def tensor_list(n: Net) -> None:
    """The converter has a loop fill a list by joining the rows before and after the new one."""
    test, body = Net(parent=n), Net(parent=n)
    step, _, _ = test.x(kind="int32"), test.x(4, 2, 3), test.x(4, 2, 3)
    test("LESS", step, 4, to="bool")
    step, rows, x = body.x(kind="int32"), body.x(4, 2, 3), body.x(4, 2, 3)
    after = body("ADD", step, 1)

    def listed(first: Ref, rest: int) -> Ref:
        return body("CONCATENATION", body("RESHAPE", first, [1]), [rest, rest])

    row = body("EXPAND_DIMS", body("TANH", body("GATHER", x, step)), 0)
    head = body("SLICE", rows, [0, 0, 0], listed(step, -1))
    tail = body("SLICE", rows, listed(after, 0), [-1, -1, -1])
    body.returns(after, body("CONCATENATION", head, row, tail, shape=(4, 2, 3)), x)
    options = {"condSubgraphIndex": test.number, "bodySubgraphIndex": body.number}
    initial = 0, np.zeros((4, 2, 3), np.float32), n.x(4, 2, 3)
    n("WHILE", *initial, to=["int32", "float32", "float32"], **options)


def integer_lstm(n: Net) -> None:
    x, hidden, cell = Q("int8", 0.01, 3), Q("int8", 1 / 128, -2), Q("int16", 2**-12)
    weights = [n.w(4, size, kind=Q("int8", 0.008)) for size in [3] * 4 + [4] * 4]
    biases = [n.w(4, kind=Q("int32", 0.01 * 0.008)) for _ in range(4)]
    states = [n.tensor(kind, (2, 4), isVariable=True) for kind in (hidden, cell)]
    inputs = n.x(2, 3, 3, kind=x), *weights, *[None] * 3, *biases, None, None, *states, *[None] * 4
    n("UNIDIRECTIONAL_SEQUENCE_LSTM", *inputs, to=hidden, **TANH)
    n.graph.operators[-1].intermediates = [n.tensor(hidden).index for _ in range(5)]


def composite(n: Net) -> None:
    inner = Net(parent=n)
    inner("EXP", inner.x(2, 3))
    options = {"name": "exp", "decompositionSubgraphIndex": 1, "compositeAttributes": [0]}
    n("STABLEHLO_COMPOSITE", n.x(2, 3), **options)


def variables(n: Net) -> None:
    start = Net(parent=n)
    handle = start("VAR_HANDLE", to="resource", sharedName="total", container="")
    start("ASSIGN_VARIABLE", handle, start.w(2, 3), to=[])
    n("CALL_ONCE", to=[], initSubgraphIndex=start.number)
    handle = n("VAR_HANDLE", to="resource", sharedName="total", container="")
    total = n("ADD", n("READ_VARIABLE", handle, to="float32", shape=(2, 3)), n.x(2, 3))
    n("ASSIGN_VARIABLE", handle, total, to=[])
    n.returns(total)


def sparse(n: Net) -> None:
    """A [4, 6] matrix in blocks of [2, 3], of which the first row has one and the second two."""
    vectors = {"arraySegments": [0, 1, 3], "arrayIndices": [1, 0, 1]}
    compressed = {name: make("Int32Vector", values=values) for name, values in vectors.items()}
    levels = [make("DimensionMetadata", denseSize=size) for size in (2, 2, 2, 3)]
    levels[1] = make(
        "DimensionMetadata", format=1, arraySegmentsType=1, arrayIndicesType=1, **compressed
    )
    sparsity = make(
        "SparsityParameters", traversalOrder=[0, 1, 2, 3], blockMap=[0, 1], dimMetadata=levels
    )
    weight = n.constant(n.draw((18,), "float16"), shape=(4, 6), sparsity=sparsity)
    weight = n("DEQUANTIZE", n("DENSIFY", weight), to="float32")
    n("FULLY_CONNECTED", n.x(2, 6), weight, None)


def boxes(n: Net, count: int) -> Ref:
    corners = n.random.uniform(0, 1, (count, 2))
    return n.feed(np.hstack([corners, corners + 0.8]).astype(np.float32))


def detect(n: Net, per_class: bool) -> None:
    options = {"max_detections": 5, "max_classes_per_detection": 1, "num_classes": 3}
    options |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.4, "use_regular_nms": per_class}
    options |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    anchors = n.random.uniform(0.2, 0.8, (30, 4)).astype(np.float32)
    inputs = n.x(1, 30, 4), n.x(1, 30, 4), anchors
    n(
        "TFLite_Detection_PostProcess",
        *inputs,
        to=["float32"] * 4,
        custom=flexbuffers.Dumps(options),
    )


def spectrum(n: Net) -> None:
    n(
        "COMPLEX_ABS",
        n("RESHAPE", n("RFFT2D", n.x(3, 1, 6), [1, 8], to="complex64"), [3, 5]),
        to="float32",
    )
    both = n("RFFT2D", n.x(2, 4, 8), [4, 8], to="complex64")
    n("REAL", both, to="float32")
    n("IMAG", both, to="float32")


def nibbles(n: Net, shape: tuple[int, ...], scale: object) -> Ref:
    pairs = n.draw((np.prod(shape) // 2,), Q("uint8", 1))
    return n.constant(pairs, Q("int4", scale), shape)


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
    "local-response": local_response,
    "mediapipe-transposed": mediapipe_transposed,
    "mediapipe-unpooling": mediapipe_unpooling,
    "lstm": lambda n: lstm(n, n.x(2, 9, 3), cellClip=0.8),
    "lstm-step": lambda n: lstm(n, n.x(2, 3), "LSTM"),
    "lstm-full": lambda n: n(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        *(n.x(3, 2, 3), *lstm_weights(n, full=True), n.variable(2, 2), n.variable(2, 4)),
        *(None, n.w(4), n.w(4), n.w(4)),
        **TANH,
        timeMajor=True,
        projClip=0.5,
    ),
    "lstm-both-ways": lambda n: n(
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        *(n.x(2, 2, 3), *lstm_weights(n), *lstm_weights(n)),
        *(*(n.variable(2, 4) for _ in range(4)), *[None] * 9),
        **TANH,
        mergeOutputs=True,
    ),
    "rnns": lambda n: [
        n("RNN", n.x(2, 3), *rnn_inputs(n), **RELU),
        n("UNIDIRECTIONAL_SEQUENCE_RNN", n.x(2, 3, 3), *rnn_inputs(n), **TANH),
        n(
            "BIDIRECTIONAL_SEQUENCE_RNN",
            n.x(2, 3, 3),
            *rnn_inputs(n),
            *rnn_inputs(n),
            *[None] * 3,
            to=["float32"] * 2,
            **TANH,
        ),
    ],
    "then": lambda n: branch(n, True),
    "else": lambda n: branch(n, False),
    "while": loop,
    "tensor-list": tensor_list,
    "svdf": lambda n: n(
        "SVDF", n.x(2, 3), n.w(4, 3), n.w(4, 5), n.w(2), n.variable(2, 20), rank=2, **RELU
    ),
    "composite": composite,
    "variables": variables,
    "sparse-fp16": sparse,
    "suppression": lambda n: [
        n("NON_MAX_SUPPRESSION_V4", boxes(n, 9), n.x(9), 8, 0.3, 0.0, to=["int32", "int32"]),
        n(
            "NON_MAX_SUPPRESSION_V5",
            boxes(n, 20),
            n.x(20),
            4,
            0.5,
            -1.0,
            0.0,
            to=["int32", "float32", "int32"],
        ),
    ],
    "detection": lambda n: detect(n, False),
    "detection-per-class": lambda n: detect(n, True),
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


def in_each_setting(cases: dict[str, Case]) -> pytest.MarkDecorator:
    """By default on the CPU with shuffled inputs. With --full, also on Vulkan with plain ones."""
    settings = [
        pytest.param(case, target, id=f"{name}-{target}", marks=only_with_full(target != "llvm"))
        for name, case in cases.items()
        for target in ("llvm", "native")
    ]
    return pytest.mark.parametrize(("case", "target"), settings)


def run_both(case: Case, target: str, folder: Path) -> list[tuple[dict, dict]]:
    """Runs twice, because variables last from run to run."""
    net = Net(shuffled=target == "llvm")
    case(net)
    path = net.save(folder / "case.tflite")
    litert, model = open_litert(path, net.kernels), Variant(target).load(path)
    return [(model.run(net.feeds), run_litert(litert, net.feeds)) for _ in range(2)]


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
