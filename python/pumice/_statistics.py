"""What a driver's compiler says about the machine code that it made of each kernel."""

import json
from dataclasses import dataclass

from . import _native
from ._device import Device
from ._module import Module

# What Mesa's drivers for Adreno, Mali and AMD, and NVIDIA's, call the figures that matter most.
_HEADINGS = {
    "Registers": ("Registers used", "Work registers", "Registers", "VGPRs", "Register Count"),
    "Waves": ("Max Waves Per Core", "Threads", "Subgroups per SIMD"),
    "Spills": ("STP Count", "Spills", "Spilled VGPRs"),
    "Instructions": ("Instruction Count", "Instructions"),
}
_ASSEMBLIES = ("IR3 Assembly", "Assembly")


@dataclass(frozen=True)
class KernelStatistics:
    """The names of the figures and listings, and their meanings, are the driver's own."""

    kernel: str
    figures: dict[str, float]
    listings: dict[str, str]

    @property
    def summary(self) -> dict[str, float]:
        """Registers, waves, spills and instructions, as far as their names here are known."""
        return {
            heading: self.figures[name]
            for heading, names in _HEADINGS.items()
            for name in names
            if name in self.figures
        }

    @property
    def assembly(self) -> str:
        """Or all the listings, if none is known to be that."""
        known = [self.listings[name] for name in _ASSEMBLIES if name in self.listings]
        return "\n".join(known or self.listings.values())


def take_statistics(
    module: Module, device: Device, listings: bool = False
) -> list[KernelStatistics]:
    """For each kernel of the plan that the device would load."""
    return from_json(_native.take_statistics(device._open, module._handle, listings))


def from_json(text: str) -> list[KernelStatistics]:
    return [KernelStatistics(**kernel) for kernel in json.loads(text)]
