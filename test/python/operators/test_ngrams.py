"""TfIdfVectorizer against ONNX Runtime, beyond what ONNX's node tests have."""

import numpy as np
import pytest

from graphs import Graph, integers
from matching import Variant, shared_out

POOL = "ngram_counts=[0, 3, 9], pool_int64s=[0, 2, 3, 0, 1, 1, 1, 2, 0, 0, 1, 2, 1, 1, 1]"
WEIGHTS = [0.5, 2.0, 3.0, -1.0, 0.25, 7.0, 1.5, 4.0]
SHUFFLED = [7, 1, 2, 0, 4, 6, 5, 3]


def vectorizer(shape, mode, lengths=(1, 3), skips=2, columns=SHUFFLED):
    limits = f"min_gram_length={lengths[0]}, max_gram_length={lengths[1]}, max_skip_count={skips}"
    settings = f'mode="{mode}", {limits}, {POOL}, weights={WEIGHTS}, ngram_indexes={list(columns)}'
    return Graph(f"y = TfIdfVectorizer<{settings}>(x)", x=integers(*shape, low=0, high=3))


@shared_out(
    {
        "counts": vectorizer((3, 40), "TF"),
        "weights": vectorizer((3, 9), "IDF", lengths=(2, 2), columns=range(8)),
        "both": vectorizer((40,), "TFIDF", lengths=(2, 3), skips=0, columns=range(8)),
        "shorter-than-its-windows": vectorizer((2, 2), "TF", skips=5),
        "shared-and-unused-columns": vectorizer((3, 40), "TF", columns=(0, 0, 5, 5, 5, 1, 2, 7)),
    }
)
def test_matches(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


@pytest.mark.parametrize("mode", ["IDF", "TFIDF"])
def test_a_weight_belongs_to_an_ngram_of_the_pool(mode: str) -> None:
    """So says the specification. Older releases of ONNX Runtime give it to a column."""
    feeds = {"x": np.random.default_rng(0).integers(0, 3, (3, 40))}
    counts, weighted = (
        Variant().load(vectorizer((3, 40), each).model).run(feeds)["y"][:, SHUFFLED]
        for each in ("TF", mode)
    )
    np.testing.assert_array_equal(weighted, (counts if mode == "TFIDF" else counts > 0) * WEIGHTS)
