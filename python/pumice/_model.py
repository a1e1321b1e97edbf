from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _measurements, _native
from ._arrays import as_array, as_bytes, as_dtype, as_view
from ._dim import Dim, is_integer
from ._errors import BadInputError, quoted
from ._images import Frame, expand_frames, find_images
from ._measurements import Benchmark, Profile
from ._module import Module, Signature, describe
from ._peaks import peaks_of
from ._runs import Binding, Submission, delivered, trim
from ._runs import Results as Results
from ._tensor import Tensor

if TYPE_CHECKING:
    from ._device import Device

Feeds = Mapping[str, ArrayLike | Tensor | Frame]
# None leaves an output out.
Outputs = Mapping[str, Tensor | None]
_Views = dict[str, _native.HostView | _native.DeviceTensor]

WARM_UP_S = 0.1
DURATION_S = 0.5


@dataclass(frozen=True)
class Memory:
    """Bytes on the device. Each of the models that share weights or an arena counts all it uses."""

    weights: int
    arena: int
    state: int


class Model:
    """A module that is ready to run, from `Device.load`. Any thread may use it."""

    def __init__(self, handle: _native.Model, module: Module, device: "Device", /) -> None:
        self._handle = handle
        self._module = module
        self._device = device
        self._entries: dict[str | None, _Entry] = {
            name: _Entry(number, ports)
            for number, (name, ports) in enumerate(module.entries.items())
        }
        if len(self._entries) == 1:
            [self._entries[None]] = self._entries.values()

    def run(
        self, feeds: Feeds, outputs: Outputs | None = None, *, entry: str | None = None
    ) -> Results:
        """Takes an array or a tensor for each input, and gives the outputs in the model's order.

        Element types must be the model's, and so must shapes, with any size in a `Dim`'s range.
        Memory order and byte order are free. Results are new arrays, except that those named in
        `outputs` are written to these tensors, which must have the shapes that this run gives.
        One that is None there is left out.
        If the module has several entry points, `entry` names the one to run.
        """
        called = self._find(entry)
        views = called.views(feeds)
        results = called.results(self._handle, views, outputs)
        types = self._handle.run(views, _destinations(results), called.number)
        if called.varies:
            trim(results, types)
        return delivered(results) if outputs else results

    def submit(
        self, feeds: Feeds, outputs: Outputs | None = None, *, entry: str | None = None
    ) -> Submission:
        """Starts a run. The feeds may change at once.

        It waits only for this model's last run, and for those of models that share its arena.
        """
        called = self._find(entry)
        views = called.views(feeds)
        results = called.results(self._handle, views, outputs)
        return Submission(
            self._handle.submit(views, _destinations(results), called.number), results
        )

    @property
    def length(self) -> int:
        """How many positions the caches hold."""
        return self._handle.length

    def get_state(self) -> dict[str, NDArray[Any]]:
        """Copies the state to the host, as the inputs that it stands for would have to be."""
        return {
            name: np.frombuffer(content, as_dtype(dtype)).reshape(shape)
            for name, dtype, shape, content in self._handle.get_state()
        }

    def set_state(self, state: Mapping[str, ArrayLike]) -> None:
        """Replaces the whole state. The caches' lengths follow from the shapes."""
        if not isinstance(state, Mapping):
            raise BadInputError(
                f"the state is an object of type {type(state).__name__}\n"
                "  give a dict of arrays, as get_state() returns it"
            )
        self._handle.set_state({str(name): as_view(as_array(x)) for name, x in state.items()})

    def bind(
        self, inputs: Mapping[str, Tensor | Frame], outputs: Outputs, *, entry: str | None = None
    ) -> Binding:
        """Prepares runs whose kernels read and write these tensors in place.

        Outputs that are not named are left out. A run that fails may have changed the others.
        """
        called = self._find(entry)
        views = called.views(inputs)
        for name, tensor in inputs.items():
            if not isinstance(tensor.data if isinstance(tensor, Frame) else tensor, Tensor):
                raise BadInputError(
                    f"inputs['{name}'] must be a Tensor to be bound\n  make one with Device.tensor"
                )
        results = called.bound_results(outputs)
        handle = _native.Binding(self._handle, views, _destinations(results), called.number)
        return Binding(handle, results)

    @property
    def memory(self) -> Memory:
        """What its weights, its arena and its state take on the device."""
        held = self._handle.memory
        return Memory(held.weights, held.arena, held.state)

    def release_arena(self) -> None:
        """Frees the arena until the next run. The weights, the state and any bindings stay."""
        self._handle.release_arena()

    def reset(self) -> None:
        """Empties the caches, and makes any other state zeros, as it was at first."""
        self._handle.truncate(0)

    def truncate(self, n: int) -> None:
        """Keeps only the caches' first `n` positions. The next run goes on from there."""
        if not is_integer(n) or abs(int(n)) >= 2**63:
            raise BadInputError(
                f"cannot keep {n!r} positions\n  give a number from 0 to {self._handle.length}"
            )
        self._handle.truncate(int(n))

    def seed(self, n: int) -> None:
        """Restarts the random numbers, of which each run draws new ones. At first `n` is 0."""
        if not is_integer(n) or not 0 <= int(n) < 2**64:
            raise BadInputError(
                f"cannot use {n!r} as a seed\n  give an integer from 0 to 2**64 - 1"
            )
        self._handle.seed(int(n))

    def clone(self) -> "Model":
        """A model that shares the weights, has a fresh state, and can have a run in flight."""
        return Model(self._handle.clone(), self._module, self._device)

    def benchmark(
        self,
        feeds: Feeds | None = None,
        *,
        entry: str | None = None,
        warm_up_s: float = WARM_UP_S,
        duration_s: float = DURATION_S,
        cool_down_s: float = 0.0,
    ) -> Benchmark:
        """Times whole runs, with the inputs already on the device.

        By default the inputs are random, with each `Dim` at its maximum. Runs are discarded for
        `warm_up_s`. Then 5 to 1000 are timed, for `duration_s`, with pauses of `cool_down_s`.
        Each starts from the model's present state, and leaves it as it is.
        """
        sampling = _native.Sampling(warm_up_s, duration_s, cool_down_s)
        called = self._find(entry)
        views = called.views({} if feeds is None else feeds)
        return _measurements.to_benchmark(self._handle.benchmark(views, sampling, called.number))

    def profile(
        self,
        feeds: Feeds | None = None,
        *,
        entry: str | None = None,
        warm_up_s: float = WARM_UP_S,
        duration_s: float = DURATION_S,
        cool_down_s: float = 0.0,
        peaks: bool = True,
    ) -> Profile:
        """Times each dispatch alone. The other arguments are those of `benchmark`.

        With `peaks`, each row is compared with the device's peak rates, which a few small models
        measure once in a process.
        """
        sampling = _native.Sampling(warm_up_s, duration_s, cool_down_s)
        called = self._find(entry)
        views = called.views({} if feeds is None else feeds)
        result = self._handle.profile(views, sampling, called.number)
        return _measurements.to_profile(result, peaks_of(self._device) if peaks else None)

    def _find(self, entry: str | None) -> "_Entry":
        try:
            return self._entries[entry]
        except (KeyError, TypeError):
            problem = (
                "the module has several entry points"
                if entry is None
                else f"there is no entry point {entry!r}"
            )
            names = quoted(self._module.entries)
            raise BadInputError(f"{problem}\n  give entry= one of {names}") from None


