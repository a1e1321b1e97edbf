"""Sizes that depend on data: their bounds, their checks, and what the host has to read back."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest

import oracle
import pumice
from graphs import Constant, Graph, booleans, exactly, normal, weight
from matching import COVERING, Variant, assert_match
from pumice._cli.parsing import parse_max_sizes

CPU = Variant("llvm")


def ints(values: Any) -> Any:
    return exactly(values, np.int64)


def open_model(graph: Graph, **axes: list[int | str]) -> onnx.ModelProto:
    """The graph without the outputs' shapes, and with these shapes for some inputs."""
    model = graph.model
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    for port in model.graph.input:
        for dim, size in zip(
            port.type.tensor_type.shape.dim, axes.get(port.name, ()), strict=False
        ):
            if isinstance(size, str):
                dim.dim_param = size
    return model


def imported(graph: Graph | onnx.ModelProto, folder: Path, **options: Any) -> str:
    model = open_model(graph) if isinstance(graph, Graph) else graph
    CPU.compile(model, _dump_ir=folder, **options)
    return next(folder.glob("*-import-onnx.mlir")).read_text()


def with_values(nodes: str, runs: list[Any], dtype: Any = np.int64, **rest: Any) -> list[Graph]:
    """The graph for each value of its input `n`."""
    return [Graph(nodes, n=exactly(run, dtype), **rest) for run in runs]


def resize(attributes: str, scales: list[list[float]], opset: int = 20) -> list[Graph]:
    inputs = "x, s" if opset < 11 else 'x, "", s'
    nodes = f"s = Concat<axis=0>(lead, n)  y = Resize<{attributes}>({inputs})"
    return with_values(nodes, scales, np.float32, opset=opset, x=normal(1, 2, 7, 9), lead=[1.0, 1])


RANGE = "a, b, c = Split<num_outputs=3>(n) p = Squeeze(a) q = Squeeze(b) r = Squeeze(c) "
RANGE += "y = Range(p, q, r)"
SCALES = [[1.7, 2.0], [0.6, 0.35], [1.0, 3.1], [0.2, 1.0]]

