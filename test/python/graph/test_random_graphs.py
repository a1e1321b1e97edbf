"""Seeded random graphs: fusion and layouts have more combinations than a table can list."""

import itertools
import os
from dataclasses import replace

import numpy as np
import onnx
import pytest

import oracle
import pumice
from graphs import Graph, integers, normal, weight
from matching import VULKAN_VARIANTS, Variant, assert_match

COUNT = int(os.environ.get("PUMICE_RANDOM_GRAPHS", "24"))
PROFILES = ["adreno-660", "adreno-750", "mali-g610", "android-2022"]
VARIANTS = [
    *VULKAN_VARIANTS,
    *itertools.starmap(Variant, itertools.product(PROFILES, ["fp32", "fp16"])),
    Variant("llvm"),
]


class Open(int):
    """An extent that the compiler knows only a bound for. It is never broadcast."""


def resized(extent: int, size: int) -> int:
    return Open(size) if isinstance(extent, Open) else size


class RandomGraph:
    """Every tensor has four axes, and stays about as large as the input."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        shape = (self.pick([1, 2]), *(self.pick([1, 3, 4, 6, 8, 9]) for _ in range(3)))
        if self.pick([False, False, True]):
            shape = tuple(self.pick([int, Open])(extent) for extent in shape)
        self.tensors = [("x", shape)]
        self.lines = []
        self.values = {"x": normal(*shape)}

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def given(self, value) -> str:
        name = f"c{len(self.values)}"
        self.values[name] = value
        return name

    def grow(self) -> None:
        name, shape = self.pick(self.tensors[-3:])
        steps = [self.unary, self.binary, self.binary, self.reduce, self.softmax, self.transpose]
        steps += [self.reshape, self.slice, self.pad, self.concat, self.conv, self.matmul]
        steps += [self.gather, self.tile, self.pool, self.resize, self.running_sum, self.norm]
        text, shape = self.pick(steps)(name, list(shape), self.pick(range(4)))
        self.tensors.append((f"t{len(self.lines)}", tuple(shape)))
        self.lines.append(f"{self.tensors[-1][0]} = {text}")

    def unary(self, x, shape, _):
        return f"{self.pick(['Tanh', 'Sigmoid', 'Neg', 'Abs'])}({x})", shape

    def binary(self, x, shape, _):
        def is_one(extent):
            return extent == 1 and not isinstance(extent, Open)

        def fits(other):
            return all(a == b or is_one(a) or is_one(b) for a, b in zip(shape, other, strict=True))

        y, other = self.pick([tensor for tensor in self.tensors if fits(tensor[1])])
        shape = [resized(a, resized(b, max(a, b))) for a, b in zip(shape, other, strict=True)]
        return f"{self.pick(['Add', 'Mul', 'Max'])}({x}, {y})", shape

    def reduce(self, x, shape, axis):
        axes = sorted({axis, self.pick(range(4))})
        reduced = [1 if each in axes else extent for each, extent in enumerate(shape)]
        return f"{self.pick(['ReduceMean', 'ReduceMax'])}({x}, {self.given(axes)})", reduced

    def softmax(self, x, shape, axis):
        return f"Softmax<axis={axis}>({x})", shape

    def transpose(self, x, shape, _):
        order = self.random.permutation(4).tolist()
        return f"Transpose<perm={order}>({x})", [shape[axis] for axis in order]

    def reshape(self, x, shape, _):
        shape = self.random.permutation(shape).tolist()
        return f"Reshape({x}, {self.given(shape)})", shape

    def slice(self, x, shape, axis):
        start, step = self.pick(range(shape[axis])), self.pick([1, 2, -1])
        end = 99 * step
        shape[axis] = resized(shape[axis], len(range(shape[axis])[start:end:step]))
        bounds = ", ".join(self.given([value]) for value in (start, end, axis, step))
        return f"Slice({x}, {bounds})", shape

    def pad(self, x, shape, axis):
        pads = [0] * 8
        pads[axis], pads[axis + 4] = self.pick([0, 1, 4]), self.pick([0, 3])
        shape[axis] = resized(shape[axis], shape[axis] + sum(pads))
        return f"Pad({x}, {self.given(pads)})", shape

    def concat(self, x, shape, axis):
        shape[axis] = resized(shape[axis], shape[axis] * 2)
        return f"Concat<axis={axis}>({x}, {x})", shape

    def gather(self, x, shape, axis):
        indices = self.given(integers(5, low=-shape[axis], high=shape[axis]))
        shape[axis] = 5
        return f"Gather<axis={axis}>({x}, {indices})", shape

    def tile(self, x, shape, axis):
        shape[axis] = resized(shape[axis], shape[axis] * 2)
        return f"Tile({x}, {self.given([1 + (each == axis) for each in range(4)])})", shape

    def pool(self, x, shape, _):
        kind = self.pick(["MaxPool", "AveragePool"])
        return f"{kind}<kernel_shape=[3,2], pads=[1,1,1,0]>({x})", shape

    def resize(self, x, shape, _):
        shape[3] = resized(shape[3], shape[3] * 2)
        scales = self.given([1.0, 1.0, 1.0, 2.0])
        return f'Resize<mode="{self.pick(["nearest", "linear"])}">({x}, "", {scales})', shape

    def running_sum(self, x, shape, axis):
        return f"CumSum<reverse={self.pick([0, 1])}>({x}, {self.given(axis)})", shape

    def norm(self, x, shape, _):
        # Without a bias, a row of equal values would give nothing but rounding errors.
        scale = self.given(weight(shape[3]))
        return f"LayerNormalization<epsilon=0.1>({x}, {scale}, {scale})", shape

    def conv(self, x, shape, axis):
        if isinstance(shape[1], Open):
            return self.pool(x, shape, axis)
        size, stride, groups = self.pick([1, 3]), self.pick([1, 2]), self.pick([1, 1, shape[1]])
        outputs = groups * self.pick([1, 2] if groups > 1 else [3, 8, 10])
        w = self.given(weight(outputs, shape[1] // groups, size, size))
        settings = f"group={groups}, strides={[stride] * 2}, pads={[size // 2] * 4}"
        space = [resized(extent, -(-extent // stride)) for extent in shape[2:]]
        return f"Conv<{settings}>({x}, {w})", [shape[0], outputs, *space]

    def matmul(self, x, shape, _):
        columns = self.pick([2, 8, 11])
        return f"MatMul({x}, {self.given(weight(shape[3], columns))})", [*shape[:3], columns]


def error_of_storing_in_fp16(graph: Graph) -> float:
    """What it costs ONNX Runtime itself to round every weight and every node's result."""
    model = graph.model
    nodes = list(model.graph.node)
    del model.graph.node[:]
    for node in nodes:
        (name,) = node.output
        node.output[0] = f"{name}_exact"
        to_half = onnx.helper.make_node("Cast", node.output, [f"{name}_half"], to=10)
        back = onnx.helper.make_node("Cast", to_half.output, [name], to=1)
        model.graph.node.extend([node, to_half, back])
    for tensor in model.graph.initializer:
        array = onnx.numpy_helper.to_array(tensor)
        if array.dtype == np.float32:
            rounded = array.astype(np.float16).astype(np.float32)
            tensor.CopyFrom(onnx.numpy_helper.from_array(rounded, tensor.name))
    return oracle.worst_error(oracle.reference(model, graph.feeds), graph.expected)


@pytest.mark.parametrize("seed", range(COUNT))
def test_matches(seed: int) -> None:
    grown = RandomGraph(seed)
    for _ in range(8):
        grown.grow()
    graph = Graph("\n".join(grown.lines), **grown.values)
    variant = VARIANTS[seed % len(VARIANTS)]
    # A sum that cancels is beyond any engine in fp16.
    if (
        variant.precision == "fp16"
        and error_of_storing_in_fp16(graph) > oracle.TOLERANCE["fp16"] / 4
    ):
        variant = replace(variant, precision="fp32")

    model, shapes = graph.model, {}
    for axis, extent in enumerate(grown.tensors[0][1]):
        if isinstance(extent, Open):
            model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = f"n{axis}"
            shapes[f"n{axis}"] = pumice.Dim(f"n{axis}", max=extent + grown.pick([1, 4, 7]))
    actual = variant.load(model, shapes=shapes).run(graph.feeds)
    assert_match(actual, graph.expected, variant.precision)
