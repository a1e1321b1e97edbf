"""Keeps a decoder's state in step with a sequence of tokens, running as few as it can."""

import itertools
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from .._dim import Dim
from .._errors import BadInputError
from .._model import Model
from .._progress import showing_progress
from .description import DECODE, EMBED, ENCODE, Description

# A token, or a row of embeddings.
Item = int | NDArray[np.float32]


class TokenSequence:
    """`items` is the whole sequence. The model's state covers its start, and `run` the rest."""

    def __init__(self, model: Model, description: Description) -> None:
        self.items: list[Item] = []
        entries = model._module.entries
        port = entries[DECODE].outputs["logits"]
        # Those of the last run stay on the device.
        self.logits = model._device.empty(cast(tuple[int, ...], port.shape), port.dtype)
        self._model, self._switch = model, description.rotary_switch
        size = entries[DECODE].inputs["input_ids"].shape[1]
        self._chunk = size.max if isinstance(size, Dim) else size
        self._source: dict[str, NDArray[Any]] = {}
        self._held = 0
        # The length for which the held positions were rotated.
        self._planned = 0
        # The likeliest token after the held positions, or None if `logits` is not for those.
        self._best: int | None = None
        model.reset()

    @property
    def has_source(self) -> bool:
        return bool(self._source)

    def restart(self, source: dict[str, NDArray[Any]] | None = None) -> None:
        """Empties the sequence, and runs the encoder on its inputs, if they are given."""
        self.items, self._source = [], {}
        self._clear()
        if source:
            self._model.run(source, entry=ENCODE)
            self._source = source

    def replace(self, tokens: Sequence[int]) -> None:
        """Keeps the state for the start that the two sequences have in common."""
        pairs = zip(self.items[: self._held], tokens, strict=False)
        common = sum(1 for _ in itertools.takewhile(lambda pair: _are_equal(*pair), pairs))
        self.items = list(tokens)
        if common == self._held and (common < len(tokens) or self._best is not None):
            return
        # The last token runs again, for its logits.
        kept, self._best = min(common, len(tokens) - 1), None
        try:
            self._model.truncate(kept)
            self._held = kept
        except BadInputError:
            # A recurrent state cannot go back, and a ring only a little.
            self._held = 0
        if self._held == 0:
            self._clear()

    def run(self) -> int:
        """Updates `logits` for the last item, and returns the likeliest token that is allowed."""
        length, feeds = len(self.items), {}
        if self._switch:
            feeds["planned_length"] = np.array([length])
            if self._held and (length > self._switch) != (self._planned > self._switch):
                self._clear()
            self._planned = length
        left = length - self._held
        is_long = left > 2 * self._chunk
        with showing_progress("Reading the prompt", left) if is_long else nullcontext() as advance:
            while self._held < length:
                count = self._run_chunk(feeds)
                if advance:
                    advance(count)
        assert self._best is not None
        return self._best

    def _run_chunk(self, feeds: dict[str, Any]) -> int:
        ahead = self.items[self._held : self._held + self._chunk]
        chunk = list(itertools.takewhile(lambda item: type(item) is type(ahead[0]), ahead))
        entry, name = (DECODE, "input_ids") if isinstance(chunk[0], int) else (EMBED, "embeddings")
        try:
            results = self._model.run(
                feeds | {name: np.array([chunk])}, {"logits": self.logits}, entry=entry
            )
            self._held += len(chunk)
        except BaseException:
            # After an interrupt, it is not known whether the run counted.
            self._clear()
            raise
        self._best = int(results["token"][0])
        return len(chunk)

    def _clear(self) -> None:
        self._held = 0
        self._model.reset()
        if self._source:
            self._model.run(self._source, entry=ENCODE)


def _are_equal(item: Item, token: int) -> bool:
    return isinstance(item, int) and item == token
