"""TensorFlow Lite's recurrent layers, control flow and detection, against LiteRT."""

from pathlib import Path

import numpy as np
from flatbuffers import flexbuffers

from matching import assert_match
from tflite_cases import IMAGE, RELU, TANH, Case, in_each_setting, lstm, lstm_weights, run_both
from tflite_files import Net, Ref, make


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


FLOATS: dict[str, Case] = {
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
}


@in_each_setting(FLOATS)
def test_operators_match_litert(case: Case, target: str, tmp_path: Path) -> None:
    for actual, expected in run_both(case, target, tmp_path):
        assert_match(actual, expected)
