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
    def __init__(self, program: Path, build: Path, verdicts: Path) -> None:
        self.program = program
        self.verdicts = verdicts
        self.units = read_units(build)
        self.inputs = read_inputs(build)
        self.database = build / "tidy"
        self.database.mkdir(exist_ok=True)
        (self.database / "compile_commands.json").write_text(json.dumps(self.units))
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
        inputs = self.inputs[Path(unit["directory"], unit["output"])]
        files = [self.program, Path(__file__), ROOT / ".clang-tidy", *inputs]
        parts = [unit["command"].replace(str(ROOT), ""), *sorted(map(digest, files))]
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def read_units(build: Path) -> list[Unit]:
    """How to compile each of the project's own sources without a precompiled header."""
    return [
        unit | {"command": PRECOMPILED_HEADER.sub("", unit["command"])}
        for unit in json.loads((build / "compile_commands.json").read_bytes())
        if Path(unit["file"]).is_relative_to(ROOT) and not Path(unit["file"]).is_relative_to(build)
    ]


def read_inputs(build: Path) -> dict[Path, list[Path]]:
    """The files that each object was compiled from, as Ninja recorded them."""
    inputs = {}
    log = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    for record in filter(None, log.split("\n\n")):
        heading, *names = record.splitlines()
        output = build / heading.partition(": #deps")[0]
        inputs[output] = [build / name.strip() for name in names if "cmake_pch" not in name]
    return inputs


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clang_tidy", type=Path)
    parser.add_argument("build", type=Path)
    parser.add_argument("verdicts", type=Path, help="the folder that remembers passes")
    arguments = parser.parse_args()

    linter = Linter(arguments.clang_tidy, arguments.build.resolve(), arguments.verdicts)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(linter.check, linter.units))
    print(f"{sum(passed)} of {len(passed)} files pass")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
