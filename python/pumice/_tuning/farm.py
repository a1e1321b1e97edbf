"""Devices that the hosts of a Ray cluster offer, each as a resource named pumice/KEY/SPEC.

An actor holds that resource, so no two jobs share a device. The job's own host compiles, and the
actor loads and runs, through its own `Connector`.
"""

import itertools
import logging
import tempfile
import time
import warnings
from collections import deque
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, cast

import ray

from .._device import Device
from .._errors import BadInputError, DeviceLostError, Error, quoted
from .._model import Model
from .._module import Module, load
from .._target import Target
from .connection import Connector, HostLostError

_PREFIX = "pumice/"
# A device that cannot be leased in this time is busy with another job, or its host is gone.
_PATIENCE_S = 20


def lease(key: str, cleanup: ExitStack) -> list["Lease"]:
    """Leases every device that is offered under the key, and is free."""
    if not ray.is_initialized():
        try:
            ray.init("auto", logging_level=logging.ERROR, log_to_driver=False)
        except ConnectionError:
            raise BadInputError(
                "found no Ray cluster\n  join one with `ray start`, or name it in RAY_ADDRESS"
            ) from None
        cleanup.callback(ray.shutdown)
    offers = [
        (name, *name.removeprefix(_PREFIX).split("/", 1))
        for name, count in sorted(ray.cluster_resources().items())
        if name.startswith(_PREFIX) and name.count("/") > 1
        for _ in range(int(count))
    ]
    leases = [
        cleanup.enter_context(closing(Lease(name, spec)))
        for name, offered, spec in offers
        if offered == key
    ]
    if not leases:
        keys = quoted(dict.fromkeys(offered for _, offered, _ in offers))
        raise BadInputError(f"no host offers a device under the key {key!r}\n  the keys: {keys}")

    usable = []
    for each in leases:
        try:
            each.open()
            usable.append(each)
        except Error as error:
            each.close()
            warnings.warn(f"went on without {each}: {str(error).splitlines()[0]}", stacklevel=1)
    if not usable:
        raise DeviceLostError(
            f"no device under the key {key!r} can be used now\n  `ray status` shows which are busy"
        )
    return usable


class Lease:
    """An `Access` to one device. It has one connection at a time."""

    def __init__(self, resource: str, spec: str) -> None:
        self._resource, self._spec = resource, spec
        self._has_started = self._is_dead = self._is_closed = False
        self._hire()

    def __str__(self) -> str:
        return repr(self._resource)

    def open(self, timeout_s: float | None = None) -> Device:
        if self._is_closed:
            raise DeviceLostError("the tuning has ended")
        if self._is_dead:
            self._hire()
        if not self._has_started:
            patience_s = max(self._hired_at + _PATIENCE_S - time.monotonic(), 0)
            if not ray.wait([self._starting], timeout=patience_s)[0]:
                raise DeviceLostError("it is busy with another job, or its host is gone")
            self._has_started = True
        return cast(Device, _FarDevice(self, Target.from_json(self.call("open", timeout_s))))

    def count_jobs(self, wanted: int | None, target: Target) -> int:
        return 1

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            ray.kill(self._actor)

    def call(self, method: str, *arguments: Any) -> Any:
        if self._is_closed:
            raise HostLostError("the tuning has ended")
        try:
            result = ray.get(self._actor.call.remote(method, *arguments))
        except ray.exceptions.RayActorError:
            self._is_dead = True
            ray.kill(self._actor)
            raise HostLostError(f"the worker of {self} has gone") from None
        if isinstance(result, Error):
            raise result
        return result

    def _hire(self) -> None:
        actor = ray.remote(_Host).options(num_cpus=0, resources={self._resource: 1})
        self._actor = actor.remote(self._spec)
        self._starting = self._actor.__ray_ready__.remote()
        self._hired_at = time.monotonic()
        self._has_started = self._is_dead = False


class _FarDevice:
    """What the tuner needs of a `Device`."""

    def __init__(self, lease: Lease, target: Target) -> None:
        self.lease, self.target = lease, target
        self.dropped: deque[int] = deque()

    def load(self, module: Module) -> "FarModel":
        dropped = [self.dropped.popleft() for _ in range(len(self.dropped))]
        with tempfile.TemporaryDirectory() as folder:
            module.save(file := Path(folder, "module.pumice"))
            return FarModel(self, self.lease.call("load", file.read_bytes(), dropped), module)


class FarModel:
    """What the tuner needs of a `Model`."""

    def __init__(self, device: _FarDevice, number: int, module: Module) -> None:
        self._device, self._number, self._module = device, number, module

    def run(self, feeds: Any) -> Any:
        return self._device.lease.call("use", self._number, "run", feeds, {})

    def profile(self, feeds: Any = None, **sampling: float) -> Any:
        return self._device.lease.call("use", self._number, "profile", feeds, sampling)

    def benchmark(self, feeds: Any = None, **sampling: float) -> Any:
        return self._device.lease.call("use", self._number, "benchmark", feeds, sampling)

    def __del__(self) -> None:
        self._device.dropped.append(self._number)


class _Host:
    """The actor. Its server, and a phone's, end with its process."""

    def __init__(self, spec: str) -> None:
        self._spec = spec
        self._connector: Connector | None = None
        self._models: dict[int, Model] = {}
        self._numbers = itertools.count()

    def call(self, method: str, *arguments: Any) -> Any:
        """Returns an `Error` instead of raising it, because Ray would wrap it in its own class."""
        try:
            return getattr(self, method)(*arguments)
        except Error as error:
            return error

    def open(self, timeout_s: float | None) -> str:
        self._models.clear()
        self._connector = self._connector or Connector(self._spec)
        self._device = self._connector.open(timeout_s)
        return self._device.target.to_json()

    def load(self, content: bytes, dropped: list[int]) -> int:
        for number in dropped:
            self._models.pop(number, None)
        with tempfile.NamedTemporaryFile(suffix=".pumice") as file:
            Path(file.name).write_bytes(content)
            model = self._device.load(load(file.name))
        self._models[number := next(self._numbers)] = model
        return number

    def use(self, number: int, method: str, feeds: Any, options: dict[str, float]) -> Any:
        return getattr(self._models[number], method)(feeds, **options)
