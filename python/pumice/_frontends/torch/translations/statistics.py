"""Medians, quantiles and modes, which all sort; histograms; covariances; and distances."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .scans import positions_along, scan
from .selecting import places_of
from .tables import aten, decomposes, is_fixed, replaces_composite


def _pick(x: Tensor, dim: int, keepdim: bool, choose: Callable[[Tensor], Tensor]) -> Any:
    """Gives an element of each row, and its position. `choose` gives its place in the sorted row.

    The rows that it sees are on the last axis, and have NaN at their ends.
    """
    if x.dim() == 0:
        return x.clone(), torch.zeros_like(x, dtype=torch.int64)
    rows, order = x.movedim(dim, -1).sort()
    place = choose(rows).expand(*rows.shape[:-1], 1)
    found = (y.gather(-1, place) for y in (rows, order))
    return tuple((y.movedim(-1, dim) if keepdim else y[..., 0]).contiguous() for y in found)


def _count_numbers(rows: Tensor) -> Tensor:
    return (rows == rows).sum(-1, keepdim=True)


@decomposes(aten.kthvalue.default)
def _kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    return _pick(x, dim, keepdim, lambda rows: rows.new_full([1], k - 1, dtype=torch.int64))


@decomposes(aten.topk.default)
def _topk(x: Tensor, *arguments: Any, **options: Any) -> Any:
    return NotImplemented if x.dim() else (x.clone(), torch.zeros_like(x, dtype=torch.int64))


def _middle_of_numbers(rows: Tensor) -> Tensor:
    return (_count_numbers(rows) - 1).clamp(min=0) // 2


def _middle_or_first_nan(rows: Tensor) -> Tensor:
    count = _count_numbers(rows)
    return torch.where(count < rows.shape[-1], count, _middle_of_numbers(rows))


def _median(choose: Callable[[Tensor], Tensor]) -> Callable[..., Any]:
    def decompose(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        if dim is not None:
            return _pick(x, dim, keepdim, choose)
        if is_fixed(x.numel(), 0) and x.is_floating_point():
            return x.new_full([], math.nan)
        return _pick(x.reshape(-1), 0, False, choose)[0]

    return decompose


decomposes(aten.median.default, aten.median.dim)(_median(_middle_or_first_nan))
decomposes(aten.nanmedian.default, aten.nanmedian.dim)(_median(_middle_of_numbers))


@decomposes(aten.mode.default)
def _mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    """Of the most frequent elements this takes the smallest, and its last position."""

    def end_of_longest_run(rows: Tensor) -> Tensor:
        index = positions_along(rows, -1)
        begins = rows != rows.gather(-1, (index - 1).clamp(min=0))
        [start] = scan(lambda a, b: [torch.maximum(a, b)], -1, index * begins)
        return (index - start).argmax(-1, keepdim=True)

    return _pick(x, dim, keepdim, end_of_longest_run)


def _quantile(skips_nan: bool) -> Callable[..., Any]:
    def decompose(
        x: Tensor,
        q: Any,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        interpolation: str = "linear",
    ) -> Tensor:
        if not isinstance(q, Tensor):
            torch._check(0 <= q <= 1, lambda: f"a quantile must be from 0 to 1, and not {q}")
            q = x.new_full([], q)
        is_whole = dim is None or x.dim() == 0
        rows = (x.reshape(-1) if dim is None or is_whole else x.movedim(dim, -1)).sort().values
        count = _count_numbers(rows)
        ranks = q.reshape(-1) * (count - 1).clamp(min=0)
        if not skips_nan:
            ranks = torch.where(count < rows.shape[-1], count.to(ranks.dtype), ranks)
        rounding = {"higher": torch.ceil, "nearest": torch.round}.get(interpolation, torch.floor)
        result = rows.gather(-1, rounding(ranks).long())
        if interpolation in ("linear", "midpoint"):
            weight = ranks - ranks.floor() if interpolation == "linear" else x.new_full([], 0.5)
            result = result.lerp(rows.gather(-1, ranks.ceil().long()), weight)
        result = result.movedim(-1, 0)
        if keepdim and is_whole:
            result = result[(..., *[None] * x.dim())]
        elif keepdim and dim is not None:
            result = result.unsqueeze(dim % x.dim() + 1)
        return (result if q.dim() else result[0]).contiguous()

    return decompose


replaces_composite(aten.quantile.default, aten.quantile.scalar)(_quantile(skips_nan=False))
replaces_composite(aten.nanquantile.default, aten.nanquantile.scalar)(_quantile(skips_nan=True))


def _tally(bins: Tensor, is_inside: Tensor, weights: Tensor, count: int) -> Tensor:
    """One more bin takes what lies outside."""
    places = torch.where(is_inside, bins, torch.full_like(bins, count))
    return weights.new_zeros(count + 1).scatter_add(0, places, weights)[:count].clone()


def _outer_edges(x: Tensor, given: Sequence[float] | None, margin: float) -> tuple[Tensor, Tensor]:
    """The given range or that of the elements, with a margin if it has no width."""
    if given or is_fixed(x.numel(), 0):
        low, high = (x.new_full([], edge) for edge in given or (0, 1))
    else:
        low, high = x.min(), x.max()
    widening = (low == high).to(x.dtype) * margin
    return low - widening, high + widening


@decomposes(aten.histc.default)
def _histc(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    numbers = x.reshape(-1).to(torch.promote_types(x.dtype, torch.float32))
    low, high = _outer_edges(numbers, None if min == max and x.numel() else (min, max), 1)
    places = ((numbers - low) * bins / (high - low)).clamp(0, bins - 1).long()
    is_inside = (numbers >= low) & (numbers <= high)
    return _tally(places, is_inside, torch.ones_like(places), bins).to(x.dtype)


@decomposes(aten._histogramdd_bin_edges.default)
def _bin_edges(x: Tensor, bins: Sequence[int], *, range: Any = None, **others: Any) -> list[Tensor]:
    edges = []
    for axis, count in enumerate(bins):
        low, high = _outer_edges(x[..., axis], range and range[2 * axis : 2 * axis + 2], 0.5)
        # Each half counts from its own end, so that both ends are exact.
        index, step = torch.arange(count + 1, device=x.device), (high - low) / count
        edges += [torch.where(index * 2 < count, low + step * index, high - step * (count - index))]
    return edges


@decomposes(aten._histogramdd_from_bin_tensors.default)
def _histogram_by_edges(
    x: Tensor, bins: Sequence[Tensor], *, weight: Tensor | None = None, density: bool = False
) -> Tensor:
    points, shape = x.reshape(-1, len(bins)), [edges.shape[0] - 1 for edges in bins]
    weights = points.new_ones(points.shape[0]) if weight is None else weight.reshape(-1)
    places, is_inside = torch.zeros_like(weights).long(), torch.ones_like(weights).bool()
    volumes = x.new_ones([])
    for column, edges, count in zip(points.unbind(1), bins, shape, strict=True):
        places = places * count + (column[:, None] >= edges[:-1]).sum(1) - 1
        is_inside = is_inside & (column >= edges[0]) & (column <= edges[-1])
        volumes = volumes[..., None] * (edges[1:] - edges[:-1])
    counts = _tally(places, is_inside, weights, math.prod(shape)).view(shape)
    return counts / counts.sum() / volumes if density else counts


@decomposes(aten._histogramdd_from_bin_cts.default)
def _histogram_by_counts(x: Tensor, bins: Any, *, range: Any = None, **options: Any) -> Tensor:
    return _histogram_by_edges(x, _bin_edges(x, bins, range=range), **options)


@decomposes(aten.histogram.bin_ct, aten.histogram.bins_tensor)
def _histogram(x: Tensor, bins: Any = 100, *, range: Any = None, **options: Any) -> Any:
    points = x.reshape(-1, 1)
    edges = [bins.clone()] if isinstance(bins, Tensor) else _bin_edges(points, [bins], range=range)
    return _histogram_by_edges(points, edges, **options), edges[0]


@replaces_composite(aten.cov.default)
def _covariance(
    x: Tensor, *, correction: int = 1, fweights: Any = None, aweights: Any = None
) -> Any:
    rows = x if x.dim() == 2 else x.reshape(1, -1)
    rows = rows.to(torch.result_type(rows, 1.0))
    weights = rows.new_ones(rows.shape[1])
    for given in fweights, aweights:
        weights = weights if given is None else weights * given.reshape(-1)
    total = weights.sum()
    # Dividing first leaves a single observation exactly the weight 1.
    shares = weights / total
    freedom = total - correction * (1 if aweights is None else (shares * aweights).sum())
    deviations = rows - (rows * shares).sum(1, keepdim=True)
    result = deviations @ (deviations * weights).mH / freedom.clamp(min=0)
    return result[0, 0].clone() if rows.shape[0] == 1 else result


@replaces_composite(aten.corrcoef.default)
def _correlation(x: Tensor) -> Any:
    covariance = _covariance(x)
    if covariance.dim() == 0:
        return covariance / covariance
    spread = covariance.diagonal().sqrt()
    return (covariance / spread[:, None] / spread).clamp(-1, 1)


@decomposes(aten._cdist_forward.default)
def _distances(a: Tensor, b: Tensor, p: float, compute_mode: int | None) -> Any:
    return _length(a.unsqueeze(-2) - b.unsqueeze(-3), p)


@decomposes(aten._pdist_forward.default)
def _pairwise_distances(x: Tensor, p: float = 2) -> Any:
    index = torch.arange(x.shape[0], device=x.device)
    pairs = places_of(index[:, None] < index, x.shape[0] * (x.shape[0] - 1) // 2)
    return _length(x.index_select(0, pairs[:, 0]) - x.index_select(0, pairs[:, 1]), p)


def _length(differences: Tensor, p: float) -> Any:
    if is_fixed(differences.numel(), 0):
        return differences.new_zeros(differences.shape[:-1])
    return torch.linalg.vector_norm(differences, p, -1)
