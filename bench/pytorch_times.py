"""PyTorch's times for the same networks: fp16, batch norm folded, inputs already on the device."""

import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse

import architectures
from networks import Network

# As in Model.benchmark.
WARM_UP_SECONDS = 0.1
SAMPLING_SECONDS = 0.5
MIN_SAMPLES = 5


def describe() -> str:
    hardware = torch.cuda.get_device_name() if torch.cuda.is_available() else "the CPU"
    return f"PyTorch {torch.__version__} on {hardware}"


@torch.no_grad()
def measure(network: Network) -> dict[str, float]:
    """Median host milliseconds, by way of running."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    module = architectures.build(network.name)
    if any(isinstance(layer, nn.BatchNorm2d) for layer in module.modules()):
        module = fuse(module)
    module = module.to(device, torch.float16, memory_format=torch.channels_last)
    inputs = [_to_fp16(torch.from_numpy(array).to(device)) for array in network.feeds().values()]

    if device == "cpu":
        return {"CPU eager": _median_ms(lambda: module(*inputs), wait=lambda: None)}

    torch.backends.cudnn.benchmark = True
    eager = _median_ms(lambda: module(*inputs), torch.cuda.synchronize)
    graph = _capture(lambda: module(*inputs))
    return {"CUDA eager": eager, "CUDA graph": _median_ms(graph.replay, torch.cuda.synchronize)}


def _to_fp16(tensor: Tensor) -> Tensor:
    """Images take the layout that cuDNN is quickest on; tokens stay as they are."""
    if not tensor.is_floating_point():
        return tensor
    return tensor.to(torch.float16, memory_format=torch.channels_last)


def _capture(call: Callable[[], object]) -> torch.cuda.CUDAGraph:
    # Libraries set a stream up on its first use, which a capture must not include.
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        call()
    return graph


def _median_ms(call: Callable[[], object], wait: Callable[[], None]) -> float:
    def sample(seconds: float, at_least: int) -> list[float]:
        times: list[float] = []
        while len(times) < at_least or sum(times) < seconds:
            start = time.perf_counter()
            call()
            wait()
            times.append(time.perf_counter() - start)
        return times

    sample(WARM_UP_SECONDS, at_least=2)
    return 1000 * statistics.median(sample(SAMPLING_SECONDS, MIN_SAMPLES))
