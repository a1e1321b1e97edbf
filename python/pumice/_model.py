from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import as_array, as_bytes, as_view
from ._errors import BadInputError
from ._measurements import Benchmark, Profile, Row, Sample, clock_name
from ._module import Module, describe
from ._tensor import Tensor

Feeds = Mapping[str, ArrayLike | Tensor]
# An array for each output, but for those that were left on the device.
Results = dict[str, Any]


class Submission:
    """A run that may still be under way, from `Model.submit`."""

    def __init__(self, handle: _native.Submission, results: Results) -> None:
        self._handle = handle
        self._results = results

    def done(self) -> bool:
        """Whether the device has finished the run."""
        return self._handle.is_done()

    def wait(self) -> Results:
        """What `Model.run` would have given."""
        self._handle.wait()
        return self._results


class Model:
    """A module that is ready to run, from `Device.load`. Calls from several threads take turns."""

    def __init__(self, handle: _native.Model, module: Module) -> None:
        self._handle = handle
        self._module = module
        self._inputs = module.inputs
        self._outputs = module.outputs

    def run(self, feeds: Feeds, outputs: Mapping[str, Tensor] | None = None) -> Results:
        """Takes an array or a tensor for each input, and gives the outputs in the model's order.

        Shapes and element types must be the model's. Memory order and byte order are free. Results
        are new arrays, except that those named in `outputs` are written to these tensors.
        """
        results = self._results(outputs)
        self._handle.run(self._views(feeds), _destinations(results))
        return results

    def submit(self, feeds: Feeds, outputs: Mapping[str, Tensor] | None = None) -> Submission:
        """Starts a run, and waits only for this model's last one. The feeds may change at once."""
        results = self._results(outputs)
        return Submission(self._handle.submit(self._views(feeds), _destinations(results)), results)

    def clone(self) -> "Model":
        """A model that shares the weights, and can have a run of its own in flight."""
        return Model(self._handle.clone(), self._module)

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

    def _results(self, tensors: Mapping[str, Tensor] | None) -> Results:
        tensors = tensors or {}
        for name, tensor in tensors.items():
            if name not in self._outputs or not isinstance(tensor, Tensor):
                raise BadInputError(
                    f"outputs['{name}'] must be a Tensor for one of the model's outputs\n"
                    f"  the model gives {describe(self._outputs)}"
                )
        return {
            name: tensors[name] if name in tensors else np.empty(port.shape, port.dtype)
            for name, port in self._outputs.items()
        }

    def _views(self, feeds: Feeds) -> dict[str, _native.HostView | _native.DeviceTensor]:
        if not isinstance(feeds, Mapping):
            raise self._bad_feed("the inputs must come as a dict from name to array")
        return {str(name): self._view(name, value) for name, value in feeds.items()}

    def _view(
        self, name: str, value: ArrayLike | Tensor
    ) -> _native.HostView | _native.DeviceTensor:
        if isinstance(value, Tensor):
            return value._handle
        array = as_array(value)
        try:
            return as_view(array)
        except BadInputError:
            problem = f"input '{name}' has elements of type {array.dtype.name}"
            raise self._bad_feed(problem) from None

    def _bad_feed(self, problem: str) -> BadInputError:
        return BadInputError(
            f"{problem}\n  the model takes {describe(self._inputs) or 'no inputs'}"
        )


def _destinations(results: Results) -> list[NDArray[np.uint8] | _native.DeviceTensor]:
    return [r._handle if isinstance(r, Tensor) else as_bytes(r) for r in results.values()]
