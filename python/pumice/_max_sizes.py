"""The option `max_sizes`, which bounds the sizes that depend on data."""

from collections.abc import Mapping
from typing import Any

from ._dim import LIMIT, is_integer
from ._errors import BadInputError

MaxSizes = int | Mapping[str, int]


def split_max_sizes(max_sizes: MaxSizes | None) -> tuple[int | None, dict[str, int]]:
    """The bound for all nodes, and those for the nodes that are named."""
    if not isinstance(max_sizes, Mapping):
        return None if max_sizes is None else _check_bound(max_sizes), {}
    for name in max_sizes:
        if not isinstance(name, str):
            raise BadInputError(f"max_sizes holds the key {name!r}\n  give the names of nodes")
    return None, {name: _check_bound(bound) for name, bound in max_sizes.items()}


def _check_bound(bound: Any) -> int:
    if not is_integer(bound) or not 0 < bound < LIMIT // 2:
        raise BadInputError(
            f"max_sizes cannot be {bound!r}\n"
            "  give a whole number from 1 to 2**30 - 1, or a dict with one for each node"
        )
    return int(bound)
