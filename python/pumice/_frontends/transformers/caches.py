"""Fills Transformers' cache object from named tensors, and reads their next values from it.

A state is named after its layer and its attribute there, as in "past_0_keys" or "past_3_conv_0".
Every attention layer keeps all its rows here. A window is left to the attention operator, from
which the compiler learns that the cache can be a ring.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from transformers import cache_utils as stock

from ..._errors import UnsupportedError

Tensors = dict[str, Tensor]

_KINDS = "keys", "values"
_LARGEST_CODE = 127


class _Rows(stock.DynamicLayer):
    """An attention layer's cache. With `is_int8`, each row is bytes and its largest magnitude."""

    is_int8 = False
    held: Tensors

    def hold(self, held: Tensors) -> None:
        self.held, self.is_initialized = held, True
        for kind in _KINDS:
            rows = held[kind]
            if self.is_int8:
                codes, scales = rows, held[f"{kind}_scales"]
                rows = codes.float() * scales / _LARGEST_CODE
                # The attention operator reads these in place.
                rows.packed = codes, scales
            setattr(self, kind, rows)

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        added = dict(zip(_KINDS, (keys, values), strict=True))
        for kind in _KINDS if self.is_int8 else ():
            scales = added[kind].abs().amax(-1, keepdim=True).clamp(min=1e-4)
            added[kind] = (added[kind] / scales * _LARGEST_CODE).round().to(torch.int8)
            added[f"{kind}_scales"] = scales
        if self.is_initialized:
            added = {kind: torch.cat([self.held[kind], rows], -2) for kind, rows in added.items()}
        self.hold(added)
        return self.keys, self.values

    def get_seq_length(self) -> Any:
        return self.keys.shape[-2] if self.is_initialized else 0


class _RowsAndRecurrence(_Rows, stock.LinearAttentionAndFullAttentionLayer):
    pass


_REPLACEMENTS = {
    stock.DynamicLayer: _Rows,
    stock.DynamicSlidingWindowLayer: _Rows,
    stock.LinearAttentionLayer: stock.LinearAttentionLayer,
    stock.LinearAttentionAndFullAttentionLayer: _RowsAndRecurrence,
    stock.LinearAttentionAndSlidingWindowAttentionLayer: _RowsAndRecurrence,
}


def make_cache(config: Any, states: Mapping[str, Tensor], prefix: str, is_int8: bool) -> Any:
    """A cache with those of the states that have the prefix. Without any, it is a new one."""
    cache = stock.DynamicCache(config=config)
    for number, usual in enumerate(cache.layers):
        # A layer without attention, or one that reads another's cache, holds nothing.
        if type(usual).__name__ == "DummyLayer":
            continue
        if type(usual) not in _REPLACEMENTS:
            raise UnsupportedError(f"its cache has a {type(usual).__name__}")
        count = getattr(usual, "number_of_states", 1)
        layer = cache.layers[number] = _REPLACEMENTS[type(usual)](number_of_states=count)
        layer.is_int8 = is_int8
        start = f"{prefix}_{number}_"
        _fill(layer, {n.removeprefix(start): x for n, x in states.items() if n.startswith(start)})
    # A recurrent layer's own count of tokens is not among the states.
    if rows := [layer for layer in cache.layers if isinstance(layer, _Rows)]:
        for layer in cache.layers:
            if not isinstance(layer, _Rows):
                layer.get_seq_length = rows[0].get_seq_length
    return cache


def _fill(layer: Any, states: Tensors) -> None:
    if rows := {name: x for name, x in states.items() if grows(name)}:
        layer.hold(rows)
    for name in sorted(states.keys() - rows.keys()):
        kind, number = name.split("_")[0], int(name.split("_")[1])
        # Layers write to these in place.
        getattr(layer, f"{kind}_states")[number] = states[name].clone()
        getattr(layer, f"is_{kind}_states_initialized")[number] = True
        # A state of zeros stands for none. While the past is recorded, one token takes the way of
        # several.
        layer.has_previous_state[number] = True
        stock.LinearAttentionLayer.activate_past_recording(layer)
        if kind == "conv":
            layer.conv_kernel_size[number] = states[name].shape[-1]


def read_cache(cache: Any, prefix: str) -> Tensors:
    states: Tensors = {}
    for number, layer in enumerate(cache.layers):
        own = dict(getattr(layer, "held", {}))
        for slot, columns in getattr(layer, "conv_states", {}).items():
            if columns is not None:
                own[f"conv_{slot}"] = columns[..., -layer.conv_kernel_size[slot] :]
        for slot, state in getattr(layer, "recurrent_states", {}).items():
            if state is not None:
                own[f"recurrent_{slot}"] = state
        states |= {f"{prefix}_{number}_{name}": state for name, state in own.items()}
    return states


def grows(name: str) -> bool:
    """Whether the state is a cache. Its rows are then along its last axis but one."""
    return name.removesuffix("_scales").endswith(_KINDS)


def emptied(states: Tensors) -> Tensors:
    """The states as a model starts with them."""
    return {
        name: torch.zeros_like(x[..., :0, :] if grows(name) else x) for name, x in states.items()
    }
