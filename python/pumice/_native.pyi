import enum
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Attribute: TypeAlias = (
    int | float | str | Sequence[int] | Sequence[float] | Sequence[str] | OnnxTensor | OnnxGraph
)

# bindings/Module.cpp

class Target:
    name: str
    @staticmethod
    def builtin(name: str, /) -> Target: ...
    @staticmethod
    def from_json(text: str, /) -> Target: ...
    def to_json(self) -> str: ...

class Axis:
    name: str
    min: int
    max: int
    multiple_of: int

class Port:
    name: str
    axes: list[Axis]
    dtype: str
    tensor: int

class Tensor:
    scope: str
    dtype: str
    is_weight: bool
    size: int

class Kernel:
    name: str
    schedule: str
    workgroup_size: int
    writes: list[bool]
    spirv: bytes
    def disassemble(self) -> str: ...

class Dispatch:
    kernel: int
    tensors: list[int]
    nodes: list[str]
    groups: int

class Entry:
    name: str
    inputs: list[Port]
    outputs: list[Port]

class Plan:
    needs: Target
    entries: list[Entry]
    tensors: list[Tensor]
    kernels: list[Kernel]
    dispatches: list[Dispatch]
    states: dict[str, int]
    operations: list[int]
    arena_estimate: int

class Module:
    plans: list[Plan]
    metadata: dict[bytes, bytes]
    @staticmethod
    def open(path: str | os.PathLike[str], /) -> Module: ...
    def save(self, path: str | os.PathLike[str], /) -> None: ...

def take_statistics(device: Device, module: Module, listings: bool, /) -> str: ...
def write_file(path: str | os.PathLike[str], data: bytes, /) -> None: ...

# bindings/Compiler.cpp

class OnnxTensor:
    def __init__(
        self, element_type: int, shape: Sequence[int], data: NDArray[np.uint8] = ..., /
    ) -> None: ...

class OnnxNode:
    def __init__(
        self,
        name: str,
        op_type: str,
        inputs: Sequence[str],
        outputs: Sequence[str],
        attributes: Mapping[str, _Attribute],
    ) -> None: ...

class OnnxDimension:
    def __init__(self, name: str, min: int, max: int, multiple_of: int) -> None: ...

class OnnxInput:
    def __init__(
        self, name: str, element_type: int, shape: Sequence[int | OnnxDimension]
    ) -> None: ...

class OnnxGraph:
    def __init__(
        self,
        inputs: Sequence[OnnxInput],
        initializers: Sequence[tuple[str, OnnxTensor]],
        nodes: Sequence[OnnxNode],
        outputs: Sequence[str],
    ) -> None: ...

class OnnxModel:
    inputs: list[str]
    outputs: list[str]
    metadata: dict[str, str]
    def __init__(self, opset: int, graph: OnnxGraph) -> None: ...

class Precision(enum.Enum):
    MODEL = ...
    FP32 = ...
    FP16 = ...

class Storage(enum.Enum):
    AUTO = ...
    BUFFER = ...
    TEXTURE = ...

class Method(enum.Enum):
    NEAREST = 0
    SEARCH = 1
    NONUNIFORM = 2

class Quantization:
    overrides: dict[str, int]
    method: Method
    rounds_activations: bool
    def __init__(
        self, bits: int, group_size: int, symmetric: bool, skip: Sequence[str]
    ) -> None: ...

class CompileOptions:
    precision: Precision
    accumulate: Precision
    storage: Storage
    keep_fp32: Sequence[str]
    max_size: int | None
    max_sizes: dict[str, int]
    state: dict[str, str]
    quantize: Quantization
    expose: bool
    dump_directory: Path
    schedule: str

class EntrySource:
    def __init__(self, name: str, model: OnnxModel | Path, options: CompileOptions, /) -> None: ...

class PlanTarget:
    def __init__(self, target: Target, tuning: Tuning | None) -> None: ...

def compile(
    sources: Sequence[EntrySource], targets: Sequence[PlanTarget], metadata: dict[str, str], /
) -> Module: ...
def supported_onnx_ops() -> list[str]: ...

# bindings/Tuning.cpp

class TuningRecord:
    def __init__(self, dispatch: str, target: str, result: str, schedule: str, /) -> None: ...

class TuningTask:
    key: str
    format1_key: str | None
    problem: str
    winner: str | None
    source: str
    schedules: list[str]
    kernels: set[str]

