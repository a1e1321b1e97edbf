"""Products, normalization, dropout, quantization, losses and Fourier transforms."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed  # Defines the quantizing operators.
from torch import Tensor

from .building import constant, op, size_of, vector
from .tables import aten, decomposes, distrust, translates, unsupported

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
        composite = torch._C.DispatchKey.CompositeImplicitAutograd
        return aten.cross_entropy_loss.default._op_dk(composite, x, target, *options)
    axis = min(x.dim() - 1, 1)
    if label_smoothing:
        classes = torch.ones_like(target).sum(axis, keepdim=True)
        target = target * (1 - label_smoothing) + label_smoothing / classes
    if weight is not None:
        target = target * weight.reshape(-1, *[1] * (x.dim() - axis - 1))
    losses = -(x.log_softmax(axis) * target).sum(axis)
    # The reductions are numbered none, mean and sum.
    return losses if reduction == 0 else losses.mean() if reduction == 1 else losses.sum()


@decomposes(aten.native_dropout.default)
def _dropout(x: Tensor, p: float, train: bool | None) -> Any:
    """`train=None` means training too. The compiler refuses dropout in training mode."""
    return aten.native_dropout(x, p, True) if train is None else NotImplemented


@decomposes(torch.ops.quantized_decomposed.quantize_per_tensor.default)
def _quantize(x: Tensor, scale: float, zero: int, least: int, most: int, dtype: Any) -> Any:
    """ONNX saturates only at the limits of the type."""
    if dtype.is_floating_point or (least, most) == (torch.iinfo(dtype).min, torch.iinfo(dtype).max):
        return NotImplemented
    limits, quantize = torch.iinfo(dtype), torch.ops.quantized_decomposed.quantize_per_tensor
    return quantize(x, scale, zero, limits.min, limits.max, dtype).clamp(least, most)


@decomposes(aten.logdet.default)
def _logdet(x: Tensor) -> Any:
    """Sums the logarithms of the pivots, since the determinant itself may overflow."""
    size = x.shape[-1]
    if not isinstance(size, int):
        raise unsupported("logdet of matrices of an open size")
    total, signs = x.new_zeros(x.shape[:-2]), x.new_ones(x.shape[:-2])
    # Gaussian elimination with partial pivoting, on a matrix that shrinks.
    for left in range(size, 0, -1):
        best = x[..., 0].abs().argmax(-1, keepdim=True).unsqueeze(-1)
        row = x.gather(-2, best.expand(*x.shape[:-2], 1, left))
        pivot = row[..., :1]
        total = total + pivot[..., 0, 0].abs().log()
        signs = signs * torch.where(best == 0, pivot, -pivot)[..., 0, 0].sign()
        is_best = torch.arange(1, left, device=x.device).unsqueeze(-1) == best
        rest = torch.where(is_best, x[..., :1, :], x[..., 1:, :])
        x = rest[..., 1:] - rest[..., :1] / torch.where(pivot == 0, 1.0, pivot) * row[..., 1:]
    return torch.where(signs < 0, torch.nan, total)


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
