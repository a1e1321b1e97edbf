"""Finds the Android SDK's tools in the usual places."""

import os
import re
import shutil
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from .._errors import BadInputError, UnsupportedError

# The first long-term release whose libc++ has all of C++20 that the runtime uses.
_OLDEST_NDK = 27


@dataclass(frozen=True, order=True)
class Ndk:
    version: tuple[int, ...]
    folder: Path


def find_adb() -> str:
    if named := os.environ.get("ADB"):
        if program := shutil.which(named):
            return program
        raise UnsupportedError(
            f"ADB is set to '{named}', which is not a program\n  correct it, or unset it"
        )
    if program := _which("adb", [sdk / "platform-tools" for sdk in _sdks()]):
        return program
    raise UnsupportedError(
        "adb was not found on the PATH or in the Android SDK\n"
        "  install the SDK's platform tools (adb on Debian and Ubuntu), or name it in ADB"
    )


def find_build_tool(name: str) -> str:
    """Finds cmake or ninja. The SDK's CMake package has both."""
    packaged = [folder for sdk in _sdks() for folder in sdk.glob("cmake/*/bin")]
    packaged.sort(key=lambda folder: _numbers(folder.parent.name), reverse=True)
    if program := _which(name, [Path(sysconfig.get_path("scripts")), *packaged]):
        return program
    raise UnsupportedError(
        f"{name} was not found on the PATH or in the Android SDK\n"
        "  install it with: pip install cmake ninja"
    )


def find_javac() -> str:
    homes = [home / "bin" for home in _named_by("JAVA_HOME")]
    if program := shutil.which(
        "javac", path=os.pathsep.join([*map(str, homes), *os.get_exec_path()])
    ):
        return program
    raise UnsupportedError(
        "javac was not found in JAVA_HOME or on the PATH\n"
        "  name a JDK 11 or later in JAVA_HOME, such as the folder jbr of Android Studio"
    )


def find_ndk() -> Ndk:
    """Returns the NDK that an environment variable names, or else the newest installed one."""
    named = _named_by("ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "ANDROID_NDK")
    usual = [Path("/opt/android-ndk"), *(each for sdk in _sdks() for each in sdk.glob("ndk/*"))]
    ndk = max(filter(None, map(_read_ndk, named[:1] or usual)), default=None)
    if not ndk and named:
        raise BadInputError(
            f"'{named[0]}' is not an Android NDK\n"
            "  name the folder that holds source.properties and build/cmake"
        )
    advice = (
        f"  install NDK r{_OLDEST_NDK} or later with Android Studio's SDK Manager, "
        "or name its folder in ANDROID_NDK_HOME"
    )
    if not ndk:
        raise UnsupportedError(f"no Android NDK was found, to build the runtime with\n{advice}")
    if ndk.version[0] < _OLDEST_NDK:
        raise UnsupportedError(f"the NDK in '{ndk.folder}' is too old: r{ndk.version[0]}\n{advice}")
    return ndk


def _read_ndk(folder: Path) -> Ndk | None:
    properties = folder / "source.properties"
    if not (properties.is_file() and (folder / "build/cmake/android.toolchain.cmake").is_file()):
        return None
    revision = re.search(r"^Pkg\.Revision *= *(\d.*)", properties.read_text(errors="replace"), re.M)
    return Ndk(_numbers(revision[1]), folder.resolve()) if revision else None


def _sdks() -> list[Path]:
    usual = [Path.home() / "Android/Sdk", Path("/usr/lib/android-sdk"), Path("/opt/android-sdk")]
    return _named_by("ANDROID_HOME", "ANDROID_SDK_ROOT") or usual


def _named_by(*variables: str) -> list[Path]:
    return [Path(value) for value in map(os.environ.get, variables) if value]


def _which(name: str, after_path: list[Path]) -> str | None:
    return shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *map(str, after_path)]))


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))
