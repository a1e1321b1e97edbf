"""Builds the runtime for Android, from the sources that the package carries."""

import hashlib
import os
import shutil
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from .. import _native
from .._errors import BadInputError, Error, file_errors, quoted
from .._places import cache_folder
from .sdk import Ndk, find_build_tool, find_ndk

ABIS = ("arm64-v8a", "x86_64")
# The preset `android` builds for this level, which is Android 9.
API_LEVEL = 28

SOURCES = Path(__file__).with_name("runtime.zip")
# An activated conda environment sets these for the host's compiler.
_HOST_SETTINGS = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_PREFIX_PATH")


def build(abi: str) -> Path:
    """Builds pumice-server and libpumice.so unless they are cached, and returns their folder."""
    if abi not in ABIS:
        raise BadInputError(f"Pumice does not build for the ABI '{abi}'\n  choose {quoted(ABIS)}")
    ndk = find_ndk()
    with file_errors("read", SOURCES):
        key = hashlib.sha256(SOURCES.read_bytes() + repr(ndk).encode()).hexdigest()[:16]
    result = cache_folder() / "android" / f"{abi}-{key}"
    if not result.is_dir():
        with file_errors("write", result):
            result.parent.mkdir(parents=True, exist_ok=True)
            _build_into(result, abi, ndk)
    return result


def _build_into(result: Path, abi: str, ndk: Ndk) -> None:
    cmake, ninja = find_build_tool("cmake"), find_build_tool("ninja")
    print(f"Building for {abi} with the NDK in {ndk.folder}. This is done once.", file=sys.stderr)

    with TemporaryDirectory(dir=result.parent) as scratch, zipfile.ZipFile(SOURCES) as sources:
        sources.extractall(scratch)
        settings = [f"-DANDROID_ABI={abi}", f"-DCMAKE_MAKE_PROGRAM={ninja}"]
        # The archive has flatc's output and the dependencies' headers, so `true` replaces flatc.
        settings += ["-DFLATC=true", f"-DCMAKE_PREFIX_PATH={scratch}"]
        for step in (
            ["--preset=android", *settings],
            ["--build", "build-android", "--target", "pumice-server", "pumice"],
            ["--install", "build-android", "--component", "android", "--strip", "--prefix", "out"],
        ):
            run_step([cmake, *step], scratch, ndk, result.with_suffix(".log"))
        try:
            Path(scratch, "out").rename(result)
        except OSError:
            if not result.is_dir():  # If it is, another process finished the same build first.
                raise


def run_step(command: list[str], folder: str, ndk: Ndk, log: Path) -> None:
    environment = {name: value for name, value in os.environ.items() if name not in _HOST_SETTINGS}
    environment["ANDROID_NDK_HOME"] = str(ndk.folder)
    step = subprocess.run(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if step.returncode != 0:
        log.write_bytes(step.stdout)
        ending = "\n".join(step.stdout.decode(errors="replace").splitlines()[-20:])
        raise Error(
            f"the build for Android failed:\n{textwrap.indent(ending, '    ')}\n"
            f"  its whole output is in '{log}'"
        )


def copy_results(built: Path, folder: Path) -> list[Path]:
    """Copies the built files into `folder`, replacing each old file atomically."""
    copies = {folder / file.name: file for file in sorted(built.iterdir())}
    with file_errors("write", folder):
        folder.mkdir(parents=True, exist_ok=True)
        for copy, file in copies.items():
            _native.write_file(copy, file.read_bytes())
            shutil.copymode(file, copy)
    return list(copies)
