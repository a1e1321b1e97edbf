"""Checks and times one network in Pumice."""

import itertools
import time
from dataclasses import dataclass

import oracle
import pumice
from networks import Network


@dataclass(frozen=True)
class Variant:
    """A way to compile."""

    target: str
    precision: str
    storage: str

    def __str__(self) -> str:
        return f"{self.target} {self.precision} {self.storage}"


CHECKED = [
    Variant(*choice)
    for choice in itertools.product(["vulkan", "native"], ["fp32", "fp16"], ["buffer", "texture"])
]
TIMED = [Variant("native", "fp16", "auto"), Variant("vulkan", "fp16", "auto")]


@dataclass(frozen=True)
class Check:
    variant: Variant
    error: float  # Infinite if there is a failure.
    failure: str = ""

    @property
    def passed(self) -> bool:
        return self.error <= oracle.TOLERANCE[self.variant.precision]


@dataclass(frozen=True)
class Timing:
    variant: Variant
    host_ms: float
    device_ms: float
    dispatches: int
    compile_s: float


class Trial:
    """A network, an input and the right output for it."""

    def __init__(self, network: Network, device: pumice.Device) -> None:
        self.network = network
        self.device = device
        self.file = network.onnx_file()
        self.feeds = network.feeds()
        self.expected = oracle.reference(self.file, self.feeds)

    def compile(self, variant: Variant) -> pumice.Module:
        return pumice.compile(
            self.file,
            self.device.target if variant.target == "native" else variant.target,
            precision=variant.precision,
            storage=variant.storage,
            shapes=self.network.shapes,
        )

    def check(self, variant: Variant) -> Check:
        try:
            outputs = self.device.load(self.compile(variant)).run(self.feeds)
        except pumice.Error as error:
            return Check(variant, float("inf"), str(error))
        return Check(variant, oracle.worst_error(outputs, self.expected))

    def time(self, variant: Variant) -> Timing:
        start = time.perf_counter()
        module = self.compile(variant)
        compile_s = time.perf_counter() - start
        result = self.device.load(module).benchmark(self.feeds)
        dispatches = len(module._handle.plans[0].dispatches)
        return Timing(variant, result.host_ms, result.device_ms, dispatches, compile_s)