# Each list grows and shrinks, so that what a larger run leaves behind would show.
OPERATORS = {
    "range": with_values("y = Range(zero, n, one)", [5, 32, -3, 0, 1], zero=0, one=1),
    "range-back": with_values("y = Range(n, one, back)", [9, 0, 64], one=1, back=-2),
    "range-any": with_values(RANGE, [[2, 20, 3], [9, -4, -2], [2**40, 2**40 + 3, 1], [5, 5, 1]]),
    "range-real": with_values(
        RANGE, [[0, 1, 0.1], [0, 0.3, 0.1], [2.5, -1, -0.75], [1, 0, 1]], np.float32
    ),
    "constant": with_values(
        "y = ConstantOfShape<value=float[1] {2}>(n)", [[3, 32], [0, 2], [5, 1]]
    ),
    "expand": with_values("y = Expand(x, n)", [[2, 3, 7], [4, 1, 1], [0, 3, 2]], x=normal(3, 1)),
    "tile": with_values("y = Tile(x, n)", [[3, 2], [16, 10], [1, 1], [0, 4]], x=normal(2, 3)),
    "pad": with_values("y = Pad(x, n)", [[1, 2, 3, 4], [0, -1, -2, 9], [0] * 4], x=normal(4, 5)),
    "pad-reflect": with_values(
        'p = Concat<axis=0>(n, rest)  y = Pad<mode="reflect">(x, p)',
        [[1, 4], [3, 0]],
        x=normal(4, 5),
        rest=[2, 1],
    ),
    "reshape": with_values(
        "y = Reshape(x, n)", [[2, 3, 4], [-1, 2, 2], [0, -1, 1], [1, 24, 1]], x=normal(4, 6)
    ),
    "reshape-one": with_values(
        "s = Concat<axis=0>(n, two)  y = Reshape(x, s)", [[12], [-1]], x=normal(4, 6), two=[2]
    ),
    "reshape-rest": with_values(
        "s = Concat<axis=0>(n, rest)  y = Reshape(x, s)",
        [[12], [0], [3]],
        x=normal(4, 6),
        rest=[-1],
    ),
    "resize-sizes": with_values(
        's = Concat<axis=0>(lead, n)  y = Resize<mode="linear">(x, "", "", s)',
        [[13, 20], [32, 32], [3, 1]],
        x=normal(1, 2, 7, 9),
        lead=[1, 2],
    ),
    "resize-all-sizes": with_values(
        'r = Resize(x, "", "", n)  y = Conv(r, w)',
        [[2, 40, 13, 20], [2, 40, 3, 1]],
        x=normal(2, 40, 7, 9),
        w=weight(3, 40, 1, 1),
    ),
    "resize-all-scales": with_values(
        'y = Resize(x, "", n)', [[1, 1, 2, 3], [1, 1, 0.5, 1]], np.float32, x=normal(2, 40, 4, 5)
    ),
    "resize-linear": resize('mode="linear"', SCALES),
    "resize-nearest": resize('mode="nearest"', SCALES),
    "resize-old": resize('mode="nearest"', SCALES, opset=10),
    "resize-antialias": resize('mode="cubic", antialias=1', SCALES[:2]),
    **{
        f"resize-{mode}": resize(f'mode="linear", coordinate_transformation_mode="{mode}"', SCALES)
        for mode in ("align_corners", "asymmetric", "half_pixel_symmetric", "pytorch_half_pixel")
    },
    "slice": with_values(
        "a, b, c = Split<num_outputs=3>(n)  y = Slice(x, a, b, one, c)",
        [[1, 8, 2], [-1, -(2**63), -1], [7, 0, -3], [4, 2, 1], [0, 2**62, 99]],
        x=normal(3, 9),
        one=[1],
    ),
    "window": with_values(
        "end = Add(n, width)  y = Slice(x, n, end)",
        [[2], [7], [-6], [-2], [40]],
        x=normal(9, 2),
        width=[4],
    ),
    "split": with_values("a, b, c = Split(x, n)", [[2, 3, 4], [0, 9, 0]], x=normal(9, 2)),
    "top": with_values("values, places = TopK(x, n)", [[3], [9], [1]], x=normal(2, 9)),
    "one-hot": with_values(
        "y = OneHot(ids, n, values)", [4.5, 9], np.float32, ids=ints([0, 3, -1]), values=[2.0, 5]
    ),
    "crop": with_values("y = CenterCropPad(x, n)", [[3, 12], [8, 2]], x=normal(5, 6)),
    "window-function": with_values("y = HannWindow(n)", [16, 5]),
}


@pytest.mark.parametrize(
    "variant", [CPU, pytest.param(COVERING[0], marks=pytest.mark.full)], ids=str
)
@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_takes_its_sizes_from_data(name: str, variant: Variant) -> None:
    model = variant.load(open_model(OPERATORS[name][0]), max_sizes=32)
    for graph in OPERATORS[name]:
        assert_match(model.run(graph.feeds), graph.expected, variant.precision)


def durations(*values: float) -> Graph:
    """As in a speech synthesizer: each phoneme lasts for its predicted number of frames."""
    return Graph(
        """
        d = Ceil(lengths)  ends = CumSum(d, zero)  starts = Sub(ends, d)
        sum = ReduceSum<keepdims=0>(d)  total = Cast<to=7>(sum)
        [frames] steps = Range(zero, total, one)
        real = Cast<to=1>(steps)  t = Unsqueeze(real, last)
        before = Less(t, ends)  after = GreaterOrEqual(t, starts)  on = And(before, after)
        path = Cast<to=1>(on)  spread = MatMul(path, phonemes)  y = MatMul(spread, w)
        """,
        lengths=exactly(values),
        phonemes=normal(3, 8),
        w=weight(8, 8),
        **{"zero": 0, "one": 1, "last": [-1]},
    )


