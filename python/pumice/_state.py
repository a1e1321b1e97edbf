"""Which inputs `state=` keeps on the device, and which outputs give their next values."""

import re
from collections.abc import Mapping
from typing import Literal

from ._errors import BadInputError, quoted

State = Mapping[str, str | None] | Literal["auto"]

# As in "past_key_values.0.key" and "present.0.key", or "past_0" and "present_0".
_PAST = re.compile("past(_key_values?)?")
_PRESENT = re.compile("present(_key_values?)?")


def pair_ports(state: State | None, inputs: list[str], outputs: list[str]) -> dict[str, str]:
    if state is None:
        return {}
    if isinstance(state, str) and state == "auto":
        return _pair_by_name(inputs, outputs)
    if not isinstance(state, Mapping) or not all(
        isinstance(name, str) and isinstance(output, str | None) and output != ""
        for name, output in state.items()
    ):
        raise BadInputError(
            f"cannot use {state!r} as state\n"
            "  give \"auto\", or for each input the output with its next value: {'h': 'next_h'}"
        )
    return {name: output or "" for name, output in state.items()}


def _pair_by_name(inputs: list[str], outputs: list[str]) -> dict[str, str]:
    presents = {_PRESENT.sub("*", name): name for name in outputs if _PRESENT.search(name)}
    pasts = {name: _PAST.sub("*", name) for name in inputs if _PAST.search(name)}
    pairs = {name: presents[rest] for name, rest in pasts.items() if rest in presents}
    if not pairs:
        raise BadInputError(
            "no input with 'past' in its name has an output with 'present' in that place\n"
            f"  name the pairs, from the inputs {quoted(inputs)} and the outputs {quoted(outputs)}"
        )
    return pairs
