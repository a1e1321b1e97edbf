from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._arrays import as_array, as_bytes, as_dtype, as_element, as_view


class Tensor:
    """Elements in a device's memory, from `Device.empty` or `Device.tensor`."""

    def __init__(self, handle: _native.DeviceTensor, /) -> None:
        self._handle = handle

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._handle.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return as_dtype(self._handle.type.name)

    @property
    def scope(self) -> str:
        """Where it lives: "global" is a buffer, and the texture scopes are images."""
        return self._handle.scope

    def numpy(self) -> NDArray[Any]:
        """Waits for the work that writes it, and copies it to a new array."""
        array = np.empty(self.shape, self.dtype)
        self._handle.read(as_bytes(array))
        return array

    def copy_from(self, array_or_tensor: "ArrayLike | Tensor") -> None:
        """Copies an array, or a tensor in any scope, of the same shape and type."""
        if isinstance(array_or_tensor, Tensor):
            self._handle.copy_from(array_or_tensor._handle)
        else:
            self._handle.write(as_view(as_array(array_or_tensor)))

    def to(self, scope: str) -> "Tensor":
        """A copy in that scope."""
        return Tensor(self._handle.to(scope))

    def alias(self, shape: Sequence[int], dtype: DTypeLike, scope: str) -> "Tensor":
        """A tensor on the same memory. Across scopes it does not share the contents."""
        return Tensor(self._handle.alias(as_element(dtype), shape, scope))

    def __repr__(self) -> str:
        return f"<pumice.Tensor {self.dtype}{list(self.shape)} in {self.scope}>"
