"""A run fails, and names the node, if its data is out of range. It then changes no state."""

import numpy as np
import pytest

import pumice
from graphs import Constant, Graph, exactly, integers, normal, parse, weight
from matching import Variant, assert_match, count_dispatches

ON_GPU_AND_CPU = pytest.mark.parametrize("variant", [Variant(), Variant("llvm")], ids=str)


def indices(values, dtype=np.int64):
    return exactly(values, dtype)


# Each has a node 'n', valid values for its input i, and values that are not.
OUT_OF_RANGE = {
    "gather": (
        Graph("[n] y = Gather(x, i)", x=normal(5, 3), i=indices([4, -5, 0])),
        [[5, 0, 0], [0, -6, 0], [0, 0, 2**32]],
    ),
    "gather-one-int32": (
        Graph("[n] y = Gather<axis=1>(x, i)", x=normal(5, 3), i=indices(2, np.int32)),
        [3, -4],
    ),
    "gather-elements": (
        Graph("[n] y = GatherElements<axis=1>(x, i)", x=normal(2, 3), i=indices([[2], [-3]])),
        [[[0], [3]]],
    ),
    "gather-nd": (
        Graph("[n] y = GatherND(x, i)", x=normal(2, 3, 4), i=indices([[1, 2, 3]])),
        [[[2, 0, 0]], [[0, 3, 0]], [[0, 0, -5]]],
    ),
    "scatter-elements": (
        Graph("[n] y = ScatterElements(x, i, u)", x=normal(4), i=indices([3, -4]), u=normal(2)),
        [[0, 4]],
    ),
    "scatter-nd": (
        Graph("[n] y = ScatterND(x, i, u)", x=normal(2, 3), i=indices([[1, -3]]), u=normal(1)),
        [[[0, 3]], [[-3, 1]], [[2**32, 0]]],
    ),
    "attention-cache": (
        Graph(
            """[n] y, keys, values = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1>
                (q, q, q, past, past, i, total)""",
            q=normal(2, 1, 8),
            past=normal(2, 1, 4, 8),
            i=indices([3, 3], np.int32),
            total=Constant(indices(4, np.int32)),
        ),
        [[3, 4]],
    ),
    "reversed-length": (
        Graph("[n] y = ReverseSequence(x, i)", x=normal(3, 2), i=indices([3, 1])),
        [[4, 1], [1, -1]],
    ),
    "recurrent-length": (
        Graph(
            '[n] y = RNN<hidden_size=2>(x, w, r, "", i)',
            x=normal(3, 1, 2),
            w=weight(1, 2, 2),
            r=weight(1, 2, 2),
            i=indices([3], np.int32),
        ),
        [[4]],
    ),
    "label": (
        Graph(
            "[n] y = SoftmaxCrossEntropyLoss<ignore_index=-100>(x, i)",
            x=normal(2, 3),
            i=indices([2, -100]),
        ),
        [[3, 0], [0, -1]],
    ),
    "region": (
        Graph(
            "[n] y = RoiAlign<sampling_ratio=1>(x, boxes, i)",
            x=normal(2, 1, 4, 4),
            boxes=exactly([[0, 0, 3, 3]]),
            i=indices([1]),
        ),
        [[2]],
    ),
}


@ON_GPU_AND_CPU
@pytest.mark.parametrize("name", OUT_OF_RANGE)
def test_data_out_of_range_fails_only_its_own_run(name, variant):
    graph, mistakes = OUT_OF_RANGE[name]
    model = variant.load(graph.model)
    for mistake in mistakes:
        with pytest.raises(pumice.BadInputError, match=r"^node 'n': "):
            model.run(graph.feeds | {"i": np.array(mistake, graph.feeds["i"].dtype)})
        assert_match(model.run(graph.feeds), graph.expected)


def test_a_cache_of_fixed_length_does_not_overflow():
    source = parse(
        """main(float[1, 4, 1] past, float[1, 2, 1] rows, int64[1] at) =>
            (float[1, 4, 1] y, float[1, 4, 1] present)
        { [write] present = TensorScatter(past, rows, at)  y = Neg(present) }""",
        opset=24,
    )
    model = Variant().load(source, state="auto")

    def write(value, at):
        feeds = {"rows": np.full((1, 2, 1), value, np.float32), "at": np.array([at])}
        return model.run(feeds)["y"].ravel().tolist()

    assert write(1, at=2) == [0, 0, -1, -1]
    for at in 3, -1:
        with pytest.raises(pumice.BadInputError, match="node 'write': the update does not fit"):
            write(2, at)
    assert write(3, at=0) == [-3, -3, -1, -1]


def test_a_constant_index_out_of_range_is_refused():
    model = parse("main(float[5] x) => (float[2] y) <int64[2] i = {1, 5}> { y = Gather(x, i) }")
    with pytest.raises(pumice.BadInputError, match="out of range for an axis of 5 elements"):
        pumice.compile(model)


