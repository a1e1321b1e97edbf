"""Runs the operator tests and random graphs on this machine's GPU, with the installed package.

A driver can crash or hang, so each batch of tests has a process of its own. The test that was
running is then reported, and the rest of its batch goes on in a new process. The exit status is 0
only if every test ran and passed.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OPERATORS = [
    "test/python/operators",
    "test/python/graph/test_driver_faults.py",
    "test/python/graph/test_fused_attention.py",
    "test/python/schedules/test_direct_matrices.py",
]
RANDOM_GRAPH = "test/python/graph/test_random_graphs.py::test_matches"
# The first kind runs on the CPU. The others need the validation layer, and Mesa's Adreno compiler.
SELECTION = "not llvm and not test_no_access_is_out_of_bounds and not keeps_six_waves"
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
# The batches keep all cores busy, and other plugins would only slow down each one's start.
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
# A process takes about a second to start, which is little beside this many tests.
BATCH_SIZE = 100


@dataclass
class Batch:
    kind: str
    tests: list[str]
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Outcome:
    test: str
    verdict: str
    details: str = ""


def split(items):
    return [items[start : start + BATCH_SIZE] for start in range(0, len(items), BATCH_SIZE)]


def operator_batches(paths: list[str], full: bool) -> list[Batch]:
    """A batch has tests of one file, so that its process collects no others."""
    command = [*PYTEST, "--collect-only", "-k", SELECTION, *["--full"] * full, *paths]
    listing = subprocess.run(
        command, cwd=ROOT, env=os.environ | ENVIRONMENT, capture_output=True, text=True
    )
    if listing.returncode != 0:
        sys.exit(f"cannot list the tests:\n{listing.stdout}{listing.stderr}")
    tests = itertools.takewhile(bool, listing.stdout.splitlines())
    files = itertools.groupby(tests, key=lambda test: test.partition("::")[0])
    return [Batch("operator tests", part) for _, file in files for part in split(list(file))]


def graph_batches(seeds: range) -> list[Batch]:
    return [
        Batch(
            "random graphs",
            [f"{RANDOM_GRAPH}[{seed}]" for seed in part],
            {"PUMICE_FIRST_SEED": str(part[0]), "PUMICE_RANDOM_GRAPHS": str(len(part))},
        )
        for part in split(seeds)
    ]


def run_process(tests: list[str], environment: dict[str, str], seconds: float) -> list[Outcome]:
    """The outcomes of the tests that ended, and of the one that ended the process."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "outcomes")
        log.touch()
        # With an empty cache the driver compiles every kernel, and yours does not fill up.
        private = {"PUMICE_OUTCOMES": str(log), "XDG_CACHE_HOME": folder}
        paths = [*filter(None, [os.environ.get("PYTHONPATH")]), str(Path(__file__).parent)]
        private["PYTHONPATH"] = os.pathsep.join(paths)
        try:
            process = subprocess.run(
                [*PYTEST, "--full", "-p", "outcomes", "--tb=short", *tests],
                cwd=ROOT,
                env=os.environ | ENVIRONMENT | environment | private,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            process = None
        outcomes = [Outcome(**json.loads(line)) for line in log.read_text().split("\n")[:-1]]

    ended = {outcome.test for outcome in outcomes}
    rest = [test for test in tests if test not in ended]
    if process is None:
        return outcomes + [Outcome(test, "cut off") for test in rest[:1]]
    # The status is 1 if a test has failed.
    if rest or process.returncode not in (0, 1):
        output = "\n".join(process.stdout.decode(errors="replace").splitlines()[:20])
        culprit = rest[0] if rest else f"the exit after {tests[-1]}"
        outcomes.append(Outcome(culprit, "crashed", f"status {process.returncode}\n{output}"))
    return outcomes


def run_batch(batch: Batch, deadline: float) -> Iterator[Outcome]:
    tests = batch.tests
    while tests and (seconds := deadline - time.monotonic()) > 0:
        outcomes = run_process(tests, batch.environment, seconds)
        yield from outcomes
        ended = {outcome.test for outcome in outcomes}
        tests = [test for test in tests if test not in ended]
    yield from (Outcome(test, "not run") for test in tests)


def run_batches(batches: list[Batch], jobs: int, seconds: float) -> bool:
    """Prints each failure as it comes, and then a summary. Returns whether all tests passed."""
    start = time.monotonic()

    def count(batch: Batch) -> Counter[str]:
        verdicts = Counter()
        for outcome in run_batch(batch, start + seconds):
            verdicts[outcome.verdict] += 1
            if outcome.verdict not in ("passed", "not run"):
                print(f"{outcome.verdict.upper()} {outcome.test}\n{outcome.details}", flush=True)
        return verdicts

    totals = {batch.kind: Counter() for batch in batches}
    with ThreadPoolExecutor(jobs) as pool:
        for batch, verdicts in zip(batches, pool.map(count, batches), strict=True):
            totals[batch.kind] += verdicts
    for kind, verdicts in totals.items():
        print(f"{kind}: " + ", ".join(f"{n:,} {verdict}" for verdict, n in verdicts.most_common()))
    print(f"{time.monotonic() - start:.0f} s with {jobs} processes at a time")
    return all(set(verdicts) == {"passed"} for verdicts in totals.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--graphs", type=int, default=1000, help="how many random graphs (default: %(default)s)")
    add("--first-seed", type=int, default=0, help="the first graph's seed (default: %(default)s)")
    add("--tests", nargs="*", default=OPERATORS, help="other test files to run, or none")
    add("--full", action="store_true", help="run each operator test in every variant")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="default: all cores")
    add("--time-limit", type=float, default=3600, help="in seconds (default: %(default)s)")
    options = parser.parse_args()

    import pumice

    with pumice.device("vulkan") as device:
        print(f"Testing {Path(pumice.__file__).parent} on {device.name}", flush=True)
    batches = operator_batches(options.tests, options.full) if options.tests else []
    batches += graph_batches(range(options.first_seed, options.first_seed + options.graphs))
    sys.exit(not run_batches(batches, options.jobs, options.time_limit))


if __name__ == "__main__":
    main()
