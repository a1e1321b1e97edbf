"""Builds the tokenizer that a GGUF file describes, and finds its template and its end tokens."""

import warnings
from collections.abc import Callable
from typing import Any

from gguf import TokenType
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers import pre_tokenizers as splitters

from ..._language.description import Description

# Returns the value of a key, or the second argument if the file lacks it.
Lookup = Callable[..., Any]

_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{{1,{digits}}}"
    r"| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# A file only names the way in which text is cut into words.
_LIKE_GPT2 = {"gpt-2", "phi-2", "mpt", "olmo"}
_WITH_SINGLE_DIGITS = {"smollm", "starcoder", "refact", "command-r", "codeshell", "exaone"}
_LIKE_LLAMA3 = {"llama3", "llama-v3", "llama-bpe", "lfm2"}
_LIKE_QWEN2 = {"qwen2", "deepseek-r1-qwen", "stablelm2"}
# A file has room for only a few end tokens, and converters often leave out the end of a turn.
_ENDS = {"<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<end_of_turn>", "<|endoftext|>"}
_SPACE = "\N{LOWER ONE EIGHTH BLOCK}"


def describe_text(look_up: Lookup) -> Description:
    def field(name: str, default: Any = None) -> Any:
        return look_up(f"tokenizer.ggml.{name}", default)

    tokens = field("tokens", [])
    kinds = dict(zip(tokens, field("token_type", []), strict=False))
    ends = {field(f"{role}_token_id") for role in ("eos", "eot", "eom")} - {None}
    ends |= {
        n for n, text in enumerate(tokens) if text in _ENDS and kinds.get(text) == TokenType.CONTROL
    }
    description = Description(end_tokens=sorted(ends))
    if not tokens:
        return description

    roles = {"bos_token": "bos", "eos_token": "eos", "unk_token": "unknown", "pad_token": "padding"}
    numbers = {role: field(f"{name}_token_id", len(tokens)) for role, name in roles.items()}
    specials = {role: tokens[n] for role, n in numbers.items() if n < len(tokens)}
    kind, splitting = field("model"), field("pre")
    if kind == "llama":
        unknown, has_prefix = specials.get("unk_token"), field("add_space_prefix", True)
        tokenizer = _sentence_pieces(tokens, field("scores"), unknown, has_prefix)
    elif (
        kind == "gpt2"
        and splitting in _LIKE_GPT2 | _WITH_SINGLE_DIGITS | _LIKE_LLAMA3 | _LIKE_QWEN2
    ):
        tokenizer = _byte_pairs(tokens, field("merges", []), splitting)
    else:
        warnings.warn(
            f"the file's tokenizer {kind!r} with the pre-tokenizer {splitting!r} is not supported, "
            "so the model takes only token ids",
            stacklevel=2,
        )
        return description

    tokenizer.add_tokens(
        [
            AddedToken(text, special=role == TokenType.CONTROL, normalized=False)
            for text, role in kinds.items()
            if role in (TokenType.CONTROL, TokenType.USER_DEFINED)
        ]
    )
    adds_start = field("add_bos_token", kind == "llama" or splitting in _LIKE_LLAMA3)
    if adds_start and "bos_token" in specials:
        start = {"id": "start", "ids": [numbers["bos_token"]], "tokens": [specials["bos_token"]]}
        tokenizer.post_processor = processors.TemplateProcessing("start $A", special_tokens=[start])
    description.tokenizer, description.special_tokens = tokenizer.to_str(), specials
    description.chat_template = look_up("tokenizer.chat_template", None)
    return description


def _byte_pairs(tokens: list[str], merges: list[str], splitting: str) -> Any:
    numbers = {text: number for number, text in enumerate(tokens)}
    pairs: list[Any] = [tuple(merge.split(" ")) for merge in merges]
    tokenizer = Tokenizer(models.BPE(numbers, pairs, ignore_merges=splitting in _LIKE_LLAMA3))
    steps: list[Any] = (
        [splitters.Digits(individual_digits=True)] if splitting in _WITH_SINGLE_DIGITS else []
    )
    has_own_words = splitting in _LIKE_LLAMA3 | _LIKE_QWEN2
    if has_own_words:
        words = Regex(_WORDS.format(digits=3 if splitting in _LIKE_LLAMA3 else 1))
        steps.append(splitters.Split(words, "isolated"))
    steps.append(splitters.ByteLevel(add_prefix_space=False, use_regex=not has_own_words))
    tokenizer.pre_tokenizer, tokenizer.decoder = splitters.Sequence(steps), decoders.ByteLevel()
    return tokenizer


def _sentence_pieces(
    tokens: list[str], scores: list[float], unknown: str | None, has_prefix: bool
) -> Any:
    """SentencePiece always merges the two neighbours that give the piece with the best score."""
    numbers = {text: number for number, text in enumerate(tokens)}
    merges = [
        (piece[:cut], piece[cut:])
        for piece in sorted(numbers, key=lambda text: -scores[numbers[text]])
        for cut in range(1, len(piece))
        if piece[:cut] in numbers and piece[cut:] in numbers
    ]
    model = models.BPE(numbers, merges, unk_token=unknown, fuse_unk=True, byte_fallback=True)
    tokenizer = Tokenizer(model)
    marking: list[Any] = [normalizers.Replace(" ", _SPACE)]
    unmarking = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    if has_prefix:
        marking.append(normalizers.Prepend(_SPACE))
        unmarking.append(decoders.Strip(" ", left=1))
    tokenizer.normalizer = normalizers.Sequence(marking)
    tokenizer.decoder = decoders.Sequence(unmarking)
    return tokenizer
