"""One module of each family of mathematical operators serves several batches and lengths."""

from collections.abc import Callable

import pytest

from forms import check_sizes
from graphs import Graph, integers, normal, weight
from test_recurrent import recurrent

FAMILIES: dict[str, Callable[[int, int], Graph]] = {
    "reductions": lambda batch, length: Graph(
        """
        best = ArgMax<axis=2, select_last_index=1>(x)
        total = ReduceLogSumExp(x, axes)
        groups = GroupNormalization<num_groups=1>(x, scale, scale)
        """,
        opset=21,
        x=normal(batch, 6, length),
        axes=[2],
        scale=weight(6),
    ),
    "einsum": lambda batch, length: Graph(
        'y = Einsum<equation="bsi,bsj,jk->ibk">(x, x, w)',
        x=normal(batch, length, 6),
        w=weight(6, 9),
    ),
    "attention": lambda batch, length: Graph(
        """
        q = RotaryEmbedding<num_heads=4>(x, cos, cos, places)
        y = Attention<is_causal=1, q_num_heads=4, kv_num_heads=2>(q, k, k)
        """,
        opset=23,
        x=normal(batch, length, 16),
        k=normal(batch, length, 8),
        places=integers(batch, length, low=0),
        cos=weight(40, 2),
    ),
    "lstm": lambda batch, length: recurrent(
        "LSTM", 'direction="bidirectional"', length, [length, 1, length, 1][:batch], batch
    ),
    "remainder-of-a-size": lambda batch, length: Graph(
        """
        size = Shape<start=1>(x)  negated = Neg(size)  missing = Mod(negated, window)
        pads = Concat<axis=0>(none, missing)  y = Pad(x, pads)
        """,
        x=normal(batch, length),
        window=[7],
        none=[0, 0, 0],
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_serves_every_size(family: str) -> None:
    check_sizes(FAMILIES[family], batch=[3, 4, 1], length=[13, 40, 1])
