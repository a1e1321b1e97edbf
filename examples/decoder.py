"""Compiles a language model from Transformers, with its key-value cache on the device.

Transformers lets a program supply the attention function. Ours is one ONNX operator, which also
appends to the cache. So no model's own cache or mask is traced.
"""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor

import pumice

# Makes the module's outputs from the logits of the last position.
Head = Callable[[Tensor], dict[str, Tensor]]


def best(count: int) -> Head:
    """Selects the top-k tokens and their logits on the device, since all logits are some 200 KB."""

    def head(logits: Tensor) -> dict[str, Tensor]:
        if count == 1:
            return {"tokens": logits.argmax(0, keepdim=True)}
        scores, tokens = logits.topk(count)
        return {"tokens": tokens, "logits": scores}

    return head


def compile_decoder(
    name: str, target: str | pumice.Target, head: Head, context: int, chunk: int, **options: Any
) -> pumice.Module:
    """Compiles for up to `chunk` new `input_ids` in a run, and a cache of `context` tokens."""
    network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config = network.config
    kinds = set(getattr(config, "layer_types", None) or ())
    if not network.is_backend_compatible() or kinds - {"full_attention", "sliding_attention"}:
        raise pumice.UnsupportedError(
            f"'{name}' is a {config.model_type} model, whose attention cannot be replaced\n"
            "  choose one like GPT-2 or Llama"
        )
    transformers.AttentionInterface.register("pumice", attend)
    network.set_attn_implementation("pumice")

    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    past = [torch.zeros(1, heads, 2, width) for _ in range(2 * config.num_hidden_layers)]
    context = min(context, config.max_position_embeddings)
    cache_shape = (1, heads, pumice.Dim("past", min=0, max=context), width)
    shapes = {f"past_{number}": cache_shape for number in range(len(past))}
    return pumice.compile(
        Decoder(network, head),
        target,
        example_inputs=(torch.zeros(1, 2, dtype=torch.int64), past),
        shapes=shapes | {"input_ids": (1, pumice.Dim("seq", max=min(chunk, context)))},
        state="auto",
        **options,
    )


class Decoder(torch.nn.Module):
    def __init__(self, network: transformers.PreTrainedModel, head: Head) -> None:
        super().__init__()
        self.network, self.head = network, head

    def forward(self, input_ids: Tensor, past: list[Tensor]) -> dict[str, Any]:
        start, cache = past[0].shape[2], list(past)
        end = start + input_ids.shape[1]
        logits = self.network(
            input_ids,
            position_ids=torch.arange(start, end)[None],
            use_cache=False,
            logits_to_keep=1,
            caches=cache,
            lengths=[torch.full((1,), size, dtype=torch.int32) for size in (end - 1, end)],
        ).logits
        return self.head(logits[0, 0]) | {"present": cache}


def attend(
    layer: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, **given: Any
) -> tuple[Tensor, None]:
    """Takes [batch, head, token, feature], and gives [batch, token, head, feature]."""
    own = slice(2 * layer.layer_idx, 2 * layer.layer_idx + 2)
    past = given["caches"][own]
    _, heads, tokens, width = query.shape
    present = [1, key.shape[1], past[0].shape[2] + tokens, width]
    flat = [x.transpose(1, 2).flatten(2) for x in (query, key, value)]
    result, *given["caches"][own] = torch.onnx.ops.symbolic_multi_out(
        "com.microsoft::GroupQueryAttention",
        [*flat, *past, *given["lengths"], None, None, None, None, given.get("s_aux")],
        {
            "num_heads": heads,
            "kv_num_heads": key.shape[1],
            "scale": float(given.get("scaling") or 0),
            "softcap": float(given.get("softcap") or 0),
            "local_window_size": given.get("sliding_window") or -1,
        },
        dtypes=[query.dtype] * 3,
        shapes=[flat[0].shape, present, present],
        version=1,
    )
    return result.unflatten(2, (heads, width)), None
