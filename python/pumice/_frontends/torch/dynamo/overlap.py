"""Arguments that share memory.

If a graph writes to one of them, AOTAutograd passes it their common base instead, and has it read
and write through `as_strided`. ONNX has no strides, so those become gathers and scatters here.
"""

from collections.abc import Sequence, Set
from typing import Any

import torch
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from ...._errors import UnsupportedError

aten = torch.ops.aten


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


def _as_strided(base: Any, size: Any, stride: Any, storage_offset: Any = None) -> Any:
    positions = _positions(base, size, stride, storage_offset)
    if positions is None:
        return NotImplemented
    return base.permute(_memory_order(base)).reshape(-1)[positions]


def _as_strided_scatter(
    base: Any, source: Any, size: Any, stride: Any, storage_offset: Any = None
) -> Any:
    positions = _positions(base, size, stride, storage_offset)
    if positions is None:
        return NotImplemented
    order = _memory_order(base)
    ordered = base.permute(order)
    written = ordered.reshape(-1).index_put([positions.reshape(-1)], source.reshape(-1))
    return written.view(ordered.shape).permute([order.index(axis) for axis in range(base.dim())])


def _memory_order(base: Any) -> list[int]:
    return sorted(range(base.dim()), key=base.stride, reverse=True)


def _positions(base: Any, size: Any, stride: Any, offset: Any) -> Any:
    """Where the view's elements lie among the base's, if the base is dense and holds them all."""
    first = 0 if offset is None else offset - base.storage_offset()
    if not all(isinstance(number, int) for number in [first, *size, *stride, *base.shape]):
        return None
    last = first + sum((count - 1) * step for count, step in zip(size, stride, strict=True))
    is_dense = base.permute(_memory_order(base)).is_contiguous()
    if first < 0 or last >= base.numel() or not is_dense:
        return None
    positions = torch.full((), first, dtype=torch.int64, device=base.device)
    for count, step in zip(size, stride, strict=True):
        positions = positions[..., None] + torch.arange(count, device=base.device) * step
    return positions


DECOMPOSITIONS = {
    aten.as_strided.default: _as_strided,
    aten.as_strided_scatter.default: _as_strided_scatter,
}
