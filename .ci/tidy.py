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
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OWN_HEADERS = f"^{re.escape(str(ROOT))}/(include|lib|python|runtime|test|tools)/"

# clang-tidy is newer than the compiler, and cannot read its precompiled headers.
PRECOMPILED_HEADER = re.compile(r'-Xclang -include(-pch)? -Xclang ("[^"]*"|\S+)')

# An entry of compile_commands.json.
Unit = dict[str, str]


class Linter:
    def __init__(self, program: Path, build: Path, verdicts: Path, only: list[Path]) -> None:
        self.program = program
        self.verdicts = verdicts
        self.units = [unit for unit in read_units(build) if not only or Path(unit["file"]) in only]
        self.database = build / "tidy"
        self.database.mkdir(exist_ok=True)
        commands = self.database / "compile_commands.json"
        commands.write_text(json.dumps(self.units))
        self.inputs = scan_inputs(program.with_name("clang-scan-deps"), commands)
        verdicts.mkdir(parents=True, exist_ok=True)

    def check(self, unit: Unit) -> bool:
        verdict = self.verdicts / self.key(unit)
        if verdict.exists():
            return True
        options = ["--quiet", f"-p={self.database}", f"--header-filter={OWN_HEADERS}"]
        run = subprocess.run([self.program, *options, unit["file"]], capture_output=True, text=True)
        if run.returncode != 0:
            print(run.stdout + run.stderr, flush=True)
            return False
        verdict.touch()
        return True

    def key(self, unit: Unit) -> str:
        files = [self.program, Path(__file__), ROOT / ".clang-tidy", *self.inputs[unit["file"]]]
        parts = [unit["command"].replace(str(ROOT), ""), *sorted(map(digest, files))]
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def read_units(build: Path) -> list[Unit]:
    """How to compile each of the project's own sources without a precompiled header."""
    return [
        unit | {"command": PRECOMPILED_HEADER.sub("", unit["command"])}
        for unit in json.loads((build / "compile_commands.json").read_bytes())
        if Path(unit["file"]).is_relative_to(ROOT) and not Path(unit["file"]).is_relative_to(build)
    ]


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

    only = [source.resolve() for source in arguments.sources]
    linter = Linter(arguments.clang_tidy, arguments.build.resolve(), arguments.verdicts, only)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(linter.check, linter.units))
    print(f"{sum(passed)} of {len(passed)} files pass")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
