"""Positions in sorted sequences. Counting the smaller elements fuses into one reduction."""

from typing import Any

import torch
from torch import Tensor

from .tables import aten, decomposes


@decomposes(aten.searchsorted.Tensor, aten.searchsorted.Scalar)
def _searchsorted(
    edges: Tensor,
    values: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Any:
    """A count does not depend on the order of the edges, so it needs no `sorter`."""
    if isinstance(values, Tensor):
        common = torch.promote_types(edges.dtype, values.dtype)
        edges, values = edges.to(common), values.to(common).unsqueeze(-1)
    edges = edges.unsqueeze(-2) if edges.dim() > 1 else edges
    # Written with a negation, this puts NaN after every edge.
    is_before = ~(edges > values if right or side == "right" else edges >= values)
    return is_before.sum(-1).to(torch.int32 if out_int32 else torch.int64)


@decomposes(aten.bucketize.Tensor, aten.bucketize.Scalar)
def _bucketize(values: Any, edges: Tensor, **options: Any) -> Any:
    return _searchsorted(edges, values, **options)
