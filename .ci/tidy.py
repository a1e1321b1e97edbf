"""Runs clang-tidy on every source file of a finished build, and remembers which ones passed.

A verdict is keyed by the tool, its settings, the compile command, and the contents of the file and
of all that it includes. The checkout's path is left out, so checkouts share verdicts.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OWN_HEADERS = f"^{re.escape(str(ROOT))}/(include|lib|python|runtime|test|tools)/"

# clang-tidy is newer than the compiler, and needs precompiled headers of its own version.
PRECOMPILED_HEADER = re.compile(r'-Xclang -include(?:-pch)? -Xclang ("[^"]*"|\S+)')

# An entry of compile_commands.json.
Unit = dict[str, str]


class Linter:
    def __init__(self, program: Path, build: Path, verdicts: Path) -> None:
        self.program = program
        self.verdicts = verdicts
        self.scratch = build / "tidy"
        self.scratch.mkdir(exist_ok=True)
        verdicts.mkdir(parents=True, exist_ok=True)
        self.inputs: dict[str, list[Path]] = {}

    def select_unchecked(self, units: list[Unit]) -> list[Unit]:
        database = self.write_database([with_header(unit, None) for unit in units])
        self.inputs = scan_inputs(self.program.with_name("clang-scan-deps"), database)
        return [unit for unit in units if not (self.verdicts / self.key(unit)).exists()]

    def write_database(self, units: list[Unit]) -> Path:
        database = self.scratch / "compile_commands.json"
        database.write_text(json.dumps(units))
        return database

    def precompile(self, unit: Unit) -> Path:
        """Builds one of CMake's precompiled headers again, as clang-tidy would have parsed it."""
        original = Path(unit["file"]).with_suffix("")
        header = self.scratch / f"{original.parent.name}.h"
        # With this line, clang-tidy would pass over the project's own headers too.
        header.write_text(original.read_text().replace("#pragma clang system_header", ""))
        output = header.with_suffix(".pch")
        clang = self.program.with_name(self.program.resolve().name.replace("-tidy", "++"))
        resources = subprocess.check_output([clang, "-print-resource-dir"], text=True).strip()
        command = shlex.split(with_header(unit, None)["command"])
        # Under the compiler's name, it finds the compiler's settings and C++ library.
        options = ["-no-canonical-prefixes", f"-resource-dir={resources}", "-D__clang_analyzer__"]
        command[command.index("-o") :] = [*options, "-o", str(output), "-c", str(header)]
        subprocess.run(command, executable=clang, cwd=unit["directory"], check=True)
        return output

    def check(self, unit: Unit) -> bool:
        options = ["--quiet", f"-p={self.scratch}", f"--header-filter={OWN_HEADERS}"]
        run = subprocess.run([self.program, *options, unit["file"]], capture_output=True, text=True)
        if run.returncode != 0:
            print(run.stdout + run.stderr, flush=True)
            return False
        (self.verdicts / self.key(unit)).touch()
        return True

    def key(self, unit: Unit) -> str:
        files = [self.program, Path(__file__), ROOT / ".clang-tidy", *self.inputs[unit["file"]]]
        parts = [unit["command"].replace(str(ROOT), ""), *sorted(map(digest, files))]
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def find_header(unit: Unit) -> str | None:
    """The text of the precompiled header that a unit builds or uses."""
    names = PRECOMPILED_HEADER.findall(unit["command"])
    return names[-1] if names else None


def with_header(unit: Unit, precompiled: Path | None) -> Unit:
    """The unit with another precompiled header, or with none."""
    options = shlex.join(["-include-pch", str(precompiled)]) if precompiled else ""
    return unit | {"command": f"{PRECOMPILED_HEADER.sub('', unit['command'])} {options}"}


def scan_inputs(scanner: Path, database: Path) -> dict[str, list[Path]]:
    """The files that each source includes.

    Ninja's own record will not do: a precompiled header that ccache took from another checkout
    puts that checkout's paths in it.
    """
    options = ["--format=experimental-full", "--resource-dir-recipe=invoke-compiler"]
    report = json.loads(
        subprocess.check_output([scanner, f"--compilation-database={database}", *options])
    )
    return {
        command["input-file"]: [Path(name) for name in command["file-deps"]]
        for unit in report["translation-units"]
        for command in unit["commands"]
    }


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clang_tidy", type=Path)
    parser.add_argument("build", type=Path)
    parser.add_argument("verdicts", type=Path, help="the folder that remembers passes")
    parser.add_argument("sources", type=Path, nargs="*", help="check only these")
    arguments = parser.parse_args()

    build = arguments.build.resolve()
    only = [source.resolve() for source in arguments.sources]
    database: list[Unit] = json.loads((build / "compile_commands.json").read_bytes())
    recipes = {find_header(unit): unit for unit in database if "-emit-pch" in unit["command"]}
    units = [
        unit
        for unit in database
        if (file := Path(unit["file"])).is_relative_to(ROOT) and not file.is_relative_to(build)
        if not only or file in only
    ]

    linter = Linter(arguments.clang_tidy, build, arguments.verdicts)
    unchecked = linter.select_unchecked(units)
    headers = [header for header in recipes if header in map(find_header, unchecked)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outputs = pool.map(linter.precompile, [recipes[header] for header in headers])
        built = dict(zip(headers, outputs, strict=True))
        linter.write_database([with_header(u, built.get(find_header(u))) for u in unchecked])
        failures = list(pool.map(linter.check, unchecked)).count(False)
    print(f"{len(units) - failures} of {len(units)} files pass")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
