"""Devices for the real adb to talk to: Debian's adbd, in a file system with a /data of its own."""

import itertools
import os
import socket
import struct
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from confine import BWRAP, is_confined
from programs import output_of, run

# The network is the tests' own, so every port is free.
_ports = itertools.count(6000)


def adb(*arguments: str) -> str:
    return output_of(os.environ["ADB"], *arguments)


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def forwards() -> list[str]:
    return adb("forward", "--list").strip().splitlines()


def processes(word: str) -> list[int]:
    """Those with that word on their command line. Only the tests' own can be seen."""
    pids = [int(folder.name) for folder in Path("/proc").glob("[0-9]*")]
    return [pid for pid in pids if word in command_line(pid)]


def command_line(pid: int) -> str:
    try:
        return Path(f"/proc/{pid}/cmdline").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


@dataclass
class Phone:
    serial: str
    data: Path
    adbd: subprocess.Popen[bytes]

    @property
    def server(self) -> Path:
        return self.data / "local/tmp/pumice/pumice-server"

    def set_property(self, name: str, value: str) -> None:
        (self.data / "properties" / name).write_text(f"{value}\n")

    def switch_off(self) -> None:
        self.adbd.kill()
        self.adbd.wait()


@contextmanager
def attach(data: Path, **environment: str) -> Iterator[Phone]:
    assert is_confined()
    (data / "local/tmp").mkdir(parents=True)
    (data / "properties").mkdir()
    port = next(_ports)
    root = BWRAP.parents[2]
    libraries = root / "usr/lib/x86_64-linux-gnu"

    walls = ["--unshare-pid", "--die-with-parent", "--proc", "/proc", "--dev", "/dev"]
    for folder in Path("/").iterdir():
        if folder.is_dir() and folder.name not in ("data", "dev", "proc"):
            walls += ["--ro-bind", folder, folder]
    walls += ["--bind", data, "/data"]
    # With LD_LIBRARY_PATH, the programs that adbd starts would get its libraries too.
    path = f"{libraries}/android:{libraries}:{root}/lib/x86_64-linux-gnu"
    program = ["/lib64/ld-linux-x86-64.so.2", "--library-path", path, root / "usr/sbin/adbd"]
    environment |= {"ADBD_PORT": str(port), "PATH": f"{Path(__file__).parent}/bin:/usr/bin:/bin"}
    environment["XDG_RUNTIME_DIR"] = "/data"  # Lavapipe needs a folder that it can write.

    with (data / "adbd.log").open("w") as log:
        adbd = subprocess.Popen([BWRAP, *walls, *program], env=os.environ | environment, stderr=log)
    phone = Phone(f"127.0.0.1:{port}", data, adbd)
    try:
        wait_until(lambda: adb("connect", phone.serial).startswith("connected"))
        yield phone
    finally:
        run(os.environ["ADB"], "disconnect", phone.serial)
        phone.switch_off()


@contextmanager
def attach_locked() -> Iterator[str]:
    """A device whose owner never allows debugging. Debian's adbd does not ask, so this is none."""
    with socket.create_server(("127.0.0.1", next(_ports))) as listener:
        serial = f"127.0.0.1:{listener.getsockname()[1]}"
        device = threading.Thread(target=_refuse_keys, args=(listener,), daemon=True)
        device.start()
        try:
            adb("connect", serial)
            yield serial
        finally:
            adb("disconnect", serial)
            device.join()


def _refuse_keys(listener: socket.socket) -> None:
    header = struct.Struct("<6I")
    auth, challenge, public_key = int.from_bytes(b"AUTH", "little"), 1, 3
    with listener.accept()[0] as connection, connection.makefile("rb") as stream:
        while message := stream.read(header.size):
            command, kind, _, length, _, _ = header.unpack(message)
            stream.read(length)
            if (command, kind) != (auth, public_key):
                reply = header.pack(auth, challenge, 0, 20, 0, auth ^ 0xFFFFFFFF)
                connection.sendall(reply + bytes(20))
