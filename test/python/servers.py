"""A real `pumice-server`, and the means to watch and to disturb its connections."""

import contextlib
import os
import select
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

import pumice

# The time-out of every wait, in seconds. It is far longer than any should take.
PATIENCE = 30


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def find_parent(process: int | str) -> int | None:
    """Returns the parent's id, or None if the process has ended."""
    try:
        state, parent = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return None
    return None if state == "Z" else int(parent)


class Server:
    """Runs until the end of a `with` block, with a cache of its own."""

    def __init__(self, *options: str, **environment: str) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self.cache = Path(self._folder.name, "cache")
        self.log = Path(self._folder.name, "log")
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                ["pumice-server", "--exit-with-stdin", "--cache", self.cache, *options],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | environment,
                text=True,
            )
        self.address = self.process.stdout.readline().strip()
        assert self.address, self.log.read_text()
        self.token, _, self.place = self.address.removeprefix("rpc://").rpartition("@")

    def open(self, options: str = "") -> pumice.Device:
        return pumice.device(self.address + options)

    def connect(self) -> socket.socket:
        host, port = self.place.split(":")
        return socket.create_connection((host, int(port)), PATIENCE)

    def list_children(self) -> set[int]:
        """Returns the ids of the processes that serve its connections."""
        everyone = (path.name for path in Path("/proc").glob("[0-9]*"))
        return {int(name) for name in everyone if find_parent(name) == self.process.pid}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.communicate(timeout=PATIENCE)
        self._folder.cleanup()


class Relay:
    """A TCP proxy between one client and a server, for injecting network faults."""

    def __init__(self, server: Server) -> None:
        self.sent = 0
        self.received = 0
        self.round_trips = 0
        # Gets the number of bytes that the client has sent. Returning True cuts the connection.
        self.on_send: Callable[[int], bool | None] = lambda sent: False
        self._server = server
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        self._listener.settimeout(PATIENCE)
        self.address = f"rpc://{server.token}@127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._relay, daemon=True).start()

    def _relay(self) -> None:
        with (
            self._listener,
            self._listener.accept()[0] as client,
            self._server.connect() as server,
            contextlib.suppress(ConnectionError),
        ):
            last = server
            while True:
                source = select.select([client, server], [], [])[0][0]
                data = source.recv(1 << 16)
                if source is client:
                    self.sent += len(data)
                    self.round_trips += last is server
                else:
                    self.received += len(data)
                if not data or (source is client and self.on_send(self.sent)):
                    return
                (server if source is client else client).sendall(data)
                last = source
