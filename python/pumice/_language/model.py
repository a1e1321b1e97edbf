import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arrays import as_array
from .._dim import is_integer
from .._errors import BadInputError
from .._model import Model
from .description import EMBED, ENCODE, SAMPLE, Description, Sampling, Stage
from .sequence import Item, TokenSequence
from .text import Message, Text


class Piece(NamedTuple):
    """A generated token, and the text that it completes, which may be empty."""

    token: int
    text: str


class LanguageModel:
    """Generates with a loaded module from `compile_language_model`.

    It resets the model and then owns its state. Use it from one thread, and `Model.clone` for more.

    Attributes:
        context: The most tokens that the model remembers.
        stop_reason: Why the last answer ended: "end" at one of the model's end tokens,
            "max_tokens", or "context" if that is full. It is None while an answer is under way.
    """

    def __init__(self, model: Model) -> None:
        if not isinstance(model, Model):
            raise BadInputError(
                f"cannot generate with an object of type {type(model).__name__}\n"
                "  load the module first: pumice.device().load(module)"
            )
        self._description = Description.from_metadata(model._module.metadata)
        self._model, self._entries = model, model._module.entries
        self._text = Text(self._description)
        self._sequence = TokenSequence(model, self._description)
        self._vocabulary = self._sequence.logits.shape[0]
        # How many messages the last conversation lost, so that the next turn starts alike.
        self._dropped: list[Message] = []
        self.context = self._description.context
        self.stop_reason: Literal["end", "max_tokens", "context"] | None = None

    def reset(self) -> None:
        """Forgets the sequence, and an encoder's input."""
        self._sequence.restart()

    def encode(self, source: str | ArrayLike) -> None:
        """Runs the encoder on text, token ids or audio features, and empties the sequence."""
        if ENCODE not in self._entries:
            raise BadInputError("the model has no encoder\n  give the prompt to generate()")
        [(name, port)] = self._entries[ENCODE].inputs.items()
        if port.dtype.kind != "f":
            given = self._text.encode(source) if isinstance(source, str) else source
            self._sequence.restart({name: np.array([self._check_tokens(given)])})
            return
        features = as_array(source)
        if features.dtype.kind != "f" or features.shape not in (port.shape, port.shape[1:]):
            raise BadInputError(
                f"the encoder takes '{name}' as {port}\n  give what its feature extractor makes"
            )
        self._sequence.restart({name: features.astype(port.dtype).reshape(1, *features.shape[-2:])})

    def logits(self, tokens: ArrayLike) -> NDArray[np.float32]:
        """Appends token ids, or rows of embeddings, and returns the last position's logits."""
        array = as_array(tokens)
        is_rows = array.dtype.kind == "f" and array.ndim > 1
        items: Sequence[Item] = self._check_rows(array) if is_rows else self._check_tokens(tokens)
        self._require_source()
        self._require_room(len(self._sequence.items) + len(items))
        self._sequence.items += items
        self._sequence.run()
        return self._sequence.logits.numpy()

    def generate(
        self,
        prompt: str | Sequence[Message] | ArrayLike | None = None,
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        seed: int | None = None,
    ) -> Iterator[Piece]:
        """Yields the answer token by token, without the end token.

        Args:
            prompt: Text to continue, messages for the chat template, or token ids. It replaces the
                sequence, and only what differs from that is run. The oldest turns of a conversation
                that is too long are dropped. If the model has an encoder, the prompt is its input.
                None continues the sequence.
            max_tokens: By default, the answer may fill the context.
            temperature: 0 is greedy. This and the next three are by default the model's own.
            top_k: Keeps so many of the likeliest tokens, or all if it is 0.
            top_p: Keeps the likeliest of those, until they have this share of the probability.
            min_p: Keeps the tokens with at least this share of the likeliest one's probability.
            seed: Makes the sampling repeatable.
        """
        given = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p}
        _check_options(**given, max_tokens=max_tokens, seed=seed)
        chosen: dict[str, Any] = {name: x for name, x in given.items() if x is not None}
        if prompt is not None and ENCODE in self._entries:
            self.encode(prompt)  # type: ignore[arg-type]
        elif prompt is not None:
            tokens = self._tokenize(prompt, max_tokens)
            self._require_room(len(tokens))
            self._sequence.replace(tokens)
        self._require_source()
        if ENCODE in self._entries and not self._sequence.items:
            self._start_decoder()
        if not self._sequence.items:
            raise BadInputError("there is no sequence to continue\n  give a prompt")
        self.stop_reason = None
        return self._answer(max_tokens, self._description.sampling._replace(**chosen), seed)

    def _answer(self, most: int | None, sampling: Sampling, seed: int | None) -> Iterator[Piece]:
        random, decode = np.random.default_rng(seed), self._text.start_decoding()
        count, sequence = 0, self._sequence
        while count != most and len(sequence.items) <= self.context:
            token = sequence.run()
            is_special = count == 0 and bool(self._description.suppressed_first_tokens)
            if sampling.temperature > 0 or is_special:
                token = self._draw(sampling, random.random(), Stage.LATER if count else Stage.FIRST)
            if token in self._description.end_tokens:
                self.stop_reason = "end"
                return
            sequence.items.append(token)
            count += 1
            yield Piece(token, decode(token))
        self.stop_reason = "max_tokens" if count == most else "context"

    def _draw(self, sampling: Sampling, draw: float, stage: Stage) -> int:
        top_k = 1 if sampling.temperature == 0 else sampling.top_k or self._vocabulary
        feeds: dict[str, Any] = {
            "logits": self._sequence.logits,
            # The device divides by it, in float32.
            "temperature": np.array([min(max(sampling.temperature, 1e-6), 1e6)], np.float32),
            "top_k": np.array([min(top_k, self._vocabulary)], np.int64),
            "top_p": np.array([sampling.top_p], np.float32),
            "min_p": np.array([sampling.min_p], np.float32),
            "draw": np.array([draw], np.float32),
        }
        if "stage" in self._entries[SAMPLE].inputs:
            feeds["stage"] = np.array(stage.value)
        return int(self._model.run(feeds, entry=SAMPLE)["token"][0])

    def _start_decoder(self) -> None:
        for token in self._description.start_tokens:
            if token is None:
                self._sequence.run()
                token = self._draw(Sampling(), 0, Stage.LANGUAGE)
            self._sequence.items.append(token)

    def _tokenize(self, prompt: Any, max_tokens: int | None) -> list[int]:
        if isinstance(prompt, str):
            return self._check_tokens(self._text.encode(prompt))
        if isinstance(prompt, Sequence) and prompt and all(isinstance(m, Mapping) for m in prompt):
            return self._check_tokens(self._fit_chat(list(prompt), max_tokens))
        return self._check_tokens(prompt)

    def _fit_chat(self, messages: list[Message], max_tokens: int | None) -> list[int]:
        """Drops whole turns after the system prompt, until the answer has room.

        All that follows a dropped turn must run again. So it drops down to half the context, and
        the next calls leave out the same turns.
        """
        if any("role" not in message for message in messages):
            raise BadInputError("a message has no role\n  write {'role': 'user', 'content': '...'}")
        starts = [n for n, message in enumerate(messages) if message["role"] == "user"] or [0]
        system = messages[: starts[0]]
        if len(self._dropped) in starts and messages[: len(self._dropped)] == self._dropped:
            starts = [start for start in starts if start >= len(self._dropped)]
        limit = self.context - min(max_tokens or self.context, self.context // 4)
        for start in starts:
            tokens = self._text.encode_chat(system + messages[start:])
            if len(tokens) <= limit:
                break
            limit = self.context // 2
        self._dropped = messages[:start]
        return tokens

    def _check_tokens(self, tokens: Any) -> list[int]:
        try:
            array = as_array(tokens)
        except (BadInputError, ValueError):
            array = np.array(None)
        if array.size == 0:
            raise BadInputError("the prompt is empty\n  give at least one token")
        if array.dtype.kind not in "iu" or array.shape[:-1] not in ((), (1,)) or array.ndim == 0:
            raise BadInputError("the tokens are no list of integers\n  give one sequence of ids")
        if (wrong := array[(array < 0) | (array >= self._vocabulary)]).size:
            raise BadInputError(
                f"there is no token {wrong[0]}\n  give ids from 0 to {self._vocabulary - 1}"
            )
        return list(array.reshape(-1).tolist())

    def _check_rows(self, rows: NDArray[Any]) -> list[Item]:
        if EMBED not in self._entries:
            raise BadInputError("the model takes no embeddings\n  compile it with embeddings=True")
        width = self._entries[EMBED].inputs["embeddings"].shape[-1]
        if rows.size == 0 or rows.shape[-1] != width or rows.shape[:-2] not in ((), (1,)):
            raise BadInputError(
                f"the embeddings are {list(rows.shape)}\n  give them as [tokens, {width}]"
            )
        return list(rows.astype(np.float32).reshape(rows.shape[-2:]))

    def _require_source(self) -> None:
        if ENCODE in self._entries and not self._sequence.has_source:
            raise BadInputError("the encoder has not run\n  give its input to encode() first")

    def _require_room(self, length: int) -> None:
        if length > self.context:
            raise BadInputError(
                f"{length} tokens are more than the context of {self.context}\n"
                "  give fewer, reset the model, or compile it with a larger context"
            )


def _check_options(**options: Any) -> None:
    for name, value in options.items():
        most = 1 if name.endswith("_p") else math.inf
        is_whole = name in ("max_tokens", "top_k", "seed")
        is_number = is_integer(value) if is_whole else isinstance(value, Real)
        if value is not None and not (is_number and 0 <= value <= most):
            kind = "a whole number" if is_whole else "a number"
            bounds = "from 0 to 1" if most == 1 else "of at least 0"
            raise BadInputError(f"{name} is {value!r}\n  give {kind} {bounds}")
