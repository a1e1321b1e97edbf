"""Has Mesa compile a plan's kernels, and counts what the machine code for an Adreno issues."""

import dataclasses
import hashlib
import json
import re
import shutil
import struct
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import pumice
from pumice import _mesa
from pumice._places import cache_folder
from pumice._statistics import KernelStatistics

from .plan import PREAMBLE, Kernel, Plan
from .trips import FUNCTION_END, LABEL, RETURN, Shader, instructions

# Such as: (sy)(rpt1)mad.f32 r5.z, r14.x, (r)r16.y, (r)r5.z
_INSTRUCTION = re.compile(r"((?:\(\w+\) ?)*)([a-z][\w.]*)( |$)")
_FETCH, _STORE = re.compile("i?sam|ldib|ldg|ldp"), re.compile("stib|stg|stp")


def compile_kernels(plan: Plan, gpu: str) -> list[KernelStatistics]:
    """Returns each kernel's figures and assembly. They are cached by the hash of its SPIR-V."""
    driver = Path(_mesa.under_shim(gpu)[1]["VK_DRIVER_FILES"]).stat().st_mtime_ns
    folder = cache_folder() / "machine-code" / f"{gpu}-{driver}"
    files = [folder / hashlib.sha256(_to_bytes(each.spirv)).hexdigest() for each in plan.kernels]
    missing = {file: number for number, file in enumerate(files) if not file.exists()}
    if missing:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            module, draft = Path(scratch, "module.pumice"), Path(scratch, "draft")
            known = [each for at, each in enumerate(plan.kernels) if at not in missing.values()]
            _copy_without_code(plan, known, module)
            statistics = _mesa.take_statistics(pumice.load(module), gpu, listings=True)
            for file, number in missing.items():
                each = statistics[number]
                listings = {"Assembly": each.assembly if gpu.startswith("adreno") else ""}
                draft.write_text(json.dumps({"figures": each.figures, "listings": listings}))
                draft.replace(file)
    return [
        KernelStatistics(kernel.name, **json.loads(file.read_text()))
        for kernel, file in zip(plan.kernels, files, strict=True)
    ]


def _to_bytes(words: tuple[int, ...]) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


def _copy_without_code(plan: Plan, kernels: list[Kernel], path: Path) -> None:
    """Copies the module, but has these kernels return at once, so that they compile quickly."""
    import xxhash  # Whoever only reads the cache, or has no Mesa, can do without it.

    header = bytearray(plan.header)
    for kernel in kernels:
        body = next(at for at, op, _ in instructions(kernel.spirv) if op == LABEL) + 2
        struct.pack_into("<I", header, kernel.offset - 4, body + 2)
        ending = 1 << 16 | RETURN, 1 << 16 | FUNCTION_END
        struct.pack_into("<2I", header, kernel.offset + 4 * body, *ending)
    with Path(shutil.copyfile(plan.path, path)).open("r+b") as file:
        *before, _, last = PREAMBLE.unpack(file.read(PREAMBLE.size))
        file.seek(0)
        file.write(PREAMBLE.pack(*before, xxhash.xxh3_64_intdigest(header), last) + header)


@dataclass(frozen=True)
class Issued:
    """Each array has an element for each instruction of a kernel, or for each wave that runs it."""

    slots: NDArray[np.float64]
    fetches: NDArray[np.float64]
    waits: NDArray[np.float64]
    """For a fetch to arrive."""
    stores: NDArray[np.float64]


def read_assembly(assembly: str) -> tuple[Issued, list[range]]:
    """Returns what each instruction issues, and the instructions of each loop, outermost first."""
    lines: list[tuple[int, bool, bool, bool]] = []
    labels: dict[str, int] = {}
    ends: dict[int, int] = {}
    for line in map(str.strip, assembly.splitlines()):
        if re.fullmatch(r"l\d+:", line):
            labels[line[:-1]] = len(lines)
        elif found := _INSTRUCTION.match(line):
            flags, name = found[1], found[2]
            # (rptN) issues an instruction N more times, and (nopN) leaves N slots empty after it.
            slots = 1 + sum(map(int, re.findall(r"\((?:rpt|nop)(\d)\)", flags)))
            lines.append(
                (slots, bool(_FETCH.match(name)), "(sy)" in flags, bool(_STORE.match(name)))
            )
            if (target := re.search(r"#(l\d+)", line)) and target[1] in labels:
                ends[labels[target[1]]] = len(lines)
            if name == "shpe":  # This ends the preamble, which runs once for the whole dispatch.
                lines, ends = [(0, False, False, False)] * len(lines), {}
            if name == "end":  # What follows is padding.
                break
    return Issued(*np.array(lines, float).T), [range(at, ends[at]) for at in sorted(ends)]


def _own_parts(length: int, loops: list[range]) -> list[NDArray[np.intp]]:
    """Returns what lies outside all loops, and then in each loop but in none of its inner ones."""
    owner = np.zeros(length, int)
    for number, loop in enumerate(loops, 1):
        owner[loop.start : loop.stop] = number
    return [np.flatnonzero(owner == number) for number in range(len(loops) + 1)]


def _depths(loops: list[range]) -> list[int]:
    return [sum(loop.start in outer for outer in loops) for loop in loops]


def count_issued(shader: Shader, counts: NDArray[np.float64], assembly: str) -> Issued:
    """Returns what each wave issues, given how often it runs each of the shader's blocks.

    The loops of the machine code are paired with those of the SPIR-V. Where branches skip some of
    a loop's body, the body counts by the share of its SPIR-V that ran.
    """
    lines, machine_loops = read_assembly(assembly)
    loops = shader.loops
    if _depths(loops) != _depths(machine_loops):  # Mesa dissolves a loop that never repeats.
        loops = [loop for loop in loops if counts[loop[-1]].max() > counts[loop.start].max() / 2]
    if _depths(loops) != _depths(machine_loops):  # The whole kernel then counts as one body.
        loops = machine_loops = []
    totals = np.zeros((4, counts.shape[1]))
    parts = _own_parts(len(counts), loops), _own_parts(len(lines.slots), machine_loops)
    for blocks, own in zip(*parts, strict=True):
        sizes = [shader.blocks[at].size + 1e-9 for at in blocks]
        fetches: list[float] = [shader.blocks[at].fetches for at in blocks]
        fetches = fetches if any(fetches) else sizes
        for total, each, weights in zip(
            totals, dataclasses.astuple(lines), (sizes, fetches, fetches, sizes), strict=True
        ):
            total += each[own].sum() * np.average(counts[blocks], axis=0, weights=weights)
    return Issued(*totals)
