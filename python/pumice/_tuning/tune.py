import math
import sys
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing
from functools import partial
from numbers import Real
from os import PathLike
from typing import Any

from .._compile import Source, export_once
from .._device import Device
from .._errors import BadInputError, UnsupportedError, printable
from .._feeds import as_arrays
from .._model import Feeds
from .._module import Module
from .._options import resolve_target
from .._target import Target
from .applying import as_path
from .connection import Access, Connector
from .job import Job, Member
from .records import Log
from .result import Report, Summary
from .threads import start
from .whole import Whole

BUDGET_S = 100

_REFRESH_S = 0.1
# How long Ctrl-C waits for the calls that are under way.
_GRACE_S = 1


def tune(
    model: Source,
    device: Device | str | Sequence[Device | str] = "vulkan",
    *,
    tuning: str | PathLike[str],
    budget_s: float = BUDGET_S,
    target: str | Target | None = None,
    feeds: Feeds | None = None,
    _timeout_s: float = 60,
    _jobs: int | None = None,
    **options: Any,
) -> Report:
    """Searches for faster schedules of a model's dispatches, for `compile(tuning=...)`.

    Args:
        model: Whatever `compile` takes.
        device: A `Device` or its spec, or a list. "ray:KEY" is every device that the hosts of a Ray
            cluster offer under that key. Devices of the same name share the work.
        tuning: The file to add the records to. The search goes on from those that it has.
        budget_s: About how long all of it may take.
        target: What to compile for. By default, all that each device offers.
        feeds: The inputs to time the whole model with. By default they are random.
        options: For `compile`, which must later get the same.
    """
    if isinstance(model, Module):
        raise BadInputError("a compiled module cannot be tuned\n  give the model in its place")
    if not isinstance(budget_s, Real) or not 0 < float(budget_s) < math.inf:
        raise BadInputError(f"the budget is {budget_s!r}\n  give a positive number of seconds")
    deadline = time.monotonic() + budget_s
    addresses = _list_addresses(device)
    chosen = None if target is None else Target(resolve_target(target))
    feeds = feeds and as_arrays(feeds)
    model, options = export_once(model, options)
    log = Log(as_path(tuning))

    by_name: dict[str, Job] = {}
    wholes = {}
    futures: list[Future[Summary]] = []
    with ExitStack() as cleanup:
        cleanup.callback(wait, futures, _GRACE_S)
        for access in (each for address in addresses for each in _reach(address, cleanup)):
            first = access.open()
            own = first.target
            if own.name not in by_name:
                by_name[own.name] = Job(own.name, (chosen or own).name, log, _timeout_s)
                wholes[own.name] = partial(Whole, model, chosen or own, feeds, options)
            by_name[own.name].members.append(Member(access, access.count_jobs(_jobs, own), first))
            del first  # It closes when its job has no more use for it.
        for name, job in by_name.items():
            cleanup.callback(job.stop)
            futures.append(start(partial(job.run, wholes[name], deadline)))
        _follow(list(by_name.values()), futures, deadline)
    return Report(log.path, [future.result() for future in futures])


def _reach(address: str, cleanup: ExitStack) -> Sequence[Access]:
    if address.startswith("ray:"):
        try:
            from . import farm
        except ModuleNotFoundError as error:
            raise UnsupportedError(
                f"'{address}' needs Ray: {error}\n  install it with: pip install 'pumice[ray]'"
            ) from None
        return farm.lease(address.removeprefix("ray:"), cleanup)
    return [cleanup.enter_context(closing(Connector(address)))]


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


def _follow(jobs: list[Job], futures: list[Future[Summary]], deadline: float) -> None:
    """Waits for all the jobs. A terminal shows progress."""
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
