"""Runs a command where adb and adbd can reach nothing, and nothing can reach them.

adbd is a root shell that listens on every interface and on vsock. So the command gets a network of
its own, a seccomp filter against vsock, which no namespace holds, and a private home. All of its
processes end with it.
"""

import errno
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

BWRAP = Path(os.environ["PUMICE_DEBIAN"], "adb/usr/bin/bwrap")
ADB_SETTINGS = {"ADB_MDNS": "0", "ADB_USB": "0", "ADB_EMU": "0"}
REFUSAL = errno.EACCES


def assemble_filter() -> bytes:
    """Classic BPF that refuses socket(AF_VSOCK), and every call by another ABI's numbers."""
    load, if_equal, if_at_least, give = 0x20, 0x15, 0x35, 0x06
    number, architecture, first_argument = 0, 4, 16
    x86_64, x32_numbers, socket_call = 0xC000003E, 0x40000000, 41
    allow, refuse = 0x7FFF0000, 0x00050000 | REFUSAL
    # The operation, how many to skip if it is true, how many if it is false, and the operand.
    program = [
        (load, 0, 0, architecture),
        (if_equal, 0, 5, x86_64),
        (load, 0, 0, number),
        (if_at_least, 3, 0, x32_numbers),
        (if_equal, 0, 3, socket_call),
        (load, 0, 0, first_argument),
        (if_equal, 0, 1, socket.AF_VSOCK),
        (give, 0, 0, refuse),
        (give, 0, 0, allow),
    ]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


def is_confined() -> bool:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        return False
    if not ADB_SETTINGS.items() <= os.environ.items():
        return False
    try:
        socket.socket(socket.AF_VSOCK).close()
    except OSError as error:
        return error.errno == REFUSAL
    return False


def main() -> None:
    # adbd ends a command with this signal. Under nohup, they would all inherit that it is ignored.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    # Some of these could name an adb server outside, and all would change what the tests see.
    outside = ("ADB", "ANDROID_", "PUMICE_SERVER", "XDG_CACHE_HOME")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(outside)}
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile(buffering=0) as rules:
        rules.write(assemble_filter())
        rules.seek(0)
        environment |= ADB_SETTINGS | {"HOME": home, "TMPDIR": home}
        environment["ADB"] = str(Path(__file__).resolve().parent / "bin/adb")
        walls = ["--unshare-net", "--unshare-pid", "--die-with-parent"]
        walls += ["--seccomp", str(rules.fileno()), "--dev-bind", "/", "/", "--proc", "/proc"]
        command = [BWRAP, *walls, *sys.argv[1:]]
        sys.exit(subprocess.call(command, env=environment, pass_fds=[rules.fileno()]))


if __name__ == "__main__":
    main()
