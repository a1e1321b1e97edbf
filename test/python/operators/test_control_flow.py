"""Branches, loops and sequences."""

import numpy as np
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


COUNTED = """
main(float[3] x, uint8[5] bytes, int64 count)
    => (float[3] a, float[3] b, float[?, 3] rows, int64[?] steps, uint8[?, 5] tables)
<float half = {0.5}> {
    a, b, rows, steps, tables = Loop(count, "", x, x) <
        body = turn(int64 i, bool going, float[3] p, float[3] q)
            => (bool same, float[3] r, float[3] s, float[3] row, int64 step, uint8[5] table) {
            same = Identity(going)
            real = Cast<to=1>(i)
            wave = Sin(real)
            r = Add(q, wave)
            s = Mul(p, half)
            row = Sub(r, s)
            step = Identity(i)
            low = Cast<to=2>(i)
            table = BitwiseXor(bytes, low)
        }>
}"""


@pytest.mark.parametrize("variant", [Variant(), Variant("native", "fp16", "texture")], ids=str)
def test_a_counted_loop_runs_any_number_of_iterations(variant: Variant) -> None:
    """The runtime adds the count up from windows of 64, 32 and so on."""
    feeds = {"x": floats(3), "bytes": np.arange(5, dtype=np.uint8)}
    runs = [feeds | {"count": np.array(count)} for count in (1, 2, 63, 64, 199, 199, 5)]
    check(COUNTED, variant, runs, max_sizes=200)


def test_a_counted_loop_fails_past_its_bound() -> None:
    loaded = Variant().load(parse(COUNTED), max_sizes=70)
    feeds = {"x": floats(3), "bytes": np.arange(5, dtype=np.uint8)}
    with pytest.raises(pumice.BadInputError, match=r"iterations would be 71, .* allows only 70"):
        loaded.run(feeds | {"count": np.array(90)})
    feeds["count"] = np.array(70)
    assert_match(loaded.run(feeds), oracle.reference(parse(COUNTED), feeds))


ENDLESS = WHILE.replace("Loop(most,", 'Loop("",')


def until(limit: float) -> oracle.Arrays:
    return {"x": floats(3, 5), "limit": np.array(limit, np.float32)}


def test_only_the_stacks_that_are_read_need_a_bound() -> None:
    check(ENDLESS.replace(", float[?, 1, 1] sums, int64[?] steps", ""), Variant(), [until(100)])
    check(WHILE.replace(", float[?, 1, 1] sums", ""), Variant(), [until(100)])


def test_a_scan_may_stack_what_nothing_reads() -> None:
    text = """
    main(float[9, 4] x) => (float[9, 4] c) {
        a, b, c = Scan(x) <num_scan_inputs = 1, body = each(float[4] row)
            => (float[4] p, float[4] q, float[4] r) { p = Sin(row)  q = Cos(row)  r = Neg(row) }>
    }"""
    check(text, Variant(), [{"x": floats(9, 4)}])


def test_stacking_needs_a_bound() -> None:
    with pytest.raises(pumice.UnsupportedError, match=r"(?s)stacked iterations.*max_sizes"):
        pumice.compile(parse(ENDLESS))


@pytest.mark.parametrize("text", [ENDLESS, WHILE.replace("{20}", f"{{{2**63 - 1}}}")])
def test_a_while_loop_stacks_up_to_its_bound_and_is_never_cut_short(text: str) -> None:
    model = parse(text)
    expected = oracle.reference(model, until(100))
    loaded = Variant().load(model, max_sizes=len(expected["steps"]))
    with pytest.raises(pumice.BadInputError, match="max_sizes= allows only"):
        loaded.run(until(150))
    for feeds in (until(100), until(0)):
        assert_match(loaded.run(feeds), oracle.reference(model, feeds))


def test_only_a_bound_for_the_node_lowers_its_trip_count() -> None:
    check(WHILE, Variant(), [until(1e9)], max_sizes=3)
    model = parse(WHILE)
    model.graph.node[0].name = "grow"
    with pytest.raises(pumice.BadInputError, match=r"'grow'.* allows only 3"):
        Variant().load(model, max_sizes={"grow": 3}).run(until(1e9))


