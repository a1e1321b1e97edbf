"""What decode.py's model costs for an Adreno 750: memory to compile and to load, and spills.

It needs no phone. Mesa's driver compiles the kernels and sizes the memory, and executes nothing.
The exit status tells whether every figure is within its limit.
"""

import json
import resource
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pumice
import random_llama
from mesa_server import serve_on_mesa
from pumice._statistics import take_statistics
from random_llama import LLAMA_1B, Sizes

GPU = "adreno-750"
MB = 1e6


def compile_to_file(source: Path, sizes: Sizes) -> int:
    """The process's peak of resident bytes, which counts the mapped weights."""
    random_llama.compile(source, sizes, GPU).save(source.with_suffix(".pumice"))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def measure(sizes: Sizes, folder: Path) -> dict[str, tuple[float, float]]:
    """Each figure, and its limit."""
    source = folder / "decoder.onnx"
    random_llama.write(source, sizes, logits=False)
    packed = source.with_suffix(".data").stat().st_size
    with ProcessPoolExecutor(1) as pool:
        peak = pool.submit(compile_to_file, source, sizes).result()

    module = pumice.load(source.with_suffix(".pumice"))
    (plan,) = module._handle.plans
    binding = json.loads(plan.needs.to_json())["limits"]["storage_buffer_bytes"]
    with serve_on_mesa(GPU, shutil.which("pumice-server"), folder / "cache") as device:
        spills = sum(kernel.summary["Spills"] for kernel in take_statistics(module, device))
        model = device.load(module)
        used, arena = device._open.allocated_bytes, model._handle.memory.arena
    cache = len(sizes.caches) * sizes.kv_heads * sizes.context * sizes.head * 2
    parts = {"Packed weights": packed, "cache": cache, "arena": arena}
    print(*(f"{name} {size / MB:.1f} MB" for name, size in parts.items()), sep=", ")
    return {
        "Peak while compiling, MB": (peak / MB, (2 * (packed + source.stat().st_size) + 1e9) / MB),
        "Largest binding, MiB": (binding / 2**20, 128),
        f"Spills in {len(module.kernels)} kernels": (spills, 0),
        "Device memory, MB": (used / MB, 1.15 * sum(parts.values()) / MB),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        figures = measure(LLAMA_1B, Path(folder))
    for name, (figure, limit) in figures.items():
        print(f"{name:28}{figure:8.1f}  of {limit:6.1f}  {'ok' if figure <= limit else 'FAILED'}")
    sys.exit(any(figure > limit for figure, limit in figures.values()))


if __name__ == "__main__":
    main()
