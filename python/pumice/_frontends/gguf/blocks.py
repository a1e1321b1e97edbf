"""Repacks GGUF's blocks into the rows that graph.dequantize reads, without changing any value.

A block is a few float16 factors and the codes of 32 or 256 weights, in an order that suits SIMD
instructions. Each reader here takes blocks as [block, byte], and gives their fields in the order
of the weights. `Packing` in include/pumice/Graph/IR/Quantization.h describes the result.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..onnx.lending import LendingModel

# These are uint8, but NumPy's annotations take a shifted byte for a signed integer.
Bytes = NDArray[np.integer[Any]]

_IQ4_LEVELS = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
# About how many bytes are unpacked at a time. Their codes take twice as many.
_BATCH_BYTES = 1 << 22


class _Fields(NamedTuple):
    """A weight is (code - zero) * scale, or code * scale + offset."""

    bits: int
    codes: Bytes
    scales: NDArray[np.float16]
    offsets: NDArray[np.float16] | None = None
    # For the scales, and then for any offsets, a signed factor for each part of a block.
    nested: tuple[NDArray[Any], ...] = ()
    levels: tuple[int, ...] = ()


def _half(blocks: Bytes, start: int) -> NDArray[np.float16]:
    return blocks[:, start : start + 2].copy().view(np.float16)


def _split(data: Bytes, bits: int, run: int) -> Bytes:
    """Each `run` bytes give their lowest fields first, then the next higher ones, and so on."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    fields = data.reshape(len(data), -1, 1, run) >> shifts & np.uint8(2**bits - 1)
    return np.asarray(fields.reshape(len(data), -1), np.uint8)


def _five_bits(data: Bytes) -> Bytes:
    return _split(data[:, 4:], 4, 16) | _split(data[:, :4], 1, 1) << 4


def _with_minima(blocks: Bytes, bits: int, codes: Bytes) -> _Fields:
    """Q4_K and Q5_K have eight scales and eight minima of 6 bits in 12 bytes.

    The first four of each have a byte. The others have a nibble in the last four bytes, and their
    high bits in what the first ones leave.
    """
    first, nibbles = blocks[:, 4:12], _split(blocks[:, 12:16], 4, 4)
    low, high = first & 63, nibbles | first >> 6 << 4
    nested = np.hstack([low[:, :4], high[:, :4]]), np.hstack([low[:, 4:], high[:, 4:]])
    return _Fields(bits, codes, _half(blocks, 0), -_half(blocks, 2), nested)


def _q6_k(blocks: Bytes) -> _Fields:
    codes = _split(blocks[:, :128], 4, 64) | _split(blocks[:, 128:192], 2, 32) << 4
    return _Fields(6, codes, _half(blocks, 208), nested=(blocks[:, 192:208],))


def _iq4_xs(blocks: Bytes) -> _Fields:
    factors = (_split(blocks[:, 4:8], 4, 1) | _split(blocks[:, 2:4], 2, 1) << 4) - np.uint8(32)
    return _Fields(4, _split(blocks[:, 8:], 4, 16), _half(blocks, 0), None, (factors,), _IQ4_LEVELS)


# By the name of the type: the bytes in a block, and its reader.
FORMATS: dict[str, tuple[int, Callable[[Bytes], _Fields]]] = {
    "Q4_0": (18, lambda b: _Fields(4, _split(b[:, 2:], 4, 16), _half(b, 0))),
    "Q4_1": (20, lambda b: _Fields(4, _split(b[:, 4:], 4, 16), _half(b, 0), _half(b, 2))),
    "Q5_0": (22, lambda b: _Fields(5, _five_bits(b[:, 2:]), _half(b, 0))),
    "Q5_1": (24, lambda b: _Fields(5, _five_bits(b[:, 4:]), _half(b, 0), _half(b, 2))),
    "Q8_0": (34, lambda b: _Fields(8, b[:, 2:] ^ np.uint8(128), _half(b, 0))),
    "Q4_K": (144, lambda b: _with_minima(b, 4, _split(b[:, 16:], 4, 32))),
    "Q5_K": (
        176,
        lambda b: _with_minima(b, 5, _split(b[:, 48:], 4, 32) | _split(b[:, 16:48], 1, 32) << 4),
    ),
    "Q6_K": (210, _q6_k),
    "IQ4_NL": (18, lambda b: _Fields(4, _split(b[:, 2:], 4, 16), _half(b, 0), levels=_IQ4_LEVELS)),
    "IQ4_XS": (136, _iq4_xs),
}


def add_blocks(model: LendingModel, kind: str, data: Bytes) -> str:
    """Adds a tensor whose last axis holds the blocks of a row. Returns the name of its floats."""
    size, read = FORMATS[kind]
    rows = data.reshape(-1, data.shape[-1])
    step = max(_BATCH_BYTES // rows.shape[1], 1)
    words, scales, offsets = [], [], []
    for start in range(0, len(rows), step):
        batch = rows[start : start + step]
        fields = read(batch.reshape(-1, size))
        words.append(np.hstack([part.reshape(len(batch), -1) for part in _parts(fields)]))
        scales.append(fields.scales)
        offsets += [] if fields.offsets is None else [fields.offsets]

    def add(batches: list[NDArray[Any]], dtype: Any) -> str:
        return model.add_array(np.concatenate(batches).reshape(*data.shape[:-1], -1).view(dtype))

    block_size = fields.codes.shape[1]
    zero = np.array(0 if fields.levels else 2 ** (fields.bits - 1), np.uint8)
    return model.add_node(
        "pumice.Dequantize",
        add(words, np.int32),
        add(scales, np.float16),
        add(offsets, np.float16) if offsets else model.add_array(zero),
        bits=fields.bits,
        block_size=block_size,
        length=data.shape[-1] // size * block_size,
        levels=fields.levels or None,
        nested=block_size // fields.nested[0].shape[1] if fields.nested else 0,
        offsets=int(bool(offsets)),
    )


def _parts(fields: _Fields) -> list[Bytes]:
    if fields.bits == 8:
        return [fields.codes]
    high = [_join(fields.codes >> 4, fields.bits - 4)] if fields.bits > 4 else []
    return [_join(fields.codes & 15, 4), *high, *fields.nested]


def _join(fields: Bytes, bits: int) -> Bytes:
    """Packs neighbours into bytes, with the first in the lowest bits."""
    count = 8 // bits
    packed = fields[:, ::count].copy()
    for place in range(1, count):
        packed |= fields[:, place::count] << place * bits
    return packed
