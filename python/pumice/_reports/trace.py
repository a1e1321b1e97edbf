"""A profile in Chrome's Trace Event Format, which Perfetto opens."""

import json
from typing import Any

from .._measurements import Profile
from .records import describe_clock, to_record

# The format draws one track for each thread, so each of our two tracks gets a thread id.
_PROCESS, _RUN, _DISPATCHES = 1, 2, 3


def to_trace(profile: Profile) -> str:
    events = [
        _label("process_name", _PROCESS, profile._device_name),
        _label("thread_name", _RUN, "A real run"),
        _label("thread_name", _DISPATCHES, "Dispatches, timed alone and laid end to end"),
        _slice(_RUN, "run", 0, _to_ns(profile.run_us), {"clock": describe_clock(profile)}),
    ]
    start_ns = 0
    for row in profile.rows:
        duration_ns = _to_ns(row.device_us)
        events.append(_slice(_DISPATCHES, row.kernel, start_ns, duration_ns, to_record(row)))
        start_ns += duration_ns
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}, indent=1) + "\n"


def _to_ns(us: float) -> int:
    """Rounds as viewers do. They drop a slice that overlaps its neighbour after rounding."""
    return round(us * 1e3)


def _label(kind: str, track: int, name: str) -> dict[str, Any]:
    return {"ph": "M", "pid": _PROCESS, "tid": track, "name": kind, "args": {"name": name}}


def _slice(
    track: int, name: str, start_ns: int, duration_ns: int, details: dict[str, Any]
) -> dict[str, Any]:
    times = {"ts": start_ns / 1e3, "dur": duration_ns / 1e3}
    return {"ph": "X", "pid": _PROCESS, "tid": track, "name": name, **times, "args": details}
