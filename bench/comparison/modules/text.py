"""Encoders and decoders of Transformers. Each gives its last hidden states for a whole text."""

from .recipes import Call, Recipe, randomize, tokens

# The table of embeddings only costs time to build.
_VOCABULARY = 8192


def _text(kind: str, count: int, config: dict[str, object], **arguments: object) -> Recipe:
    import transformers.masking_utils

    # The search for several texts in one row cannot be traced, and a row has only one here.
    transformers.masking_utils.find_packed_sequence_indices = lambda _: None
    cls = getattr(transformers, kind)
    special = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    net = cls(cls.config_class(vocab_size=_VOCABULARY, **special, **config))
    # T5 relies on its own initialization in place of scaling its attention.
    net = net if kind.startswith("T5") else randomize(net)
    module = Call(net, lambda net, x: net(x, **arguments).last_hidden_state)
    return Recipe(module, tokens(count, _VOCABULARY))


def gpt2() -> Recipe:
    return _text("GPT2Model", 256, {}, use_cache=False)


def qwen3() -> Recipe:
    """The layers of Qwen3-0.6B."""
    config = {"hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 8}
    config |= {"num_attention_heads": 16, "num_key_value_heads": 8}
    return _text("Qwen3Model", 256, config, use_cache=False)


def t5_encoder() -> Recipe:
    return _text("T5EncoderModel", 256, {})


def albert() -> Recipe:
    config = {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12}
    return _text("AlbertModel", 128, config)


def modernbert() -> Recipe:
    config = {"num_hidden_layers": 9, "cls_token_id": 1, "sep_token_id": 2}
    return _text("ModernBertModel", 512, config)


def clip_text() -> Recipe:
    return _text("CLIPTextModel", 77, {})
