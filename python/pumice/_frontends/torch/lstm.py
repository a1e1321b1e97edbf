"""Some releases of PyTorch trace the final states of an LSTM with one axis too many."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from torch._decomp import decompositions


@contextmanager
def right_lstm_shapes() -> Iterator[None]:
    """Patches PyTorch so that a layer's final states have the shapes of its initial states."""
    original = decompositions.one_layer_lstm

    def layer(input: Any, first: Any, *others: Any, **options: Any) -> Any:
        steps, final = original(input, first, *others, **options)
        return steps, tuple(b.reshape(a.shape) for a, b in zip(first, final, strict=True))

    with patch.object(decompositions, "one_layer_lstm", layer):
        yield
