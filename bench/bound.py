"""Times bound and ordinary runs of MobileNetV2 from Python, beside the host time of `benchmark`.

The weights are random, so nothing is downloaded.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
import torchvision

import pumice


def time_calls(call: Callable[[], object], seconds: float = 0.2) -> float:
    """The median, in microseconds."""
    times, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="vulkan", help="one that `pumice devices` lists")
    device = pumice.device(parser.parse_args().device)
    image = torch.randn(1, 3, 224, 224)
    network = torchvision.models.mobilenet_v2().eval()
    module = pumice.compile(network, device.target, example_inputs=(image,), precision="fp16")
    model, feeds = device.load(module), {"x": image.numpy()}
    [(name, port)] = module.outputs.items()
    binding = model.bind(
        {"x": device.tensor(feeds["x"])}, {name: device.empty(port.shape, port.dtype)}
    )
    np.testing.assert_array_equal(binding.run()[name].numpy(), model.run(feeds)[name])

    cases = {
        "benchmark's host time": lambda: 1e3 * model.benchmark(duration_s=0.2).host_ms,
        "Binding.run": lambda: time_calls(binding.run),
        "Binding.submit and wait": lambda: time_calls(lambda: binding.submit().wait()),
        "Model.run on arrays": lambda: time_calls(lambda: model.run(feeds)),
    }
    rounds = [[measure() for measure in cases.values()] for _ in range(3)]
    print(device.name)
    for label, times in zip(cases, zip(*rounds, strict=True), strict=True):
        print(f"{label:24} {statistics.median(times):8.1f} us")


if __name__ == "__main__":
    main()