@pytest.mark.parametrize("max_sizes", [40, {"frames": 40}], ids=["all", "named"])
def test_a_run_beyond_the_bound_fails_and_the_next_is_right(
    device: pumice.Device, max_sizes: Any
) -> None:
    module = pumice.compile(open_model(durations(1, 1, 1)), precision="fp16", max_sizes=max_sizes)
    assert module.outputs["y"].shape[0].max == 40
    model = device.load(module)
    for graph in durations(19.5, 10, 9.1), durations(0.2, 2, 0):
        with pytest.raises(
            pumice.BadInputError, match=r"'frames'.* would be 41, but max_sizes= allows only 40"
        ):
            model.run(durations(20, 20, 1).feeds)
        assert_match(model.run(graph.feeds), graph.expected, "fp16")


def test_a_size_without_a_bound_asks_for_one() -> None:
    with pytest.raises(pumice.UnsupportedError, match=r"(?s)Range .* at 'frames'.*max_sizes=N"):
        pumice.compile(open_model(durations(1, 1, 1)))


def test_an_entry_point_has_its_own_bound() -> None:
    model = open_model(durations(1, 1, 1))
    entries = {"short": pumice.Entry(model), "long": pumice.Entry(model, max_sizes=90)}
    module = CPU.compile(entries, max_sizes=9)
    assert [each.outputs["y"].shape[0].max for each in module.entries.values()] == [9, 90]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("constant", [2, -1], r"would be -1, outside 0\.\.32"),
        ("constant", [2**32 + 2, 1], "allows only 32"),
        ("tile", [17, 1], "would be 34"),
        ("tile", [2**63 - 1, 1], "allows only 32"),
        ("pad", [0, 14, 0, 14], "would be 33"),
        ("expand", [1, 2, 1], r"does not broadcast with \[3, 1\]"),
        ("reshape", [5, 2, 2], r"cannot give \[4, 6\] the shape \[5, 2, 2\]"),
        ("reshape", [48, 1, 1], "would be 48"),
        ("reshape-one", [11], "does not hold the elements"),
        ("resize-all-sizes", [2, 20, 7, 9], "would resize the batch or the channels"),
        ("range-any", [0, 0, 0], "its step is 0"),
        ("slice", [0, 5, 0], "a step is 0"),
        ("split", [2, 3, 3], r"the parts \[2, 3, 3\] do not add up to 9"),
        ("top", [10], "k must be from 0 to the length of the axis, 9, but is 10"),
    ],
)
def test_an_impossible_size_fails_the_run(name: str, value: list[int], message: str) -> None:
    graph = OPERATORS[name][0]
    with pytest.raises(pumice.BadInputError, match=message):
        CPU.load(open_model(graph), max_sizes=32).run({**graph.feeds, "n": np.array(value)})


BOUNDS = {
    "k = Clip(x, low, high)  h = ReduceMax<keepdims=0>(k)  n = Cast<to=7>(h)": 12,
    "k = Min(x, high)  h = ReduceMax<keepdims=0>(k)  n = Cast<to=7>(h)": 12,
    "h = ReduceMax<keepdims=0>(x)  g = Greater(h, high)  k = Where(g, high, h) "
    "n = Cast<to=7>(k)": 12,
    "m = Greater(x, low)  k = Cast<to=7>(m)  n = ReduceSum<keepdims=0>(k)": 5,
    "m = Greater(x, low)  k = Cast<to=1>(m)  c = CumSum(k, zero)  h = Gather(c, last) "
    "n = Cast<to=7>(h)": 5,
    "s = Sigmoid(x)  k = Mul(s, high)  c = Ceil(k)  h = ReduceSum<keepdims=0>(c) "
    "n = Cast<to=7>(h)": 60,
    "n = ArgMax<keepdims=0>(x)": 5,
    "m = Greater(x, low)  k = Cast<to=7>(m)  c = Add(k, one)  n = ReduceProd<keepdims=0>(c)": 32,
    "h = ReduceMax<keepdims=0>(x)  k = Cast<to=7>(h)  n = Mod<fmod=1>(k, eight)": 7,
}


