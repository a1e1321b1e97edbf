"""Branches, loops and sequences."""

import numpy as np
import onnx
import pytest

import oracle
import pumice
from graphs import parse
from matching import Variant, assert_match, count_dispatches, in_every_variant


def floats(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).normal(0, 1, shape).astype(np.float32)


BRANCH = """
main(float[4, 5] x, float limit) => (float[?, 5] y, bool[4, 5] signs) <int64[1] first = {0}> {
    largest = ReduceMax<keepdims=0>(x)
    is_small = Less(largest, limit)
    picked, signs = If(is_small) <
        then_branch = yes() => (float[?, 5] twice, bool[4, 5] below) {
            twice = Concat<axis=0>(x, x)
            below = Less(x, limit)
        },
        else_branch = no() => (float[?, 5] mean, bool[4, 5] above) {
            mean = ReduceMean(x, first)
            above = Greater(x, limit)
        }>
    y = Softmax<axis=0>(picked)
}"""

WHILE = """
main(float[3, 5] x, float limit) => (float[3, 5] y, float[?, 1, 1] sums, int64[?] steps)
<int64 most = {20}, float rate = {1.5}, bool yes = {1}> {
    y, sums, steps = Loop(most, yes, x) <
        body = grow(int64 i, bool going, float[3, 5] was)
            => (bool goes_on, float[3, 5] now, float[1, 1] sum, int64 step) {
            now = Mul(was, rate)
            size = Abs(now)
            sum = ReduceSum(size)
            total = Squeeze(sum)
            goes_on = Less(total, limit)
            step = Identity(i)
        }>
}"""

NESTED = """
main(float[6] x, int64 count) => (float[6] y) <int64 two = {2}> {
    y = Loop(count, "", x) <
        body = pass(int64 i, bool going, float[6] was) => (bool same, float[6] now) {
            same = Identity(going)
            half = Div(i, two)
            whole = Mul(half, two)
            is_even = Equal(whole, i)
            now = If(is_even) <
                then_branch = even() => (float[6] sum) { sum = Add(was, x) },
                else_branch = odd() => (float[6] squashed) { squashed = Tanh(was) }>
        }>
}"""

SCAN = """
main(float[2, 4] state, float[2, length, 4] x, float[4, 4] w)
    => (float[2, 4] last, float[2, 4, length] y) {
    last, y = Scan(state, x) <
        num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
        scan_output_axes = [-1], scan_output_directions = [1],
        body = cell(float[2, 4] was, float[2, 4] row) => (float[2, 4] now, float[2, 4] shown) {
            mixed = MatMul(row, w)
            sum = Add(was, mixed)
            now = Tanh(sum)
            shown = Neg(now)
        }>
}"""

SEQUENCE = """
main(float[3, 10] x) => (float[?, ?, ?] y, int64 length) <int64 four = {4}, int64 many = {12}> {
    parts = SplitToSequence<axis=1>(x, four)
    whole_parts = SequenceErase(parts)
    grown = Loop(many, "", whole_parts) <
        body = pass(int64 i, bool going, seq(float[3, 4]) was)
            => (bool same, seq(float[3, 4]) now) {
            same = Identity(going)
            old = SequenceAt(was, i)
            new = Sigmoid(old)
            now = SequenceInsert(was, new)
        }>
    y = ConcatFromSequence<axis=1, new_axis=1>(grown)
    length = SequenceLength(grown)
}"""


def check(text, variant, runs, **options):
    model = parse(text)
    loaded = variant.load(model, **options)
    for feeds in runs:
        assert_match(loaded.run(feeds), oracle.reference(model, feeds), variant.precision)


@in_every_variant
def test_each_arm_gives_its_own_shape(variant: Variant) -> None:
    limits = [np.array(limit, np.float32) for limit in (9, 0, 9)]
    check(BRANCH, variant, [{"x": floats(4, 5), "limit": limit} for limit in limits])


@in_every_variant
def test_a_loop_stops_when_its_body_says(variant: Variant) -> None:
    limits = [np.array(limit, np.float32) for limit in (100, 1e9, 0, 30)]
    check(WHILE, variant, [{"x": floats(3, 5), "limit": limit} for limit in limits])


@in_every_variant
def test_a_branch_in_a_loop(variant: Variant) -> None:
    check(NESTED, variant, [{"x": floats(6), "count": np.array(count)} for count in (5, 0, 2)])


@in_every_variant
@pytest.mark.parametrize("length", [3, 20, pumice.Dim("length", max=20)], ids=str)
def test_scan(length, variant: Variant) -> None:
    lengths = [length] if isinstance(length, int) else [7, 20, 1]
    runs = [{"state": floats(2, 4), "x": floats(2, n, 4), "w": floats(4, 4)} for n in lengths]
    check(SCAN, variant, runs, shapes={"length": length})


def test_a_long_loop_is_not_unrolled() -> None:
    short, long = (pumice.compile(parse(SCAN), shapes={"length": n}) for n in (20, 2000))
    assert count_dispatches(short) == count_dispatches(long)


@in_every_variant
def test_sequences(variant: Variant) -> None:
    check(SEQUENCE, variant, [{"x": floats(3, 10)}])


def test_a_known_condition_leaves_only_its_arm() -> None:
    model = parse("""
        main(float[4] x) => (float[4] y) <bool yes = {1}> {
            y = If(yes) <then_branch = a() => (float[4] r) { r = Relu(x) },
                         else_branch = b() => (float[4] u) { u = custom.Unknown(x) }>
        }""")
    assert count_dispatches(pumice.compile(model)) == 1


def test_what_a_subgraph_lacks_is_named() -> None:
    with pytest.raises(pumice.UnsupportedError, match=r"custom\.Unknown"):
        pumice.compile(parse(NESTED.replace("Tanh", "custom.Unknown")))


def test_stacking_needs_a_limit() -> None:
    model = parse(WHILE)
    model.graph.node[0].input[0] = ""
    with pytest.raises(pumice.UnsupportedError, match="no limit on the number of passes"):
        pumice.compile(model)


def test_a_carried_tensor_must_keep_its_shape() -> None:
    text = NESTED.replace("squashed = Tanh(was)", "squashed = Concat<axis=0>(was, x)")
    model = parse(text.replace("float[6] squashed", "float[?] squashed"))
    onnx.checker.check_model(model)
    with pytest.raises(pumice.UnsupportedError, match="whose shape changes"):
        pumice.compile(model)
