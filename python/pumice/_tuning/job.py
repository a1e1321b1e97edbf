"""Tunes a model on devices of one kind, which share a search."""

import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from .._device import Device
from .._errors import DeviceLostError, Error
from .connection import Access
from .records import Log
from .result import Summary
from .search import Search
from .threads import start
from .trials import Runner, Shared
from .whole import Whole

# After a crash, a driver may need a moment to reset its GPU.
_PAUSES_S = (0.5, 2.0)
# The final check takes about four compilations and loads of the model, and this long to measure.
_CONFIRMING_S = 2


@dataclass
class Member:
    """One of a job's devices. `jobs` threads use it, and `first` is a connection that is open."""

    access: Access
    jobs: int
    first: Device | None
    shared: Shared = field(default_factory=Shared)


class Job:
    def __init__(self, device: str, target: str, log: Log, timeout_s: float) -> None:
        self.device = device
        self.members: list[Member] = []
        self._target, self._log, self._timeout_s = target, log, timeout_s
        self._search: Search | None = None
        self._phase = "profiling the model"
        self._stopped = threading.Event()

    @property
    def status(self) -> str:
        if self._phase or not self._search:
            return self._phase
        return f"{self._search.counts.total()} trials, {len(self._search.winners)} improved"

    def run(self, compile_whole: Callable[[], Whole], deadline: float) -> Summary:
        began = time.monotonic()
        whole = compile_whole()
        times_us = whole.time_tasks(self.members[0].first or self.members[0].access.open())
        for member in self.members:
            member.first = None
        search = self._search = Search(whole.tasks, times_us, self._log, self.device, self._target)
        whole.drop_outdated(search)

        now = time.monotonic()
        until = deadline - min(4 * (now - began) + _CONFIRMING_S, (deadline - now) / 3)
        self._phase = ""
        survivors = self._share_out(search, until)
        self._phase = "measuring the whole model"
        times_ms = self._confirm(whole, search, survivors[0])
        self._phase = "done"
        counts = search.counts
        return Summary(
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

    def _share_out(self, search: Search, until: float) -> list[Member]:
        """Runs trials on all devices, and returns those on which at least one thread survived."""
        teams = [
            [start(partial(self._work, search, member, until)) for _ in range(member.jobs)]
            for member in self.members
        ]
        losses = [min(worker.result() for worker in team) for team in teams]
        survivors = [each for each, loss in zip(self.members, losses, strict=True) if not loss]
        for loss in filter(None, losses):
            if not survivors or self._stopped.is_set():
                raise DeviceLostError(
                    f"lost {self.device!r}, and cannot open it again: {loss}\n"
                    f"  tune again when it is back: '{self._log.path}' has all that was measured"
                )
            warnings.warn(f"went on without one {self.device!r}: {loss}", stacklevel=1)
        return survivors

    def _work(self, search: Search, member: Member, until: float) -> str:
        """Runs trials until the time is up. Returns "", or why the device cannot be reopened."""
        runner = None
        try:
            while not self._stopped.is_set():
                try:
                    runner = runner or Runner(self._open(member, self._timeout_s), member.shared)
                except Error as error:
                    return str(error).splitlines()[0]
                trial = search.take() if time.monotonic() < until else None
                if trial is None:
                    return ""
                search.finish(trial, runner.run(trial))
                if runner.is_lost:
                    runner = None
        except BaseException:
            self.stop()  # Others may be waiting for this worker's trial.
            raise
        return "stopped"

    def _open(self, member: Member, timeout_s: float | None = None) -> Device:
        for pause in _PAUSES_S:
            try:
                return member.access.open(timeout_s)
            except Error:
                if self._stopped.wait(pause):
                    raise
        return member.access.open(timeout_s)

    def _confirm(self, whole: Whole, search: Search, member: Member) -> tuple[float, float]:
        """Runs the final check. It is retried once, and a second failure withdraws the winners."""
        device = self._open(member)
        for blames in (False, True):
            try:
                if not blames:
                    whole.play_off(search, device)
                return whole.confirm(search, device)
            except Error as error:
                if self._stopped.is_set():
                    raise
                device = self._open(member)
                if blames and search.winners:
                    reason = f"the tuned model fails: {str(error).splitlines()[0]}"
                    search.withdraw(search.winners, reason)
                    warnings.warn(f"kept nothing for {self.device!r}: {reason}", stacklevel=1)
        return whole.confirm(search, device)
