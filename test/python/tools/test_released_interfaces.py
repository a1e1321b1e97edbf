"""The C interface, the programs' flags and the schemas still hold all that was released.

Nothing in test/released is ever edited. A release that adds to an interface gets its own folder.
"""

import json
import re
import tomllib
from pathlib import Path

import pytest

from programs import ROOT, output_of

RELEASES = sorted(ROOT.glob("test/released/*/"))
HEADER = ROOT / "runtime/c/pumice.h"
SCHEMAS = sorted(ROOT.glob("runtime/**/*.fbs"))

# The flags that the next release adds.
NEW_FLAGS = {"pumice-run": {"--entry VALUE", "--seed VALUE"}, "pumice-server": set()}

# For each name, the parts that it consists of, in order.
Declarations = dict[str, list]

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def edit(source: Path, folder: Path, old: str, new: str) -> Path:
    assert old in source.read_text()
    (folder / source.name).write_text(source.read_text().replace(old, new, 1))
    return folder / source.name


def read_header(header: Path) -> Declarations:
    """As the compiler sees it: the functions' types, the enums' values and the structs' fields."""

    def describe(node: dict) -> list:
        own = [node["kind"], node.get("name"), node.get("type", {}).get("qualType")]
        inner = [each for each in node.get("inner", []) if each["kind"] != "FullComment"]
        return [*own, node.get("value"), *map(describe, inner)]

    tree = output_of(
        "clang", "-xc", "-std=c99", "-fsyntax-only", "-Xclang", "-ast-dump=json", header
    )
    declarations: Declarations = {}
    for node in json.loads(tree)["inner"]:
        if not node.get("name", "").lower().startswith("pumice"):
            continue
        parts = declarations.setdefault(node["name"], [])
        if node["kind"] in ("FunctionDecl", "TypedefDecl"):
            parts.insert(0, node["type"]["qualType"])
        else:
            members = (each for each in node.get("inner", []) if each["kind"] != "FullComment")
            parts += [describe(each) for each in members if each["kind"] != "VisibilityAttr"]
    return declarations


def find_breaks_in_header(header: Path, released: Path) -> list[str]:
    """Only enums and options may grow: the caller allocates the other structs, some in arrays."""
    present = read_header(header)
    breaks = []
    for name, parts in read_header(released).items():
        may_grow = parts[0].startswith("enum ") or name.endswith("Options")
        if present.get(name, [])[: len(parts) if may_grow else None] != parts:
            breaks.append(name)
    return breaks


@each_release
def test_the_header_keeps_every_signature_value_and_layout(release: Path) -> None:
    assert find_breaks_in_header(HEADER, release / "pumice.h") == []


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        ("uint64_t offset", "uint32_t offset", ["pumiceModuleOpenRange"]),
        ("pumiceTimerStop", "pumiceTimerEnd", ["pumiceTimerStop"]),
        ("  PumiceInt64,", "  PumiceInt4, PumiceInt64,", ["PumiceElement"]),
        ("  PumiceOk,", "  PumiceOk = 1,", ["PumiceStatus"]),
        ("} PumiceInput;", "int more; } PumiceInput;", ["PumiceInput"]),
        ("  size_t size;", "  uint32_t size;", ["PumiceDeviceOptions"]),
        ("} PumiceElement;", "PumiceInt4 } PumiceElement;", []),
        ("} PumiceDeviceOptions;", "size_t more; } PumiceDeviceOptions;", []),
    ],
)
def test_a_break_of_the_header_is_found(
    tmp_path: Path, old: str, new: str, breaks: list[str]
) -> None:
    released = RELEASES[0] / "pumice.h"
    assert find_breaks_in_header(edit(released, tmp_path, old, new), released) == breaks


def test_the_library_exports_exactly_the_headers_functions() -> None:
    library = ROOT / "build/runtime/c/libpumice.so"
    symbols = output_of("llvm-nm", "--dynamic", "--defined-only", "-j", library).split()
    assert set(symbols) == {name for name in read_header(HEADER) if name.startswith("pumice")}


def read_flags(program: str) -> set[str]:
    """From lines of its help, such as `-d,  --device SPEC [vulkan]  The device to lend`."""
    pattern = r"^ +(?:(-\w), +)?(--[\w-]+)( [A-Z]+\b)?"
    return {
        f"{short} {long}{' VALUE' if value else ''}".strip()
        for short, long, value in re.findall(pattern, output_of(program, "--help"), re.MULTILINE)
    }


@pytest.mark.parametrize("program", ["pumice-run", "pumice-server"])
def test_a_program_has_the_released_flags_and_only_the_listed_new_ones(program: str) -> None:
    lists = [tomllib.loads((release / "flags.toml").read_text()) for release in RELEASES]
    released = {flag for each in lists for flag in each[program]}
    assert read_flags(program) == released | NEW_FLAGS[program]


def read_schema(schema: Path) -> Declarations:
    """The members of each table, enum and union, with their types, defaults and attributes."""
    # A family's vendors are no part of the format.
    text = " ".join(re.sub(r"//.*|\(vendors: .*?\)", "", schema.read_text()).split())
    return {
        head: [member.strip() for member in re.split("[;,]", body) if member.strip()]
        for head, body in re.findall(r"((?:table|struct|enum|union) [^{]+) {([^}]*)}", text)
    }


def find_breaks_in_schema(schema: Path, released: Path) -> list[str]:
    """`flatc --conform` would allow a new name, a dropped last value and a new required field."""
    present = read_schema(schema)
    # A declaration may move to a schema that this one includes.
    for name in re.findall(r'include "(.+)";', schema.read_text()):
        if (included := schema.with_name(name)).exists():
            present |= read_schema(included)
    breaks = []
    for head, members in read_schema(released).items():
        kept, added = present.get(head, [])[: len(members)], present.get(head, [])[len(members) :]
        if head not in present or kept != members or any("required" in each for each in added):
            breaks.append(head)
    return breaks


@each_release
@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda path: path.name)
def test_a_schema_is_only_appended_to(release: Path, schema: Path) -> None:
    assert find_breaks_in_schema(schema, release / schema.name) == []


@pytest.mark.parametrize(
    ("file", "old", "new", "breaks"),
    [
        ("Module.fbs", "width: uint;", "depth: uint; width: uint;", ["table Tensor"]),
        ("Module.fbs", "bytes: ulong;", "bytes: uint;", ["table Tensor"]),
        ("Module.fbs", "groups: uint = null;", "groups: uint = 1;", ["table Dispatch"]),
        ("Module.fbs", "Branch, Loop }", "Loop, Branch }", ["union Action"]),
        ("Target.fbs", "compute_units:", "cores:", ["table Target"]),
        ("Target.fbs", ", BF16 }", " }", ["enum DataType : ubyte"]),
        ("Target.fbs", "Family : ubyte", "Family : ushort", ["enum Family : ubyte"]),
        ("Wire.fbs", "Open {}", "Open { name: string (required); }", ["table Open"]),
        ("Wire.fbs", "Open {}", "Open { name: string; }", []),
        ("Target.fbs", ", BF16 }", ", BF16, I4 }", []),
    ],
)
def test_a_break_of_a_schema_is_found(
    tmp_path: Path, file: str, old: str, new: str, breaks: list[str]
) -> None:
    released = RELEASES[0] / file
    assert find_breaks_in_schema(edit(released, tmp_path, old, new), released) == breaks
