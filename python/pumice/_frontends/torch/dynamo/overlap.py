"""Arguments that share memory.

If a graph writes to one of them, AOTAutograd passes it their common base instead, and has it read
and write through `as_strided`. The translations turn those calls into gathers and scatters.
"""

from collections.abc import Sequence, Set
from typing import Any

import torch
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from ...._errors import UnsupportedError


def describe_overlap(values: Sequence[Any]) -> tuple[int, ...] | None:
    """For each tensor, the first one that has its storage. None if no two have the same."""
    firsts: dict[int, int] = {}
    tensors = list(filter(_has_memory, values))
    groups = [firsts.setdefault(t.untyped_storage()._cdata, n) for n, t in enumerate(tensors)]
    return tuple(groups) if len(firsts) < len(tensors) else None


def refuse_hidden_overlap(values: Sequence[Any], written: Set[int]) -> None:
    """Two storages may be the same memory, as after `torch.from_numpy`. AOTAutograd cannot tell."""
    spans = []
    for position, value in enumerate(values):
        if _has_memory(value):
            storage = value.untyped_storage()
            spans.append(
                (storage.data_ptr(), storage.nbytes(), storage._cdata, position in written)
            )
    reaching: list[tuple[int, int, bool]] = []
    for start, size, storage, is_written in sorted(spans):
        reaching = [span for span in reaching if span[0] > start]
        if any(other != storage and (is_written or writes) for _, other, writes in reaching):
            raise UnsupportedError(
                "the graph writes to an argument whose memory another one has too, "
                "although they are no views of one tensor\n  pass views of one tensor, or a clone"
            )
        reaching.append((start + size, storage, is_written))


def _has_memory(value: Any) -> bool:
    is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
    return is_dense and value.numel() > 0 and not is_traceable_wrapper_subclass(value)


def describe_layouts(values: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(
        (value.shape, value.stride(), value.storage_offset(), _describe_base(value))
        if isinstance(value, torch.Tensor)
        else value
        for value in values
    )


def _describe_base(tensor: torch.Tensor) -> Any:
    base = tensor._base
    return tensor.untyped_storage().nbytes() if base is None else (base.shape, base.stride())
