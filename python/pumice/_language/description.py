"""What a language model's module holds besides its graphs, as `Module.metadata`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any, NamedTuple, Self

from .._errors import BadInputError

# The entry points. The decoder's length is the model's, so it comes first.
DECODE, EMBED, ENCODE, SAMPLE = "decode", "decode_embeddings", "encode", "sample"

# These are stored as they are, and all other fields as JSON.
_TEXTS = "tokenizer", "chat_template"


class Stage(IntEnum):
    """The sampler's input that says which tokens are allowed, if the model suppresses any."""

    LATER = 0
    FIRST = 1
    LANGUAGE = 2


class Sampling(NamedTuple):
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0


@dataclass
class Description:
    context: int = 0
    end_tokens: list[int] = field(default_factory=list)
    sampling: Sampling = field(default_factory=Sampling)
    # The text of a tokenizer.json.
    tokenizer: str | None = None
    chat_template: str | None = None
    # The template's variables, such as bos_token.
    special_tokens: dict[str, str] = field(default_factory=dict)
    # The longest sequence that has LongRoPE's first set of frequencies.
    rotary_switch: int | None = None
    # What the decoder starts with after an encoder. None stands for the likeliest language.
    start_tokens: list[int | None] = field(default_factory=list)
    language_tokens: list[int] = field(default_factory=list)
    suppressed_tokens: list[int] = field(default_factory=list)
    suppressed_first_tokens: list[int] = field(default_factory=list)

    def to_metadata(self) -> dict[str, str]:
        values: dict[str, Any] = {**vars(self), "sampling": self.sampling._asdict()}
        return {
            name: value if name in _TEXTS else json.dumps(value)
            for name, value in values.items()
            if value
        }

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> Self:
        try:
            values: dict[str, Any] = {
                f.name: metadata[f.name] if f.name in _TEXTS else json.loads(metadata[f.name])
                for f in fields(cls)
                if f.name in metadata or f.name == "context"
            }
            values["sampling"] = Sampling(**values["sampling"])
            return cls(**values)
        except (KeyError, TypeError, ValueError):
            raise BadInputError(
                "the module is not that of a language model\n"
                "  compile it with pumice.compile_language_model, or `pumice generate --output`"
            ) from None
