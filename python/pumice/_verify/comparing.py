"""How far a device's result is from what it should be, element by element."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from .._arrays import Array, as_dtype, is_float

# Attention masks add -10,000 or less. As a measure of a tensor's size, that would hide any error.
_MASKED = -9000


@dataclass(frozen=True)
class Mismatch:
    """`error` is the largest of any element. It is infinite where no ratio makes sense."""

    error: float
    details: str


def find_error(
    actual: Array, accepted: Sequence[Array], storage: str, tolerance: float
) -> Mismatch | None:
    if actual.shape != accepted[0].shape:
        return _of_shape(actual, accepted[0])
    found = _errors(actual, accepted, storage)
    is_off = found > tolerance
    return _describe(actual, accepted[0], found, is_off) if is_off.any() else None


def find_change(again: Array, first: Array) -> Mismatch | None:
    """Compares bits."""
    if again.shape != first.shape:
        return _of_shape(again, first)
    bits = f"u{first.itemsize}"
    changed = again.view(bits) != first.view(bits)
    if not changed.any():
        return None
    return _describe(again, first, _errors(again, [first], first.dtype.name), changed)


def nudge(array: Array, seed: Sequence[int], direction: int) -> Array:
    """Moves floats at random, about as far as the rounding within a long kernel can."""
    if not is_float(array.dtype.name):
        return array
    spread = max(2**-16, float(_limits(array.dtype.name).eps))
    noise = np.random.default_rng(seed).normal(0, spread, array.shape)
    with np.errstate(over="ignore"):
        moved = np.asarray(array * (1 + direction * noise)).astype(array.dtype)
    return np.where(np.isfinite(moved), moved, array)


def halve(array: Array) -> Array:
    """Rounds floats to fp16, where they fit."""
    if not is_float(array.dtype.name):
        return array
    with np.errstate(over="ignore"):
        rounded = array.astype(np.float16).astype(array.dtype)
    return np.where(np.isfinite(rounded), rounded, array)


def _errors(actual: Array, accepted: Sequence[Array], storage: str) -> Array:
    """Each element's distance from the range of the accepted results, of which the first is exact.

    It is relative to the element or, since sums cancel, to a typical one if that is larger.
    Integers, NaN and infinities are either among those accepted or infinitely wrong.
    """
    is_accepted = np.any([_equal(actual, each) for each in accepted], axis=0)
    if not is_float(actual.dtype.name):
        return np.where(is_accepted, 0, np.inf)

    smallest = float(_limits(storage).smallest_normal)
    got, values = actual.astype(np.float64), np.array(accepted, np.float64)
    values = np.where(np.isfinite(values), values, np.nan)
    distance = np.abs(got - np.clip(got, np.fmin.reduce(values), np.fmax.reduce(values)))
    size = np.fmax(np.abs(values[0]), max(_typical(values[0]), smallest))
    # Vulkan lets a device flush subnormal numbers to zero.
    is_accepted |= distance < smallest
    return np.where(is_accepted, 0, np.nan_to_num(distance / size, nan=np.inf, posinf=np.inf))


def _limits(dtype: str) -> Any:
    return ml_dtypes.finfo(as_dtype(dtype))  # type: ignore[no-untyped-call]


def _equal(left: Array, right: Array) -> Array:
    return np.asarray((left == right) | (np.isnan(left) & np.isnan(right)))


def _typical(values: Array) -> float:
    counted = np.extract(values > _MASKED, values)
    return float(np.sqrt(np.mean(np.square(counted)))) if counted.size else 0


def _of_shape(actual: Array, expected: Array) -> Mismatch:
    return Mismatch(np.inf, f"the shape is {list(actual.shape)}, not {list(expected.shape)}")


def _describe(actual: Array, expected: Array, found: Array, is_off: Array) -> Mismatch:
    worst = np.unravel_index(np.argmax(np.where(is_off, found, -1)), found.shape)
    error = float(found[worst])
    return Mismatch(
        error,
        f"{np.count_nonzero(is_off)} of {is_off.size} elements differ"
        + (f", by up to {100 * error:.2g}%" if 0 < error < 1 else "")
        + f": {list(map(int, worst))} is {actual[worst]!s}, not {expected[worst]!s}",
    )
