"""A device behind a process of its own, so that a driver's crash or hang costs one connection."""

import os
import shutil
import subprocess
import sysconfig

from .. import _device
from .._android.spec import is_adb
from .._errors import BadInputError, DeviceLostError, UnsupportedError


class Connection:
    """Opens its device again after `drop`. A local one is reached through a `pumice-server`."""

    def __init__(self, address: str) -> None:
        self._server: subprocess.Popen[str] | None = None
        self._device: _device.Device | None = None
        self._timeout_s: float | None = None
        self._is_closed = False
        self._address = address
        if not is_adb(address) and not address.startswith("rpc://"):
            self._address = self._serve(address)

    def open(self, timeout_s: float | None = None) -> _device.Device:
        """A call on the device that takes longer than `timeout_s` loses it."""
        if self._is_closed:
            raise DeviceLostError("the tuning has ended")
        if self._device is None or timeout_s != self._timeout_s:
            self.drop()
            address = self._address
            if timeout_s is not None and "timeout=" not in address:
                address += f"{'&' if '?' in address else '?'}timeout={timeout_s}"
            self._device, self._timeout_s = _device.device(address), timeout_s
        return self._device

    def drop(self) -> None:
        self._device = None

    def close(self) -> None:
        self._is_closed = True
        self.drop()
        if self._server:
            with self._server:
                self._server.kill()  # The processes of its connections end with it.

    def _serve(self, spec: str) -> str:
        if spec == "llvm":
            raise BadInputError("the CPU has no schedules to tune\n  choose a Vulkan device")
        if not _device.is_available(spec):
            _device.device(spec)  # It says why not.
        folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
        program = shutil.which("pumice-server", path=folders)
        if not program:
            raise UnsupportedError("pumice-server was not found\n  put its folder on PATH")
        self._server = subprocess.Popen(
            [program, "--device", spec, "--cache", "", "--exit-with-stdin"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Ctrl-C must not look like a crash.
        )
        assert self._server.stdout
        if address := self._server.stdout.readline().strip():
            return address
        self.close()
        raise UnsupportedError(
            f"pumice-server did not start for '{spec}'\n  it has printed the reason"
        )
