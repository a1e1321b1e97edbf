"""Writes a Llama with random 4-bit weights, in the operators of ONNX Runtime's published decoders.

It takes `input_ids` and a past for each layer. It gives the likeliest next `token`, its `logits` if
asked, and the presents.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import TensorProto, helper, numpy_helper

import pumice

GROUP = 32
# Of whole numbers that are uniform from -8 to 7.
DEVIATION = 4.6
_PAGE = 4096
_CONTRIBUTED = {
    "GatherBlockQuantized",
    "GroupQueryAttention",
    "MatMulNBits",
    "SkipSimplifiedLayerNormalization",
}


@dataclass(frozen=True)
class Sizes:
    layers: int
    width: int
    heads: int
    kv_heads: int
    hidden: int
    words: int
    context: int

    @property
    def head(self) -> int:
        return self.width // self.heads

    @property
    def prompt(self) -> int:
        """The most tokens in one run."""
        return min(self.context // 2, 512)

    def cache_shape(self, length: int | str) -> tuple[int | str, ...]:
        return (1, self.kv_heads, length, self.head)

    @property
    def caches(self) -> dict[str, str]:
        """The name of the present for each past."""
        parts = [f"{layer}.{kind}" for layer in range(self.layers) for kind in ("key", "value")]
        return {f"past_key_values.{part}": f"present.{part}" for part in parts}


LLAMA_1B = Sizes(16, width=2048, heads=32, kv_heads=8, hidden=8192, words=128256, context=1024)
LLAMA_8B = Sizes(32, width=4096, heads=32, kv_heads=8, hidden=14336, words=128256, context=1024)
SMALL = Sizes(2, width=256, heads=4, kv_heads=2, hidden=512, words=1000, context=80)
SIZES = {"1b": LLAMA_1B, "8b": LLAMA_8B, "small": SMALL}


def write(path: Path, sizes: Sizes, dtype: DTypeLike = np.float16, logits: bool = True) -> None:
    """The weights go to a file beside it. They have the same values in either type."""
    with path.with_suffix(".data").open("wb") as data:
        graph = _Writer(sizes, np.dtype(dtype), data).build(logits)
    imports = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=imports), path)


def options(sizes: Sizes) -> dict[str, Any]:
    shapes = {
        "seq": pumice.Dim("seq", max=sizes.prompt),
        "past": pumice.Dim("past", max=sizes.context),
    }
    return {"precision": "fp16", "shapes": shapes, "state": "auto"}


def compile(path: Path, sizes: Sizes, target: str | pumice.Target) -> pumice.Module:
    return pumice.compile(path, target, **options(sizes))


class _Writer:
    def __init__(self, sizes: Sizes, dtype: np.dtype[Any], data: BinaryIO) -> None:
        self.sizes, self.dtype, self.data = sizes, dtype, data
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def build(self, logits: bool) -> onnx.GraphProto:
        s = self.sizes
        # As in Llama 3.2 1B, the embedding is also the last product's weight.
        table, scales = self.quantized("embedding", s.width, s.words)
        rows = self.node("Reshape", "rows", table, self.integers("rows.shape", [s.words, -1]))
        x = self.node(
            "GatherBlockQuantized", "embed", rows, "input_ids", scales, bits=4, block_size=GROUP
        )
        shared = [*self.lengths(), *self.rotations()]
        normed = self.node(
            "SimplifiedLayerNormalization", "norm", x, self.gain("norm"), axis=-1, epsilon=1e-5
        )
        for layer in range(s.layers):
            normed, x = self.add_and_norm(f"{layer}.norm1", x, self.attend(layer, normed, shared))
            normed, x = self.add_and_norm(f"{layer}.norm2", x, self.feed_forward(layer, normed))
        last = self.node("Gather", "last", normed, self.integers("last.index", -1), axis=1)
        self.multiply("logits", last, s.width, s.words, (table, scales))
        self.node("ArgMax", "token", "logits", axis=-1, keepdims=0)

        real, port = helper.np_dtype_to_tensor_dtype(self.dtype), helper.make_tensor_value_info
        inputs = [port("input_ids", TensorProto.INT64, [1, "seq"])]
        inputs += [port(name, real, s.cache_shape("past")) for name in s.caches]
        outputs = [port("token", TensorProto.INT64, [1])]
        outputs += [port("logits", real, [1, s.words])] if logits else []
        outputs += [port(name, real, s.cache_shape("total")) for name in s.caches.values()]
        return helper.make_graph(self.nodes, "llama", inputs, outputs, self.weights)

    def attend(self, layer: int, x: str, shared: list[str]) -> str:
        s = self.sizes
        packed = self.multiply(f"{layer}.qkv", x, s.width, s.width + 2 * s.kv_heads * s.head)
        pasts = [f"past_key_values.{layer}.{kind}" for kind in ("key", "value")]
        heads = self.node(
            "GroupQueryAttention",
            f"{layer}.attention",
            *[packed, "", "", *pasts, *shared],
            more=[s.caches[past] for past in pasts],
            num_heads=s.heads,
            kv_num_heads=s.kv_heads,
            do_rotary=1,
        )
        return self.multiply(f"{layer}.out", heads, s.width, s.width)

    def feed_forward(self, layer: int, x: str) -> str:
        s = self.sizes
        gate = self.multiply(f"{layer}.gate", x, s.width, s.hidden)
        up = self.multiply(f"{layer}.up", x, s.width, s.hidden)
        silu = self.node("Mul", f"{layer}.silu", gate, self.node("Sigmoid", f"{layer}.sig", gate))
        gated = self.node("Mul", f"{layer}.gated", silu, up)
        return self.multiply(f"{layer}.down", gated, s.hidden, s.width)

    def add_and_norm(self, name: str, x: str, change: str) -> tuple[str, str]:
        kind, more = "SkipSimplifiedLayerNormalization", ["", "", f"{name}.sum"]
        return self.node(kind, name, x, change, self.gain(name), more=more, epsilon=1e-5), more[2]

    def lengths(self) -> list[str]:
        """The position of the last token, and the number of tokens so far."""
        past = self.node("Shape", "past", next(iter(self.sizes.caches)), start=2, end=3)
        total = self.node("Add", "total", past, self.node("Shape", "seq", "input_ids", start=1))
        last = self.node("Sub", "position", total, self.integers("one", 1))
        scalar = self.node("Squeeze", "scalar", total)
        return [self.node("Cast", f"{n}.i32", n, to=TensorProto.INT32) for n in (last, scalar)]

    def rotations(self) -> list[str]:
        rates = 500000.0 ** -np.linspace(0, 1, self.sizes.head // 2, endpoint=False)
        angles = np.outer(np.arange(self.sizes.context), rates)
        return [self.floats("cos", np.cos(angles)), self.floats("sin", np.sin(angles))]

    def multiply(
        self, name: str, x: str, inputs: int, outputs: int, weight: tuple[str, str] | None = None
    ) -> str:
        weight = weight or self.quantized(name, inputs, outputs)
        return self.node(
            "MatMulNBits", name, x, *weight, K=inputs, N=outputs, bits=4, block_size=GROUP
        )

    def quantized(self, name: str, inputs: int, outputs: int) -> tuple[str, str]:
        """The scales have either sign, so that the weights have a mean of 0."""
        groups = (outputs, inputs // GROUP)
        bits = self.random.bit_generator.random_raw(inputs * outputs // 16).view(np.uint8)
        choices = np.linspace(-1.7, 1.7, 256) / (DEVIATION * math.sqrt(inputs))
        scales = choices.astype(np.float16)[self.random.integers(0, 256, groups, np.uint8)]
        packed = self.store(f"{name}.weight", bits.reshape(*groups, GROUP // 2))
        return packed, self.floats(f"{name}.scales", scales)

    def gain(self, name: str) -> str:
        return self.floats(f"{name}.gain", self.random.uniform(0.5, 1.5, self.sizes.width))

    def floats(self, name: str, array: NDArray[Any]) -> str:
        return self.store(name, np.asarray(np.asarray(array, np.float16), self.dtype))

    def integers(self, name: str, values: int | list[int]) -> str:
        self.weights.append(numpy_helper.from_array(np.array(values, np.int64), name))
        return name

    def store(self, name: str, array: NDArray[Any]) -> str:
        start = self.data.seek(-self.data.tell() % _PAGE, 1)
        self.data.write(array.data)
        tensor = TensorProto(name=name, dims=array.shape, data_location=TensorProto.EXTERNAL)
        tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        place = {"location": Path(self.data.name).name, "offset": start, "length": array.nbytes}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self.weights.append(tensor)
        return name

    def node(
        self, kind: str, name: str, *inputs: str, more: list[str] | None = None, **attributes: Any
    ) -> str:
        """Its first output has the node's name."""
        domain = "com.microsoft" if kind in _CONTRIBUTED else ""
        outputs = [name, *(more or [])]
        self.nodes.append(helper.make_node(kind, inputs, outputs, name, None, domain, **attributes))
        return name
