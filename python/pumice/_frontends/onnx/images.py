"""Applies `images=`: puts the conversion of a camera frame in front of an input.

Every node is element-wise or a gather, and has an attribute for which it is fused into one kernel
with the others. For each of the input's pixels, that kernel

1. follows its pixel back through the resize, the rotation and the crop, in integers,
2. reads the four pixels of the frame around that place, and converts each to RGB,
3. blends them, and normalizes the result.

A second kernel, of one thread, checks the geometry.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..._errors import BadInputError, UnsupportedError, quoted
from ..._images import (
    FIELDS,
    GEOMETRY,
    LARGEST_SIDE,
    LARGEST_STRIDE,
    Image,
    pixel_bytes,
    port_shape,
)
from .graphs import Weight, names_read, rename_tensors
from .shapes import Size

Input = tuple[onnx.ValueInfoProto, Sequence[Size]]

# BT.601: how much of U - 128 and of V - 128 goes into red, green and blue.
_V_IN_RED, _U_IN_GREEN, _V_IN_GREEN, _U_IN_BLUE = 1.402, -0.344136, -0.714136, 1.772


class Fronted(NamedTuple):
    inputs: list[Input]
    weights: dict[str, Weight]
    nodes: list[onnx.NodeProto]


def add_images(
    images: Mapping[str, Image],
    inputs: Sequence[Input],
    nodes: Sequence[onnx.NodeProto],
    outputs: Iterable[onnx.ValueInfoProto],
) -> Fronted:
    """Returns the new inputs and nodes, and the constants that those need."""
    names = [value.name for value, _ in inputs]
    if not isinstance(images, Mapping) or not all(isinstance(i, Image) for i in images.values()):
        raise BadInputError(f"images= is {images!r}\n  give a dict from input to pumice.Image")
    for name in images:
        if name not in names or name + GEOMETRY in names:
            raise BadInputError(
                f"images= names {name!r}, which is no input or has an input '{name}{GEOMETRY}'\n"
                f"  the model's inputs are {quoted(names)}"
            )
    for value in outputs:
        if value.name in images:
            raise BadInputError(
                f"'{value.name}' is an output as well as a camera frame\n  give another output"
            )

    fronted = Fronted([], {}, [])
    converted = {}
    for value, shape in inputs:
        if value.name not in images:
            fronted.inputs.append((value, shape))
            continue
        front = _Front(value.name, images[value.name], fronted)
        converted[value.name] = front.build(value.type.tensor_type.elem_type, shape)
    fronted.nodes.extend(_renamed(node, converted) for node in nodes)
    return fronted


def _renamed(node: onnx.NodeProto, names: Mapping[str, str]) -> onnx.NodeProto:
    """A copy that reads the converted images. The caller's model must stay as it is."""
    if names.keys().isdisjoint(names_read(node)):
        return node
    graph = onnx.GraphProto(node=[node])
    rename_tensors(graph, lambda name: names.get(name, name))
    renamed: onnx.NodeProto = graph.node[0]
    return renamed


class _Value:
    """A tensor of the conversion. Numbers and arrays among its operands become constants."""

    def __init__(self, front: "_Front", name: str) -> None:
        self.front, self.name = front, name

    def __add__(self, other: Any) -> "_Value":
        return self.front.add("Add", self, other)

    def __sub__(self, other: Any) -> "_Value":
        return self.front.add("Sub", self, other)

    def __mul__(self, other: Any) -> "_Value":
        return self.front.add("Mul", self, other)

    def __truediv__(self, other: Any) -> "_Value":
        """Integers round towards zero."""
        return self.front.add("Div", self, other)

    def clamp(self, low: Any, high: Any) -> "_Value":
        return self.front.add("Clip", self, low, high)

    def cast(self, element: int = TensorProto.FLOAT) -> "_Value":
        return self.front.add("Cast", self, to=element)

    def equals(self, other: Any) -> "_Value":
        return self.front.add("Equal", self, other)

    def choose(self, if_true: Any, if_false: Any) -> "_Value":
        return self.front.add("Where", self, if_true, if_false)


class _Taps(NamedTuple):
    """The two neighbours of a place along one of the frame's axes, and the second one's weight."""

    first: _Value
    second: _Value
    weight: _Value


