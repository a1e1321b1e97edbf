"""Reaches a device through a server, so that a driver's crash or hang costs one connection."""

import json
import os
import subprocess
import tempfile
from typing import Protocol

from .. import _device
from .._android.spec import is_adb
from .._errors import BadInputError, DeviceLostError, UnsupportedError
from .._places import find_program
from .._target import Target

# More threads than this would only wait for their turns on the device.
_USEFUL_JOBS = 14
# Far more than the jobs: the process of a lost connection may take a while to end.
_MAX_CONNECTIONS = 256


class HostLostError(DeviceLostError):
    """The host or the worker that serves the device has gone, so no kernel is to blame."""


class Access(Protocol):
    """One device, wherever it is."""

    def open(self, timeout_s: float | None = None) -> _device.Device:
        """A new connection. A call on it that takes longer than `timeout_s` loses it."""

    def count_jobs(self, wanted: int | None, target: Target) -> int:
        """How many connections are to compile at once."""

    def close(self) -> None: ...


def _with_option(address: str, option: str) -> str:
    """Adds an option to the query. The token before the "@" may contain a question mark too."""
    return f"{address}{'&' if '?' in address.rpartition('@')[2] else '?'}{option}"


class Connector:
    """An `Access` through RPC. A local device is reached through a `pumice-server`."""

    def __init__(self, address: str) -> None:
        self._server: subprocess.Popen[str] | None = None
        self._cache: tempfile.TemporaryDirectory[str] | None = None
        self._is_closed = False
        if is_adb(address) or address.startswith("rpc://"):
            # Trials would fill the server's cache, and push out what its users need.
            self._address = _with_option(address, "transient")
        else:
            self._address = self._serve(address)

    def open(self, timeout_s: float | None = None) -> _device.Device:
        if self._is_closed:
            raise DeviceLostError("the tuning has ended")
        address = self._address
        if timeout_s is not None and "timeout=" not in address:
            address = _with_option(address, f"timeout={timeout_s}")
        return _device.device(address)

    def count_jobs(self, wanted: int | None, target: Target) -> int:
        """Compiling would heat a phone, and slow down a driver that runs on the CPU."""
        if wanted or not self._server or json.loads(target.to_json()).get("family") == "Software":
            return wanted or 1
        return min(max(len(os.sched_getaffinity(0)) - 1, 1), _USEFUL_JOBS)

    def close(self) -> None:
        self._is_closed = True
        if self._server:
            with self._server:
                self._server.kill()  # The processes of its connections end with it.
        if self._cache:
            self._cache.cleanup()

    def _serve(self, spec: str) -> str:
        if spec == "llvm":
            raise BadInputError("the CPU has no schedules to tune\n  choose a Vulkan device")
        if not _device.is_available(spec):
            _device.device(spec)  # This raises an error that gives the reason.
        program = find_program("pumice-server")
        # The connections share their compiled pipelines, and keep no modules.
        self._cache = tempfile.TemporaryDirectory(prefix="pumice-", ignore_cleanup_errors=True)
        options = ["--cache", self._cache.name, "--cache-limit", "0", "--exit-with-stdin"]
        self._server = subprocess.Popen(
            [program, "--device", spec, "--max-connections", str(_MAX_CONNECTIONS), *options],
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
