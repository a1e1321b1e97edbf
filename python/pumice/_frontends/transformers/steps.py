"""The modules that are traced. Their tensors have the names of an entry point's ports."""

import inspect
import math
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from ..._errors import UnsupportedError
from .attention import Masks
from .caches import Tensors, make_cache, read_cache
from .rotary import Rotations

# The prefixes of the decoder's own states, and of those that hold an encoder's keys and values.
OWN, CROSS = "past", "cross"


def next_name(state: str) -> str:
    return f"next_{state}"


class Step(torch.nn.Module):
    """Runs the decoder on `input_ids` or `embeddings`. Without states it starts new ones."""

    def __init__(
        self, network: Any, masks: Masks, rotations: Rotations, suppressed: Sequence[int]
    ) -> None:
        super().__init__()
        self.network, self.masks, self.rotations = network, masks, rotations
        self.is_int8 = False
        self.suppressed = list(suppressed)
        self._is_suppressed: Tensor | None = None

    def forward(self, inputs: Tensors) -> Tensors:
        logits, cache = self.call(inputs)
        own = getattr(cache, "self_attention_cache", cache)
        states = {next_name(name): x for name, x in read_cache(own, OWN).items()}
        return {"logits": logits, "token": self._allowed(logits).argmax(0, keepdim=True)} | states

    def call(self, inputs: Tensors, **source: Tensor) -> tuple[Tensor, Any]:
        """Returns the last position's logits, and the cache. `source` is the encoder's input."""
        config, parameters = self.network.config, inspect.signature(self.network.forward).parameters
        self.masks.start_run()
        self.rotations.planned_length = inputs.get("planned_length")
        cache = make_cache(config, inputs, OWN, self.is_int8)
        arguments: dict[str, Any] = {"use_cache": True, "return_dict": True, **source}
        if config.is_encoder_decoder:
            cross = make_cache(config, inputs, CROSS, is_int8=False)
            cache = transformers.EncoderDecoderCache(cache, cross)
            if not source:
                # With all its keys in the cache, the decoder reads only the shape of this.
                hidden = torch.zeros(1, cross.get_seq_length(), config.hidden_size)
                arguments["encoder_outputs"] = BaseModelOutput(hidden)
        prefix = "decoder_" if config.is_encoder_decoder else ""
        for port, name in ("input_ids", "input_ids"), ("embeddings", "inputs_embeds"):
            if port in inputs:
                arguments[prefix + name] = inputs[port]
        if "logits_to_keep" in parameters:
            arguments["logits_to_keep"] = 1
        # The parameter's name depends on the model, and on the version of Transformers.
        for name in "cache", "past_key_values", "cache_params":
            if name in parameters:
                return self.network(**arguments, **{name: cache}).logits[0, -1], cache
        raise UnsupportedError("it takes no cache")

    def _allowed(self, logits: Tensor) -> Tensor:
        if not self.suppressed:
            return logits
        if self._is_suppressed is None:
            tokens = torch.arange(len(logits))
            self._is_suppressed = torch.isin(tokens, torch.tensor(self.suppressed))
        return logits.masked_fill(self._is_suppressed, -math.inf)


class Encode(torch.nn.Module):
    """Runs the encoder, and appends the keys and values for each layer of the decoder.

    The decoder computes those in its first step. The rest of that step is dead code.
    """

    def __init__(self, step: Step) -> None:
        super().__init__()
        self.network = step.network
        self._call = step.call

    def forward(self, inputs: Tensors) -> Tensors:
        source = {name: x for name, x in inputs.items() if not name.startswith(CROSS)}
        _, cache = self._call({"input_ids": torch.zeros(1, 1, dtype=torch.int64)}, **source)
        return {
            next_name(name): torch.cat([inputs[name], rows], -2) if name in inputs else rows
            for name, rows in read_cache(cache.cross_attention_cache, CROSS).items()
        }
