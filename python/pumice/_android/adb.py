"""Lists and chooses devices, and runs commands on them, through the adb program."""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .._errors import BadInputError, DeviceLostError, UnsupportedError, quoted
from .sdk import find_adb

TIMEOUT_SECONDS = 60

# A line of `adb devices -l`. A serial may hold spaces, so only the state shows where it ends.
_LISTED = re.compile(
    r"^(?P<serial>\S.*?) +(?P<state>device|offline|unauthorized|authorizing|connecting|detached"
    r"|no permissions|bootloader|recovery|rescue|sideload|host|unknown)"
    r"(?= )(?:.* model:(?P<model>\S+))?.* transport_id:\d+$",
    re.MULTILINE,
)

_ADVICE = {
    "unauthorized": "unlock it, and allow USB debugging from this computer",
    "authorizing": "unlock it, and allow USB debugging from this computer",
    "no permissions": "add a udev rule for it, or join the group plugdev, and plug it in again",
    "offline": "plug it in again, or run `adb reconnect offline`",
}


@dataclass(frozen=True)
class Phone:
    """A device that adb lists, which may also be a tablet, a board or an emulator."""

    serial: str
    state: str
    model: str

    @property
    def is_ready(self) -> bool:
        return self.state == "device"

    @property
    def adb(self) -> list[str]:
        """The adb command line that selects this device."""
        return [find_adb(), "-s", self.serial]

    def shell(self, *words: str) -> str:
        """Runs one command on the device, and quotes each word for its shell."""
        return self._call("shell", shlex.join(words))

    def push(self, source: Path, destination: str) -> None:
        self._call("push", str(source.resolve()), destination)

    def _call(self, *arguments: str) -> str:
        return _run([*self.adb, *arguments], f"`adb {arguments[0]}` on '{self.serial}'")


def list_phones() -> list[Phone]:
    listing = _run([find_adb(), "devices", "-l"], "`adb devices`")
    return [Phone(*line.groups(default="")) for line in _LISTED.finditer(listing)]


def choose_phone(serial: str) -> Phone:
    """Picks the device by `serial`, or else by ANDROID_SERIAL, or else the only attached one."""
    serial = serial or os.environ.get("ANDROID_SERIAL", "")
    attached = list_phones()
    specs = quoted(f"adb:{phone.serial}" for phone in attached)
    matches = [phone for phone in attached if serial in ("", phone.serial)]
    if not attached:
        raise UnsupportedError(
            "no Android device is attached\n"
            "  plug one in, and turn on USB debugging in its developer options"
        )
    if not matches:
        raise UnsupportedError(f"no Android device has the serial '{serial}'\n  choose {specs}")
    if len(matches) > 1:
        raise BadInputError(
            f"several Android devices are attached\n  choose one of {specs}, or set ANDROID_SERIAL"
        )
    (phone,) = matches
    if not phone.is_ready:
        advice = _ADVICE.get(phone.state, "wait until Android is running on it")
        raise UnsupportedError(
            f"adb cannot use the Android device '{phone.serial}': {phone.state}\n  {advice}"
        )
    return phone


def _run(command: list[str], what: str) -> str:
    advice = "check the cable, and that `adb shell` works"
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise DeviceLostError(f"{what} took over {TIMEOUT_SECONDS} s\n  {advice}") from None
    except OSError as error:
        raise UnsupportedError(
            f"cannot run '{command[0]}': {error.strerror}\n  name a working adb in ADB"
        ) from None
    if result.returncode != 0:
        reason = " ".join((result.stderr or result.stdout).split())
        raise DeviceLostError(f"{what} failed: {reason}\n  {advice}")
    return result.stdout
