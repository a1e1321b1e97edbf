"""MediaPipe's custom operators. Their options are the bytes of LiteRT's C structures."""

import numpy as np

from ..layouts import Tensor
from ..operators import Operator, bounds_of, rule
from ..quantized import clamp
from ..tensors import RefusalError
from .products import transposed_convolution

# TfLitePadding, which differs from the schema's Padding.
_IS_SAME = {1: True, 2: False}


def _fields(op: Operator) -> list[int]:
    return [int(each) for each in np.frombuffer(op.frame.file.custom_options(op.source), "<i4")]


@rule("Convolution2DTransposeBias")
def _transposed_convolution(op: Operator) -> Tensor:
    padding, stride_w, stride_h, *rest = _fields(op)
    if any(rest):
        raise RefusalError("with options beyond the padding and the strides")
    x, weight = op.image(0), op.tensor(1).to((3, 0, 1, 2))
    strides, is_same = [stride_h, stride_w], _IS_SAME[padding]
    sizes = [
        (x.stored.size(axis) - 1) * stride + (stride if is_same else weight.stored.size(axis))
        for axis, stride in enumerate(strides, 2)
    ]
    # Several sizes have the same convolution, and LiteRT takes the one in the file.
    declared = op.declared_shape(op.outputs[0])
    if len(declared) == 4 and x.shape[1:3] == op.declared_shape(op.inputs[0])[1:3]:
        sizes = [op.graph.constant(size, np.int64) for size in declared[1:3]]
    operands = x, weight, op.tensor(2)
    return transposed_convolution(op, operands, sizes, (strides, [1, 1]), is_same, (None, None))


def _window(op: Operator) -> tuple[int, int]:
    _, stride_w, stride_h, width, height, *_ = _fields(op)
    if (stride_h, stride_w) != (height, width):
        raise RefusalError("with strides that differ from the window")
    return height, width


@rule("MaxPoolingWithArgmax2D")
def _pool_with_places(op: Operator) -> list[Tensor]:
    """A place counts within its window. MediaPipe stores it as a float, with 0.1 added."""
    x, (height, width) = op.image(0), _window(op)
    if (x.shape[1] or 0) % height or (x.shape[2] or 0) % width:
        raise RefusalError("with windows that do not tile the image")
    batch, channels, rows, columns = x.value.sizes()
    rows, columns = rows / height, columns / width
    tiles = x.value.reshape([batch, channels, rows, height, columns, width])
    windows = tiles.transpose([0, 1, 2, 4, 3, 5]).reshape([batch, channels, rows, columns, -1])
    maxima = x.value.apply("MaxPool", kernel_shape=[height, width], strides=[height, width])
    places = windows.apply("ArgMax", axis=4, keepdims=0).cast(np.float32) + 0.1
    return [x.holding(clamp(maxima, bounds_of(_fields(op)[5]))), x.holding(places)]


@rule("MaxUnpooling2D")
def _unpool(op: Operator) -> Tensor:
    x, (height, width) = op.image(0), _window(op)
    batch, channels, rows, columns = x.value.sizes()
    places = op.image(1).value.cast(np.int32).unsqueeze([3, 5])
    own = np.arange(height * width, dtype=np.int32).reshape(height, 1, width)
    tiles = places.equals(own).where(x.value.unsqueeze([3, 5]), 0)
    return x.holding(tiles.reshape([batch, channels, rows * height, columns * width]))
