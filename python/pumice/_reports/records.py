"""The fields of a profile that every file format has, named as in the Python API."""

from typing import Any

from .._measurements import Profile, Row

FIELDS = (
    "kernel",
    "nodes",
    "device_us",
    "share",
    "gflop_per_s",
    "gb_per_s",
    "count",
    "schedule",
    "inputs",
    "outputs",
    "arithmetic_share",
    "memory_share",
    "is_cliff",
)


def to_record(row: Row) -> dict[str, Any]:
    """Converts a row to a dict of numbers, strings and lists of strings."""
    values = {name: getattr(row, name) for name in FIELDS}
    return {name: list(map(str, v)) if isinstance(v, list) else v for name, v in values.items()}


def describe_clock(profile: Profile) -> str:
    return "GPU timestamps" if profile._clock == "device" else "the host's clock"