class _Front:
    """Builds the conversion for one input."""

    def __init__(self, name: str, image: Image, fronted: Fronted) -> None:
        self._name, self._image, self._fronted = name, image, fronted
        self._label = f"{name}/camera_frame"
        self._count = 0
        self._shape = port_shape(image)
        self._room = int(np.prod(self._shape))

    def build(self, element: int, shape: Sequence[Size]) -> str:
        """Returns the name of the tensor that takes the input's place."""
        rows, columns, (colors, _) = self._make_coordinates(element, shape)
        for suffix, kind, sizes in (
            ("", TensorProto.UINT8, self._shape),
            (GEOMETRY, TensorProto.INT32, [len(FIELDS)]),
        ):
            value = helper.make_tensor_value_info(self._name + suffix, kind, sizes)
            self._fronted.inputs.append((value, sizes))
        geometry = self._read_geometry()
        self._check(geometry)

        # Turning clockwise by 90 degrees makes the frame's columns the rows, and reverses its rows.
        turn = geometry["rotation"]
        is_swapped, is_flipped = (turn - turn / 180 * 180).equals(90), (turn / 180).equals(1)
        is_reversed = self.add("Xor", is_swapped, is_flipped)
        down, across = ((numbers * 2 + 1, 2 * count) for numbers, count in (rows, columns))
        x = self._find_taps(
            [is_swapped.choose(*pair) for pair in zip(down, across, strict=True)],
            is_flipped,
            geometry["left"],
            geometry["width"],
        )
        y = self._find_taps(
            [is_swapped.choose(*pair) for pair in zip(across, down, strict=True)],
            is_reversed,
            geometry["top"],
            geometry["height"],
        )

        frame = self.add("Reshape", _Value(self, self._name), np.array([self._room], np.int64))
        corners = [
            self._read_rgb(frame, geometry, row, column) for row in y[:2] for column in x[:2]
        ]
        means, deviations = np.array(self._image.mean), np.array(self._image.std)
        planes = []
        for (a, b, c, d), mean, std in zip(
            zip(*corners, strict=True), means, deviations, strict=True
        ):
            above, below = a + (b - a) * x.weight, c + (d - c) * x.weight
            # The clamp changes nothing, but tells the compiler the range of the model's input.
            level = (above + (below - above) * y.weight).clamp(0.0, 255.0)
            planes.append((level - 255 * mean) * (1 / (255 * std)))
        result = colors.equals(0).choose(planes[0], colors.equals(1).choose(*planes[1:]))
        if element == TensorProto.UINT8:
            result = (result * 255.0 + 0.5).clamp(0.0, 255.0)
        return result.cast(element).name

    def add(self, operator: str, *operands: Any, **attributes: Any) -> _Value:
        inputs = [
            each.name if isinstance(each, _Value) else self._constant(each) for each in operands
        ]
        result = self._new_name()
        attributes["pumice.one_kernel"] = 1
        self._fronted.nodes.append(
            helper.make_node(operator, inputs, [result], self._label, **attributes)
        )
        return _Value(self, result)

    def _new_name(self) -> str:
        self._count += 1
        return f"%%image_{self._count}_{self._name}"

    def _constant(self, numbers: Any) -> str:
        array = np.asarray(numbers)
        if array.dtype.kind == "f":
            array = array.astype(np.float32)
        elif not isinstance(numbers, np.ndarray):
            array = array.astype(np.int32)
        name = self._new_name()
        self._fronted.weights[name] = numpy_helper.from_array(array, name)
        return name

    def _make_coordinates(self, element: int, shape: Sequence[Size]) -> list[tuple[_Value, int]]:
        """The input's row, column and color numbers, which broadcast to it, and their counts."""
        sizes = [size for size in shape if isinstance(size, int)]
        axes = (-2, -1, -3) if sizes[-3:-2] == [3] else (-3, -2, -1)
        elements = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE
        if (
            len(sizes) != len(shape)
            or len(sizes) < 3
            or sizes[axes[2]] != 3
            or any(size != 1 for size in sizes[:-3])
            or not all(0 < size <= LARGEST_SIDE for size in sizes)
            or element not in (*elements, TensorProto.UINT8)
        ):
            kind = helper.tensor_dtype_to_np_dtype(element).name
            raise UnsupportedError(
                f"input '{self._name}' is {kind}[{', '.join(map(str, shape))}], and cannot take a "
                "camera frame\n  it must be one image of floats or uint8, of a fixed size, as in "
                "[1, 3, 224, 224] or [1, 224, 224, 3]"
            )
        coordinates = []
        for axis in axes:
            along = np.ones(len(sizes), np.int64)
            along[axis] = count = sizes[axis]
            coordinates.append((self.add("Reshape", self.add("Range", 0, count, 1), along), count))
        return coordinates

    def _read_geometry(self) -> dict[str, _Value]:
        """Each field, with its default in place of a 0."""
        image, port = self._image, _Value(self, self._name + GEOMETRY)
        fields = {name: self.add("Gather", port, place) for place, name in enumerate(FIELDS)}

        def default(name: str, value: Any) -> _Value:
            fields[name] = fields[name].equals(0).choose(value, fields[name])
            return fields[name]

        default("width", self.add("Sub", image.width, fields["left"]))
        default("height", self.add("Sub", image.height, fields["top"]))
        default("bytes", self._room)
        stride = default("row_stride", self._room // self._shape[0])
        if image.format == "nv21":
            default("chroma_row_stride", stride)
            default("chroma_pixel_stride", 2)
            default("u_offset", default("v_offset", stride * image.height) + 1)
        elif image.format == "yuv420":
            plane = default("chroma_row_stride", stride / 2) * (image.height // 2)
            default("chroma_pixel_stride", 1)
            default("v_offset", default("u_offset", stride * image.height) + plane)
        return fields

    def _check(self, geometry: Mapping[str, _Value]) -> None:
        """Makes the run fail unless the crop lies within the frame, and that within its bytes."""
        image, size, stride = self._image, geometry["bytes"], geometry["row_stride"]
        right, bottom = geometry["left"] + geometry["width"], geometry["top"] + geometry["height"]
        turn = geometry["rotation"]
        # The first ranges keep the later sums from overflowing.
        ranges: list[tuple[_Value, Any, Any]] = [
            (geometry["left"], 0, image.width),
            (geometry["top"], 0, image.height),
            (geometry["width"], 1, image.width),
            (geometry["height"], 1, image.height),
            (right, 1, image.width),
            (bottom, 1, image.height),
            (turn, 0, 270),
            (turn - turn / 90 * 90, 0, 0),
            (size, 1, self._room),
            (stride, right * pixel_bytes(image), LARGEST_STRIDE),
            ((bottom - 1) * stride + right * pixel_bytes(image), 1, size),
        ]
        if image.format != "rgba":
            last = self._locate_chroma(geometry, bottom - 1, right - 1)
            ranges.append((geometry["chroma_row_stride"], 1, LARGEST_STRIDE))
            ranges.append((geometry["chroma_pixel_stride"], 1, LARGEST_STRIDE))
            for offset in geometry["u_offset"], geometry["v_offset"]:
                ranges += [(offset, 0, size), (offset + last, 0, size - 1)]
        holds = [value.clamp(low, high).equals(value) for value, low, high in ranges]
        message = (
            f"the frame for input '{self._name}' does not fit its geometry\n"
            f"  keep the crop within {image.width} x {image.height} pixels, turn by 0, 90, 180 or "
            "270 degrees, and give the strides and offsets of the frame's own bytes"
        )
        condition = functools.reduce(lambda a, b: self.add("And", a, b), holds)
        self._fronted.nodes.append(
            helper.make_node(
                "Assert",
                [condition.name],
                [],
                self._label,
                domain="pumice",
                message=message,
            )
        )

    def _find_taps(
        self, axis: Sequence[_Value], is_reversed: _Value, start: _Value, length: _Value
    ) -> _Taps:
        """`axis` has 2i + 1 and 2n, for pixel i of the n that lie along one of the crop's sides."""
        odd, unit = axis
        # The pixel has its center at (i + 1/2) * length / n - 1/2, which is this over 2n.
        centers = is_reversed.choose(unit - odd, odd) * length - unit / 2
        place = self.add("Max", centers, 0)
        first = place / unit
        second = self.add("Min", first + 1, length - 1)
        return _Taps(first + start, second + start, (place - first * unit).cast() / unit.cast())

    @staticmethod
    def _locate_chroma(geometry: Mapping[str, _Value], row: _Value, column: _Value) -> _Value:
        return (
            row / 2 * geometry["chroma_row_stride"] + column / 2 * geometry["chroma_pixel_stride"]
        )

    def _read_rgb(
        self, frame: _Value, geometry: Mapping[str, _Value], row: _Value, column: _Value
    ) -> list[_Value]:
        """One pixel's colors, from 0 to 255."""

        def read(offset: _Value) -> _Value:
            return self.add("Gather", frame, offset.clamp(0, self._room - 1)).cast()

        start = row * geometry["row_stride"] + column * pixel_bytes(self._image)
        if self._image.format == "rgba":
            return [read(start + color) for color in range(3)]
        luma, chroma = read(start), self._locate_chroma(geometry, row, column)
        u, v = (read(chroma + geometry[plane]) - 128.0 for plane in ("u_offset", "v_offset"))
        gain = 1.0
        if not self._image.full_range:
            luma, gain = (luma - 16.0) * (255 / 219), 255 / 224
        colors = [
            luma + v * (gain * _V_IN_RED),
            luma + u * (gain * _U_IN_GREEN) + v * (gain * _V_IN_GREEN),
            luma + u * (gain * _U_IN_BLUE),
        ]
        return [color.clamp(0.0, 255.0) for color in colors]
