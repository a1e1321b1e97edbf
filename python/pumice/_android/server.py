"""Puts pumice-server on a device, and starts it for one connection."""

import hashlib
import os
import queue
import re
import secrets
import shlex
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .._errors import DeviceLostError, Error, UnsupportedError, file_errors, quoted
from .adb import TIMEOUT_SECONDS, Phone
from .build import ABIS, API_LEVEL, build

_FOLDER = "/data/local/tmp/pumice"
_SERVER = f"{_FOLDER}/pumice-server"

# Forwards a port for as long as the server runs. It is a process of its own, so it cleans up even
# after a client that was killed. SIGTERM to its group ends only `adb shell`, and so the server.
# The arguments are the socket, the server's command, and adb's.
_KEEPER = """
socket=$1 server=$2
shift 2
trap '' PIPE TERM
port=$("$@" forward tcp:0 "$socket" </dev/null) || exit
echo "port $port"
trap : TERM
"$@" shell -T "$server"
trap '' TERM
"$@" forward --remove "tcp:$port" >/dev/null 2>&1
"""


def install_server(phone: Phone) -> None:
    """Pushes the server, unless the device has the same one."""
    server = Path(os.environ.get("PUMICE_SERVER") or build(_choose_abi(phone)) / "pumice-server")
    with file_errors("read", server):
        digest = hashlib.sha256(server.read_bytes()).hexdigest()
    if digest in phone.shell("sh", "-c", 'test ! -f "$0" || sha256sum "$0"', _SERVER):
        return
    # Another client may be starting the old one.
    draft = f"{_SERVER}.{secrets.token_hex(4)}"
    phone.push(server, draft)
    phone.shell("sh", "-c", 'chmod 700 "$0" && mv -f "$0" "$1"', draft, _SERVER)


@contextmanager
def start_server(phone: Phone) -> Iterator[str]:
    """Gives an address, to connect to within the block.

    The server ends with that connection, with this process, or if the block fails.
    """
    socket = f"localabstract:pumice-{secrets.token_hex(8)}"
    options = ["--listen", socket, "--cache", f"{_FOLDER}/cache", "--once", "--exit-with-stdin"]
    command = shlex.join(["exec", _SERVER, *options])
    keeper = subprocess.Popen(
        ["/bin/sh", "-c", _KEEPER, "pumice-adb", socket, command, *phone.adb],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,  # Ctrl-C must not cut its clean-up short.
    )
    greeting: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_follow, args=(keeper, greeting), daemon=True).start()
    try:
        yield _await_address(phone, greeting)
    except BaseException:
        assert keeper.stdin
        keeper.stdin.close()
        if keeper.poll() is None:  # A server that hangs in the driver may not look at its input.
            with suppress(ProcessLookupError):
                os.killpg(keeper.pid, signal.SIGTERM)
        raise


def _choose_abi(phone: Phone) -> str:
    offered = phone.shell("getprop", "ro.product.cpu.abilist").strip().split(",")
    usable = [abi for abi in offered if abi in ABIS]
    if not usable:
        raise UnsupportedError(
            f"the Android device '{phone.serial}' runs only the ABIs {quoted(offered)}\n"
            f"  use a 64-bit device: Pumice builds for {quoted(ABIS)}"
        )
    level = phone.shell("getprop", "ro.build.version.sdk").strip()
    if level.isdecimal() and int(level) < API_LEVEL:
        raise UnsupportedError(
            f"the Android device '{phone.serial}' has API level {level}\n"
            f"  use one with Android 9 (level {API_LEVEL}) or later"
        )
    return usable[0]


def _follow(keeper: subprocess.Popen[str], greeting: queue.SimpleQueue[str]) -> None:
    """Passes on the output up to the server's address, drops the rest, and reaps the process."""
    with keeper:
        assert keeper.stdout
        lines = []
        for line in keeper.stdout:
            lines.append(line)
            if line.startswith("rpc://"):
                break
        greeting.put("".join(lines))
        for _ in keeper.stdout:
            pass


def _await_address(phone: Phone, greeting: queue.SimpleQueue[str]) -> str:
    try:
        output = greeting.get(timeout=TIMEOUT_SECONDS)
    except queue.Empty:
        raise DeviceLostError(
            f"pumice-server did not start on '{phone.serial}' in {TIMEOUT_SECONDS} s\n"
            "  `adb logcat` may say why; else restart the device"
        ) from None
    if found := re.search(r"^port (\d+)$.*^rpc://([^@]+)@", output, re.MULTILINE | re.DOTALL):
        return f"rpc://{found[2]}@127.0.0.1:{found[1]}"

    # The indented lines are advice for a desktop.
    lines = [line for line in output.splitlines() if not re.match(r"port \d+$|\s", line)]
    reason = "; ".join(line.removeprefix("error: ") for line in lines) or "it gave no reason"
    if "Vulkan" in reason:
        raise UnsupportedError(
            f"the Android device '{phone.serial}' has no usable Vulkan: {reason}\n"
            "  use a device whose GPU driver offers Vulkan 1.1"
        )
    raise Error(
        f"pumice-server did not start on '{phone.serial}': {reason}\n"
        "  if PUMICE_SERVER is set, it must be this version's server, built for that device"
    )
