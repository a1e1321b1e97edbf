"""Seeded random ONNX graphs: fusion and layouts have more combinations than a table can list.

A graph grows one step at a time from its latest tensors. Every tensor has four axes, and holds
floats or bytes. Bytes come only from inputs and other bytes, so they are exact. A graph with open
sizes has inputs for several runs, each at other sizes.
"""

import math
import operator
from dataclasses import dataclass

import numpy as np
import onnx

import pumice
from graphs import parse

STEPS = 7
RUNS = 3
# A step that would make a tensor larger than this is undone.
MAX_ELEMENTS = 20_000
SIZES = [1, 2, 3, 4, 5, 6, 8, 9, 13, 16, 17, 32, 33]
# The numbers of the element types in ONNX.
TYPES = {"float": 1, "uint8": 2, "int8": 3}

# A fixed extent is a number, and a dynamic one is a tuple of its size in each run.
Extent = int | tuple[int, ...]


def is_open(extent: Extent) -> bool:
    return isinstance(extent, tuple)


def sizes_of(extent: Extent) -> tuple[int, ...]:
    return extent if is_open(extent) else (extent,) * RUNS


def apply(function, *extents: Extent) -> Extent:
    """Applies the function to the extents' sizes, separately for each run."""
    sizes = tuple(map(function, *map(sizes_of, extents)))
    return sizes if any(map(is_open, extents)) else sizes[0]


def replaced(shape, axis: int, extent: Extent) -> list[Extent]:
    return [extent if each == axis else old for each, old in enumerate(shape)]


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[Extent, ...]
    type: str = "float"

    def __str__(self) -> str:
        return self.name


