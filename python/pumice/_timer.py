from typing import Self

from . import _native
from ._errors import BadInputError
from ._measurements import Clock, clock_name


class Timer:
    """Times the device's work during a `with` block. Neither end of the block waits for it."""

    def __init__(self, device: _native.Device, /) -> None:
        self._device = device
        self._handle: _native.Timer | None = None

    def __enter__(self) -> Self:
        self._handle = self._device.start_timer()
        return self

    def __exit__(self, *exception: object) -> None:
        self._started.stop()

    @property
    def elapsed_us(self) -> float:
        """Waits until the device has done the block's work. Idle time counts too."""
        return self._started.elapsed_us()

    @property
    def clock(self) -> Clock:
        """Is "device" for GPU timestamps, or "host" on a device that has none."""
        return clock_name(self._started.clock)

    @property
    def _started(self) -> _native.Timer:
        if self._handle is None:
            raise BadInputError("the timer has not started\n  use it in a `with` statement")
        return self._handle
