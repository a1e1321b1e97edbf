"""A remote device that stands in for a phone."""

import contextlib
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import pumice
from pumice import _mesa


@contextlib.contextmanager
def serve_on_mesa(
    gpu: str, program: str | Path, cache: Path, emulator: Sequence[Path] = ()
) -> Iterator[pumice.Device]:
    """A server on one of Mesa's drivers. It compiles, and runs nothing."""
    loader, environment = _mesa.under_shim(gpu)
    command = [*emulator, *loader, program, "--exit-with-stdin", "--cache", cache]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen(command, env=environment, text=True, **pipes) as server,
        pumice.device(server.stdout.readline().strip()) as device,
    ):
        yield device
