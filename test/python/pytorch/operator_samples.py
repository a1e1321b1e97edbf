"""Samples of PyTorch's operator database, as modules with the results that eager PyTorch gives."""

import itertools
import random
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

# A mode is a type, or "open" for float32 with open sizes.
MODES = ["float32", "int64", "open"]
OTHER_MODES = ["bool", "uint8", "int32", "float16"]

# Some operators have thousands of samples.
CANDIDATES = 200

# Each axis that is open makes tracing slower.
OPEN_AXES = 2

Axis = tuple[int, int]


def _only_shape(result: Tensor, *arguments: Any, **options: Any) -> Tensor:
    return torch.zeros_like(result)


def _any_of_equals(result: Any, x: Tensor, k: int, dim: int = -1, *flags: bool) -> Any:
    """Which of several equal elements topk takes is unspecified, and so may their order be."""
    values = [result.values, x.gather(dim, result.indices)]
    return values if flags[1:] in ((), (True,)) else [v.sort(dim).values for v in values]


def _any_order_of_equals(
    result: Any, x: Tensor, dim: int = -1, *flags: bool, **options: Any
) -> Any:
    if options.get("stable"):
        return result
    is_pair = isinstance(result, tuple)
    return [*(result[:1] if is_pair else []), x.gather(dim, result[1] if is_pair else result)]


def _any_place_of_value(result: Any, x: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    """Where several elements have the chosen value, the index may be that of any."""
    index = result.indices if result.indices.dim() == x.dim() else result.indices.unsqueeze(dim)
    return result.values, x.gather(dim, index).reshape(result.indices.shape)


# These keep of a result what PyTorch specifies.
SPECIFIED: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["empty", "empty_like", "empty_permuted", "empty_strided"], _only_shape),
    **dict.fromkeys(["new_empty", "new_empty_strided"], _only_shape),
    **dict.fromkeys(["argsort", "sort"], _any_order_of_equals),
    "kthvalue": lambda result, x, k, *others: _any_place_of_value(result, x, *others),
    "mode": _any_place_of_value,
    "topk": _any_of_equals,
}


# Eager PyTorch trusts these operators' other inputs to suit some axes of the first, and crashes if
# they do not. Only the axes that are listed here may grow.
FREE_AXES: dict[str, Sequence[Axis]] = {
    **dict.fromkeys(["native_batch_norm", "_native_batch_norm_legit"], ((0, 2), (0, 0))),
    "_batch_norm_with_update": ((0, 2), (0, 0)),
    "_segment_reduce": (),
    # Grown edges would no longer be sorted, and PyTorch leaves the result for those undefined.
    "searchsorted": ((1, 0), (1, 1)),
    "bucketize": ((0, 0), (0, 1)),
    **dict.fromkeys(["histogram", "histogramdd"], ((0, 0),)),
    # Grown pivots would be out of range.
    "lu_unpack": (),
}


@cache
def operators() -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):
        from torch.testing._internal.common_methods_invocations import op_db
    return {".".join(filter(None, [op.name, op.variant_test_name])): op for op in op_db}


@dataclass
class Sample:
    label: str
    function: Callable[..., list[Tensor]]
    # The inputs and eager's outputs in each run. The first is also the example for tracing.
    runs: list[tuple[list[Tensor], list[Tensor]]]
    # Each is an input and one of its axes.
    open_axes: list[Axis] = field(default_factory=list)
    # If eager PyTorch draws random numbers for it, only shapes and types can be compared.
    is_random: bool = False


class _Draws(TorchDispatchMode):
    """Notes whether an operator advances the generator. A sample restores it afterwards."""

    seen = False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        before = torch.get_rng_state() if torch.Tag.nondeterministic_seeded in func.tags else None
        result = func(*args, **kwargs or {})
        if before is not None:
            # Where there is a CUDA device, some samples draw from its generator.
            is_elsewhere = isinstance(result, Tensor) and not result.is_cpu
            self.seen |= is_elsewhere or not torch.equal(before, torch.get_rng_state())
        return result


