"""Modules that no compiler writes, made by editing their files. Each is saved at `path`."""

import struct
from collections.abc import Callable
from pathlib import Path

import xxhash

import pumice
from adreno_model.plan import Plan

# Where the preamble has the header's size and checksum, and where the header starts.
_SIZE, _CHECKSUM, _HEADER = 12, 24, 40


def replace_in_kernel(module: pumice.Module, old: bytes, new: bytes, path: Path) -> pumice.Module:
    """Replaces bytes in the one kernel that has them."""
    [spirv] = [kernel.spirv for kernel in module.kernels if old in kernel.spirv]
    module.save(path)
    return _reload(bytearray(path.read_bytes().replace(spirv, spirv.replace(old, new))), path)


def rewrite_kernels(
    module: pumice.Module, rewrite: Callable[[tuple[int, ...]], list[int]], path: Path
) -> pumice.Module:
    """Replaces the words of each kernel's SPIR-V. The new ones go to the end of the header."""
    module.save(path)
    file, plan = path.read_bytes(), Plan(path)
    header = bytearray(plan.header + bytes(-len(plan.header) % 4))
    for kernel, table in zip(plan.kernels, plan.table.tables(4), strict=True):
        words = rewrite(kernel.spirv)
        struct.pack_into("<I", header, table.find(1), len(header) - table.find(1))
        header += struct.pack(f"<I{len(words)}I", len(words), *words)
    # The weights start at a multiple of 256.
    header += bytes(-(len(header) - len(plan.header)) % 256)
    rewritten = bytearray(file[:_HEADER] + header + file[_HEADER + len(plan.header) :])
    struct.pack_into("<I", rewritten, _SIZE, len(header))
    return _reload(rewritten, path)


def without_first_plan(module: pumice.Module, path: Path) -> pumice.Module:
    """Removes the first plan, which forces lavapipe to load the desktop plan."""
    module.save(path)
    file = bytearray(path.read_bytes())
    header = _find_header(file)

    def follow(place: int) -> int:
        return place + struct.unpack_from("<I", header, place)[0]

    root = follow(0)
    fields = root - struct.unpack_from("<i", header, root)[0]
    plans = follow(root + struct.unpack_from("<H", header, fields + 4)[0])
    struct.pack_into("<II", header, plans, 1, follow(plans + 8) - (plans + 4))
    return _reload(file, path)


def _find_header(file: bytearray) -> memoryview:
    [size] = struct.unpack_from("<I", file, _SIZE)
    return memoryview(file)[_HEADER : _HEADER + size]


def _reload(file: bytearray, path: Path) -> pumice.Module:
    struct.pack_into("<Q", file, _CHECKSUM, xxhash.xxh3_64_intdigest(_find_header(file)))
    path.write_bytes(file)
    return pumice.load(path)
