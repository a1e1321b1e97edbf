"""Inputs on the host, for the commands that run a model on several devices."""

from collections.abc import Mapping

import numpy as np

from ._arrays import Arrays, as_array, is_float
from ._dim import Dim
from ._images import GEOMETRY, Frame, find_images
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
    for name in find_images(module.inputs):
        feeds[name] = random.integers(0, 256, feeds[name].shape, np.uint8)
        feeds[name + GEOMETRY][:] = 0
    return feeds


def as_arrays(feeds: Feeds) -> Arrays:
    arrays = {}
    for name, value in feeds.items():
        data = value.data if isinstance(value, Frame) else value
        arrays[name] = data.numpy() if isinstance(data, Tensor) else as_array(data)
        if isinstance(value, Frame):
            arrays[name + GEOMETRY] = value.geometry
    return arrays
