"""Operators that take another algorithm when they are large: norms, scatters and transforms."""

import numpy as np
import pytest

from forms import check_sizes
from graphs import Constant, Graph, exactly, filled, integers, normal, positive, weight
from matching import COVERING, Variant, assert_match, count_dispatches, shared_out

PHONE = Variant("adreno-750", "fp16")


def group_norm(groups: int, *shape: int, x=None) -> Graph:
    scale, bias = Constant(positive(shape[1])), weight(shape[1])
    node = f"y = GroupNormalization<num_groups={groups}>(x, scale, bias)"
    return Graph(node, opset=21, x=x or normal(*shape), scale=scale, bias=bias)


def exported_group_norm(height: int, width: int) -> Graph:
    """As PyTorch writes it, between two convolutions."""
    return Graph(
        """
        c = Conv(x, w)  r = Reshape(c, grouped)  i = InstanceNormalization(r, ones, zeros)
        s = Shape(c)  back = Reshape(i, s)  m = Mul(back, scale)  a = Add(m, bias)
        g = Sigmoid(a)  h = Mul(a, g)  y = Conv(h, v)
        """,
        x=normal(2, 3, height, width),
        w=weight(20, 3, 1, 1),
        v=weight(3, 20, 1, 1),
        grouped=[0, 2, -1],
        ones=Constant(filled(1, 2)),
        zeros=Constant(filled(0, 2)),
        scale=Constant(positive(20, 1, 1)),
        bias=weight(20, 1, 1),
    )


def instance_norm(*shape: int, dtype=np.float32) -> Graph:
    scale, bias = (Constant(normal(shape[1], dtype=dtype)) for _ in range(2))
    x = normal(*shape, dtype=dtype)
    return Graph("y = InstanceNormalization(x, scale, bias)", x=x, scale=scale, bias=bias)


def scatter_rows(reduction: str, rows, count: int, width: int = 5, dtype=np.float32) -> Graph:
    def values(*shape: int):
        return integers(*shape, dtype=np.int32) if dtype == np.int32 else normal(*shape)

    node = f'y = ScatterND<reduction="{reduction}">(x, rows, updates)'
    return Graph(node, x=values(9, width), rows=rows, updates=values(count, width))


def skewed(count: int):
    """Most updates go to one row, and some rows get none."""
    return lambda random: random.choice([1, 2, -3, 8], (count, 1), p=[0.02, 0.8, 0.15, 0.03])


def assign_columns(rows: int) -> Graph:
    """x[:, columns] = updates, with a pair of coordinates for each element."""
    return Graph(
        """
        shape = Shape(updates)  height = Gather(shape, zero)  all = Range(zero, height, one)
        tall = Unsqueeze(all, last)  down = Expand(tall, shape)  across = Expand(columns, shape)
        d = Unsqueeze(down, last)  a = Unsqueeze(across, last)  at = Concat<axis=-1>(d, a)
        y = ScatterND(x, at, updates)
        """,
        x=normal(rows, 40),
        updates=normal(rows, 20),
        columns=lambda random: random.permutation(40)[:20] - 20,
        zero=0,
        one=1,
        last=[-1],
    )


def scatter_expanded(axis: int, shape: list[int], index_shape: list[int]) -> Graph:
    return Graph(
        f"""all = Expand(index, shape)
        y = ScatterElements<axis={axis}, reduction="add">(x, all, updates)""",
        x=normal(4, 6, 8),
        index=integers(*index_shape, low=-4, high=4),
        updates=normal(*shape),
        shape=shape,
    )


def constant_pairs(rows, columns) -> Graph:
    pairs = np.stack(np.broadcast_arrays(rows, columns), -1)
    at, updates = Constant(exactly(pairs, np.int64)), normal(*pairs.shape[:-1])
    return Graph("y = ScatterND(x, at, updates)", x=normal(6, 8), at=at, updates=updates)


def spectra(frames: int, length: int, attributes: str = "onesided=1") -> Graph:
    return Graph(f"y = DFT<{attributes}>(x)", x=normal(frames, length, 1))


