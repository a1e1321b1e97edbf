from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import as_bytes
from ._errors import BadInputError
from ._measurements import Benchmark, Profile, Row, Sample, clock_name
from ._module import Module, describe

Feeds = Mapping[str, ArrayLike]


class Model:
    """A module that is ready to run, from `Device.load`. Calls from several threads take turns."""

    def __init__(self, handle: _native.Model, module: Module) -> None:
        self._handle = handle
        self._inputs = module.inputs
        self._outputs = module.outputs

    def run(self, feeds: Feeds) -> dict[str, NDArray[Any]]:
        """Takes an array for each input, and gives a new one for each output, in the model's order.

        Shapes and element types must be the model's. Memory order and byte order are free.
        """
        outputs = {name: np.empty(port.shape, port.dtype) for name, port in self._outputs.items()}
        self._handle.run(self._views(feeds), [as_bytes(array) for array in outputs.values()])
        return outputs

    def benchmark(self, feeds: Feeds | None = None) -> Benchmark:
        """Times whole runs, with the inputs already on the device. By default they are random."""
        result = self._handle.benchmark(self._views({} if feeds is None else feeds))
        samples = [Sample(sample.host_ms, sample.device_ms) for sample in result.samples]
        return Benchmark(result.host_ms, result.device_ms, samples, clock_name(result.clock))

    def profile(self, feeds: Feeds | None = None) -> Profile:
        """Times each dispatch alone. By default the inputs are random."""
        result = self._handle.profile(self._views({} if feeds is None else feeds))
        rows = [Row(row.kernel, row.nodes, row.device_us) for row in result.rows]
        return Profile(rows, clock_name(result.clock))

    def _views(self, feeds: Feeds) -> dict[str, _native.HostView]:
        if not isinstance(feeds, Mapping):
            raise self._bad_feed("the inputs must come as a dict from name to array")
        return {str(name): self._view(name, np.asarray(value)) for name, value in feeds.items()}

    def _view(self, name: str, array: NDArray[Any]) -> _native.HostView:
        element = _native.DataType.__members__.get(array.dtype.name)
        if element is None:
            raise self._bad_feed(f"input '{name}' has elements of type {array.dtype.name}")
        return _native.HostView(element, array.shape, as_bytes(array))

    def _bad_feed(self, problem: str) -> BadInputError:
        return BadInputError(
            f"{problem}\n  the model takes {describe(self._inputs) or 'no inputs'}"
        )
