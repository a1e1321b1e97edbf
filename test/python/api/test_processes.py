"""Forks, Ctrl-C and exits, each in a Python of its own."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import pumice
from graphs import parse
from programs import ROOT
from servers import Server

# The model counts to n, on the device that the first argument names.
START = """
import os, signal, sys, threading, time
import numpy as np
import pumice

module = pumice.load(sys.argv[2])
device = pumice.device(sys.argv[1])
model = device.load(module)

def count(n, model=model):
    return model.run({"n": np.array(n), "x": np.zeros(1, np.float32)})["y"][0]

assert count(3) == 3
"""

COUNTER = parse("""
    main(int64 n, float[1] x) => (float[1] y) {
      y = Loop(n, "", x) <body = turn(int64 i, bool go, float[1] a) => (bool on, float[1] b) {
        on = Identity(go)
        one = Constant<value=float {1}>()
        b = Add(a, one)
      }>
    }""")


@pytest.fixture(scope="module")
def counter(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("processes") / "counter.pumice"
    pumice.compile(COUNTER).save(path)
    return path


def check_program(source: str, counter: Path, spec: str = "vulkan") -> None:
    """It must end well and in silence. The time limit only turns a hang into a failure."""
    program = START + textwrap.dedent(source)
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program, spec, counter]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("place", ["local", "remote"])
def test_a_forked_child_gets_an_error_and_exits(counter: Path, server: Server, place: str) -> None:
    source = """
        busy = pumice.device(sys.argv[1]).load(module)
        threading.Thread(target=count, args=(2**30, busy), daemon=True).start()
        tensor = device.tensor(np.ones(4, np.float32))
        time.sleep(0.2)
        if not (child := os.fork()):
            signal.alarm(60)
            uses = [lambda: count(1), lambda: count(1, busy), tensor.numpy, model.clone]
            for use in [*uses, lambda: device.load(module), device.timer().__enter__]:
                try:
                    use()
                    sys.exit("no error")
                except pumice.UnsupportedError as error:
                    assert "forked" in str(error) and "spawn" in str(error), error
            if sys.argv[1] != "vulkan":
                assert count(4, pumice.device(sys.argv[1]).load(module)) == 4
            sys.exit(7)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        assert count(5) == 5 and tensor.numpy().sum() == 4
    """
    check_program(source, counter, "vulkan" if place == "local" else server.address)


def test_ctrl_c_ends_a_long_loop(counter: Path) -> None:
    source = """
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        for call in (lambda: count(2**30), lambda: model.benchmark(
            {"n": np.array(1), "x": np.zeros(1, np.float32)}, warm_up_s=3600
        )):
            try:
                threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
                call()
                sys.exit("the call returned")
            except KeyboardInterrupt:
                assert count(5) == 5
    """
    check_program(source, counter)


@pytest.mark.parametrize(
    "work",
    [
        "count(1)",
        "count(2**30)",
        "pumice.device().load(module).submit({'n': np.array(1), 'x': np.zeros(1, np.float32)})",
        "pumice.compile(blend)",
    ],
)
def test_exit_is_clean_while_a_daemon_thread_works(counter: Path, work: str) -> None:
    source = f"""
        blend = {str(ROOT / "examples/blend.mlir")!r}
        started = threading.Event()
        def serve():
            started.set()
            while True:
                {work}
        threading.Thread(target=serve, daemon=True).start()
        started.wait()
        time.sleep(0.3)
    """
    check_program(source, counter)