def growing(body: str, count: str = "most") -> str:
    """A loop whose body makes `now` from `was`, and which ends at a width or after `count`."""
    return f"""
    main(float[2, n] x, float[2, 1] column, int64 width) => (float[2, ?] y, float[2, ?] z)
    <int64 most = {{12}}, bool yes = {{1}}, int64[1] one = {{1}}, int64[1] far = {{99999}},
     int64[1] window = {{-4}}> {{
        y, z = Loop({count}, yes, x, x) <
            body = turn(int64 i, bool going, float[2, ?] was, float[2, ?] other)
                => (bool goes_on, float[2, ?] now, float[2, ?] follower) {{
                sum = ReduceSum(was, one)
                shifted = Add(sum, column)
                new = Sin(shifted)
                {body}
                follower = Neg(now)
                size = Size(now)
                goes_on = Less(size, width)
            }}>
    }}"""


APPENDS = "now = Concat<axis=1>(was, new)"
DOUBLES = "turned = Mul(was, new)  now = Concat<axis=1>(was, turned)"


def widths(start: int, *ends: int) -> list[oracle.Arrays]:
    return [{"x": floats(2, start), "column": floats(2, 1), "width": np.array(n)} for n in ends]


@in_every_variant
def test_the_trip_count_bounds_a_tensor_that_grows(variant: Variant) -> None:
    runs = widths(3, 1000, 0, 14) + widths(1, 1000)
    check(growing(APPENDS), variant, runs, shapes={"n": pumice.Dim("n", max=3)})


@pytest.mark.parametrize(
    ("body", "start"),
    [
        pytest.param(APPENDS, 0, id="from-nothing"),
        pytest.param("now = Slice(was, one, far, one)", 15, id="shrinks"),
        pytest.param("now = Identity(new)", 3, id="replaced"),
        pytest.param(
            "long = Concat<axis=1>(was, new)  now = Slice(long, window, far, one)", 2, id="slides"
        ),
    ],
)
def test_other_changes_of_a_carried_tensor_need_no_bound_either(body: str, start: int) -> None:
    check(growing(body), Variant(), widths(start, 1000, 6), shapes={"n": start})


@pytest.mark.parametrize("text", [growing(APPENDS, '""'), growing(DOUBLES)], ids=["while", "twice"])
def test_the_user_bounds_any_other_growth(text: str) -> None:
    with pytest.raises(pumice.UnsupportedError, match=r"(?s)carried tensor.*max_sizes"):
        pumice.compile(parse(text), shapes={"n": 3})
    loaded = Variant().load(parse(text), shapes={"n": 3}, max_sizes=24)
    fits, too_wide = widths(3, 48, 49)
    with pytest.raises(pumice.BadInputError, match=r"carried tensor .* allows only 24"):
        loaded.run(too_wide)
    assert_match(loaded.run(fits), oracle.reference(parse(text), fits))


def test_a_carried_tensor_must_keep_its_rank() -> None:
    text = growing("now = Unsqueeze(was, one)").replace("float[2, ?]", "float[]")
    with pytest.raises(pumice.UnsupportedError, match="whose rank or type changes"):
        pumice.compile(parse(text), shapes={"n": 3})


RATES = """
main(float[1, n] x, float[6, 2] wide, float[3, 2] narrow, bool is_wide, bool twice)
    => (float[1, 2] y) {
    y = If(is_wide) <
        then_branch = yes() => (float[1, 2] a) {
            a = If(twice) <
                then_branch = two() => (float[1, 2] c) { s = Add(x, x)  c = MatMul(s, wide) },
                else_branch = one() => (float[1, 2] d) { d = MatMul(x, wide) }>
        },
        else_branch = no() => (float[1, 2] b) { b = MatMul(x, narrow) }>
}"""


@pytest.mark.parametrize("length", [6, 3])
def test_an_arm_that_does_not_fit_fails_only_if_it_is_taken(length: int) -> None:
    model = parse(RATES)
    loaded = Variant().load(model, shapes={"n": length})
    feeds = {"x": floats(1, length), "wide": floats(6, 2), "narrow": floats(3, 2)}
    feeds |= {"is_wide": np.array(length == 6), "twice": np.array(True)}
    with pytest.raises(pumice.BadInputError, match=r"does not fit.*MatMul: the matrices"):
        loaded.run(feeds | {"is_wide": np.array(length != 6)})
    assert_match(loaded.run(feeds), oracle.reference(model, feeds))


def test_a_branch_of_which_no_arm_fits_is_refused() -> None:
    with pytest.raises(pumice.BadInputError, match="MatMul: the matrices"):
        pumice.compile(parse(RATES), shapes={"n": 4})
