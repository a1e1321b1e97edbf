"""Resizing by nearest neighbours.

PyTorch finds each source element in float32. Where the exact position is a whole number, rounding
may pick the element before it: that happens from 14 to 46 pixels. Resize is exact, and costs no
dispatch, so it is used wherever the two are known to agree. The rest is gathered.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .building import FLOAT, INT32, constant, op, positions, scalar, size_of, vector
from .resizing import read_request
from .tables import aten, translates

# A whole factor is tried on this many elements of an axis that is open.
_LONGEST = 1 << 20


def _resize(x: Any, axis: int, count: Any) -> Any:
    return op.Resize(
        x,
        None,
        None,
        vector(count),
        axes=[axis],
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )


def _ask(operator: Any, sizes: list[int], wanted: list[int], factors: Any, axis: int) -> Any:
    """The elements that PyTorch picks along a spatial axis. Its kernel depends on all the sizes."""
    shape = [size if other == axis else 1 for other, size in enumerate(sizes)]
    image = torch.arange(sizes[axis], dtype=torch.float32).view(shape).expand(1, 1, *sizes)
    picked = operator(image.contiguous(), wanted, *factors)[0, 0].movedim(axis, -1)
    return picked[(0,) * (len(sizes) - 1)].long().numpy()


def _rounded_ratio(a: Any, b: Any) -> Any:
    """a / b rounded correctly to float32, which a GPU's division need not be.

    Long division gives two parts that are floats exactly, and their sum rounds once. The last bit
    says whether there is a remainder.
    """
    b, rest, parts = op.Max(scalar(b), scalar(1)), scalar(a), []
    # The digits are short, because kernels evaluate sizes in 32 bits.
    for bases in (1, 64, 64), (256, 256, 128):
        part = scalar(0)
        for base in bases:
            part, rest = part * base + op.Div(rest * base, b), op.Mod(rest * base, b)
        parts.append(part)
    high, low = parts[0], parts[1] * 2 + op.Min(rest, scalar(1))
    return op.Cast(high, to=FLOAT) * 2.0**-12 + op.Cast(low, to=FLOAT) * 2.0**-36


def _is_exact(factor: float | None, offset: float) -> bool:
    if factor is None or factor % 1:
        return False
    index = np.arange(_LONGEST)
    picked = np.floor((index + offset).astype(np.float32) * np.float32(1 / factor))
    return np.array_equal(picked, index // int(factor))


def _nearest(operator: Any, count: int, offset: float, is_vector: bool) -> Callable[..., Any]:
    """`offset` says which point of an output element is mapped back: its start or its middle."""

    def translate(self: Any, output_size: Any, *others: Any) -> Any:
        wanted, factors = read_request(self, output_size, others, count, is_vector)
        sizes, x = [size_of(self, 2 + axis) for axis in range(count)], self
        for axis, (size, new, factor) in enumerate(zip(sizes, wanted, factors, strict=True)):
            if all(isinstance(each, int) for each in sizes + wanted):
                picked = _ask(operator, sizes, wanted, factors, axis)
                is_exact = np.array_equal(picked, np.arange(new) * size // new)
                sources = None if is_exact else constant(picked.tolist(), INT32)
            elif is_vector and _is_exact(factor, offset):
                sources = None
            else:
                step = constant(1 / factor, FLOAT) if factor else _rounded_ratio(size, new)
                places = op.Cast((op.Cast(positions(new), to=FLOAT) + offset) * step, to=INT32)
                sources = op.Min(places, op.Cast(scalar(size) - 1, to=INT32))
            x = (
                _resize(x, 2 + axis, new)
                if sources is None
                else op.Gather(x, sources, axis=2 + axis)
            )
        return x

    return translate


for _count in 1, 2, 3:
    for _name, _offset in ("upsample_nearest", 0.0), ("_upsample_nearest_exact", 0.5):
        _operator = getattr(aten, f"{_name}{_count}d")
        translates(_operator.default)(_nearest(_operator.default, _count, _offset, is_vector=False))
        translates(_operator.vec)(_nearest(_operator.default, _count, _offset, is_vector=True))