class _Entry:
    """Converts the feeds and the results of one entry point."""

    def __init__(self, number: int, ports: Signature) -> None:
        self.number = number
        self._inputs, self._outputs = ports
        shapes = [port.shape for port in self._outputs.values()]
        self.varies = any(isinstance(size, Dim) for shape in shapes for size in shape)
        self._images = find_images(self._inputs)

    def _check_outputs(self, tensors: Outputs) -> None:
        if not isinstance(tensors, Mapping):
            raise BadInputError(
                "the outputs must come as a dict from name to Tensor\n"
                f"  the model gives {describe(self._outputs)}"
            )
        for name, tensor in tensors.items():
            if name not in self._outputs or not isinstance(tensor, Tensor | None):
                raise BadInputError(
                    f"outputs['{name}'] must be a Tensor for one of the model's outputs\n"
                    f"  the model gives {describe(self._outputs)}"
                )

    def bound_results(self, tensors: Outputs) -> Results:
        self._check_outputs(tensors)
        return {name: tensors.get(name) for name in self._outputs}

    def results(self, model: _native.Model, views: _Views, tensors: Outputs | None) -> Results:
        tensors = tensors or {}
        if tensors:
            self._check_outputs(tensors)
        # Where a size depends on the inputs' elements, the prediction is its bound.
        sized: list[Any] = (
            model.predict_outputs(views, self.number)
            if self.varies
            else list(self._outputs.values())
        )
        return {
            name: tensors[name] if name in tensors else np.empty(largest.shape, port.dtype)
            for (name, port), largest in zip(self._outputs.items(), sized, strict=True)
        }

    def views(self, feeds: Feeds) -> _Views:
        if not isinstance(feeds, Mapping):
            raise self._bad_feed("the inputs must come as a dict from name to array")
        if self._images:
            feeds = expand_frames(feeds, self._images)
        return {str(name): self._view(name, value) for name, value in feeds.items()}

    def _view(
        self, name: str, value: ArrayLike | Tensor | Frame
    ) -> _native.HostView | _native.DeviceTensor:
        if isinstance(value, Tensor):
            return value._handle
        if isinstance(value, Frame):
            raise self._bad_feed(f"input '{name}' is a Frame, but was not compiled with images=")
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


def _destinations(results: Results) -> list[NDArray[np.uint8] | _native.DeviceTensor | None]:
    return [
        as_bytes(r) if isinstance(r, np.ndarray) else None if r is None else r._handle
        for r in results.values()
    ]