class Tuning:
    def __init__(
        self, records: Mapping[str, str] | list[TuningRecord], lists_candidates: bool, /
    ) -> None: ...
    tasks: dict[str, TuningTask]
    outdated: set[str]
    typical_sizes: dict[str, int]

def compile_trial(task: TuningTask, schedule: str, /) -> Module: ...

# bindings/Runtime.cpp

class DataType(enum.Enum):
    float32 = ...
    float16 = ...
    int64 = ...
    int32 = ...
    int16 = ...
    int8 = ...
    uint16 = ...
    uint8 = ...
    bool = ...
    uint32 = ...
    uint64 = ...
    bfloat16 = ...
    float64 = ...

class HostType:
    shape: list[int]

class HostView:
    def __init__(self, type: DataType, shape: Sequence[int], data: NDArray[np.uint8]) -> None: ...

class Clock(enum.Enum):
    DEVICE = ...
    HOST = ...

class Sampling:
    def __init__(self, warm_up_s: float, duration_s: float, cool_down_s: float, /) -> None: ...

class Sample:
    host_ms: float
    device_ms: float

class Benchmark:
    host_ms: float
    device_ms: float
    samples: list[Sample]
    clock: Clock

class Operand:
    shape: list[int]
    dtype: str
    scope: str
    is_written: bool

class Row:
    kernel: str
    nodes: list[str]
    schedule: str
    operands: list[Operand]
    count: int
    operations: int
    bytes: int
    device_us: float

class Profile:
    rows: list[Row]
    run_us: float
    device: str
    clock: Clock

class DeviceTensor:
    type: DataType
    shape: list[int]
    scope: str
    def write(self, source: HostView, /) -> None: ...
    def read(self, array: NDArray[np.uint8]) -> None: ...
    def copy_from(self, source: DeviceTensor, /) -> None: ...
    def to(self, scope: str, /) -> DeviceTensor: ...
    def alias(self, type: DataType, shape: Sequence[int], scope: str, /) -> DeviceTensor: ...

class Timer:
    clock: Clock
    def stop(self) -> None: ...
    def elapsed_us(self) -> float: ...

class Submission:
    def wait(self) -> list[HostType]: ...
    def wait_for(self, seconds: float, /) -> bool: ...
    def cancel(self) -> None: ...

_Feeds = Mapping[str, HostView | DeviceTensor]
_Outputs = Sequence[NDArray[np.uint8] | DeviceTensor | None]

class Binding:
    def __init__(self, model: Model, feeds: _Feeds, outputs: _Outputs, entry: int, /) -> None: ...
    def run(self) -> None: ...
    def submit(self) -> Submission: ...

class Memory:
    weights: int
    arena: int
    state: int

class Model:
    arena_bytes: int
    live_bytes: int
    state_bytes: int
    memory: Memory
    warning: str
    length: int
    def truncate(self, length: int, /) -> None: ...
    def seed(self, seed: int, /) -> None: ...
    def get_state(self) -> list[tuple[str, str, list[int], bytearray]]: ...
    def set_state(self, states: Mapping[str, HostView], /) -> None: ...
    def release_arena(self) -> None: ...
    def clone(self) -> Model: ...
    def predict_outputs(self, feeds: _Feeds, entry: int, /) -> list[HostType]: ...
    def run(self, feeds: _Feeds, outputs: _Outputs, entry: int) -> list[HostType]: ...
    def submit(self, feeds: _Feeds, outputs: _Outputs, entry: int) -> Submission: ...
    def benchmark(self, feeds: _Feeds, sampling: Sampling, entry: int = 0) -> Benchmark: ...
    def profile(self, feeds: _Feeds, sampling: Sampling, entry: int = 0) -> Profile: ...

class Device:
    spec: str
    target: Target
    allocated_bytes: int
    def create_tensor(
        self, type: DataType, shape: Sequence[int], scope: str, /
    ) -> DeviceTensor: ...
    def start_timer(self) -> Timer: ...
    def load(
        self,
        module: Module,
        progress: Callable[[float], object] | None = None,
        arena_model: Model | None = None,
    ) -> Model: ...

class DeviceInfo:
    spec: str
    target: Target
    is_software: bool

def open_device(spec: str, low_priority: bool = False) -> Device: ...
def list_devices() -> list[DeviceInfo]: ...
def is_available(spec: str, /) -> bool: ...
