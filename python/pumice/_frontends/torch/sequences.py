"""Lets packed sequences be traced. PyTorch reads their lengths in C++, and loops over them.

A `PackedSequence` holds what it does in eager mode, so a module may compute with its `data`. The
recurrent layers pad that again, and run on all rows at once, each up to its own length.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from .translations.recurrent import run_within_lengths
from .translations.tables import unsupported

_LAYERS = {getattr(torch._VF, name): name for name in ("lstm", "gru", "rnn_tanh", "rnn_relu")}


@contextmanager
def tracing_packed_sequences(module: nn.Module) -> Iterator[None]:
    with ExitStack() as changes:
        if any(isinstance(part, nn.RNNBase) for part in module.modules()):
            mode = changes.enter_context(_PackedSequences())
            for layer in nn.RNNBase, nn.LSTM:
                check = _unless_packed(layer.check_forward_args, mode.packings)
                changes.enter_context(patch.object(layer, "check_forward_args", check))
        yield


def _unless_packed(check: Callable[..., None], packings: Any) -> Callable[..., None]:
    """The layers' check calls `int` on the batch, which would fix an open one."""

    def call(layer: Any, input: Tensor, hidden: Any, batch_sizes: Tensor | None) -> None:
        if batch_sizes is None or batch_sizes not in packings:
            check(layer, input, hidden, batch_sizes)

    return call


@dataclass(frozen=True)
class _Packing:
    lengths: Tensor
    # Whether each step of each sequence is within its length, and the flat positions of those.
    mask: Tensor
    places: Tensor

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.places)

    def pad(self, data: Tensor, value: float = 0) -> Tensor:
        rows = data.index_select(0, (self.mask.flatten().cumsum(0) - 1).clamp(min=0))
        is_padding = ~self.mask[(..., *[None] * (data.dim() - 1))]
        return rows.unflatten(0, self.mask.shape).masked_fill(is_padding, value)


class _PackedSequences(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        # By the `batch_sizes` of each packed sequence.
        self.packings = WeakIdKeyDictionary()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch._VF._pack_padded_sequence:
            return self._pack(*args)
        if func is torch._VF._pad_packed_sequence:
            return self._pad(*args)
        # The other overload has the weights in this place.
        if func in _LAYERS and isinstance(args[3], list | tuple):
            return self._run_layer(_LAYERS[func], *args)
        # The first step has every sequence. The layers take their batch from it.
        is_first = func is Tensor.__getitem__ and isinstance(args[1], int) and args[1] == 0
        if is_first and args[0] in self.packings:
            return self.packings[args[0]].mask.shape[1]
        return func(*args, **kwargs or {})

    def _find(self, batch_sizes: Tensor) -> Any:
        if batch_sizes not in self.packings:
            raise unsupported("a packed sequence that pack_padded_sequence has not made")
        return self.packings[batch_sizes]

    def _pack(self, x: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
        x, lengths = x.transpose(0, 1) if batch_first else x, lengths.to(x.device)
        are_valid = (lengths > 0) & (lengths <= x.shape[0]) & (lengths == lengths.cummin(0).values)
        torch._assert_async(
            are_valid.all(), "a packed sequence needs sorted lengths from 1 to that of its input"
        )
        mask = torch.arange(x.shape[0], device=x.device)[:, None] < lengths
        packing = _Packing(lengths, mask, mask.flatten().nonzero()[:, 0])
        batch_sizes = mask.sum(1)[mask[:, 0]].cpu()
        torch._check(batch_sizes.shape[0] <= x.shape[0])
        torch._check(batch_sizes.shape[0] >= 1)
        self.packings[batch_sizes] = packing
        return packing.pack(x), batch_sizes

    def _pad(
        self, data: Tensor, batch_sizes: Tensor, batch_first: bool, value: float, length: Any
    ) -> tuple[Tensor, Tensor]:
        packing = self._find(batch_sizes)
        padded = packing.pad(data, value)
        # `length` may be less than that of the packed input, or more.
        steps = torch.arange(length, device=data.device)
        is_beyond = (steps >= padded.shape[0])[(..., *[None] * (padded.dim() - 1))]
        padded = padded.index_select(0, steps.clamp(max=padded.shape[0] - 1))
        padded = padded.masked_fill(is_beyond, value)
        return padded.transpose(0, 1) if batch_first else padded, packing.lengths.cpu()

    def _run_layer(
        self, kind: str, data: Tensor, batch_sizes: Tensor, hx: Any, *others: Any
    ) -> tuple[Tensor, ...]:
        packing = self._find(batch_sizes)
        states = [hx] if isinstance(hx, Tensor) else list(hx)
        y, *finals = run_within_lengths(kind, packing.lengths, packing.pad(data), states, *others)
        return packing.pack(y), *finals
