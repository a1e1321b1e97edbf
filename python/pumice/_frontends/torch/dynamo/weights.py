"""Notices any change of a weight that `torch.compile` has compiled in.

A tensor's version counter misses writes through `.data`, through NumPy and in inference mode. So
its bytes are compared with a copy, which all the graphs that use the weight share.
"""

import ctypes

import torch
from torch.utils.weak import WeakTensorKeyDictionary

# Unlike torch.equal, memcmp runs at the speed of memory and finds a NaN equal to itself.
_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t


class Snapshot:
    """One value of one weight. Snapshots are equal only if they are the same object."""

    def __init__(self, weight: torch.Tensor, changes: int) -> None:
        self._copy = weight.detach().to("cpu", copy=True)
        self._layout = _layout(self._copy)
        # How many other values the weight has had.
        self.changes = changes

    def matches(self, weight: torch.Tensor) -> bool:
        if not _is_plain(weight) or _layout(weight) != self._layout:
            # Its elements may have gaps between them. A copy has none.
            weight = weight.detach().to("cpu", copy=True)
            if _layout(weight) != self._layout:
                return False
        return bool(_memcmp(weight.data_ptr(), self._copy.data_ptr(), self._copy.nbytes) == 0)


def _is_plain(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_cpu) and not tensor.is_conj() and not tensor.is_neg()


def _layout(tensor: torch.Tensor) -> tuple[object, ...]:
    return tensor.dtype, tensor.shape, tensor.stride()


_snapshots = WeakTensorKeyDictionary()


def snapshot(weight: torch.Tensor) -> Snapshot:
    """Returns the weight's snapshot, which is the same object until the weight changes."""
    last: Snapshot | None = _snapshots.get(weight)
    if last is None or not last.matches(weight):
        last = _snapshots[weight] = Snapshot(weight, last.changes + 1 if last else 0)
    return last