GRAPHS = {
    "group-norm": group_norm(3, 2, 12, 40, 32),
    "group-norm-of-odd-sizes": group_norm(2, 1, 6, 67, 23),
    "group-norm-of-one-group": group_norm(1, 1, 130, 37),
    "group-norm-of-a-volume": group_norm(2, 1, 8, 41, 9, 4),
    "group-norm-exported": exported_group_norm(24, 20),
    "instance-norm": instance_norm(2, 5, 33, 35),
    "instance-norm-of-a-prime-length": instance_norm(1, 4, 1031),
    "instance-norm-in-fp16": instance_norm(1, 8, 36, 36, dtype=np.float16),
    "scatter-add": scatter_rows("add", integers(700, 1, low=-9, high=9), 700),
    "scatter-add-skewed": scatter_rows("add", skewed(1000), 1000),
    "scatter-max-skewed": scatter_rows("max", skewed(300), 300),
    "scatter-integers": scatter_rows("min", skewed(400), 400, dtype=np.int32),
    "assign-columns": assign_columns(7),
    "expanded-index": scatter_expanded(0, [30, 6, 8], [30, 1, 1]),
    "expanded-along-one-axis": scatter_expanded(1, [3, 9, 8], [3, 9, 1]),
    "expanded-but-narrower": scatter_expanded(2, [4, 5, 9], [1, 1, 9]),
    "constant-columns": constant_pairs(np.arange(6)[:, None], [5, 1, 2]),
    "constant-rows-last": constant_pairs(np.arange(6), np.array([[7], [0]])),
    "constant-rows-in-part": constant_pairs(np.arange(4)[:, None], [5, 1, 2]),
    "constant-diagonal": constant_pairs(np.arange(6), np.arange(6)),
    "spectra": spectra(210, 400),
    "spectra-of-twice-an-odd-length": spectra(1000, 130, "inverse=1"),
}


@shared_out(GRAPHS)
def test_results(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


def test_open_sizes() -> None:
    check_sizes(exported_group_norm, height=[40, 1, 7], width=[30, 3, 13])
    check_sizes(lambda n: instance_norm(1, 4, n), n=[3000, 2, 45])
    check_sizes(lambda n: scatter_rows("add", skewed(n), n), n=[900, 1, 40])
    check_sizes(assign_columns, rows=[7, 2])


@pytest.mark.parametrize("variant", COVERING, ids=str)
def test_a_group_norm_keeps_the_variance_beside_a_large_mean(variant: Variant) -> None:
    """Each group also starts with an outlier. The values are exact in fp16."""

    def draw(random):
        x = 1000 + random.integers(-4, 5, (1, 8, 48, 48)) / 2
        x[:, ::4, 0, 0] = 1030
        return x.astype(np.float32)

    graph = Graph(
        "y = GroupNormalization<num_groups=2>(x, scale, bias)",
        opset=21,
        x=draw,
        scale=Constant(filled(1, 8)),
        bias=Constant(filled(0, 8)),
    )
    groups = graph.feeds["x"].astype(np.float64).reshape(2, -1)
    exact = (groups - groups.mean(1, keepdims=True)) / np.sqrt(groups.var(1, keepdims=True) + 1e-5)
    expected = {"y": exact.reshape(1, 8, 48, 48).astype(np.float32)}
    assert_match(variant.load(graph.model).run(graph.feeds), expected, variant.precision)


def test_the_last_of_many_updates_wins() -> None:
    rows, count = 2000, 600
    at = integers(count, 1, low=0, high=300)
    graph = Graph("y = ScatterND(x, at, new)", x=normal(rows), at=at, new=normal(count))
    expected = graph.feeds["x"].copy()
    for (row,), value in zip(graph.feeds["at"], graph.feeds["new"], strict=True):
        expected[row] = value
    assert_match(Variant().load(graph.model).run(graph.feeds), {"y": expected})


def test_a_cell_without_updates_keeps_its_sign() -> None:
    node = 'y = ScatterND<reduction="add">(x, at, new)'
    graph = Graph(node, x=filled(-0.0, 3), at=exactly([[1]], np.int64), new=filled(2, 1))
    y = Variant().load(graph.model).run(graph.feeds)["y"]
    assert np.signbit(y).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("name", "count"),
    [
        # The input's copy, the convolutions, the parts, their merge, and the activation.
        ("group-norm-exported", 6),
        # The check, each column's update, and the result.
        ("assign-columns", 3),
        ("constant-columns", 1),
    ],
)
def test_dispatches(name: str, count: int) -> None:
    assert count_dispatches(PHONE.compile(GRAPHS[name].model)) == count
