"""Tiny language models with random weights, and what Transformers computes with them."""

from pathlib import Path
from typing import Any

import numpy as np

# All their logits would not fit in a step's 4 KB.
WORDS = [f"w{number}" for number in range(1500)]
TEMPLATE = (
    "{% for m in messages %}{{ {'system': 'w3', 'user': 'w1', 'assistant': 'w2'}[m.role] }} "
    "{% generation %}{{ m.content }} {% endgeneration %}{% endfor %}"
    "{% if add_generation_prompt %}w2{% endif %}"
)
TOKENS = np.random.default_rng(0).integers(4, len(WORDS), 40).tolist()

# The weights are large enough that a wrong mask or a lost state shows.
_SIZES = {
    "vocab_size": len(WORDS),
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "initializer_range": 0.15,
    "bos_token_id": None,
    "eos_token_id": None,
    "pad_token_id": 0,
}


def make_network(kind: str, factory: str = "AutoModelForCausalLM", **settings: Any) -> Any:
    import torch
    import transformers

    usual = _SIZES if factory == "AutoModelForCausalLM" else {}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **usual | settings)
    network = getattr(transformers, factory).from_config(config).float().eval()
    for weight in network.parameters():
        if not weight.any():
            weight.data.normal_(0, 0.1)
    return network


def save_with_tokenizer(network: Any, folder: Path) -> Path:
    import tokenizers
    import transformers

    network.save_pretrained(folder)
    numbers = {word: number for number, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(numbers, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    wrapper = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)
    wrapper.chat_template = TEMPLATE
    wrapper.save_pretrained(folder)
    return folder


def logits_of(network: Any, tokens: list[int], **source: Any) -> np.ndarray:
    """Those of the last position, from the whole sequence and with no cache."""
    import torch

    inputs = {"decoder_input_ids" if source else "input_ids": [tokens], **source}
    with torch.no_grad():
        tensors = {name: torch.as_tensor(x) for name, x in inputs.items()}
        return network(**tensors, use_cache=False).logits[0, -1].numpy()


def greedy(network: Any, prompt: list[int], count: int) -> list[int]:
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(logits_of(network, tokens).argmax()))
    return tokens[len(prompt) :]


def follow(model: Any, network: Any, tolerance: float = 1e-4, **source: Any) -> None:
    """Compares a prompt, a chunk, single tokens, and several chunks at once."""
    import oracle

    start = 0
    for end in 6, 9, 10, 11, 30, 34, 35:
        wanted = logits_of(network, TOKENS[:end], **source)
        assert oracle.relative_error(model.logits(TOKENS[start:end]), wanted) <= tolerance, end
        start = end
