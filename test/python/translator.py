"""An encoder and a decoder with a tied weight, and what ONNX Runtime makes of them."""

from functools import cache

import numpy as np
import onnx

import oracle
from pumice import Dim, Entry
from stateful import Reference, draw, with_weights

WORDS, WIDTH, SOURCE, CONTEXT = 2002, 32, 5, 8
TABLE = draw(WORDS, WIDTH, seed=1) / 4
SHAPES = {"seq": Dim("seq", max=3), "past": Dim("past", max=CONTEXT)}

# The ways in which exporters write the product with the table.
HEADS = {
    "transposed": ("logits = MatMul(mixed, head)", {"head": np.ascontiguousarray(TABLE.T)}),
    "transpose": ("head = Transpose(table) logits = MatMul(mixed, head)", {}),
    "gemm": ("logits = Gemm<transB=1>(mixed, table)", {}),
}


@cache
def encoder() -> onnx.ModelProto:
    """Its `w` has the name and the shape of the decoder's, and other values."""
    return with_weights(
        f"""main(int64[{SOURCE}] ids) => (float[{SOURCE}, {WIDTH}] hidden, float[1, {WIDTH}] pooled)
            <int64[1] rows = {{0}}> {{
            x = Gather(embedding, ids)
            wide = MatMul(x, w)
            bent = Tanh(wide)
            hidden = MatMul(bent, v)
            pooled = ReduceMean(hidden, rows)
        }}""",
        embedding=TABLE,
        w=draw(WIDTH, 160, seed=2) / 2,
        v=draw(160, WIDTH, seed=3) / 8,
    )


@cache
def decoder(head: str = "transposed") -> onnx.ModelProto:
    """It attends to the encoder's memory and to a cache of its own."""
    product, weights = HEADS[head]
    return with_weights(
        f"""main(int64[seq] tokens, float[{SOURCE}, {WIDTH}] memory, float[past, {WIDTH}] past)
                => (float[seq, {WORDS}] logits, float[?, {WIDTH}] present) {{
            x = Gather(table, tokens)
            wide = MatMul(x, w)
            bent = Tanh(wide)
            query = MatMul(bent, v)
            present = Concat<axis=0>(past, query)
            values = Concat<axis=0>(memory, present)
            keys = Transpose(values)
            scores = MatMul(query, keys)
            shares = Softmax(scores)
            mixed = MatMul(shares, values)
            {product}
        }}""",
        table=TABLE,
        w=draw(WIDTH, 160, seed=4) / 2,
        v=draw(160, WIDTH, seed=5) / 64,
        **weights,
    )


def entries(head: str = "transposed") -> dict[str, Entry]:
    """The encoder only writes `memory`, and the decoder only reads it."""
    return {
        "encode": Entry(encoder(), state={"memory": "hidden"}),
        "decode": Entry(decoder(head), shapes=SHAPES, state={"memory": None, "past": "present"}),
    }


def words(count: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).integers(0, WORDS, count)


class Translation:
    """The two models on ONNX Runtime, with the states as their inputs and outputs."""

    def __init__(self) -> None:
        self._memory = np.zeros((SOURCE, WIDTH), np.float32)
        self._decoder = Reference(decoder(), {"past": "present"})

    def run(self, feeds: oracle.Arrays, entry: str) -> oracle.Arrays:
        if entry == "decode":
            return self._decoder.run(feeds | {"memory": self._memory})
        outputs = dict(oracle.reference(encoder(), feeds))
        self._memory = outputs.pop("hidden")
        return outputs


# A sentence, a prompt and a token; then another sentence, and a token that attends to that.
CALLS = [
    ("encode", {"ids": words(SOURCE)}),
    ("decode", {"tokens": words(3, 1)}),
    ("decode", {"tokens": words(1, 2)}),
    ("encode", {"ids": words(SOURCE, 3)}),
    ("decode", {"tokens": words(1, 4)}),
]