class RandomGraph:
    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        self.has_open_sizes = self.pick([False, True])
        self.inputs, self.tensors, self.lines, self.constants = [], [], [], {}
        shape = [self.extent([1, 2, 3]), *(self.extent() for _ in range(3))]
        while math.prod(max(sizes_of(extent)) for extent in shape) > MAX_ELEMENTS / 4:
            shape[self.pick(range(4))] = self.extent(SIZES[:5])
        self.tensors.append(self.input(shape, self.pick(["float"] * 4 + ["uint8", "int8"])))
        while len(self.tensors) <= STEPS:
            self.grow()

        extents = sorted({extent for x in self.inputs for extent in x.shape if is_open(extent)})
        self.dims = {
            name: pumice.Dim(name, max=max(extent) + self.pick([0, 0, 1, 4, 7]))
            for name, extent in zip(map(self.spell, extents), extents, strict=True)
        }
        self.runs = [
            {x.name: self.draw([sizes_of(e)[run] for e in x.shape], x.type) for x in self.inputs}
            for run in range(RUNS if extents else 1)
        ]

    @property
    def text(self) -> str:
        inputs = [f"{x.type}[{','.join(map(self.spell, x.shape))}] {x}" for x in self.inputs]
        read = {name for line in self.lines for name in line.rpartition("(")[2][:-1].split(", ")}
        outputs = [f"{y.type}[?,?,?,?] {y}" for y in self.tensors if y.name not in read]
        body = "\n".join(self.lines)
        return f"main({', '.join(inputs)}) => ({', '.join(outputs)}) {{\n{body}\n}}"

    @property
    def model(self) -> onnx.ModelProto:
        model = parse(self.text)
        for name, array in self.constants.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return model

    @staticmethod
    def spell(extent: Extent) -> str:
        return "n" + "_".join(map(str, extent)) if is_open(extent) else str(extent)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def extent(self, sizes=SIZES) -> Extent:
        if self.has_open_sizes and self.pick([False, True]):
            return tuple(self.pick(choices) for choices in (sizes, sizes[:3], sizes))
        return self.pick(sizes)

    def draw(self, shape, type: str):
        if type == "float":
            return self.random.standard_normal(shape, np.float32)
        return self.random.integers(0, 256, shape, np.uint8).view(type)

    def input(self, shape, type: str = "float") -> Tensor:
        self.inputs.append(Tensor(f"x{len(self.inputs)}", tuple(shape), type))
        return self.inputs[-1]

    def given(self, value) -> str:
        name, array = f"c{len(self.constants)}", np.asarray(value)
        self.constants[name] = array.astype(np.float32) if array.dtype == np.float64 else array
        return name

    def weight(self, *shape: int, terms: int = 1) -> str:
        """Scaled so that a sum of `terms` products is about as large as the other factor."""
        return self.given(self.random.normal(0, terms**-0.5, shape))

    def node(self, text: str, shape=(), type: str = "float") -> Tensor:
        result = Tensor(f"t{len(self.lines)}", tuple(shape), type)
        self.lines.append(f"{result} = {text}")
        return result

    def grow(self) -> None:
        x = self.pick(self.tensors[-3:])
        steps = [self.transpose, self.reshape, self.slice, self.pad, self.concat, self.gather]
        steps += [self.tile, self.scatter_elements, self.scatter_rows]
        if x.type == "float":
            steps += [self.unary, self.binary, self.binary, self.reduce, self.softmax, self.norm]
            steps += [self.pool, self.resize, self.running_sum, self.matmul, self.matmul]
            steps += [self.conv, self.depthwise, self.depthwise, self.conv_transpose]
            steps += [self.attention, self.concat]
        else:
            steps += [self.byte_arithmetic, self.dequantize] * 3
            steps += [self.change_sign, self.compare, self.byte_matmul]
        inputs, lines, constants = self.inputs[:], self.lines[:], dict(self.constants)
        # A step gives None if it does not apply to the tensor.
        y = self.pick(steps)(x, self.pick(range(4)))
        if y and max(apply(lambda *sizes: math.prod(sizes), (1,) * RUNS, *y.shape)) <= MAX_ELEMENTS:
            self.tensors.append(y)
        else:
            self.inputs, self.lines, self.constants = inputs, lines, constants

    def partner(self, x: Tensor) -> tuple[Tensor, list[Extent]]:
        """Picks a tensor or a new input that broadcasts with `x`. Also returns the joint shape."""

        def fits(y):
            pairs = zip(x.shape, y.shape, strict=True)
            return y.type == x.type and all(a == b or 1 in (a, b) for a, b in pairs)

        y = self.pick([None, None, *filter(fits, self.tensors)])
        y = y or self.input([self.pick([extent, extent, 1]) for extent in x.shape], x.type)
        return y, [b if a == 1 else a for a, b in zip(x.shape, y.shape, strict=True)]

    # These steps move elements of any type.

    def transpose(self, x, _):
        order = self.random.permutation(4).tolist()
        return self.node(f"Transpose<perm={order}>({x})", [x.shape[axis] for axis in order], x.type)

    def reshape(self, x, _):
        order = self.random.permutation(4)
        sizes = self.node(f"Gather({self.node(f'Shape({x})')}, {self.given(order)})")
        return self.node(f"Reshape({x}, {sizes})", [x.shape[axis] for axis in order], x.type)

    def slice(self, x, axis):
        start, step = self.pick(range(min(sizes_of(x.shape[axis])))), self.pick([1, 2, -1])
        end = MAX_ELEMENTS * 2 * step
        length = apply(lambda size: len(range(size)[start:end:step]), x.shape[axis])
        bounds = ", ".join(self.given([value]) for value in (start, end, axis, step))
        return self.node(f"Slice({x}, {bounds})", replaced(x.shape, axis, length), x.type)

    def pad(self, x, axis):
        pads = [0] * 8
        pads[axis], pads[axis + 4] = self.pick([0, 1, 4]), self.pick([0, 3])
        shape = replaced(x.shape, axis, apply(operator.add, x.shape[axis], sum(pads)))
        return self.node(f"Pad({x}, {self.given(pads)})", shape, x.type)

    def concat(self, x, axis):
        shapes = [replaced(x.shape, axis, self.extent(SIZES[:9])) for _ in range(4)]
        pieces = [x, *(self.input(shape, x.type) for shape in shapes[: self.pick(range(5))])]
        pieces += [self.pick(pieces) for _ in range(self.pick([1, 1, 2, 5, 8]))]
        self.random.shuffle(pieces)
        length = apply(lambda *sizes: sum(sizes), *(piece.shape[axis] for piece in pieces))
        text = f"Concat<axis={axis}>({', '.join(map(str, pieces))})"
        return self.node(text, replaced(x.shape, axis, length), x.type)

    def gather(self, x, axis):
        size = min(sizes_of(x.shape[axis]))
        indices = self.given(self.random.integers(-size, size, 5))
        text = f"Gather<axis={axis}>({x}, {indices})"
        return self.node(text, replaced(x.shape, axis, 5), x.type)

    def tile(self, x, axis):
        shape = replaced(x.shape, axis, apply(operator.mul, x.shape[axis], 2))
        return self.node(f"Tile({x}, {self.given(replaced([1] * 4, axis, 2))})", shape, x.type)

    def scatter_elements(self, x, axis):
        """Indices repeat only under a reduction, since ONNX leaves the order of updates open."""
        corner = [min(sizes_of(extent)) for extent in x.shape]
        size, reduction = corner[axis], self.pick(["none", "none", "add", "max"])
        keys = self.random.random(corner)
        indices = keys.argsort(axis) if reduction == "none" else (keys * size).astype(np.int64)
        indices = indices.take(range(self.pick(range(size)) + 1), axis) - self.pick([0, size])
        operands = f"{x}, {self.given(indices)}, {self.input(indices.shape, x.type)}"
        text = f'ScatterElements<axis={axis}, reduction="{reduction}">({operands})'
        return self.node(text, x.shape, x.type)

    def scatter_rows(self, x, axis):
        corner = [min(sizes_of(extent)) for extent in x.shape[: axis + 1]]
        cells = self.random.permutation(math.prod(corner))[: self.pick([1, 3, 10, 33])]
        indices = np.stack(np.unravel_index(cells, corner), -1)
        updates = self.input([len(cells), *x.shape[axis + 1 :]], x.type)
        return self.node(f"ScatterND({x}, {self.given(indices)}, {updates})", x.shape, x.type)

    # These take bytes.

    def byte_arithmetic(self, x, _):
        kind = self.pick(["BitwiseNot", "BitwiseAnd", "BitwiseXor", "Min", "Max", "Add", "Mul"])
        if kind == "BitwiseNot":
            return self.node(f"{kind}({x})", x.shape, x.type)
        y, shape = self.partner(x)
        return self.node(f"{kind}({x}, {y})", shape, x.type)

    def change_sign(self, x, _):
        type = "int8" if x.type == "uint8" else "uint8"
        return self.node(f"Cast<to={TYPES[type]}>({x})", x.shape, type)

    def compare(self, x, _):
        y, shape = self.partner(x)
        truth = self.node(f"{self.pick(['Equal', 'Less', 'GreaterOrEqual'])}({x}, {y})")
        type = self.pick(list(TYPES))
        return self.node(f"Cast<to={TYPES[type]}>({truth})", shape, type)

    def dequantize(self, x, _):
        zero = self.given(self.draw((), x.type))
        return self.node(f"DequantizeLinear({x}, {self.given(1 / 64)}, {zero})", x.shape)

    def byte_matmul(self, x, _):
        if is_open(x.shape[3]):
            return None
        # With larger weights, ONNX Runtime's sums saturate on AVX2 processors.
        columns = self.pick(SIZES)
        w = self.given(self.random.integers(-60, 60, (x.shape[3], columns), np.int8))
        sums, shape = self.node(f"MatMulInteger({x}, {w})"), replaced(x.shape, 3, columns)
        return self.node(f"Cast<to={TYPES[x.type]}>({sums})", shape, x.type)

    # These take floats.

    def unary(self, x, _):
        return self.node(f"{self.pick(['Tanh', 'Sigmoid', 'Neg', 'Abs', 'Relu'])}({x})", x.shape)

    def binary(self, x, _):
        y, shape = self.partner(x)
        return self.node(f"{self.pick(['Add', 'Mul', 'Max'])}({x}, {y})", shape)

    def reduce(self, x, axis):
        axes = sorted({axis, self.pick(range(4))})
        shape = [1 if each in axes else extent for each, extent in enumerate(x.shape)]
        kind = self.pick(["ReduceMean", "ReduceMax"])
        return self.node(f"{kind}({x}, {self.given(axes)})", shape)

    def softmax(self, x, axis):
        return self.node(f"{self.pick(['Softmax', 'LogSoftmax'])}<axis={axis}>({x})", x.shape)

    def norm(self, x, _):
        if is_open(x.shape[3]):
            return None
        # Without a bias, a row of equal values would give nothing but rounding errors.
        scale = self.weight(x.shape[3])
        return self.node(f"LayerNormalization<epsilon=0.1>({x}, {scale}, {scale})", x.shape)

    def pool(self, x, _):
        kind = self.pick(["MaxPool", "AveragePool"])
        return self.node(f"{kind}<kernel_shape=[3,2], pads=[1,1,1,0]>({x})", x.shape)

    def resize(self, x, _):
        mode, scales = self.pick(["nearest", "linear"]), self.given([1.0, 1.0, 1.0, 2.0])
        shape = replaced(x.shape, 3, apply(operator.mul, x.shape[3], 2))
        return self.node(f'Resize<mode="{mode}">({x}, "", {scales})', shape)

    def running_sum(self, x, axis):
        return self.node(f"CumSum<reverse={self.pick([0, 1])}>({x}, {self.given(axis)})", x.shape)

    def matmul(self, x, _):
        depth = x.shape[3]
        if is_open(depth) or self.pick([False, False, True]):
            columns = self.extent()
            w = self.input([*self.pick([x.shape[:2], (1, 1)]), depth, columns])
        else:
            columns = self.pick(SIZES)
            w = self.weight(depth, columns, terms=depth)
        return self.node(f"MatMul({x}, {w})", replaced(x.shape, 3, columns))

    def attention(self, x, _):
        """Uses `x` as the queries, of shape [batch, heads, queries, head size]."""
        batch, heads, queries, depth = x.shape
        if is_open(depth):
            return None
        keys, width = self.extent(), self.pick([1, 2, 3, 4, 5, 8])
        scores = self.node(f"MatMul({x}, {self.input([batch, heads, depth, keys])})")
        scores = self.node(f"Mul({scores}, {self.given(depth**-0.5)})")
        if self.pick([False, True]):
            scores = self.node(f"Add({scores}, {self.input([1, 1, queries, keys])})")
        weights, values = self.node(f"Softmax({scores})"), self.input([batch, heads, keys, width])
        y = self.node(f"MatMul({weights}, {values})", [batch, heads, queries, width])
        if self.pick([False, True]):
            return y
        y = self.node(f"Transpose<perm=[0,2,1,3]>({y})")
        merged = [batch, queries, 1, apply(operator.mul, heads, width)]
        return self.node(f"Reshape({y}, {self.given([0, 0, 1, -1])})", merged)

    def window(self) -> tuple[list[int], list[int], list[int]]:
        """The sizes, strides and dilations of a filter."""
        choices = [1, 2, 3, 3, 3, 5], [1, 1, 2, 3], [1, 1, 1, 2, 3]
        return tuple([self.pick(each), self.pick(each)] for each in choices)

    def filter(self, x: Tensor, shape: list[int], outputs: int, terms: int) -> str:
        """The operands of a convolution. Its weights may be an input, and it may have a bias."""
        is_input = self.pick([False, False, False, True])
        w = self.input(shape) if is_input else self.weight(*shape, terms=terms)
        return f"{x}, {w}, {self.weight(outputs)}" if self.pick([False, True]) else f"{x}, {w}"

    def depthwise(self, x, axis):
        return self.conv(x, axis, is_depthwise=True)

    def conv(self, x, _, is_depthwise=False):
        batch, channels, *space = x.shape
        if is_open(channels):
            return None
        groups = channels if is_depthwise else 1
        outputs = groups * self.pick([1, 1, 2] if is_depthwise else SIZES)
        sizes, strides, dilations = self.window()
        # The total padding is the dilated filter's size minus 1, so no output is empty.
        reaches = [(size - 1) * dilation for size, dilation in zip(sizes, dilations, strict=True)]
        pads = [reach // 2 for reach in reaches] + [reach - reach // 2 for reach in reaches]
        is_same = dilations == [1, 1] and self.pick([False, True])
        padding = 'auto_pad="SAME_UPPER"' if is_same else f"pads={pads}"
        shape = [outputs, channels // groups, *sizes]
        operands = self.filter(x, shape, outputs, terms=math.prod(shape[1:]))
        settings = f"group={groups}, strides={strides}, dilations={dilations}, {padding}"
        space = [apply(lambda n, s: -(-n // s), *pair) for pair in zip(space, strides, strict=True)]
        return self.node(f"Conv<{settings}>({operands})", [batch, outputs, *space])

    def conv_transpose(self, x, _):
        batch, channels, *space = x.shape
        if is_open(channels):
            return None
        groups, each = self.pick([(1, self.pick(SIZES[:7]))] * 3 + [(channels, 1)])
        sizes, strides, dilations = self.window()
        reaches = [(size - 1) * dilation for size, dilation in zip(sizes, dilations, strict=True)]
        pads = [self.pick(range(reach // 2 + 1)) for reach in reaches]
        shape = [channels, each, *sizes]
        operands = self.filter(x, shape, groups * each, terms=channels // groups * sizes[0])
        settings = f"group={groups}, strides={strides}, dilations={dilations}, pads={pads * 2}"
        space = [
            apply(lambda n, stride, reach, pad: (n - 1) * stride + reach + 1 - 2 * pad, *axis)
            for axis in zip(space, strides, reaches, pads, strict=True)
        ]
        return self.node(f"ConvTranspose<{settings}>({operands})", [batch, groups * each, *space])
