"""Random inputs for whole networks. The same seed gives the same input."""

import numpy as np

from oracle import Arrays

IMAGE_SIZE = 224
TOKENS = 128
VOCABULARY = 30522


def images(seed: int, batch: int = 1) -> Arrays:
    """Coloured patches under noise. White noise alone would pool to the same features each time."""
    random = np.random.default_rng(seed)
    tint = random.normal(size=(batch, 3, 1, 1))
    patches = np.kron(random.normal(size=(batch, 3, 7, 7)), np.ones((IMAGE_SIZE // 7,) * 2))
    noise = random.normal(size=patches.shape)
    return {"image": (0.6 * (tint + patches + noise)).astype(np.float32)}


def text(seed: int) -> Arrays:
    """Two segments of tokens, then padding that the mask hides."""
    random = np.random.default_rng(seed)
    position = np.arange(TOKENS)[np.newaxis]
    length = random.integers(TOKENS // 2, TOKENS - 8)
    mask = (position < length).astype(np.int64)
    return {
        "input_ids": mask * random.integers(1000, VOCABULARY, size=mask.shape),
        "attention_mask": mask,
        "token_type_ids": mask * (position >= length // 2),
    }


def single_segment(seed: int) -> Arrays:
    return {name: array for name, array in text(seed).items() if name != "token_type_ids"}


def spectrogram(seed: int) -> Arrays:
    """Half a minute in 80 bands, as Whisper takes it."""
    return {"spectrogram": np.random.default_rng(seed).uniform(-1, 1, (1, 80, 3000)).astype("f")}