@pytest.mark.parametrize("nodes", BOUNDS)
def test_the_graph_gives_the_bound(nodes: str) -> None:
    constants = {"low": 1.0, "high": 12.0, "zero": 0, "one": 1, "last": -1, "eight": 8}
    graph = Graph(f"{nodes}  y = Range(zero, n, one)", x=exactly([3, 0, 14.5, 2, -9]), **constants)
    # A plain number is only for the sizes that have no bound.
    model = CPU.load(open_model(graph), max_sizes=2)
    assert model._module.outputs["y"].shape[0].max <= BOUNDS[nodes]
    assert_match(model.run(graph.feeds), graph.expected)


def test_a_named_node_gets_a_lower_bound_than_the_graphs() -> None:
    def family(count: int) -> Graph:
        return Graph("[found] y = NonZero(x)", x=exactly(np.arange(50) < count, np.bool_))

    model = CPU.load(open_model(family(1)), max_sizes={"found": 6})
    assert model._module.outputs["y"].shape[1].max == 6
    assert_match(model.run(family(6).feeds), family(6).expected)
    with pytest.raises(pumice.BadInputError, match="would be 7"):
        model.run(family(7).feeds)


def test_a_named_resize_may_change_any_axis() -> None:
    graph = Graph('[grow] y = Resize(x, "", "", n)', x=normal(1, 4, 5, 3), n=ints([1, 8, 7, 3]))
    model = CPU.load(open_model(graph), max_sizes={"grow": 8})
    assert_match(model.run(graph.feeds), graph.expected)
    with pytest.raises(pumice.BadInputError, match="4 sizes together could give over 2"):
        CPU.compile(open_model(graph), max_sizes={"grow": 512})


def test_a_size_is_read_once_for_all_that_follow_from_it(tmp_path: Path) -> None:
    graph = Graph(
        """
        k = Clip(n, one, most)  steps = Range(zero, k, one)
        twice = Mul(k, two)  length = Unsqueeze(twice, first)  shape = Concat<axis=0>(length, three)
        filled = ConstantOfShape<value=int64[1] {5}>(shape)  pairs = Reshape(filled, rows)
        column = Unsqueeze(steps, second)  y = Add(pairs, column)
        """,
        n=ints(4),
        **{"zero": 0, "one": 1, "two": 2, "most": 9},
        **{"first": [0], "second": [1], "three": [3], "rows": [-1, 6]},
    )
    text = imported(graph, tmp_path)
    assert text.count("graph.read_size") == 1
    assert "do not broadcast" not in text
    assert_match(CPU.load(open_model(graph)).run(graph.feeds), graph.expected)


def test_a_range_of_a_fixed_length_needs_no_bound(tmp_path: Path) -> None:
    graph = Graph("end = Add(n, four)  y = Range(n, end, one)", n=ints(2**40), four=4, one=1)
    assert "graph.read_size" not in imported(graph, tmp_path)
    assert_match(CPU.load(graph.model).run(graph.feeds), graph.expected)


@pytest.mark.parametrize(
    ("formula", "reads"),
    [("Mul(real, share)", 0), ("Div(real, share)", 0), ("Sqrt(real)", 1)],
)
@pytest.mark.parametrize("float_type", [1, 11])
def test_a_size_follows_from_a_shape_through_floats(
    formula: str, reads: int, float_type: int, tmp_path: Path
) -> None:
    def family(width: int) -> Graph:
        return Graph(
            f"""
            shape = Shape(x)  real = Cast<to={float_type}>(shape)  scaled = {formula}
            whole = Ceil(scaled)  size = Cast<to=7>(whole)  y = Expand(seed, size)
            """,
            x=normal(width),
            seed=normal(1),
            share=Constant(exactly(0.75, np.float32 if float_type == 1 else np.float64)),
        )

    source, shapes = open_model(family(2), x=["w"]), {"w": pumice.Dim("w", max=90)}
    assert imported(source, tmp_path, shapes=shapes).count("graph.read_size") == reads
    model = CPU.load(source, shapes=shapes)
    for graph in map(family, range(1, 91, 7)):
        assert_match(model.run(graph.feeds), graph.expected)


