"""Judges a device's results by the CPU's.

The CPU's module has an input for each result of a fixed shape, and later dispatches read that. It
is fed the device's results, so no error accumulates and each dispatch is judged alone.
"""

import json
import math
from collections.abc import Iterator
from itertools import product

from .._device import device
from .._module import Module
from .._target import Target
from .comparing import Arrays, Mismatch, errors, find_error, halve, nudge
from .probes import Probe

# An element's largest relative error, by the narrowest type that a dispatch touches. For the 16-bit
# types that is 10 and 4 units in the last place. In fp32, it is the order of long sums that counts.
_TOLERANCES = {"float32": 2e-4, "float16": 1e-2, "bfloat16": 3e-2}
# Where the CPU reads a result of its own, the difference in that may grow by so much in a dispatch,
_GAIN = 8
# and may tip this share of a comparison's elements.
_TIPPED = 0.02


def on_cpu(target: Target) -> Target:
    """With the same limits, which decide what is fused into a dispatch."""
    return Target.from_json(json.dumps(json.loads(target.to_json()) | {"backend": "LLVM"}))


def tolerance_of(probe: Probe, halves: bool) -> float:
    """With `halves`, cooperative matrices round even operands that are not stored in fp16."""
    types = probe.types | {"float16"} if halves else probe.types
    return max(_TOLERANCES.get(each, 0) for each in types)


class Reference:
    """What the CPU accepts in place of each of a device's results."""

    def __init__(self, module: Module, feeds: Arrays, results: Arrays, halves: bool) -> None:
        self._model = device("llvm").load(module)
        self._results = results
        self._halves = halves
        given = results | feeds
        self._feeds = {name: given[name] for name in module.inputs}
        self._accepted = [self._model.run(self._feeds)]

    def judge(self, probes: list[Probe]) -> dict[Probe, Mismatch | None]:
        """Leaves out the probes that cannot be judged.

        A result is also right if the CPU gives it for inputs within a rounding error. That covers
        the ties that tip a Floor or an ArgMax, and sums that cancel.
        """
        drifts = {probe: max(map(self._drift, probe.sources), default=0) for probe in probes}
        verdicts = {p: self._compare(p, drift) for p, drift in drifts.items() if _GAIN * drift < 1}
        nearby = self._nearby_feeds()
        while any(verdicts.values()) and (feeds := next(nearby, None)):
            self._accepted.append(self._model.run(feeds))
            verdicts |= {p: self._compare(p, drifts[p]) for p, found in verdicts.items() if found}
        return verdicts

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

    def _compare(self, probe: Probe, drift: float) -> Mismatch | None:
        actual = self._results[probe.output]
        exact, *others = (each[probe.output] for each in self._accepted)
        accepted = [exact, *(each for each in others if each.shape == exact.shape)]
        tolerance = tolerance_of(probe, self._halves) + _GAIN * drift
        spared = math.ceil(_TIPPED * actual.size) if drift else 0
        return find_error(actual, accepted, probe.storage, tolerance, spared)

    def _drift(self, source: str) -> float:
        """How far what the CPU read is from what the device read."""
        if source in self._feeds:
            return 0
        actual, expected = self._results[source], self._accepted[0][source]
        if actual.shape != expected.shape:
            return math.inf
        return float(errors(actual, [expected], actual.dtype.name).max(initial=0))
