"""Seeded random graphs: fusion and layouts have more combinations than a table can list."""

import os

import numpy as np
import pytest

from graphs import Graph, normal, weight
from matching import VULKAN_VARIANTS, Variant

COUNT = int(os.environ.get("PUMICE_RANDOM_GRAPHS", "24"))
VARIANTS = [*VULKAN_VARIANTS, Variant("llvm")]


class RandomGraph:
    """Every tensor has four axes, and stays about as large as the input."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        shape = (self.pick([1, 2]), *(self.pick([1, 3, 4, 6, 8, 9]) for _ in range(3)))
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
        text, shape = self.pick(steps)(name, list(shape), self.pick(range(4)))
        self.tensors.append((f"t{len(self.lines)}", tuple(shape)))
        self.lines.append(f"{self.tensors[-1][0]} = {text}")

    def unary(self, x, shape, _):
        return f"{self.pick(['Tanh', 'Sigmoid', 'Neg', 'Abs'])}({x})", shape

    def binary(self, x, shape, _):
        def fits(other):
            return all(a == b or 1 in (a, b) for a, b in zip(shape, other, strict=True))

        y, other = self.pick([tensor for tensor in self.tensors if fits(tensor[1])])
        return f"{self.pick(['Add', 'Mul', 'Max'])}({x}, {y})", np.maximum(shape, other).tolist()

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
        shape[axis] = len(range(shape[axis])[start:end:step])
        bounds = ", ".join(self.given([value]) for value in (start, end, axis, step))
        return f"Slice({x}, {bounds})", shape

    def pad(self, x, shape, axis):
        pads = [0] * 8
        pads[axis], pads[axis + 4] = self.pick([0, 1, 4]), self.pick([0, 3])
        shape[axis] += sum(pads)
        return f"Pad({x}, {self.given(pads)})", shape

    def concat(self, x, shape, axis):
        shape[axis] *= 2
        return f"Concat<axis={axis}>({x}, {x})", shape

    def conv(self, x, shape, _):
        size, stride, groups = self.pick([1, 3]), self.pick([1, 2]), self.pick([1, 1, shape[1]])
        outputs = groups * self.pick([1, 2] if groups > 1 else [3, 8, 10])
        w = self.given(weight(outputs, shape[1] // groups, size, size))
        settings = f"group={groups}, strides={[stride] * 2}, pads={[size // 2] * 4}"
        space = [-(-extent // stride) for extent in shape[2:]]
        return f"Conv<{settings}>({x}, {w})", [shape[0], outputs, *space]

    def matmul(self, x, shape, _):
        columns = self.pick([2, 8, 11])
        return f"MatMul({x}, {self.given(weight(shape[3], columns))})", [*shape[:3], columns]


@pytest.mark.parametrize("seed", range(COUNT))
def test_matches(seed: int) -> None:
    graph = RandomGraph(seed)
    for _ in range(8):
        graph.grow()
    VARIANTS[seed % len(VARIANTS)].check(Graph("\n".join(graph.lines), **graph.values))
