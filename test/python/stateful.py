"""Models with state, and ONNX Runtime running them with that state as inputs and outputs."""

from functools import cache

import numpy as np
import onnx
from onnx import numpy_helper

import oracle
from graphs import parse
from pumice import Dim

CONTEXT, CHUNK, WORDS = 22, 9, 24
SHAPES = {"seq": Dim("seq", max=CHUNK), "past": Dim("past", max=CONTEXT)}
MASKED_SHAPES = SHAPES | {"total": Dim("total", max=CONTEXT)}

_POSITIONS = """
    start = Shape<start=2, end=3>(past_0_key)
    count = Shape<start=1>(ids)
    first = Squeeze(start)
    sum = Add(start, count)
    end = Squeeze(sum)
    positions = Range(first, end, one)
    everywhere = Range(zero, end, one)
    column = Unsqueeze(positions, last)
    causal = LessOrEqual(everywhere, column)
    cos = Gather(cosines, positions)
    sin = Gather(sines, positions)
    x0 = Gather(embedding, ids)
"""

_LAYER = """
    q{n} = MatMul(x{n}, wq{n})
    k{n} = MatMul(x{n}, wk{n})
    v{n} = MatMul(x{n}, wv{n})
    qr{n} = Reshape(q{n}, heads)
    kr{n} = Reshape(k{n}, heads)
    vr{n} = Reshape(v{n}, heads)
    qt{n} = Transpose<perm=[0,2,1,3]>(qr{n})
    kt{n} = Transpose<perm=[0,2,1,3]>(kr{n})
    vt{n} = Transpose<perm=[0,2,1,3]>(vr{n})
    low{n}, high{n} = Split<axis=3, num_outputs=2>(kt{n})
    negated{n} = Neg(high{n})
    turned{n} = Concat<axis=3>(negated{n}, low{n})
    kc{n} = Mul(kt{n}, cos)
    ks{n} = Mul(turned{n}, sin)
    rotated{n} = Add(kc{n}, ks{n})
    present_{n}_key = Concat<axis=2>(past_{n}_key, rotated{n})
    present_{n}_value = Concat<axis=2>(past_{n}_value, vt{n})
    keys{n} = Transpose<perm=[0,1,3,2]>(present_{n}_key)
    scores{n} = MatMul(qt{n}, keys{n})
    masked{n} = Where(visible, scores{n}, never)
    shares{n} = Softmax(masked{n})
    mixed{n} = MatMul(shares{n}, present_{n}_value)
    back{n} = Transpose<perm=[0,2,1,3]>(mixed{n})
    flat{n} = Reshape(back{n}, joined)
    added{n} = MatMul(flat{n}, wo{n})
    x{next} = Add(x{n}, added{n})
"""


def with_weights(text: str, **weights: np.ndarray) -> onnx.ModelProto:
    model = parse(text)
    model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in weights.items())
    return model


def draw(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


@cache
def decoder(layers: int = 1, size: int = 8, masked: bool = False) -> onnx.ModelProto:
    """A decoder with two heads of `size`, which outputs the last position's logits."""
    width = 2 * size
    caches = [f"{n}_{kind}" for n in range(layers) for kind in ("key", "value")]
    inputs = "".join(f", float[1, 2, past, {size}] past_{name}" for name in caches)
    outputs = "".join(f", float[1, 2, ?, {size}] present_{name}" for name in caches)
    matrices = [f"w{role}{n}" for n in range(layers) for role in "qkvo"]
    angles = np.arange(CONTEXT + CHUNK, dtype=np.float32)[:, None] * draw(size)
    return with_weights(
        f"""main(int64[1, seq] ids {", bool[1, total] mask" * masked} {inputs})
                => (float[1, {WORDS}] logits {outputs})
            <int64 zero = {{0}}, int64 one = {{1}}, int64 final = {{-1}}, int64[1] last = {{-1}},
             int64[4] heads = {{1, -1, 2, {size}}}, int64[3] joined = {{1, -1, {width}}},
             float never = {{-10000}}> {{
            {_POSITIONS}
            visible = {"And(causal, mask)" if masked else "Identity(causal)"}
            {"".join(_LAYER.format(n=n, next=n + 1) for n in range(layers))}
            latest = Gather<axis=1>(x{layers}, final)
            logits = MatMul(latest, head)
        }}""",
        embedding=draw(WORDS, width, seed=1),
        head=draw(width, WORDS, seed=2),
        cosines=np.cos(angles),
        sines=np.sin(angles),
        **{name: draw(width, width, seed=3 + n) / width for n, name in enumerate(matrices)},
    )


def recurrent() -> onnx.ModelProto:
    """Its state is a hidden vector, a window that shifts, and a count."""
    return with_weights(
        """main(float[1, 5] x, float[1, 6] h, float[3, 5] window, int64 count)
               => (float[1, 6] y, float[1, 6] next_h, float[3, 5] next_window, int64 next_count,
                   int64 before)
           <int64 one = {1}, int64[1] second = {1}, int64[1] end = {3}, int64[2] row = {1, 15}> {
            rest = Slice(window, second, end)
            next_window = Concat<axis=0>(rest, x)
            flat = Reshape(next_window, row)
            seen = MatMul(flat, w)
            kept = MatMul(h, r)
            sum = Add(seen, kept)
            next_h = Tanh(sum)
            y = Sub(next_h, h)
            next_count = Add(count, one)
            before = Identity(count)
        }""",
        w=draw(15, 6) / 4,
        r=draw(6, 6, seed=1) / 3,
    )


RECURRENT_STATE = {"h": "next_h", "window": "next_window", "count": "next_count"}


def tokens(count: int, seed: int = 0) -> oracle.Arrays:
    return {"ids": np.random.default_rng(seed).integers(0, WORDS, (1, count))}


class Reference:
    """By default, each input `past...` is paired with the output `present...`."""

    def __init__(self, model: onnx.ModelProto, pairs: dict[str, str] | None = None) -> None:
        self._model = model
        types = {value.name: value.type.tensor_type for value in model.graph.input}
        self._pairs = pairs or {n: n.replace("past", "present") for n in types if "past" in n}
        self.state = {
            name: np.zeros(
                [dim.dim_value for dim in types[name].shape.dim],
                onnx.helper.tensor_dtype_to_np_dtype(types[name].elem_type),
            )
            for name in self._pairs
        }

    def run(self, feeds: oracle.Arrays) -> oracle.Arrays:
        outputs = dict(oracle.reference(self._model, feeds | self.state))
        self.state = {name: outputs.pop(output) for name, output in self._pairs.items()}
        return outputs
