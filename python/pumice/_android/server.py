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

# A supervisor script, which forwards a port, runs the server, and then removes the forwarding. It
# is a separate process, so it cleans up even if the client is killed. It survives a SIGTERM to its
# process group, which ends only `adb shell`, and with it the server. Its arguments are the socket's
# name, the server's command line, and the adb command.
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
    # Replace the binary atomically, because another client may be starting the old one.
    draft = f"{_SERVER}.{secrets.token_hex(4)}"
    phone.push(server, draft)
    phone.shell("sh", "-c", 'chmod 700 "$0" && mv -f "$0" "$1"', draft, _SERVER)


@contextmanager
def start_server(phone: Phone) -> Iterator[str]:
    """Starts the server and yields its address. The caller must connect within the block.

    The server exits when that connection closes, when this process ends, or if the block raises.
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
        if keeper.poll() is None:  # A server that hangs in the driver ignores the end of stdin.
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
    """Queues the output up to the server's address, discards the rest, and reaps the process."""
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

    # Drop the indented lines: they are the server's advice, which is meant for a desktop.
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