def test_many_constant_indices_into_an_open_size_are_checked_by_the_host():
    source = parse(f"""main(float[a] x, float[b] z) => (float[60] y)
        <int64[60] i = {{{", ".join(map(str, range(-30, 30)))}}}>
        {{ both = Concat<axis=0>(x, z)  y = Gather(both, i) }}""")
    module = pumice.compile(source, shapes={name: pumice.Dim(name, max=40) for name in "ab"})
    assert count_dispatches(module) == 1
    model, x = pumice.device("vulkan").load(module), np.arange(30, dtype=np.float32)
    assert model.run({"x": x[:9], "z": x[9:]})["y"].tolist() == [*x, *x]
    with pytest.raises(pumice.BadInputError, match="out of range"):
        model.run({"x": x[:9], "z": x[10:]})


def test_a_constant_index_fails_only_the_runs_that_take_its_branch():
    model = Variant().load(
        parse("""main(bool c, float[2] x) => (float y) <int64 near = {1}, int64 far = {2}> {
            y = If(c) <then_branch = t () => (float a) { a = Gather(x, near) },
                       else_branch = e () => (float b) { b = Gather(x, far) }> }""")
    )
    assert model.run({"c": np.array(True), "x": np.float32([3, 4])})["y"] == 4
    with pytest.raises(pumice.BadInputError, match="out of range"):
        model.run({"c": np.array(False), "x": np.float32([3, 4])})


@ON_GPU_AND_CPU
def test_open_sizes_are_those_of_the_run(variant):
    """The first run leaves indices behind that the second, with fewer of them, must not see."""
    source = parse("main(float[n] x, int64[m] i) => (float[m] y) { y = Gather(x, i) }")
    model = variant.load(source, shapes={name: pumice.Dim(name, max=9) for name in "nm"})
    x = np.arange(9, dtype=np.float32)
    assert model.run({"x": x, "i": np.full(9, 8)})["y"].tolist() == [8] * 9
    assert model.run({"x": x[:3], "i": np.array([-3])})["y"].tolist() == [0]
    with pytest.raises(pumice.BadInputError, match="out of range"):
        model.run({"x": x[:3], "i": np.array([3])})


@pytest.mark.parametrize(
    ("positions", "is_checked"),
    [
        ("j = Clip(i, zero, last)", False),
        ("j = Clip(i, zero, size)", True),
        ("b = Cast<to=9>(i)  c = Cast<to=7>(b)  j = Mul(c, last)", False),
        ("b = Cast<to=9>(i)  c = Cast<to=7>(b)  j = Mul(c, size)", True),
        ("a = Clip(i, zero, last)  j = Sub(a, last)", False),
        # The absolute value of the lowest integer is negative.
        ("a = Abs(i)  j = Min(a, last)", True),
    ],
)
def test_ranges_prove_a_check_unnecessary(positions, is_checked):
    graph = Graph(
        f"{positions}  y = Gather(x, j)",
        x=normal(7, 4),
        i=integers(6, low=0, high=1),
        zero=0,
        last=6,
        size=7,
    )
    assert (count_dispatches(pumice.compile(graph.model)) > 1) == is_checked


STATEFUL = """
    main(int64[seq] i, float[past, 2] past_rows, float[2] past_sum) =>
        (float[all, 2] y, float[2] z, float[all, 2] present_rows, float[2] present_sum)
    <float[3, 2] table = {1, 1, 2, 2, 3, 3}, int64[1] first = {0}> {
        [lookup] rows = Gather(table, i)
        present_rows = Concat<axis=0>(past_rows, rows)
        sum = ReduceSum<keepdims=0>(rows, first)
        present_sum = Add(past_sum, sum)
        y = Neg(present_rows)
        z = Neg(present_sum)
    }"""


@pytest.fixture(scope="module")
def stateful():
    shapes = {"seq": pumice.Dim("seq", max=2), "past": pumice.Dim("past", max=3)}
    return pumice.compile(parse(STATEFUL), shapes=shapes, state="auto")


def fail_by_running(model, feeds):
    model.run(feeds)


def fail_by_waiting(model, feeds):
    model.submit(feeds).wait()


def fail_in_the_next_call(model, feeds):
    model.submit(feeds)
    model.run({"i": np.array([0])})


@pytest.mark.parametrize("fail", [fail_by_running, fail_by_waiting, fail_in_the_next_call])
def test_a_failed_run_leaves_the_state_as_it_was(device, stateful, fail):
    model = device.load(stateful)
    model.submit({"i": np.array([1])})
    with pytest.raises(pumice.BadInputError, match="node 'lookup': an index is out of range"):
        fail(model, {"i": np.array([0, 3])})
    # These two fill the cache, so they would not fit if the failed run had counted.
    outputs = model.run({"i": np.array([2, 0])})
    assert outputs["y"][:, 0].tolist() == [-2, -3, -1]
    assert outputs["z"].tolist() == [-6, -6]


def test_a_measurement_of_bad_data_does_not_fail_the_next_run(device):
    graph, mistakes = OUT_OF_RANGE["gather"]
    model = device.load(pumice.compile(graph.model))
    model.benchmark(graph.feeds | {"i": np.array(mistakes[0])})
    assert_match(model.run(graph.feeds), graph.expected)
