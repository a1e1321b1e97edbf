"""Judges a device's results by the CPU's.

The CPU's module has an input for each result, which later dispatches read in its place. It
is fed the device's results, so no error accumulates and each dispatch is judged alone.
"""

import json
from collections.abc import Iterable, Iterator, Set
from itertools import product
from typing import Any

import numpy as np

from .._arrays import Array, Arrays
from .._device import device
from .._module import Module
from .._target import Target
from .comparing import Mismatch, find_error, halve, nudge
from .probes import Probe

# An element's largest relative error, by the narrowest type that a dispatch touches. For the 16-bit
# types that is 10 and 4 units in the last place. In fp32, it is the order of long sums that counts.
_TOLERANCES = {"float32": 2e-4, "float16": 1e-2, "bfloat16": 3e-2}


def changed(target: Target, **fields: str) -> Target:
    return Target.from_json(json.dumps(json.loads(target.to_json()) | fields))


def tolerance_for(types: Set[str], halves: bool) -> float:
    """With `halves`, cooperative matrices round even operands that are not stored in fp16."""
    types = types | {"float16"} if halves else types
    return max(_TOLERANCES.get(each, 0) for each in types)


class Reference:
    """What the CPU accepts in place of each of a device's results."""

    def __init__(self, module: Module, feeds: Arrays, results: Arrays, halves: bool) -> None:
        self._model = device("llvm").load(module)
        self._results = results
        self._halves = halves
        self._feeds = {
            name: feeds[name] if name in feeds else _pad(results[name], port.shape)
            for name, port in module.inputs.items()
        }
        self._accepted = [self._model.run(self._feeds)]

    def find_errors(self, probes: Iterable[Probe]) -> dict[Probe, Mismatch]:
        """A result is also right if the CPU gives it for inputs within a rounding error.

        That covers the ties that tip a Floor or an ArgMax, and sums that cancel.
        """
        wrong = self._compare(probes)
        nearby = self._nearby_feeds()
        while wrong and (feeds := next(nearby, None)):
            self._model.reset()
            self._model.seed(0)
            self._accepted.append(self._model.run(feeds))
            wrong = self._compare(wrong)
        return wrong

    def _nearby_feeds(self) -> Iterator[Arrays]:
        centres = [self._feeds] * 2
        if self._halves:
            centres += [{name: halve(array) for name, array in self._feeds.items()}] * 2
        # Of a random direction and its opposite, one tips any tie the device's way.
        for (seed, centre), direction in product(enumerate(reversed(centres)), [1, -1]):
            yield {
                name: nudge(array, [seed, number], direction)
                for number, (name, array) in enumerate(centre.items())
            }

    def _compare(self, probes: Iterable[Probe]) -> dict[Probe, Mismatch]:
        wrong = {}
        for probe in probes:
            exact, *others = (each[probe.output] for each in self._accepted)
            accepted = [exact, *(each for each in others if each.shape == exact.shape)]
            tolerance = tolerance_for(probe.types, self._halves)
            if found := find_error(self._results[probe.output], accepted, probe.storage, tolerance):
                wrong[probe] = found
        return wrong


def _pad(array: Array, bounds: tuple[Any, ...]) -> Array:
    """A result whose size varies goes in at its largest, and the CPU reads only what is in use."""
    padded = np.zeros(bounds, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded
