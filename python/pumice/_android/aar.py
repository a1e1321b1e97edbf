"""Packs the runtime and its Java binding as an Android library."""

import io
import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from .._errors import Error
from .build import API_LEVEL, SOURCES, run_step
from .sdk import find_build_tool, find_javac, find_ndk

_MANIFEST = f"""<?xml version="1.0" encoding="utf-8"?>
<manifest xmlns:android="http://schemas.android.com/apk/res/android" package="org.pumice">
  <uses-sdk android:minSdkVersion="{API_LEVEL}" />
</manifest>
"""


def make_aar(built: Path, abi: str) -> bytes:
    """`built` is the folder that `build` gives for this ABI."""
    with TemporaryDirectory() as scratch, ZipFile(SOURCES) as sources:
        wanted = [
            name for name in sources.namelist() if name.startswith(("runtime/c/", "runtime/jni/"))
        ]
        sources.extractall(scratch, wanted)
        jni = Path(scratch, "runtime/jni")
        files = {
            "AndroidManifest.xml": _MANIFEST.encode(),
            "R.txt": b"",
            "classes.jar": compile_classes(jni / "java"),
            "proguard.txt": (jni / "proguard.txt").read_bytes(),
            f"jni/{abi}/libpumice.so": (built / "libpumice.so").read_bytes(),
            f"jni/{abi}/libpumice_jni.so": _build_library(jni, built, abi),
        }
    return _archive(files | {name: (built / name).read_bytes() for name in ("LICENSE", "NOTICE")})


def compile_classes(sources: Path) -> bytes:
    """Returns a JAR. The classes need none of Android's."""
    with TemporaryDirectory() as scratch:
        files = sorted(sources.rglob("*.java"))
        # Android's tools have long read the class files of Java 11.
        options = ["--release", "11", "-parameters", "-encoding", "UTF-8", "-d", scratch]
        result = subprocess.run([find_javac(), *options, *files], capture_output=True, text=True)
        if result.returncode != 0:
            raise Error(
                f"javac failed: {result.stderr.strip()}\n  name a JDK 11 or later in JAVA_HOME"
            )
        classes = Path(scratch).rglob("*.class")
        return _archive(
            {file.relative_to(scratch).as_posix(): file.read_bytes() for file in classes}
        )


def _build_library(jni: Path, built: Path, abi: str) -> bytes:
    ndk, cmake = find_ndk(), find_build_tool("cmake")
    settings = {
        "CMAKE_TOOLCHAIN_FILE": ndk.folder / "build/cmake/android.toolchain.cmake",
        "CMAKE_MAKE_PROGRAM": find_build_tool("ninja"),
        "CMAKE_BUILD_TYPE": "Release",
        "ANDROID_ABI": abi,
        "ANDROID_PLATFORM": f"android-{API_LEVEL}",
        "ANDROID_STL": "c++_static",
        "RUNTIME_LIBRARY": built / "libpumice.so",
    }
    for step in (
        ["-B", "build", "-GNinja", *(f"-D{name}={value}" for name, value in settings.items())],
        ["--build", "build"],
        ["--install", "build", "--strip", "--prefix", "out"],
    ):
        run_step([cmake, *step], str(jni), ndk, built.with_suffix(".log"))
    return (jni / "out/libpumice_jni.so").read_bytes()


def _archive(files: Mapping[str, bytes]) -> bytes:
    """The same files always give the same bytes."""
    output = io.BytesIO()
    with ZipFile(output, "w") as archive:
        for name, content in sorted(files.items()):
            archive.writestr(ZipInfo(name), content, ZIP_DEFLATED)
    return output.getvalue()
