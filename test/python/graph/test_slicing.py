"""Slices that the compiler moves before the ops that they follow."""

import numpy as np

import oracle
import pumice
from graphs import Graph, exactly, normal, weight
from matching import Variant, assert_match, shared_out

LAST_LOGITS = Graph(
    """
    inner = MatMul(x, w)
    total = Add(inner, x)
    normed = LayerNormalization(total, gain)
    rows = Reshape(normed, flat)
    logits = Gemm<transB=1>(rows, table)
    y = Gather(logits, last)
    """,
    x=normal(1, 9, 12),
    w=weight(12, 12),
    gain=weight(12),
    table=weight(21, 12),
    flat=[-1, 12],
    last=-1,
)

GRAPHS = {
    "last-logits": LAST_LOGITS,
    "transposed-and-read-twice": Graph(
        """
        product = MatMul(x, w)
        turned = Transpose<perm=[1, 2, 0]>(product)
        biased = Add(turned, bias)
        y = Slice(biased, starts, ends, axes)
        z = Slice(turned, starts, ends, axes)
        """,
        x=normal(3, 7, 5),
        w=weight(5, 6),
        bias=weight(7, 1, 3),
        starts=[2, 1],
        ends=[5, 4],
        axes=[0, 1],
    ),
    "gated-halves": Graph(
        """
        both = MatMul(x, w)
        gate, up = Split<axis=1, num_outputs=2>(both)
        gated = Mul(gate, up)
        y = Gather(gated, at)
        """,
        x=normal(7, 5),
        w=weight(5, 6),
        at=4,
    ),
    "two-rows-apart": Graph(
        "rows = Softmax(x) y = Gather(rows, first) z = Gather(rows, last)",
        x=normal(7, 5),
        first=0,
        last=6,
    ),
    "along-the-reduction": Graph("s = Softmax<axis=0>(x) y = Gather(s, at)", x=normal(7, 5), at=3),
    "of-a-diagonal": Graph(
        'd = Einsum<equation="iik->ik">(x) s = Softmax(d) y = Gather(s, at)',
        x=normal(6, 6, 5),
        at=3,
    ),
    "at-a-count-that-comes-later": Graph(
        """
        rows = Softmax(x)
        found = NonZero(mask)  shape = Shape(found)  count = Gather(shape, one)
        y = Gather(rows, count)
        """,
        x=normal(7, 5),
        mask=exactly([1, 0, 1, 1]),
        one=1,
    ),
}


@shared_out(GRAPHS)
def test_matches(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


def test_the_last_row_costs_the_same_at_any_length() -> None:
    source = LAST_LOGITS.model
    source.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "seq"
    model = Variant().load(source, shapes={"seq": pumice.Dim("seq", max=40)})
    operations = set()
    for length in (1, 23, 40):
        feeds = {"x": normal(1, length, 12)(np.random.default_rng(length))}
        assert_match(model.run(feeds), oracle.reference(source, feeds))
        profile = model.profile(feeds, warm_up_s=0, duration_s=0)
        operations.add(sum(row._operations for row in profile.rows))
    assert len(operations) == 1
