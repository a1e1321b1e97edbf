"""Quantized tensors, as torchao and PyTorch's own quantization write them."""

from typing import Any

import torch
import torch.ao.quantization.fx._decomposed  # Defines the quantizing operators.
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .building import FLOAT, ir, op, vector
from .tables import aten, by_definition, decomposes, translates


@decomposes(torch.ops.quantized_decomposed.quantize_per_tensor.default)
def _quantize(x: Tensor, scale: float, zero: int, least: int, most: int, dtype: Any) -> Any:
    """ONNX saturates only at the limits of the type."""
    if dtype.is_floating_point or (least, most) == (torch.iinfo(dtype).min, torch.iinfo(dtype).max):
        return NotImplemented
    limits, quantize = torch.iinfo(dtype), torch.ops.quantized_decomposed.quantize_per_tensor
    return quantize(x, scale, zero, limits.min, limits.max, dtype).clamp(least, most)


@decomposes("torchao::dequantize_affine")
def _dequantize_in_floats(
    codes: Tensor,
    block: list[int],
    scale: Tensor,
    zero: Tensor | None,
    *others: Any,
    **options: Any,
) -> Any:
    """Leaves to DequantizeLinear what it can express: bytes, in blocks along one axis."""
    is_plain = all(isinstance(size, int) for size in (*codes.shape, *block)) and codes.dim() > 0
    is_bytes = codes.dtype in (torch.int8, torch.uint8) and not (
        zero is not None and zero.is_floating_point()
    )
    if is_plain and is_bytes and sum(size > 1 for size in block) <= 1:
        return NotImplemented
    operator = torch.ops.torchao.dequantize_affine.default
    return by_definition(operator, codes, block, scale, zero, *others, **options)


@translates("torchao::dequantize_affine")
def _dequantize(
    codes: Any, block: list[int], scale: Any, zero: Any, *limits: Any, **options: Any
) -> Any:
    """After the zero point come the codes' type and range, and the type of the result."""
    dtype = limits[3] if len(limits) > 3 else options.get("output_dtype", FLOAT)
    counts = vector(*(size // each for size, each in zip(codes.shape, block, strict=True)))
    scale = op.Reshape(scale, counts)
    zero = None if zero is None else op.Cast(op.Reshape(zero, counts), to=codes.dtype)
    axis = block.index(max(block))
    values = op.DequantizeLinear(codes, scale, zero, axis=axis)
    # The attribute is of operator set 21, to which `packing` then raises the model.
    values.producer().attributes["block_size"] = ir.AttrInt64("block_size", block[axis])
    return op.Cast(values, to=dtype)


class _ExtremesTogether(TorchFunctionMode):  # type: ignore[misc]
    """Finds a tensor's maxima in the same reduction as its minima, which saves a dispatch."""

    def __init__(self) -> None:
        super().__init__()
        self._found: dict[Any, Any] = {}

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        options = kwargs or {}
        if function not in (torch.amin, torch.amax) or len(args) != 1 or not options.get("dim"):
            return function(*args, **options)
        x, axes = args[0], [axis % args[0].dim() + 1 for axis in options["dim"]]
        key = x, tuple(axes), options.get("keepdim", False)
        if key not in self._found:
            signs = (torch.arange(2, device=x.device) * 2 - 1).view(2, *[1] * x.dim())
            self._found[key] = (x * signs).amax(axes, key[2])
        return -self._found[key][0] if function is torch.amin else self._found[key][1]


@decomposes("torchao::choose_qparams_affine")
def _choose_parameters(*arguments: Any, **options: Any) -> Any:
    """Dynamic quantization runs this in front of every linear layer."""
    # torchao enters its Python function here. Importing this takes long, unless torchao has.
    from torch._inductor.decomposition import decompositions

    with _ExtremesTogether():
        return decompositions[torch.ops.torchao.choose_qparams_affine.default](
            *arguments, **options
        )


@translates(aten._int_mm.default)
def _multiply_bytes(self: Any, mat2: Any) -> Any:
    return op.MatMulInteger(self, mat2)


@decomposes(aten._weight_int8pack_mm.default)
def _multiply_by_bytes(x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    return x @ weight.T.to(x.dtype) * scales
