"""Tunes a model on devices of one kind, which share a search."""

import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from .._device import Device
from .._errors import DeviceLostError, Error
from .connection import Connection
from .records import Log
from .result import Summary
from .search import Search
from .trials import Runner
from .whole import Whole

# After a crash, a driver may need a moment to reset its GPU.
_PAUSES_S = (0.5, 2.0)
# The check at the end takes about two of the model's compilations and loads, and its measurements.
_CONFIRMING_S = 2.5


def start(work: Callable[[], object]) -> Future[object]:
    """An executor's threads would keep Python from exiting while a remote driver hangs."""
    future: Future[object] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Job:
    def __init__(self, device: str, target: str, log: Log, timeout_s: float) -> None:
        self.device = device
        self.connections: list[Connection] = []
        self.summary: Summary | None = None
        self._target, self._log, self._timeout_s = target, log, timeout_s
        self._search: Search | None = None
        self._phase = "profiling the model"
        self._stopped = threading.Event()

    @property
    def status(self) -> str:
        if self._phase or not self._search:
            return self._phase
        return f"{self._search.counts.total()} trials, {len(self._search.winners)} improved"

    def run(self, compile_whole: Callable[[], Whole], deadline: float) -> None:
        began = time.monotonic()
        whole = compile_whole()
        times_us = whole.time_tasks(self.connections[0].open())
        search = self._search = Search(whole.tasks, times_us, self._log, self.device, self._target)
        whole.drop_outdated(search)

        now = time.monotonic()
        until = deadline - min(2 * (now - began) + _CONFIRMING_S, (deadline - now) / 3)
        self._phase = ""
        survivors = self._share_out(search, until)
        self._phase = "measuring the whole model"
        times_ms = self._confirm(whole, search, survivors[0])
        self._phase = "done"
        counts = search.counts
        self.summary = Summary(
            self.device,
            len(whole.tasks),
            len(search.winners),
            counts.total(),
            search.untried,
            counts["wrong"],
            counts["crashed"],
            *times_ms,
        )

    def stop(self) -> None:
        self._stopped.set()
        if self._search:
            self._search.close()

    def _share_out(self, search: Search, until: float) -> list[Connection]:
        """Gives the devices that lasted."""
        workers = [start(partial(self._work, search, each, until)) for each in self.connections]
        losses = [worker.result() for worker in workers]
        survivors = [each for each, loss in zip(self.connections, losses, strict=True) if not loss]
        for loss in filter(None, losses):
            if not survivors or self._stopped.is_set():
                raise DeviceLostError(
                    f"lost {self.device!r}, and cannot open it again: {loss}\n"
                    f"  tune again when it is back: '{self._log.path}' has all that was measured"
                )
            warnings.warn(f"went on without one {self.device!r}: {loss}", stacklevel=1)
        return survivors

    def _work(self, search: Search, connection: Connection, until: float) -> str | None:
        """Gives the reason if the device is gone for good."""
        runner = None
        try:
            while not self._stopped.is_set():
                try:
                    runner = runner or Runner(self._reopen(connection, self._timeout_s))
                except Error as error:
                    return str(error).splitlines()[0]
                trial = search.take() if time.monotonic() < until else None
                if trial is None:
                    return None
                outcome = runner.run(trial)
                search.finish(trial, outcome)
                if outcome.result == "crashed":
                    runner = None
                    connection.drop()
        except BaseException:
            self.stop()  # Others may be waiting for this worker's dispatch.
            raise
        return "stopped"

    def _reopen(self, connection: Connection, timeout_s: float | None) -> Device:
        for pause in _PAUSES_S:
            try:
                return connection.open(timeout_s)
            except Error:
                if self._stopped.wait(pause):
                    raise
        return connection.open(timeout_s)

    def _confirm(self, whole: Whole, search: Search, connection: Connection) -> tuple[float, float]:
        """One failure may be the cable's fault. The second is blamed on the winners."""
        for blames in (False, True):
            try:
                return whole.confirm(search, self._reopen(connection, None))
            except Error as error:
                connection.drop()
                if self._stopped.is_set():
                    raise
                self._reopen(connection, None)
                if blames and search.winners:
                    reason = f"the tuned model fails: {str(error).splitlines()[0]}"
                    search.withdraw(search.winners, reason)
                    warnings.warn(f"kept nothing for {self.device!r}: {reason}", stacklevel=1)
        return whole.confirm(search, connection.open())
