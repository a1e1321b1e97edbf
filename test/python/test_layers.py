"""Dependencies follow the data: a file includes only its own layer, and those before it."""

import posixpath
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# A layer is lib/NAME, include/pumice/NAME and include/pumice/NAME.h. The importer comes after the
# dialects whose ops it builds.
COMPILER = [
    "Support",
    "Target",
    "Options",
    "Graph",
    "SortScan",
    "State",
    "Import",
    "Kernel",
    "Schedule",
    "Codegen",
    "Tuning",
    "SPIRV",
    "CPU",
    "Compiler",
    "Driver",
]

# The folders of runtime/, with the others that each may use. Back ends enter themselves in core.
RUNTIME = {
    "schema": [],
    "core": ["schema"],
    "vulkan": ["schema", "core"],
    "rpc": ["schema", "core"],
    "c": ["schema", "core"],
    "cli": ["schema", "core"],
}

# All that the compiler shares with the runtime, besides schema/.
SHARED = ["core/Error.h", "core/File.h", "core/module/Module.h", "core/Scope.h", "core/Support.h"]

# The device "llvm" is a back end of the runtime. It lives beside the JIT whose code it runs.
HOST_DEVICE = "lib/CPU/HostDevice.cpp"

INCLUDE = re.compile(r'^\s*#?\s*include\s+["<](.+?)[">]', re.MULTILINE)


def layer_of(path: str) -> str:
    return re.sub(r"^(lib|include/pumice|pumice)/(\w+).*", r"\2", path)


def runtime_may_include(source: str, header: str) -> bool:
    own, folder = source.split("/")[1], header.split("/")[0]
    if folder in RUNTIME:
        return folder == own or folder in RUNTIME[own]
    return folder not in ("..", "pumice", "mlir", "llvm")


def compiler_may_include(source: str, header: str) -> bool:
    folder = header.split("/")[0]
    if folder in RUNTIME:
        return folder == "schema" or header in SHARED or (source, folder) == (HOST_DEVICE, "core")
    if folder == "pumice":
        return COMPILER.index(layer_of(header)) <= COMPILER.index(layer_of(source))
    # A header in lib/ is private to its layer.
    beside = posixpath.normpath(posixpath.join(posixpath.dirname(source), header))
    return folder != ".." or layer_of(beside) == layer_of(source)


def may_include(source: str, header: str) -> bool:
    rule = runtime_may_include if source.startswith("runtime/") else compiler_may_include
    return rule(source, header)


def test_no_file_includes_a_later_layer():
    includes = [
        (path.relative_to(ROOT).as_posix(), header)
        for folder in ("include", "lib", "runtime")
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in (".h", ".cpp", ".td")
        for header in INCLUDE.findall(path.read_text())
    ]
    assert ("lib/Driver/Pipeline.cpp", "pumice/Graph/Passes.h") in includes
    assert [each for each in includes if not may_include(*each)] == []


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("lib/Graph/Fusion/Fuse.cpp", "pumice/Schedule/Schedule.h"),
        ("include/pumice/Graph/Placement/Placement.h", "pumice/Compiler.h"),
        ("lib/Driver/Compiler.cpp", "../Codegen/Parts/Evaluator.h"),
        ("lib/Driver/Plan.cpp", "core/api/Device.h"),
        ("lib/CPU/HostDevice.cpp", "vulkan/device/Adapter.h"),
        ("runtime/core/api/Device.cpp", "vulkan/Backend.h"),
        ("runtime/rpc/server/Server.cpp", "vulkan/Backend.h"),
        ("runtime/core/module/Module.cpp", "llvm/ADT/ArrayRef.h"),
    ],
)
def test_the_rules_refuse(source, header):
    assert not may_include(source, header)
