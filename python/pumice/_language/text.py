"""Converts between text, messages and tokens."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NoReturn

from .._errors import BadInputError, require_packages
from .description import Description

Message = Mapping[str, Any]

# Unicode reserves this noncharacter for a program's own use. It marks where to cut a text.
_CUT = "\U0010ffff"


class Text:
    def __init__(self, description: Description) -> None:
        self._description = description

    def encode(self, text: str, with_special_tokens: bool = True) -> list[int]:
        try:
            return list(self._tokenizer.encode(text, add_special_tokens=with_special_tokens).ids)
        except (TypeError, UnicodeError):
            raise BadInputError("the prompt is not valid Unicode\n  give it as UTF-8") from None

    def encode_chat(self, messages: Sequence[Message]) -> list[int]:
        """The tokens of the messages, and of the start of the assistant's answer."""
        if self._description.chat_template is None:
            raise BadInputError(
                "the model has no chat template\n"
                "  give the prompt as text, or choose a model that was tuned to follow instructions"
            )
        require_packages("a chat template", "jinja2", extra="chat")
        import jinja2

        variables = {"tools": None, "documents": None, **self._description.special_tokens}
        quoted = [
            message | {"content": self._cut_special_tokens(message["content"])}
            if "content" in message and message["role"] != "assistant"
            else message
            for message in map(dict, messages)
        ]
        try:
            text = self._template.render(variables, messages=quoted, add_generation_prompt=True)
        except (jinja2.TemplateError, TypeError) as error:
            raise BadInputError(
                f"the model's chat template refuses the messages: {error}\n"
                "  give a list such as [{'role': 'user', 'content': 'Hello'}]"
            ) from None
        parts = (self.encode(part, with_special_tokens=False) for part in text.split(_CUT))
        return [token for part in parts for token in part]

    def _cut_special_tokens(self, content: Any) -> Any:
        """Keeps a message that quotes a special token from ending its turn, or forging another."""
        if isinstance(content, list):
            return [*map(self._cut_special_tokens, content)]
        if isinstance(content, Mapping):
            return {key: self._cut_special_tokens(part) for key, part in content.items()}
        if not isinstance(content, str):
            return content
        return self._special_start.sub(rf"\g<0>{_CUT}", content)

    @cached_property
    def _special_start(self) -> re.Pattern[str]:
        """Matches the first character of each special token. One of letters may be in a word."""
        added = self._tokenizer.get_added_tokens_decoder().values()
        texts = [re.escape(t.content) for t in added if t.special and not t.content.isalnum()]
        return re.compile(f"(?={'|'.join(texts) or '(?!)'}).", re.DOTALL)

    def start_decoding(self) -> Callable[[int], str]:
        """Returns a function from each token in turn to the text that it completes."""
        if self._description.tokenizer is None:
            return lambda _: ""
        tokenizer = self._tokenizer
        from tokenizers.decoders import DecodeStream

        stream = DecodeStream(skip_special_tokens=True)
        return lambda token: stream.step(tokenizer, token) or ""

    @cached_property
    def _tokenizer(self) -> Any:
        if self._description.tokenizer is None:
            raise BadInputError(
                "the model came without a tokenizer\n"
                "  give token ids, or compile it from a folder that has its tokenizer.json"
            )
        require_packages("text", "tokenizers", extra="chat")
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self._description.tokenizer)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    @cached_property
    def _template(self) -> Any:
        """A template is code from the model's author, so it runs in Jinja's sandbox."""
        from jinja2 import TemplateError
        from jinja2.ext import Extension, loopcontrols
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        class Generation(Extension):
            """Templates mark the assistant's text for training. The tag changes no output."""

            tags = {"generation"}  # noqa: RUF012

            def parse(self, parser: Any) -> Any:
                next(parser.stream)
                return parser.parse_statements(["name:endgeneration"], drop_needle=True)

        def refuse(message: str) -> NoReturn:
            raise TemplateError(message)

        def to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
            return json.dumps(value, ensure_ascii=ensure_ascii, **options)

        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[Generation, loopcontrols]
        )
        environment.filters["tojson"] = to_json
        functions = {
            "raise_exception": refuse,
            "strftime_now": lambda f: datetime.now().strftime(f),
        }
        return environment.from_string(self._description.chat_template or "", functions)
