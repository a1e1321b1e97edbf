"""Products, normalization, dropout, losses and Fourier transforms."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .building import constant, op, size_of, vector
from .tables import aten, by_definition, decomposes, distrust, translates, unsupported

distrust(
    # The translations use the running statistics even in training mode.
    aten.native_batch_norm.default,
    aten._native_batch_norm_legit.default,
    aten._native_batch_norm_legit.no_stats,
    aten._native_batch_norm_legit_functional.default,
    # They ignore label smoothing, and make up the total weight.
    aten.cross_entropy_loss.default,
    aten.nll_loss_forward.default,
    # Without `dim`, it takes the last axis and not the first of size 3.
    aten.cross.default,
    # It makes a bias of the wrong shape.
    aten.conv3d.default,
)


def _without_addend(product: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Any]:
    """With beta=0 the addend is not read, so it may hold NaN."""

    def decompose(addend: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Any:
        if beta != 0:
            return NotImplemented
        return product(a, b) * (alpha if a.is_floating_point() or a.is_complex() else int(alpha))

    return decompose


decomposes(aten.addmm.default)(_without_addend(torch.mm))
decomposes(aten.addmv.default)(_without_addend(torch.mv))
decomposes(aten.baddbmm.default)(_without_addend(torch.bmm))
decomposes(aten.addbmm.default)(_without_addend(lambda a, b: torch.bmm(a, b).sum(0, dtype=a.dtype)))


@decomposes(aten.linear.default)
def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    """A weight with one axis leaves no axis of features."""
    if weight.dim() != 1:
        return NotImplemented
    return input @ weight if bias is None else input @ weight + bias


@decomposes(aten._grouped_mm.default, "transformers::grouped_mm_fallback")
def _grouped_product(
    x: Tensor, matrices: Tensor, offs: Any = None, bias: Any = None, out_dtype: Any = None
) -> Tensor:
    """A mixture of experts sorts its rows by expert, and `offs` has the end of each one's rows."""
    if (x.dim(), matrices.dim()) != (2, 3) or bias is not None:
        raise unsupported("a grouped product other than that of rows and a stack of matrices")
    rows = torch.arange(x.shape[0], device=x.device)[:, None]
    chosen = matrices.index_select(0, (rows >= offs[:-1]).sum(1))
    products = torch.bmm(x[:, None], chosen)[:, 0]
    return products.masked_fill(rows >= offs[-1], 0).to(out_dtype or x.dtype)


@decomposes(aten.cross_entropy_loss.default)
def _cross_entropy(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = 1,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Any:
    """For targets that are probabilities, PyTorch 2.11 bakes in the traced number of classes."""
    if not target.is_floating_point():
        options = weight, reduction, ignore_index, label_smoothing
        return by_definition(aten.cross_entropy_loss.default, x, target, *options)
    axis = min(x.dim() - 1, 1)
    if label_smoothing:
        classes = torch.ones_like(target).sum(axis, keepdim=True)
        target = target * (1 - label_smoothing) + label_smoothing / classes
    if weight is not None:
        target = target * weight.reshape(-1, *[1] * (x.dim() - axis - 1))
    losses = -(x.log_softmax(axis) * target).sum(axis)
    # The reductions are numbered none, mean and sum.
    return losses if reduction == 0 else losses.mean() if reduction == 1 else losses.sum()


@decomposes(aten.dropout.default, aten.native_dropout.default)
def _dropout(x: Tensor, p: float, train: bool | None) -> Any:
    """`train=None` means training too. A model that drops elements usually lacks an `eval()`."""
    if train is not False and p:
        raise unsupported("dropout in training mode")
    return NotImplemented


@translates(aten._native_batch_norm_legit_no_training.default)
def _batch_norm(
    input: Any, weight: Any, bias: Any, mean: Any, variance: Any, momentum: float, eps: float
) -> tuple[Any, ...]:
    """Inference saves no statistics for a backward pass."""
    weight, bias = (
        op.Expand(constant(neutral, input.dtype), vector(size_of(input, 1))) if x is None else x
        for x, neutral in [(weight, 1), (bias, 0)]
    )
    result = op.BatchNormalization(input, weight, bias, mean, variance, epsilon=eps)
    return result, constant([], mean.dtype), constant([], mean.dtype)


@decomposes(aten._fft_c2r.default)
def _inverse_real_transform(x: Tensor, dim: Sequence[int], normalization: int, size: int) -> Tensor:
    """Completes the spectrum by its symmetry. Older translations fill it with zeros."""
    if len(dim) > 1:
        x = aten._fft_c2c(x, dim[:-1], normalization, False)
    axis, index = dim[-1] % x.dim(), torch.arange(size, device=x.device)
    parts = torch.view_as_real(x).index_select(axis, torch.minimum(index, size - index))
    is_mirrored = (index * 2 > size).view(-1, *[1] * (x.dim() - axis))
    is_imaginary = torch.arange(2, device=x.device) == 1
    whole = torch.view_as_complex(torch.where(is_mirrored & is_imaginary, -parts, parts))
    return torch.view_as_real(aten._fft_c2c(whole, [axis], normalization, False))[..., 0].clone()
