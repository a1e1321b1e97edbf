"""The attention and mask functions that a network is traced with.

Transformers describes a mask by a function of two positions. If that is causal, with or without a
window, or hides nothing, the attention operator gets that rule in place of the mask. Its kernels
then skip the hidden keys, and a windowed layer's cache becomes a ring.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor
from transformers.masking_utils import eager_mask

from ..._errors import UnsupportedError

_NAME = "pumice"
# Layers pass these on to the attention function, which has no use for them.
_PASSED_ON = {"cache_position", "position_ids"}


class _Rule(NamedTuple):
    is_causal: bool = False
    # How many keys a query sees, its own included. With 0 it sees all.
    window: int = 0

    def sees(self, queries: Tensor, keys: Tensor) -> Tensor:
        distance = queries - keys
        if not self.is_causal:
            return torch.ones_like(distance, dtype=torch.bool)
        return (distance >= 0) & (distance < (self.window or math.inf))


class Masks:
    """Learns the rule of each mask in an eager run, and applies it in a trace."""

    def __init__(self, context: int) -> None:
        self._context = context
        self._rules: list[_Rule | None] = []
        self._made = 0
        transformers.AttentionInterface.register(_NAME, _attend)
        transformers.AttentionMaskInterface.register(_NAME, self._make)

    def start_run(self) -> None:
        """Masks are told apart by the order in which a run makes them."""
        self._made = 0

    def _make(self, **given: Any) -> Tensor:
        if self._made == len(self._rules):
            self._rules.append(self._find_rule(given))
        mask = eager_mask(**given | {"allow_is_bidirectional_skip": False})
        # A model that changes the mask makes a new tensor, which lacks this attribute.
        mask.rule = self._rules[self._made]
        self._made += 1
        return mask

    def _find_rule(self, given: dict[str, Any]) -> _Rule | None:
        is_plain = given.get("attention_mask") is None and not given.get("use_vmap")
        if torch.compiler.is_exporting() or not is_plain:
            return None
        # A long context is sampled, with an odd step that no pattern of blocks falls in with.
        keys = torch.arange(self._context)
        queries = torch.cat([keys[:: self._context // 256 | 1], keys[-1:]])[:, None]
        zero = torch.zeros((), dtype=torch.int64)
        try:
            seen = given["mask_function"](zero, zero, queries, keys).expand(len(queries), len(keys))
        except IndexError:
            # It looks the positions up in a tensor of this run.
            return None
        window = int(seen[-1].sum()) % self._context
        rules = _Rule(), _Rule(True, window)
        return next((rule for rule in rules if seen.equal(rule.sees(queries, keys))), None)


@contextmanager
def attending(network: torch.nn.Module, is_replaced: bool) -> Iterator[None]:
    """Selects our attention function where the network allows that, or else its plain one."""
    models = [m for m in network.modules() if isinstance(m, transformers.PreTrainedModel)]
    with ExitStack() as changes:
        for model in models:
            config, field = model.config, "_attn_implementation_internal"
            changes.callback(setattr, config, field, getattr(config, field))
            can_replace = is_replaced and model._can_set_attn_implementation()
            setattr(config, field, _NAME if can_replace else "eager")
        yield


def _attend(
    layer: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    position_bias: Tensor | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    """Takes [batch, head, token, feature], and gives [batch, token, head, feature]."""
    for name, other in others.items():
        if isinstance(other, Tensor) and name not in _PASSED_ON:
            raise UnsupportedError(f"its attention takes the tensor '{name}'")
    rule, bias = getattr(attention_mask, "rule", None), position_bias
    if rule is None and attention_mask is not None:
        bias = attention_mask if bias is None else bias + attention_mask
    rule = rule or _Rule()
    scale = float(query.shape[-1] ** -0.5 if scaling is None else scaling)
    if not torch.compiler.is_exporting():
        result = _compute(query, key, value, bias, s_aux, rule, scale, softcap)
        return result.transpose(1, 2).contiguous(), None

    keys, key_scales = getattr(key, "packed", (key, None))
    values, value_scales = getattr(value, "packed", (value, None))
    result = torch.onnx.ops.symbolic(
        "pumice::DecoderAttention",
        [query, keys, values, bias, s_aux, key_scales, value_scales],
        {
            "scale": scale,
            "softcap": float(softcap or 0),
            "is_causal": int(rule.is_causal),
            "window": rule.window,
        },
        dtype=query.dtype,
        shape=[*query.shape[:-1], value.shape[-1]],
        version=1,
    )
    return result.transpose(1, 2).contiguous(), None


def _compute(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    sinks: Tensor | None,
    rule: _Rule,
    scale: float,
    softcap: float | None,
) -> Tensor:
    """What the operator pumice.DecoderAttention does."""
    key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value))
    scores = query @ key.mT * scale
    if softcap:
        scores = (scores / softcap).tanh() * softcap
    if bias is not None:
        scores = scores + bias
    queries, keys = scores.shape[-2:]
    seen = rule.sees(torch.arange(keys - queries, keys)[:, None], torch.arange(keys))
    scores = scores.masked_fill(~seen, -math.inf)
    if sinks is not None:
        scores = torch.cat([scores, sinks[:, None, None].expand(*scores.shape[:-1], 1)], -1)
    return scores.softmax(-1)[..., :keys] @ value
