"""Decodes a file's tensors: their types, their quantization, and packed or sparse elements."""

import math
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from ..._arrays import Array

# As in the compiler.
_MAX_ELEMENTS = 2**31

_PLAIN = "BOOL FLOAT16 FLOAT32 FLOAT64 INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64"
DTYPES: dict[str, np.dtype[Any]] = {name: np.dtype(name.lower()) for name in _PLAIN.split()}
DTYPES["BFLOAT16"] = np.dtype(ml_dtypes.bfloat16)

# Several of these share a byte, starting at its lowest bits. They are widened to bytes.
NARROW_BITS = {"INT2": 2, "INT4": 4, "UINT4": 4}
DTYPES |= {name: np.dtype(np.uint8 if name[0] == "U" else np.int8) for name in NARROW_BITS}


class RefusalError(Exception):
    """An operator is valid, but has no translation. The message completes the operator's name."""


@dataclass(frozen=True)
class Quantization:
    """A code stands for (code - zero) * scale.

    The parameters are scalars, vectors along `axis`, or if `block` is not 0, tensors with one
    element for that many along `axis`.
    """

    scales: Array
    zeros: Array
    axis: int = 0
    block: int = 0
    # Whether the codes fit in four bits.
    is_narrow: bool = False

    @property
    def is_uniform(self) -> bool:
        return self.scales.ndim == 0

    @property
    def scale(self) -> np.float32:
        if not self.is_uniform:
            raise RefusalError("with several scales for a tensor that is not a weight")
        return np.float32(self.scales)

    @property
    def zero(self) -> int:
        if (self.zeros != self.zeros.flat[0]).any():
            raise RefusalError("with several zero points for a tensor")
        return int(self.zeros.flat[0])


def decode(content: Array, kind: str, shape: tuple[int, ...], sparsity: Any) -> Array:
    """Returns the elements that a buffer's bytes stand for."""
    count = math.prod(shape)
    if min(shape, default=0) < 0 or count > _MAX_ELEMENTS:
        raise ValueError(f"a constant has the shape {list(shape)}")
    if bits := NARROW_BITS.get(kind):
        # Each code moves to the top of a byte, and a shift brings it down with its sign.
        tops = content[:, np.newaxis] << np.arange(8 - bits, -1, -bits, dtype=np.uint8)
        values = (tops.view(DTYPES[kind]) >> (8 - bits)).reshape(-1)
    else:
        values = content[: len(content) - len(content) % DTYPES[kind].itemsize].view(DTYPES[kind])
    if sparsity is not None:
        return _densify(values, shape, sparsity)
    if len(values) < count:
        raise ValueError(f"a constant of the shape {list(shape)} has {len(values)} elements")
    return values[:count].reshape(shape)


def _densify(values: Array, shape: tuple[int, ...], sparsity: Any) -> Array:
    """Expands a tensor that is stored as a tree, with one dense or compressed level for each axis.

    With blocks, the first levels count blocks, and further ones the elements within a block.
    `traversalOrder` gives each level's axis. Those past the tensor's rank are the blocks' axes, and
    `blockMap` says which of the tensor's each one divides.
    """
    # For each level so far, the coordinate of every node in the deepest of them.
    coordinates: list[Array] = []
    nodes = 1
    for level in sparsity.dimMetadata:
        if level.arraySegments is None:
            if not 0 <= nodes * level.denseSize <= math.prod(shape):
                raise ValueError("a sparse tensor has more elements than its shape")
            children, own = level.denseSize, np.tile(np.arange(level.denseSize), nodes)
        else:
            children = np.diff(np.asarray(level.arraySegments.values, np.int64))
            own = np.asarray(level.arrayIndices.values, np.int64)
            if len(children) != nodes or children.sum() != len(own):
                raise ValueError("a sparse tensor's segments do not match its indices")
        coordinates = [np.repeat(each, children) for each in coordinates] + [own]
        nodes = len(own)

    levels = np.argsort(sparsity.traversalOrder)
    index = [coordinates[level] for level in levels[: len(shape)]]
    blocked = [] if sparsity.blockMap is None else sparsity.blockMap
    for axis, level in zip(blocked, levels[len(shape) :], strict=True):
        index[axis] = index[axis] * sparsity.dimMetadata[level].denseSize + coordinates[level]
    dense = np.zeros(shape, values.dtype)
    dense.flat[np.ravel_multi_index(index, shape)] = values[:nodes].reshape(nodes)
    return dense
