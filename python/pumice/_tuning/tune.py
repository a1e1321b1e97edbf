import math
import sys
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack
from functools import partial
from numbers import Real
from os import PathLike
from typing import Any

from .. import _torch
from .._compile import Source
from .._device import Device
from .._errors import BadInputError
from .._model import Feeds
from .._module import Module
from .._options import resolve_target
from .._reports import printable
from .._target import Target
from .._verify import as_arrays
from .applying import as_path
from .connection import Connection
from .job import Job, start
from .records import Log
from .result import Report
from .whole import Whole

_REFRESH_S = 0.1
# How long Ctrl-C waits for the calls that are under way.
_GRACE_S = 1


def tune(
    model: Source,
    device: Device | str | Sequence[Device | str] = "vulkan",
    *,
    tuning: str | PathLike[str],
    budget_s: float = 120,
    timeout_s: float = 60,
    target: str | Target | None = None,
    feeds: Feeds | None = None,
    **options: Any,
) -> Report:
    """Searches for faster schedules of a model's dispatches, for `compile(tuning=...)`.

    Args:
        model: Whatever `compile` takes.
        device: A `Device` or its spec, or a list. Devices of the same name share the work.
        tuning: The file to add the records to. The search goes on from those that it has.
        budget_s: About how long all of it may take.
        timeout_s: A trial's load or run that takes longer has hung.
        target: What to compile for. By default, all that each device offers.
        feeds: The inputs to time the whole model with. By default they are random.
        options: For `compile`, which must later get the same.
    """
    if isinstance(model, Module):
        raise BadInputError("a compiled module cannot be tuned\n  give the model in its place")
    for name, seconds in ("budget", budget_s), ("time-out", timeout_s):
        if not isinstance(seconds, Real) or not 0 < float(seconds) < math.inf:
            raise BadInputError(f"the {name} is {seconds!r}\n  give a positive number of seconds")
    deadline = time.monotonic() + budget_s
    addresses = _list_addresses(device)
    chosen = None if target is None else Target(resolve_target(target))
    feeds = feeds and as_arrays(feeds)
    # It is compiled several times, but need be exported only once.
    examples, shapes = options.pop("example_inputs", None), options.get("shapes") or {}
    model, options["shapes"] = _torch.to_onnx(model, examples, shapes)
    log = Log(as_path(tuning))

    jobs: dict[str, Job] = {}
    wholes = {}
    futures: list[Future[object]] = []
    with ExitStack() as cleanup:
        cleanup.callback(wait, futures, _GRACE_S)
        for address in addresses:
            connection = Connection(address)
            cleanup.callback(connection.close)
            own = connection.open().target
            if own.name not in jobs:
                jobs[own.name] = Job(own.name, (chosen or own).name, log, timeout_s)
                wholes[own.name] = partial(Whole, model, chosen or own, feeds, options)
            jobs[own.name].connections.append(connection)
        for name, job in jobs.items():
            cleanup.callback(job.stop)
            futures.append(start(partial(job.run, wholes[name], deadline)))
        _follow(list(jobs.values()), futures, deadline)
    return Report(log.path, [job.summary for job in jobs.values() if job.summary])


def _list_addresses(devices: Device | str | Sequence[Device | str]) -> list[str]:
    addresses: list[str] = []
    for each in devices if isinstance(devices, list | tuple) else [devices]:
        if not isinstance(each, Device | str):
            raise BadInputError(
                f"cannot tune on an object of type {type(each).__name__}\n"
                "  give a Device or its spec, such as 'vulkan'"
            )
        addresses.append(each if isinstance(each, str) else each._address)
    if not addresses:
        raise BadInputError("the list of devices is empty\n  name at least one, such as 'vulkan'")
    if len(set(addresses)) < len(addresses):
        raise BadInputError("a device is listed twice, and would disturb itself\n  list it once")
    return addresses


def _follow(jobs: list[Job], futures: list[Future[object]], deadline: float) -> None:
    """Waits for all the jobs, and then raises the first one's error. A terminal shows progress."""
    from rich import console, progress  # It is slow to import.

    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=None),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[status]}"),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not (sys.stderr and sys.stderr.isatty()),
    )
    began = time.monotonic()
    bars = [display.add_task(printable(j.device), total=deadline - began, status="") for j in jobs]
    with display:
        while wait(futures, _REFRESH_S).not_done:
            for bar, job in zip(bars, jobs, strict=True):
                display.update(bar, completed=time.monotonic() - began, status=job.status)
    for future in futures:
        future.result()
