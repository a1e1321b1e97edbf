"""The device specs "adb" and "adb:SERIAL"."""

import re

from .. import _native
from .._errors import Error
from .adb import choose_phone
from .server import install_server, start_server

# The options, such as ?timeout=600, are those of an rpc:// address.
_SPEC = re.compile(r"adb(?::(?P<serial>.+?))?(?P<options>\?(?:\w+=|transient\b).*)?", re.DOTALL)


def is_adb(spec: str) -> bool:
    return isinstance(spec, str) and _SPEC.fullmatch(spec) is not None


def is_attached(spec: str) -> bool:
    """Whether the spec picks one device that adb can use. Nothing is pushed or started."""
    try:
        choose_phone(_split(spec)[0])
    except Error:
        return False
    return True


def connect(spec: str, low_priority: bool = False) -> tuple[_native.Device, str, str]:
    """Opens the device. Also returns its spec "adb:SERIAL", without and with the options."""
    serial, options = _split(spec)
    phone = choose_phone(serial)
    install_server(phone)
    chosen = f"adb:{phone.serial}"
    with start_server(phone) as address:
        return _native.open_device(address + options, low_priority), chosen, chosen + options


def _split(spec: str) -> tuple[str, str]:
    parts = _SPEC.fullmatch(spec)
    assert parts
    return parts["serial"] or "", parts["options"] or ""
