"""PyTorch's tensors as the arrays of a run, and back."""

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray


def to_array(tensor: torch.Tensor) -> Any:
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy(force=True).view(ml_dtypes.bfloat16)
    return tensor.numpy(force=True)


def to_tensor(array: NDArray[Any]) -> torch.Tensor:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def with_layout(tensor: torch.Tensor, strides: Sequence[int], offset: int) -> torch.Tensor:
    """Returns the tensor with these strides and this offset, copying it if they differ."""
    if (tensor.stride(), tensor.storage_offset()) == (tuple(strides), offset):
        return tensor
    axes = list(zip(tensor.shape, strides, strict=True))
    extent = offset + 1 + sum(max(count - 1, 0) * step for count, step in axes)
    result = tensor.new_empty(extent).as_strided(tensor.shape, strides, offset)
    # An expanded axis has one element in memory.
    distinct = tuple(slice(None if step else 1) for _, step in axes)
    result[distinct] = tensor[distinct]
    return result
