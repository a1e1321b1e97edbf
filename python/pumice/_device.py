import warnings
from collections.abc import Callable, Sequence
from copy import copy
from typing import Self

from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._android.spec import connect, is_adb, is_attached
from ._arrays import as_array, as_element
from ._errors import BadInputError
from ._model import Model
from ._module import Module
from ._target import Target
from ._tensor import Tensor
from ._timer import Timer


class Device:
    """Something that runs modules, from `device`. A `with` block closes it."""

    def __init__(self, handle: _native.Device, spec: str, address: str, /) -> None:
        """Unlike the spec, the address has the token and the options of a remote device."""
        self._handle: _native.Device | None = handle
        self._spec = spec
        self._address = address
        self._target = Target(handle.target)

    @property
    def name(self) -> str:
        """The name that its driver gives it."""
        return self._target.name

    @property
    def target(self) -> Target:
        """All that it offers, to pass to `compile`."""
        return self._target

    def load(
        self,
        module: Module,
        *,
        progress: Callable[[float], object] | None = None,
        share_arena: Model | None = None,
    ) -> Model:
        """Uploads the weights and builds the pipelines.

        `progress` is called with the share that is done, from 0 to 1, and cancels the load by
        raising an exception. Models that share an arena run in turn, and together take the memory
        of the largest for their intermediate tensors.
        """
        if not isinstance(module, Module):
            raise BadInputError(
                f"a device loads a Module, not an object of type {type(module).__name__}\n"
                "  make one with pumice.compile or pumice.load"
            )
        if progress is not None and not callable(progress):
            raise BadInputError(
                f"progress= cannot be {progress!r}\n  give a function of one number"
            )
        if share_arena is not None and not isinstance(share_arena, Model):
            raise BadInputError(
                f"share_arena= cannot be {share_arena!r}\n"
                "  give a model that this device has loaded"
            )
        sharer = None if share_arena is None else share_arena._handle
        handle = self._open.load(module._handle, progress, sharer)
        if handle.warning:
            warnings.warn(handle.warning, stacklevel=2)
        # The model can still be profiled once this device is closed.
        return Model(handle, module, copy(self))

    def empty(self, shape: Sequence[int], dtype: DTypeLike, scope: str = "global") -> Tensor:
        """A tensor whose elements are garbage. In a texture scope, the last axis must be 4."""
        return Tensor(self._open.create_tensor(as_element(dtype), shape, scope))

    def tensor(self, array: ArrayLike, scope: str = "global") -> Tensor:
        """A copy of the array on the device."""
        source = as_array(array)
        tensor = self.empty(source.shape, source.dtype, scope)
        tensor.copy_from(source)
        return tensor

    def timer(self) -> Timer:
        """Times this device's work in a `with` block, and then gives `.elapsed_us`."""
        return Timer(self._open)

    @property
    def _open(self) -> _native.Device:
        if self._handle is None:
            raise BadInputError(
                f"the device is closed\n  open it again with pumice.device('{self._spec}')"
            )
        return self._handle

    def close(self) -> None:
        """Lets go of the device. Its models and tensors keep working for as long as they live."""
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<pumice.Device {self._spec} {self.name!r}>"


def device(spec: str = "vulkan", *, low_priority: bool = False) -> Device:
    """Opens "vulkan" (the best GPU), "vulkan:1" (that GPU of `devices`) or "llvm" (the CPU).

    "adb" or "adb:SERIAL" is an Android device, and "rpc://TOKEN@HOST:PORT" is a pumice-server.
    `low_priority` asks the driver to put the GPU's other work first, such as drawing the screen.
    """
    if is_adb(spec):
        return Device(*connect(spec, bool(low_priority)))
    handle = _native.open_device(spec, bool(low_priority))
    return Device(handle, handle.spec, spec)


def devices() -> dict[str, Target]:
    """The spec and the target of every device on this machine. None is opened."""
    return {info.spec: Target(info.target) for info in _native.list_devices()}


def is_available(spec: str = "vulkan") -> bool:
    """Whether such a device exists. If not, `device` says why."""
    return is_attached(spec) if is_adb(spec) else _native.is_available(spec)
