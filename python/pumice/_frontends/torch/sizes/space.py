"""The sizes that a set of `Dim`s allows, searched by evaluating conditions on many at once."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...._dim import Dim
from .expressions import Expression, evaluate, names_in

# A condition takes about a millisecond on this many points, and a second on as many as a proof has.
_SEARCHED = 1 << 16
_PROVED = 1 << 23

# For each point of a space, whether it is in a region.
Mask = NDArray[np.bool_]


class Space:
    """All the points, or a seeded sample if there are too many. The first is the example.

    The others follow by how much they differ from it. Sizes below 2 come last, because PyTorch
    traces them as constants.
    """

    def __init__(self, dims: Mapping[str, Dim], example: Mapping[str, int]) -> None:
        self.dims = dims
        centre = np.array([example[name] for name in dims], np.int64)
        units = np.array([dim.multiple_of for dim in dims.values()], np.int64)
        points = _list_points(list(dims.values()), centre // units) * units
        distance = np.abs(points - centre)
        small = ((points < 2) & (distance > 0)).sum(1)
        points = points[np.lexsort([distance.sum(1), (distance > 0).sum(1), small])]
        self.everywhere: Mask = np.ones(len(points), bool)
        self._columns = {name: points[:, axis].copy() for axis, name in enumerate(dims)}
        self._proofs: dict[Expression, bool] = {}

    def point(self, index: Any) -> dict[str, int]:
        return {name: int(column[index]) for name, column in self._columns.items()}

    def values(self, expression: Expression) -> NDArray[Any]:
        return np.broadcast_to(evaluate(expression, self._columns), self.everywhere.shape)

    def where(self, condition: Expression) -> Mask:
        return self.values(condition).astype(bool)

    def proves(self, condition: Expression) -> bool:
        """Whether the condition is certain to hold for all sizes, sampled or not."""
        if condition not in self._proofs:
            self._proofs[condition] = bool(self.where(condition).all()) and self._try_all(condition)
        return self._proofs[condition]

    def _try_all(self, condition: Expression) -> bool:
        ranges = {name: _sizes(self.dims[name]) for name in names_in(condition)}
        if math.prod(map(len, ranges.values())) > _PROVED:
            return False
        mesh = np.ix_(*(np.arange(s.start, s.stop, s.step) for s in ranges.values()))
        return bool(np.all(evaluate(condition, dict(zip(ranges, mesh, strict=True)))))


def nearest_size(dim: Dim, size: int) -> int:
    """The least size of the Dim from `size` on, or else its largest."""
    return min(max(size + -size % dim.multiple_of, dim.min), dim.max)


def _sizes(dim: Dim) -> range:
    return range(dim.min, dim.max + 1, dim.multiple_of)


def _list_points(dims: list[Dim], centre: NDArray[np.int64]) -> NDArray[np.int64]:
    """The centre and the points count each dimension in units of its `multiple_of`."""
    counts = [len(_sizes(dim)) for dim in dims]
    lows = np.array([dim.min // dim.multiple_of for dim in dims], np.int64)
    highs = np.array([dim.max // dim.multiple_of for dim in dims], np.int64)
    if math.prod(counts) <= _SEARCHED:
        return np.indices(counts).reshape(len(dims), math.prod(counts)).T + lows

    # Each size first runs through its range alone. Then all vary, favouring likely boundaries.
    lines = []
    for axis, count in enumerate(counts):
        lines.append(np.tile(centre, (min(count, _SEARCHED // len(dims)), 1)))
        lines[-1][:, axis] = lows[axis] + np.arange(len(lines[-1]))
    random, shape = np.random.default_rng(0), (_SEARCHED // 2, len(dims))
    anywhere = random.integers(lows, highs + 1, shape)
    choices = [centre, lows + random.integers(0, 3, shape), highs, anywhere, anywhere[:, :1]]
    mixed = np.choose(random.integers(0, len(choices), shape), choices).clip(lows, highs)
    return np.concatenate([centre[None], *lines, mixed])
