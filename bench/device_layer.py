"""Checks every copy on a device bit for bit, then measures its timer, load time and memory."""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import networks
import pumice

SCOPES = ["global", "global.texture", "global.texture-nhwc", "global.texture-weight"]
TYPES = ["float16", "float32", "int8", "uint8", "int16", "uint16", "int32", "uint32"]
# The second is larger than a staging buffer in the 32-bit types.
SHAPES = [(3, 5, 7, 9, 4), (263, 3, 23, 31, 4)]
MIN_TIMED_SECONDS = 0.02
REPEATS = 5


def check_copies(device: pumice.Device) -> bool:
    random = np.random.default_rng(0)
    verdicts = {}
    for shape, dtype, scope in itertools.product(SHAPES, TYPES, SCOPES):
        bits = random.bytes(int(np.prod(shape)) * np.dtype(dtype).itemsize)
        source = device.tensor(np.frombuffer(bits, dtype).reshape(shape), scope)
        name = f"{dtype}{list(shape)} through {scope}"
        verdicts[name] = source.numpy().tobytes() == bits
        for other in SCOPES:
            verdicts[f"{name} and {other}"] = source.to(other).numpy().tobytes() == bits
    for name in (name for name, is_exact in verdicts.items() if not is_exact):
        print(f"WRONG: {name}")
    print(f"copies: {sum(verdicts.values())} of {len(verdicts)} round trips are exact")
    return all(verdicts.values())


def measure_timer(device: pumice.Device, model: pumice.Model, feeds: dict[str, np.ndarray]) -> None:
    model.run(feeds)
    readings = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        with device.timer() as timer:
            while time.perf_counter() - start < MIN_TIMED_SECONDS:
                model.run(feeds)
        readings.append((timer.elapsed_us / 1e3, (time.perf_counter() - start) * 1e3))
    timed, host = max(readings, key=lambda pair: abs(pair[0] / pair[1] - 1))
    print(
        f"timer: {timed:.3f} ms on the {timer.clock}'s clock, {host:.3f} ms on the host's,"
        f" {timed / host - 1:+.2%} (worst of {REPEATS})"
    )


def measure_load(device: pumice.Device, path: Path) -> None:
    """No other model of this module may be alive, or its pipelines would be shared."""
    times = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        model = device.load(pumice.load(path))
        times.append((time.perf_counter() - start) * 1e3)
        del model
    print(f"load: {times[0]:.1f} ms at first, {statistics.median(times[1:]):.1f} ms warm (median)")


def measure_memory(device: pumice.Device, module: pumice.Module) -> None:
    sizes, models = [device._open.allocated_bytes], []
    for make in (lambda: device.load(module), lambda: models[0].clone()):
        models.append(make())
        sizes.append(device._open.allocated_bytes)
    arena, live = models[0]._handle.memory.arena, models[0]._handle.memory.live
    print(f"arena: {arena / 1e6:.2f} MB, {arena / live:.3f} times the peak of live tensors")
    print("memory: the model takes {:.2f} MB, and a clone {:.2f} MB".format(*np.diff(sizes) / 1e6))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--network", default="resnet50", choices=networks.RANDOM)
    parser.add_argument("--onnx", type=Path, help="a model of fixed shapes, instead of a network")
    parser.add_argument("--precision", default="fp16", choices=["fp16", "fp32"])
    arguments = parser.parse_args()

    device = pumice.device(arguments.device)
    print(device.name)
    are_exact = check_copies(device)

    network = networks.RANDOM[arguments.network]
    path, shapes = (
        (arguments.onnx, None) if arguments.onnx else (network.onnx_file(), network.shapes)
    )
    module = pumice.compile(path, device.target, precision=arguments.precision, shapes=shapes)
    with tempfile.TemporaryDirectory() as folder:
        module.save(Path(folder, "model.pumice"))
        measure_load(device, Path(folder, "model.pumice"))
    measure_memory(device, module)
    feeds = {name: np.ones(port.shape, port.dtype) for name, port in module.inputs.items()}
    measure_timer(device, device.load(module), feeds)
    sys.exit(not are_exact)


if __name__ == "__main__":
    main()
