"""Turns what a run's dispatches issue into a modelled time. It is not a measurement."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from .machine_code import Issued, compile_kernels, count_issued
from .plan import Plan, UnmodelledError
from .trips import WAVE, Shader

GPU = "adreno-750"
_WIDEST_ACCESS = 16


@dataclass(frozen=True)
class Constants:
    """docs/internals/adreno.md gives their sources. The last three are assumed."""

    hertz: float = 903e6
    lanes: float = 1536
    texels_per_clock: float = 96
    units: int = 12
    """Each holds Mesa's "Max Waves Per Core"."""
    bytes_per_second: float = 55e9
    of_peak: float = 0.65
    wait_cycles: float = 150
    dispatch_seconds: float = 5e-6


USUAL = Constants()
# A change must win under each of these, since the constants that they vary are assumed.
SETTINGS = {
    "ms": USUAL,
    "ms at 50%": replace(USUAL, of_peak=0.5),
    "ms at 90%": replace(USUAL, of_peak=0.9),
    "ms, long waits": replace(USUAL, wait_cycles=2 * USUAL.wait_cycles),
    "ms, slow dispatch": replace(USUAL, dispatch_seconds=20e-6),
}


@dataclass(frozen=True)
class Cost:
    """That of one dispatch or copy, which a run does `times` times."""

    name: str
    times: int
    traffic: float
    schedule: str = ""
    waves: int = 0
    resident: int = 0
    """How many of its waves each unit can hold."""
    issued: Issued | None = None

    def total(self, figure: str) -> float:
        """Sums a figure of `Issued` over all threads."""
        return float(getattr(self.issued, figure).mean()) * self.waves * WAVE if self.issued else 0

    def limits(self, c: Constants = USUAL) -> dict[str, float]:
        """Returns the seconds that each of four limits alone would allow."""
        serial = 0.0
        if self.issued:
            cycles = self.issued.slots + self.issued.waits * c.wait_cycles
            serial = max(cycles.max(), cycles.mean() * self.waves / (c.units * self.resident))
        # The module's figure has all of a table or a cache, however little of it is read.
        most = (self.total("fetches") + self.total("stores")) * _WIDEST_ACCESS
        return {
            "alu": self.total("slots") / (c.lanes * c.hertz * c.of_peak),
            "fetch": self.total("fetches") / (c.texels_per_clock * c.hertz * c.of_peak),
            "serial": float(serial / c.hertz),
            "dram": min(self.traffic, most if self.issued else math.inf) / c.bytes_per_second,
        }

    def seconds(self, constants: Constants = USUAL) -> float:
        """Of all its `times`."""
        return self.times * (max(self.limits(constants).values()) + constants.dispatch_seconds)


def find_costs(plan: Plan, sizes: Mapping[str, int] = {}, past: int = 0) -> list[Cost]:
    """`Plan.launches` describes the arguments."""
    launches = Counter(plan.launches(sizes, past))
    statistics = compile_kernels(plan, GPU)
    costs = []
    for launch, times in launches.items():
        if launch.kernel is None:
            costs.append(Cost("copy", times, launch.traffic))
            continue
        kernel, code = plan.kernels[launch.kernel], statistics[launch.kernel]
        try:
            shader = Shader(kernel)
            issued = count_issued(shader, shader.count(launch), code.assembly)
        except UnmodelledError as error:
            raise UnmodelledError(f"the kernel '{kernel.name}' has no model: {error}") from None
        waves = math.prod(launch.grid) * math.ceil(kernel.threads / WAVE)
        resident = int(code.summary["Waves"])
        costs.append(
            Cost(kernel.name, times, launch.traffic, kernel.schedule, waves, resident, issued)
        )
    return costs


def milliseconds(costs: list[Cost], constants: Constants = USUAL) -> float:
    return sum(cost.seconds(constants) for cost in costs) * 1e3