def test_a_size_is_read_again_in_each_iteration() -> None:
    graph = Graph(
        """
        y = Loop<body = body (int64 i, bool go, int64 sum) => (bool more, int64 next) {
            more = Identity(go)  k = Gather(counts, i)  steps = Range(zero, k, one)
            part = ReduceSum<keepdims=0>(steps)  next = Add(sum, part)
        }>(n, "", zero)
        """,
        outputs=["y"],
        n=ints(4),
        counts=ints([3, 9, 0, 5]),
        zero=0,
        one=1,
    )
    assert_match(CPU.load(graph.model, max_sizes=9).run(graph.feeds), graph.expected)


def test_a_trip_count_follows_from_a_shape_through_floats(tmp_path: Path) -> None:
    def family(width: int) -> Graph:
        return Graph(
            """
            width = Size(x)  real = Cast<to=1>(width)  cells = Div(real, stride)
            count = Cast<to=7>(cells)
            last, y = Loop<body = body (int64 i, bool go, float at) => (bool more, float next,
                                                                         float row) {
                more = Identity(go)  next = Add(at, stride)  row = Identity(at)
            }>(count, "", stride)
            """,
            outputs=["y"],
            x=normal(width),
            stride=4.0,
        )

    source, shapes = open_model(family(9), x=["w"]), {"w": pumice.Dim("w", min=4, max=64)}
    assert "graph.read_size" not in imported(source, tmp_path, shapes=shapes)
    model = CPU.load(source, shapes=shapes)
    for graph in map(family, [64, 7, 22]):
        assert_match(model.run(graph.feeds), graph.expected)


PLACES = "found = NonZero(mask)  at = Transpose(found)  "
MASKED = {
    "fill": "n = Shape<end=1>(at)  s = Concat<axis=0>(n, width)  rows = Expand(half, s)",
    "update": "taken = GatherND(x, at)  scaled = Mul(taken, row)  rows = Tanh(scaled)",
    "softmax": "taken = GatherND(x, at)  rows = Softmax(taken)",
}


@pytest.mark.parametrize("name", MASKED)
def test_writing_through_a_mask(name: str, tmp_path: Path) -> None:
    graph = Graph(
        f"{PLACES}{MASKED[name]}  y = ScatterND(x, at, rows)",
        x=normal(3, 7, 2),
        mask=booleans(3, 7),
        **{"half": 0.5, "width": [2], "row": [2.0, -3]},
    )
    text = imported(graph, tmp_path)
    assert text.count("graph.read_size") == (name == "softmax")
    assert "sort_scan.sort" not in text
    model, expect = Variant().load(graph.model), oracle.prepare(graph.model)
    for mask in graph.feeds["mask"], np.ones((3, 7), bool), np.zeros((3, 7), bool):
        feeds = {**graph.feeds, "mask": mask}
        assert_match(model.run(feeds), expect(feeds))


@pytest.mark.parametrize("bad", [0, 2**30, 1.5, True, "9", [9], {"frames": 0}, {3: 9}, {"no": 9}])
def test_a_malformed_bound_is_refused(bad: Any) -> None:
    with pytest.raises(pumice.BadInputError, match="max_sizes"):
        pumice.compile(open_model(durations(1, 1, 1)), max_sizes=bad)


def test_the_command_line_reads_bounds() -> None:
    assert parse_max_sizes([]) is None
    assert parse_max_sizes(["64"]) == 64
    assert parse_max_sizes(["/a/Range=5", "b=7"]) == {"/a/Range": 5, "b": 7}
    for options in ["many"], ["=5"], ["5", "b=7"]:
        with pytest.raises(pumice.BadInputError, match="cannot use --max-size"):
            parse_max_sizes(options)
