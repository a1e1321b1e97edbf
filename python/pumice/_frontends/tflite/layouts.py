"""Tracks the order in which each TensorFlow Lite tensor's axes are held in the ONNX graph.

Convolutions need their channels second, and give their result in that order. It then stays so for
as long as possible: element-wise operators take any order, and those with an axis renumber it.

    x:NHWC -> CONV_2D -> RELU -> PAD -> CONV_2D -> MEAN(1, 2)
    becomes  Transpose -> Conv -> Relu -> Pad -> Conv -> ReduceMean(2, 3)

The file's own TRANSPOSE only changes the recorded order. So the graph transposes just at its ports,
and where an operator such as RESHAPE depends on the order of the elements.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np

from .building import Shape, Value
from .tensors import Quantization

# Axis i of the ONNX value is axis order[i] of the TensorFlow Lite tensor.
Order = tuple[int, ...]


def plain(rank: int) -> Order:
    return tuple(range(rank))


def channels_first(rank: int) -> Order:
    return (0, rank - 1, *range(1, rank - 1))


def normalize(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"a tensor of rank {rank} has no axis {axis}")
    return axis % rank


@dataclass(frozen=True)
class Tensor:
    """A TensorFlow Lite tensor. Its `shape` and all axes that its methods take are the file's."""

    stored: Value
    order: Order
    quantization: Quantization | None = None
    # A float tensor that is stored as a quantized constant. Each reader dequantizes it in the order
    # that it needs, so that the weight stays packed along that reader's K.
    is_packed: bool = False
    # The second part of a complex tensor, in the same order.
    imaginary: Value | None = None

    @staticmethod
    def of(value: Value) -> "Tensor":
        return Tensor(value, plain(value.rank))

    @property
    def rank(self) -> int:
        return len(self.order)

    @property
    def shape(self) -> Shape:
        return tuple(self.stored.shape[self.place(axis)] for axis in range(self.rank))

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32) if self.is_packed else self.stored.dtype

    @property
    def is_quantized(self) -> bool:
        return self.quantization is not None and not self.is_packed and self.dtype.itemsize <= 2

    @property
    def value(self) -> Value:
        """The elements in `order`. Those of a quantized tensor are its codes."""
        return self.real if self.is_packed else self.stored

    @property
    def real(self) -> Value:
        """The elements in `order`, dequantized if need be."""
        if not (self.is_packed or self.is_quantized):
            return self.stored
        assert self.quantization
        codes, coding = self.stored, self.quantization
        if coding.is_narrow and codes.array is not None:
            codes = codes.cast(ml_dtypes.int4 if codes.dtype.kind == "i" else ml_dtypes.uint4)
        scales, zeros = coding.scales, coding.zeros.astype(codes.dtype)
        attributes = {"axis": self.place(coding.axis)} if scales.ndim else {}
        if coding.block:
            scales, zeros = scales.transpose(self.order), zeros.transpose(self.order)
            attributes["block_size"] = coding.block
        zero = zeros if coding.zeros.any() else None
        return codes.apply("DequantizeLinear", scales, zero, **attributes)

    def place(self, axis: int) -> int:
        """Returns the axis of the ONNX value that holds this one."""
        return self.order.index(normalize(axis, self.rank))

    def holding(self, value: Value) -> "Tensor":
        """Returns a tensor with other elements in the same order."""
        return Tensor(value, self.order)

    def to(self, order: Sequence[int] | None = None) -> "Tensor":
        """Returns the tensor in another order, by default the file's. It may gain leading axes."""
        order = plain(self.rank) if order is None else tuple(order)
        if len(order) < self.rank:
            raise ValueError(f"a tensor has {self.rank} axes, where {len(order)} are expected")
        source = self.with_axes(range(len(order) - self.rank))
        moves = [source.place(axis) for axis in order]
        return replace(source, stored=source.stored.transpose(moves), order=order)

    def with_axes(self, axes: Iterable[int]) -> "Tensor":
        """Inserts axes of length 1, which have these numbers in the result."""
        if not (added := sorted(axes)):
            return self
        kept = [axis for axis in range(self.rank + len(added)) if axis not in added]
        order = [kept[axis] for axis in self.order]
        for axis in added:
            order.insert(axis, axis)
        # Parameters that lie along an axis would have to move with it.
        keeps_coding = not self.is_packed and self.quantization and self.quantization.is_uniform
        coding = self.quantization if keeps_coding else None
        return Tensor(self.value.unsqueeze(added), tuple(order), coding)

    def without_axes(self, axes: Iterable[int]) -> "Tensor":
        """Removes axes of length 1."""
        dropped = {normalize(axis, self.rank) for axis in axes}
        kept = [axis for axis in range(self.rank) if axis not in dropped]
        order = tuple(kept.index(axis) for axis in self.order if axis in kept)
        return Tensor(self.value.squeeze(map(self.place, dropped)), order)


def align(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Brings operands that broadcast to one order: that of the largest one that is transposed."""
    rank = max(each.rank for each in tensors)

    def preference(tensor: Tensor) -> tuple[bool, bool, int]:
        long_axes = [axis for axis in tensor.order if tensor.shape[axis] != 1]
        return tensor.stored.array is None, long_axes != sorted(long_axes), len(long_axes)

    candidates = [each for each in tensors if each.rank == rank]
    order = max(candidates, key=lambda each: (*preference(each), each.order != plain(rank))).order
    return [each if each.rank == 0 else each.to(order) for each in tensors]