class Together(torch.nn.Module):
    """Several samples in one module, which spreads the fixed cost of an export."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        super().__init__()
        self.calls = [(sample.function, len(sample.runs[0][0])) for sample in samples]

    def forward(self, *x: Tensor) -> list[Tensor]:
        inputs = iter(x)
        return [y for call, count in self.calls for y in call(*itertools.islice(inputs, count))]


def draw(name: str, mode: str, count: int, seed: int) -> Iterator[Sample]:
    """Leaves out the samples that eager PyTorch rejects, or that give no dense tensors."""
    operator, dtype = operators()[name], getattr(torch, "float32" if mode == "open" else mode)
    if dtype not in operator.supported_dtypes("cpu"):
        return
    torch.manual_seed(seed)
    drawn = list(enumerate(itertools.islice(operator.sample_inputs("cpu", dtype), CANDIDATES)))
    chooser = random.Random(zlib.crc32(f"{name} {mode} {seed}".encode()))
    for number, given in sorted(chooser.sample(drawn, min(count, len(drawn))), key=lambda s: s[0]):
        leaves, structure = pytree.tree_flatten(((given.input, *given.args), given.kwargs))
        inputs = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        if any(x.layout != torch.strided for x in inputs):
            continue
        inputs = [x.detach().clone(memory_format=torch.contiguous_format) for x in inputs]
        function = _bind(operator, leaves, structure)
        if not (outputs := _eager(function, inputs)):
            continue
        shown = pytree.tree_map_only(
            Tensor, lambda x: f"<{list(x.shape)}>", (given.input, *given.args)
        )
        options = pytree.tree_map_only(Tensor, lambda x: f"<{list(x.shape)}>", given.kwargs)
        sample = Sample(f"{name} {mode} #{number} {shown} {options}", function, [(inputs, outputs)])
        with _Draws() as draws:
            _eager(function, inputs)
        sample.is_random = draws.seen
        if mode != "open" or _open(sample, FREE_AXES.get(operator.name)):
            yield sample


def _bind(operator: Any, leaves: list[Any], structure: Any) -> Callable[..., list[Tensor]]:
    def function(*tensors: Tensor) -> list[Tensor]:
        inputs = iter(tensors)
        filled = [next(inputs) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        arguments, options = pytree.tree_unflatten(filled, structure)
        result = operator(*arguments, **options)
        if operator.name in SPECIFIED:
            result = SPECIFIED[operator.name](result, *arguments, **options)
        outputs = [y for y in pytree.tree_leaves(result) if isinstance(y, Tensor)]
        return [torch.view_as_real(y.resolve_conj()) if y.is_complex() else y for y in outputs]

    return function


def _eager(function: Callable[..., list[Tensor]], inputs: list[Tensor]) -> list[Tensor]:
    try:
        with torch.no_grad():
            outputs = function(*(x.clone() for x in inputs))
    except Exception:
        return []
    return outputs if all(y.layout == torch.strided for y in outputs) else []


def _open(sample: Sample, free: Sequence[Axis] | None) -> bool:
    """Opens the last axes that eager PyTorch lets grow, and adds a run at their larger sizes."""
    inputs = sample.runs[0][0]
    axes = [(i, a) for i, x in enumerate(inputs) for a in reversed(range(x.dim())) if x.numel()]
    axes = [(i, a) for i, a in axes if inputs[i].shape[a] > 1 and (free is None or (i, a) in free)]
    # An axis may grow alone, or else with those of the same size, as in a sum of two tensors.
    alone = [[axis] for axis in axes if axis[0] == 0]
    sizes = dict.fromkeys(inputs[i].shape[a] for i, a in axes)
    equal = [[(i, a) for i, a in axes if inputs[i].shape[a] == size] for size in sizes]
    for groups in alone, equal:
        taken = 0
        for group in groups:
            grown = _grow(inputs, sample.open_axes + group)
            if taken < OPEN_AXES and (outputs := _eager(sample.function, grown)):
                sample.open_axes += group
                sample.runs[1:] = [(grown, outputs)]
                taken += 1
        if taken:
            return True
    return False


def _grow(inputs: list[Tensor], axes: list[Axis]) -> list[Tensor]:
    """From n to 2n + 1. New floats lie between old ones, and so in the operator's domain."""
    grown, generator = list(inputs), torch.Generator().manual_seed(0)
    for i, axis in axes:
        x, size = grown[i], grown[i].shape[axis]
        more, others = (x.index_select(axis, (torch.arange(size + 1) + n) % size) for n in (0, 1))
        if x.is_floating_point():
            more = more.lerp(others, torch.rand(more.shape, generator=generator).to(x.dtype))
        grown[i] = torch.cat([x, more], axis)
    return grown
