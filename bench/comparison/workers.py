"""Runs jobs in processes of their own. They prepare side by side, and then are timed in turn."""

import importlib
import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from .cases import Case
from .results import Result

Timer = Callable[[], None]


@dataclass(frozen=True)
class Job:
    """`module` has `prepare(case, result, worker, **options)`, which gives a `Timer` or None.

    It is called for each case and engine, and checks the output. Its timer fills in the times.
    """

    module: str
    cases: Sequence[Case]
    engines: Sequence[str]
    options: dict[str, Any] = field(default_factory=dict)


class Worker:
    """A job's side of its process."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def take_device(self) -> None:
        """For a library's own tuning: no other job does the same until this `prepare` returns."""
        self._ask("take")

    def run(self, job: Job) -> None:
        timers = []
        for case in job.cases:
            for engine in job.engines:
                result, timer = Result(case.name, engine), None
                with _blaming(result):
                    prepare = importlib.import_module(job.module).prepare
                    timer = prepare(case, result, self, **job.options)
                self._ask("release")
                if timer:
                    timers.append((result, timer))
                else:
                    self._ask(result)
        self._ask("ready")
        for result, timer in timers:
            with _blaming(result):
                timer()
            self._ask(result)

    def _ask(self, message: str | Result) -> None:
        self._pipe.send(message)
        self._pipe.recv()


@contextmanager
def _blaming(result: Result) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        print(f"{result.case}, {result.engine}:\n{traceback.format_exc()}", flush=True)
        result.failure = f"{type(error).__name__}: {error}".splitlines()[0]


def _work(job: Job, pipe: Connection, log: Path) -> None:
    os.setsid()  # Whatever it starts can then be ended with it.
    with log.open("a") as file:
        for stream in 1, 2:
            os.dup2(file.fileno(), stream)
    Worker(pipe).run(job)


class Wave:
    """Jobs that run at once. One that crashes, or is silent for `timeout_s`, loses only itself."""

    def __init__(self, report: Callable[[Result], None], log: Path, timeout_s: float) -> None:
        self._report, self._log, self._timeout_s = report, log, timeout_s
        self._device, self._reporting = threading.Lock(), threading.Lock()
        self._processes: dict[int, multiprocessing.process.BaseProcess] = {}

    def run(self, jobs: Sequence[Job]) -> None:
        pipes = [self._start(number, job) for number, job in enumerate(jobs)]
        owed = [[(case.name, e) for case in job.cases for e in job.engines] for job in jobs]
        with ThreadPoolExecutor(len(jobs)) as pool:
            try:
                are_ready = list(pool.map(self._serve, range(len(jobs)), pipes, owed))
                for number, is_ready in enumerate(are_ready):
                    if is_ready:
                        self._serve(number, pipes[number], owed[number], resumes=True)
            finally:
                for number in list(self._processes):
                    self._end(number)

    def _start(self, number: int, job: Job) -> Connection:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        with theirs:
            self._processes[number] = context.Process(target=_work, args=(job, theirs, self._log))
            self._processes[number].start()
        return ours

    def _serve(
        self, number: int, pipe: Connection, owed: list[tuple[str, str]], resumes: bool = False
    ) -> bool:
        """Answers a job until it is ready to be timed, which gives True, or until it has ended."""
        with ExitStack() as device:
            has_device, is_silent = False, False
            with suppress(EOFError, ConnectionError):
                if resumes:
                    pipe.send(None)
                while owed and not (is_silent := not pipe.poll(self._timeout_s)):
                    match pipe.recv():
                        case "ready":
                            return True
                        case "take" if not has_device:
                            has_device = device.enter_context(self._device)
                        case "release":
                            has_device = False
                            device.close()
                        case Result() as result:
                            owed.remove((result.case, result.engine))
                            self._pass_on(result)
                    pipe.send(None)
            status = self._end(number)
        failure = f"it hung for {self._timeout_s:g} s" if is_silent else f"it crashed ({status})"
        for case, engine in owed:
            self._pass_on(Result(case, engine, failure=failure))
        return False

    def _pass_on(self, result: Result) -> None:
        with self._reporting:
            self._report(result)

    def _end(self, number: int) -> int | None:
        """Waits until the process is gone, as letting go of a GPU would disturb the next timing."""
        if not (process := self._processes.pop(number, None)):
            return None
        process.kill()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join(self._timeout_s)
        return process.exitcode
