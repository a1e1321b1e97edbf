"""Einsum, determinants and losses against ONNX Runtime."""

import numpy as np

from graphs import Draw, Graph, exactly, integers, normal, positive
from matching import Variant, count_dispatches, shared_out


def einsum(equation: str, *operands: Draw) -> Graph:
    inputs = {f"x{i}": operand for i, operand in enumerate(operands)}
    return Graph(f'y = Einsum<equation="{equation}">({", ".join(inputs)})', **inputs)


EINSUMS = {
    "heads": einsum("bqhd,bkhd->bhqk", normal(2, 5, 3, 9), normal(2, 7, 3, 9)),
    "merged-axes": einsum("abcd,dxcy->yabx", normal(2, 3, 5, 3), normal(3, 2, 5, 7)),
    "chain": einsum("ij, jk, kl, l -> i", normal(5, 7), normal(7, 9), normal(9, 3), normal(3)),
    "bilinear": einsum("bi,oij,bj->bo", normal(3, 5), normal(2, 5, 7), normal(3, 7)),
    "implicit": einsum("jb,aj", normal(5, 3), normal(7, 5)),
    "ellipsis": einsum("...ij,...jk", normal(2, 1, 3, 5), normal(1, 3, 5, 7)),
    "outer": einsum("i,j->ji", normal(5), normal(7)),
    "diagonal": einsum("iji,jk->ki", normal(5, 3, 5), normal(3, 2)),
    "trace": einsum("ii", positive(7, 7)),
    "private-sum": einsum("ijx,jk->ik", normal(3, 5, 7), normal(5, 2)),
    "integers": einsum("ij,kj->ik", integers(3, 5, high=2**28), integers(7, 5, high=2**28)),
}

OTHERS = {
    "determinants": Graph("y = Det(x)", x=normal(2, 3, 5, 5)),
    "large-determinant": Graph("y = Det(x)", x=normal(37, 37, scale=0.3)),
    "determinants-with-zeros": Graph(
        "y = Det(x)", x=exactly([[[0, 2], [3, 0]], [[0, 1], [0, 5]], [[1, 2], [2, 4]]])
    ),
    "likelihood": Graph(
        """
        mean = NegativeLogLikelihoodLoss<ignore_index=2>(x, labels, weights)
        each = NegativeLogLikelihoodLoss<reduction="none">(x, labels)
        """,
        x=normal(3, 5, 7),
        labels=integers(3, 7, low=0, high=5),
        weights=positive(5),
    ),
    "cross-entropy-beyond-fp16": Graph(
        "loss, logarithms = SoftmaxCrossEntropyLoss(x, labels)",
        x=normal(3001, 7, scale=30),
        labels=integers(3001, low=0, high=7, dtype=np.int32),
    ),
}


@shared_out(EINSUMS | OTHERS)
def test_matches(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


def test_an_einsum_that_is_a_product_is_one_kernel() -> None:
    assert count_dispatches(Variant().compile(EINSUMS["heads"].model)) == 1
