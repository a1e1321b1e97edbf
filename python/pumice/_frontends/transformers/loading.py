"""Loads a network, and what a module needs to know about its text."""

import copy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from ..._errors import BadInputError, Error, require_packages
from ..._language.description import Description, Sampling
from ..._language.sources import find_base, find_file
from .weights import Weight, weights_of

_TOKENIZER_FILES = "tokenizer.json", "tokenizer.model", "spiece.model", "vocab.json"


@dataclass
class Checkpoint:
    network: Any
    # By the names of the parameters that they stand for.
    weights: dict[str, Weight]
    description: Description


def load_checkpoint(source: Any) -> Checkpoint:
    """Takes a name on the hub, a folder or a model."""
    name = source if isinstance(source, str) else getattr(source, "name_or_path", "")
    with loading(name):
        network = _load_network(source) if isinstance(source, str) else _merged(source)
        description = _describe(network.generation_config)
        if tokenizer := _load_tokenizer(name) or _load_tokenizer(name and find_base(name)):
            _add_tokenizer(description, tokenizer)
    return Checkpoint(network, weights_of(network), description)


@contextmanager
def loading(name: Any) -> Iterator[None]:
    """Turns the exceptions of Transformers, which are of many types, into Pumice's."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise BadInputError(
            f"cannot load '{name}': {type(error).__name__}: {reason}\n"
            "  give a language model that Transformers can load without remote code"
        ) from error


def _load_network(name: str, dtype: Any = "auto") -> Any:
    if base := find_base(name):
        require_packages("an adapter", "peft")
        import peft

        # In a narrower type, adding an adapter's small changes would round most of them away.
        adapted = peft.PeftModel.from_pretrained(_load_network(base, torch.float32), name)
        return adapted.merge_and_unload()
    if not find_file(name, "config.json"):
        raise BadInputError(
            f"'{name}' is no folder with a config.json, and no model that the hub gives access to\n"
            "  check the name and the network, or give a .gguf file"
        )
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    network, report = _factory_for(config).from_pretrained(
        name, dtype=dtype, trust_remote_code=False, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):
        raise BadInputError(
            f"'{name}' lacks {len(missing)} weights of a {type(network).__name__}, such as "
            f"'{missing[0]}'\n  give a checkpoint that was trained to generate text"
        )
    return network


def _factory_for(config: Any) -> Any:
    if config.is_encoder_decoder:
        is_speech = type(config) in transformers.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING
        kind = "SpeechSeq2Seq" if is_speech else "Seq2SeqLM"
    else:
        sees = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        is_text = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        kind = "ImageTextToText" if sees and not is_text else "CausalLM"
    return getattr(transformers, f"AutoModelFor{kind}")


def _merged(network: Any) -> Any:
    if (peft := sys.modules.get("peft")) and isinstance(network, peft.PeftModel):
        network = copy.deepcopy(network).float().merge_and_unload()
    if not isinstance(network, transformers.PreTrainedModel) or not network.can_generate():
        raise BadInputError(
            f"cannot generate with an object of type {type(network).__name__}\n  give a name on "
            "the hub, a folder, a .gguf file, or a model such as AutoModelForCausalLM loads"
        )
    return network


def _describe(settings: Any) -> Description:
    def listed(name: str) -> list[int]:
        tokens = getattr(settings, name, None)
        return [tokens] if isinstance(tokens, int) else list(tokens or ())

    # Where a model that samples leaves a setting out, these are the defaults of Transformers.
    usual: dict[str, Any] = {"temperature": 1.0, "top_k": 50, "top_p": 1.0, "min_p": 0.0}
    chosen = {n: x if (own := getattr(settings, n)) is None else own for n, x in usual.items()}
    start: list[int | None] = [*listed("decoder_start_token_id"), *listed("forced_bos_token_id")]
    languages = sorted((getattr(settings, "lang_to_id", None) or {}).values())
    if languages:
        start += [None, settings.task_to_id["transcribe"]]
    return Description(
        end_tokens=listed("eos_token_id"),
        sampling=Sampling(**chosen) if settings.do_sample else Sampling(),
        start_tokens=[*start, *listed("no_timestamps_token_id")],
        suppressed_tokens=listed("suppress_tokens"),
        suppressed_first_tokens=listed("begin_suppress_tokens"),
        language_tokens=languages,
    )


def _load_tokenizer(name: str | None) -> Any:
    # Without its files, Transformers would make an empty tokenizer of the model's usual class.
    if not name or not any(find_file(name, file) for file in _TOKENIZER_FILES):
        return None
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    return tokenizer if hasattr(tokenizer, "backend_tokenizer") else None


def _add_tokenizer(description: Description, tokenizer: Any) -> None:
    description.tokenizer = tokenizer.backend_tokenizer.to_str()
    template = tokenizer.chat_template
    description.chat_template = template.get("default") if isinstance(template, dict) else template
    specials = tokenizer.special_tokens_map.items()
    description.special_tokens = {role: text for role, text in specials if isinstance(text, str)}
    if tokenizer.eos_token_id not in (None, *description.end_tokens):
        description.end_tokens.append(tokenizer.eos_token_id)
