"""bench/soak.py: nothing grows, and it would tell if something did."""

import mmap
import os
import re
import sys
import threading
from contextlib import ExitStack

import pytest

import soak
from programs import ROOT, output_of, run_python


@pytest.fixture(autouse=True)
def without_validation(monkeypatch: pytest.MonkeyPatch) -> None:
    """The layer's own records would be counted too."""
    monkeypatch.delenv("PUMICE_VALIDATE", raising=False)


@pytest.mark.parametrize(
    ("runs", "loads", "openings"),
    [(1200, 12, 2), pytest.param(100_000, 1000, 100, marks=pytest.mark.full)],
)
def test_all_counts_are_flat(runs: int, loads: int, openings: int) -> None:
    counts = [f"--runs={runs}", f"--loads={loads}", f"--openings={openings}"]
    printed = output_of(sys.executable, ROOT / "bench/soak.py", *counts)
    assert f"{runs:,} local runs" in printed
    assert f"{loads:,} remote loads" in printed


def test_models_that_are_kept_fail_it_on_both_sides() -> None:
    result = run_python(f"""
        import sys
        sys.path.append({str(ROOT / "bench")!r})
        import pumice, soak

        kept, clone = [], pumice.Model.clone
        pumice.Model.clone = lambda model: kept.append(clone(model)) or kept[-1]
        sys.argv[1:] = ["--runs=0", "--loads=20", "--openings=0"]
        soak.main()
    """)
    assert (result.returncode, result.stderr) == (1, "Not every count is flat.\n")
    sections = {text.split("\n")[0]: text for text in result.stdout.split("\n\n")}
    assert re.search("client +heap bytes.*GROWS", sections["20 local loads"])
    assert re.search("device +allocated bytes.*GROWS", sections["20 remote loads"])
    assert re.search("server +resident bytes.*GROWS", sections["20 remote loads"])


def leak_thread(kept: ExitStack) -> None:
    timer = threading.Timer(3600, print)
    timer.start()
    kept.callback(timer.cancel)


LEAKS = {
    "descriptors": lambda kept: kept.callback(os.close, os.dup(0)),
    "mappings": lambda kept: kept.enter_context(mmap.mmap(-1, 1)),
    "threads": leak_thread,
}


@pytest.mark.parametrize("name", LEAKS)
def test_one_leaked_handle_is_seen(name: str, capsys: pytest.CaptureFixture[str]) -> None:
    def count() -> dict[str, soak.Counts]:
        return {"client": soak.count_client()}

    with ExitStack() as kept:
        assert not soak.is_flat("leaks", lambda number: LEAKS[name](kept), 1, count)
    assert re.search(f"{name}.*GROWS", capsys.readouterr().out)
