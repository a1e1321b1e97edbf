"""PyTorch's times: fp16, batch norm folded, channels last, and the inputs already on the device."""

import copy
import statistics
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse

from .cases import Case, Operator, Reference
from .module_cases import Layer, ModuleCase
from .modules import refer
from .modules.recipes import fold_batch_norms
from .results import PEER_TOLERANCE, Result, median_ms
from .workers import Timer, Worker

_HAS_CUDA = torch.cuda.is_available()
_DEVICE = "cuda" if _HAS_CUDA else "cpu"
# About 0.2 ms, in which the host gets ahead of the GPU.
_HEAD_START_CYCLES = 400_000

_OPERATORS = {
    "MatMul": torch.matmul,
    "Identity": torch.clone,
    "Add": torch.add,
    "Gelu": nn.functional.gelu,
    "Softmax": lambda x: x.softmax(-1),
    "LayerNormalization": lambda x, gain, bias: torch.layer_norm(x, gain.shape, gain, bias),
}

torch.set_grad_enabled(False)
torch.backends.cudnn.benchmark = True
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False


def prepare(case: Case | ModuleCase, result: Result, worker: Worker) -> Timer | None:
    hardware = torch.cuda.get_device_name() if _HAS_CUDA else "the CPU"
    result.runs_on = f"PyTorch {torch.__version__} on {hardware}"
    if result.engine != "eager" and not _HAS_CUDA:
        return None
    function, inputs, reference = (_set_up if isinstance(case, Case) else _set_up_module)(case)
    _load_libraries()
    if result.engine == "torch.compile":
        function = _compile(function, worker)
    else:
        worker.take_device()

    def call() -> Tensor:
        return function(*inputs)

    run = call if result.engine == "eager" else _capture(call, inputs)
    result.check(reference.error(run().cpu().numpy()), PEER_TOLERANCE)

    def run_and_wait() -> None:
        run()
        if _HAS_CUDA:
            torch.cuda.synchronize()

    def measure() -> None:
        result.host_ms = median_ms(run_and_wait)
        if isinstance(case, Operator | Layer):
            result.device_ms = _device_ms(run) if _HAS_CUDA else result.host_ms

    return measure


@lru_cache(1)
def _set_up(case: Case) -> tuple[Callable[..., Tensor], list[Tensor], Reference]:
    arrays = list(case.feeds().values())
    if isinstance(case, Operator):
        function = _OPERATORS[case.kind]
        arrays += case.constants().values()
    else:
        import architectures  # It imports torchvision, which takes seconds.

        module = architectures.build(case.network.name)
        if any(isinstance(layer, nn.BatchNorm2d) for layer in module.modules()):
            module = fuse(module)
        function = module.to(_DEVICE, torch.float16, memory_format=torch.channels_last)
    inputs = [_to_fp16(torch.from_numpy(array).to(_DEVICE)) for array in arrays]
    with torch.enable_grad():  # In case it exports: attention's fast path cannot be traced.
        return function, inputs, Reference(case)


@lru_cache(1)
def _set_up_module(case: ModuleCase) -> tuple[Callable[..., Tensor], list[Tensor], Any]:
    reference = refer(case)
    module = copy.deepcopy(reference.module)
    fold_batch_norms(module, reference.inputs)
    module.to(_DEVICE, torch.float16)
    for layer in module.modules():
        if isinstance(layer, nn.RNNBase):
            layer.flatten_parameters()  # Else cuDNN copies the weights in every call.
    inputs = [tensor.to(_DEVICE, copy=True) for tensor in reference.inputs]
    if reference.recipe.channels_last:
        return module.to(memory_format=torch.channels_last), [*map(_to_fp16, inputs)], reference
    return module, [x.half() if x.is_floating_point() else x for x in inputs], reference


@cache
def _load_libraries() -> None:
    """cuDNN and cuBLAS take seconds to load, for which a process need not hold the device."""
    if _HAS_CUDA:
        x = torch.ones(1, 8, 8, 8, dtype=torch.float16, device=_DEVICE)
        nn.functional.conv2d(x @ x, x)


def _to_fp16(tensor: Tensor) -> Tensor:
    """Images take the layout that cuDNN is quickest on; tokens stay as they are."""
    if tensor.dim() == 4:
        return tensor.to(torch.float16, memory_format=torch.channels_last)
    return tensor.half() if tensor.is_floating_point() else tensor


def _compile(function: Callable[..., Tensor], worker: Worker) -> Callable[..., Tensor]:
    """With Inductor and frozen weights. Its first run tunes kernels, so it waits for the device."""
    import torch._inductor.config

    torch._inductor.config.freezing = True

    def inductor(graph: torch.fx.GraphModule, examples: list[Tensor]) -> Callable[..., object]:
        compiled = torch._inductor.compile(graph, examples)
        worker.take_device()
        return compiled

    return torch.compile(function, backend=inductor, dynamic=False)


def _capture(call: Callable[[], Tensor], inputs: Sequence[Tensor]) -> Callable[[], Tensor]:
    """One CUDA graph. Unlike mode="reduce-overhead", a replay checks no guards and copies nothing.

    It is captured with other inputs, so a right output shows that a replay does all the work.
    """
    originals = [tensor.clone() for tensor in inputs]
    for tensor in inputs:
        tensor.copy_(tensor.flip(-1))
    # Libraries set a stream up on its first use, which a capture must not include.
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    try:
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            call()
            call()
        torch.cuda.synchronize()
        with torch.cuda.graph(graph, stream=stream):
            output = call()
    finally:
        for tensor, original in zip(inputs, originals, strict=True):
            tensor.copy_(original)

    def replay() -> Tensor:
        graph.replay()
        return output

    replay.keeps = call  # The graph has the addresses of the weights and the inputs.
    return replay


def _device_ms(call: Callable[[], object]) -> float:
    times = []

    def sample() -> None:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(_HEAD_START_CYCLES)
        start.record()
        call()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))

    median_ms(sample)
    return statistics.median(times)
