"""Scaled dot-product attention, in the form that the compiler fuses into one kernel."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, guard_or_false

from .building import BOOL, FLOAT, constant, op, scalar, size_of, sizes_of, unsqueeze, vector
from .tables import aten, placeholder, replaces_composite, translates, unsupported


def _share_heads(x: Any, heads: Any) -> Any:
    """Repeats each head of keys or values for its group of query heads."""
    *batch, own, length, width = sizes_of(x)
    if own == heads:
        return x
    repeats = op.Div(scalar(heads), scalar(own))
    repeated = op.Expand(unsqueeze(x, -3), vector(*batch, own, repeats, length, width))
    return op.Reshape(repeated, vector(*batch, heads, length, width), allowzero=True)


def _softmax_or_zeros(scores: Any, dtype: Any) -> Any:
    """A softmax that gives zeros for a query that sees no key, and still passes NaN on."""
    peak = op.ReduceMax(scores, [-1])
    powers = op.Exp(scores - op.Where(op.IsInf(peak), constant(0, dtype), peak))
    return powers / op.Clip(op.ReduceSum(powers, [-1]), constant(1, dtype))


@translates(aten.scaled_dot_product_attention.default)
def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if dropout_p:
        raise unsupported("attention with active dropout")
    dtype, rank = query.dtype, len(key.shape)
    depth, lengths = size_of(query, -1), (size_of(query, -2), size_of(key, -2))
    if enable_gqa:
        key, value = (_share_heads(x, size_of(query, -3)) for x in (key, value))

    # Scaling both operands keeps their product within a narrow type.
    if scale is None and not isinstance(depth, int):
        root = op.Cast(op.Pow(op.Cast(depth, to=FLOAT), constant(-0.25, FLOAT)), to=dtype)
    else:
        root = constant(max(depth, 1) ** -0.25 if scale is None else math.sqrt(abs(scale)), dtype)
    columns = op.Transpose(key, perm=[*range(rank - 2), rank - 1, rank - 2])
    scores = op.MatMul(query * (-root if scale and scale < 0 else root), columns * root)

    def hide(visible: Any) -> Any:
        return op.Where(visible, constant(0, dtype), constant(-math.inf, dtype))

    if is_causal:
        scores = scores + hide(op.Trilu(op.Expand(constant(True, BOOL), vector(*lengths)), upper=0))
    if attn_mask is None:
        return op.MatMul(op.Softmax(scores, axis=-1), value)
    bias = hide(attn_mask) if attn_mask.dtype == BOOL else op.Cast(attn_mask, to=dtype)
    return op.MatMul(_softmax_or_zeros(scores + bias, dtype), value)


@replaces_composite(aten.scaled_dot_product_attention.default)
def _result_shape(query: Tensor, key: Tensor, value: Tensor, *others: Any, **options: Any) -> Any:
    """To choose a kernel, PyTorch tests sizes. It cannot test those that depend on data."""
    if not free_unbacked_symbols([query.shape, key.shape]):
        return NotImplemented
    # The heads of keys and values may be shared by groups of the query's.
    leading = [x.shape[:-2] for x in (query, key, value)]
    if options.get("enable_gqa"):
        leading[1:] = [(*sizes[:-1], 1) for sizes in leading[1:]]
    shape = [*torch.broadcast_shapes(*leading), query.shape[-2], value.shape[-1]]
    # As in PyTorch's kernels, the heads of one query lie side by side if they do in `query`.
    if len(shape) == query.dim() == 4 and guard_or_false(query.stride(1) == query.shape[3]):
        return placeholder(query.detach(), [shape[n] for n in (0, 2, 1, 3)]).transpose(1, 2)
    return placeholder(query.detach(), shape)


@translates(aten._scaled_dot_product_flash_attention_for_cpu.default)
def _cpu_kernel(
    query: Any,
    key: Any,
    value: Any,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Any = None,
    scale: float | None = None,
) -> list[Any]:
    """Translates PyTorch's CPU kernel for attention, which decomposed programs call directly."""
    arguments = query, key, value, attn_mask, dropout_p, is_causal
    return [_attention(*arguments, scale=scale, enable_gqa=True)]


@translates(aten._scaled_dot_product_efficient_attention.default)
def _efficient_kernel(
    query: Any,
    key: Any,
    value: Any,
    attn_bias: Any,
    compute_log_sumexp: bool,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> list[Any]:
    return [_attention(query, key, value, attn_bias, dropout_p, is_causal, scale=scale)]
