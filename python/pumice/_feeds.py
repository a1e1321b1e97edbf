"""Inputs on the host, for the commands that run a model on several devices."""

from collections.abc import Mapping

import numpy as np

from ._arrays import Arrays, as_array, is_float
from ._dim import Dim
from ._model import Feeds
from ._module import Module
from ._tensor import Tensor


def random_feeds(module: Module, dims: Mapping[str, int]) -> Arrays:
    """As a benchmark's are. Integers of 0 and 1 make valid indices and masks."""
    random = np.random.default_rng(0)
    feeds = {}
    for name, (sizes, dtype) in module.inputs.items():
        shape = [dims.get(size.name, size.max) if isinstance(size, Dim) else size for size in sizes]
        values = random.normal(size=shape) if is_float(dtype.name) else random.integers(0, 2, shape)
        feeds[name] = values.astype(dtype)
    return feeds


def as_arrays(feeds: Feeds) -> Arrays:
    return {name: v.numpy() if isinstance(v, Tensor) else as_array(v) for name, v in feeds.items()}
