"""Shows whether a change of the compiler changed any kernel, packed weight or plan.

    python bench/fingerprint.py record before.json
    ... change and build the compiler ...
    python bench/fingerprint.py compare before.json

Identical kernels in an identical plan have identical speed, so a change that passes needs no
timing. `compare` compiles whatever the file has, lists each difference, and fails if there is one.
Nothing runs, so no GPU is needed.
"""

import argparse
import hashlib
import json
import re
import struct
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pumice
from fingerprint_cases import SUITES, TARGETS, all_cases, resolve_target

# For each plan a list of dispatches, and the checksum of the weights.
Fingerprint = dict[str, Any]

# Where a module file's preamble has the checksum of the packed weights.
_WEIGHT_CHECKSUM = 32


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def describe_dispatches(plan: pumice._native.Plan) -> list[dict[str, Any]]:
    kernels, tensors = plan.kernels, plan.tensors
    code = [digest(kernel.spirv) for kernel in kernels]
    return [
        {
            "kernel": kernels[dispatch.kernel].name,
            "schedule": kernels[dispatch.kernel].schedule,
            "code": code[dispatch.kernel],
            "grid": dispatch.groups,
            "bindings": [
                f"{number}:{tensors[number].scope}:{tensors[number].dtype}:{tensors[number].size}"
                for number in dispatch.tensors
            ],
        }
        for dispatch in plan.dispatches
    ]


def fingerprint(module: pumice.Module) -> Fingerprint:
    with tempfile.TemporaryDirectory() as folder:
        module.save(path := Path(folder, "module.pumice"))
        with path.open("rb") as file:
            [weights] = struct.unpack_from("<Q", file.read(_WEIGHT_CHECKSUM + 8), _WEIGHT_CHECKSUM)
    return {"weights": weights, "plans": [describe_dispatches(p) for p in module._handle.plans]}


def take(job: tuple[str, list[str]]) -> dict[str, Fingerprint]:
    case, targets = job
    with tempfile.TemporaryDirectory() as folder:
        model, options = all_cases()[case](Path(folder))
        return {
            target: fingerprint(pumice.compile(model, resolve_target(target), **options))
            for target in targets
        }


def take_all(jobs: dict[str, list[str]], workers: int | None) -> dict[str, dict[str, Fingerprint]]:
    with ProcessPoolExecutor(workers) as pool:
        return dict(zip(jobs, pool.map(take, jobs.items()), strict=True))


def differences(old: Fingerprint, new: Fingerprint) -> list[str]:
    found = ["the packed weights"] * (old["weights"] != new["weights"])
    counts = [[len(plan) for plan in each["plans"]] for each in (old, new)]
    if counts[0] != counts[1]:
        return [*found, f"the dispatches of each plan, {counts[0]} before and {counts[1]} now"]
    for before, after in zip(old["plans"], new["plans"], strict=True):
        for was, now in zip(before, after, strict=True):
            if changed := [part for part in was if was[part] != now[part]]:
                kind = re.sub(r"<.*", "", now["schedule"]) or "no schedule"
                found.append(f"{now['kernel']} ({kind}): {', '.join(changed)}")
    return list(dict.fromkeys(found))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--cases", default="", help="only those that this expression matches")
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    parser.add_argument("--jobs", type=int, help="processes; by default, one for each core")
    arguments = parser.parse_args()

    cases = [c for s in arguments.suites for c in SUITES[s]() if re.search(arguments.cases, c)]
    if arguments.action == "record":
        taken = take_all(dict.fromkeys(cases, arguments.targets), arguments.jobs)
        arguments.file.write_text(json.dumps(taken))
        return

    old = json.loads(arguments.file.read_text())
    jobs = {c: [t for t in arguments.targets if t in old[c]] for c in cases if c in old}
    modules = changed = 0
    for case, prints in take_all(jobs, arguments.jobs).items():
        for target, new in prints.items():
            found = differences(old[case][target], new)
            modules, changed = modules + 1, changed + bool(found)
            if found:
                print(f"{case} for {target}:", *found, sep="\n  ")
    print(f"{changed} of {modules} modules changed")
    sys.exit(changed > 0 or modules == 0)


if __name__ == "__main__":
    main()
