"""`pumice build-android`. There is no NDK here: ndk/ stands in for one."""

import os
import re
import shutil
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

import pumice
from programs import output_of, run
from pumice._android.sdk import find_ndk

COMMAND = [sys.executable, "-m", "pumice", "build-android"]
BINARIES = ["libpumice.so", "pumice-server"]


@pytest.fixture
def sdk(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty SDK, where Android Studio puts it."""
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / "Android/Sdk"


def add_ndk(sdk: Path, version: str, toolchain: str = "") -> Path:
    folder = sdk / "ndk" / version
    (folder / "build/cmake").mkdir(parents=True)
    (folder / "build/cmake/android.toolchain.cmake").write_text(toolchain)
    (folder / "source.properties").write_text(f"Pkg.Desc = NDK\nPkg.Revision = {version}\n")
    return folder


def test_the_results(built: Path) -> None:
    names = {file.name for file in built.iterdir()}
    assert names == {*BINARIES, "pumice.h", "LICENSE", "NOTICE"}
    symbols = output_of("llvm-nm", "--dynamic", "--defined-only", "-j", built / "libpumice.so")
    assert {symbol[:6] for symbol in symbols.split()} == {"pumice"}


def test_the_stand_in_has_the_compiler_and_the_headers_of_ndk_r27(
    stand_in_ndk: Path, tmp_path: Path
) -> None:
    (tmp_path / "probe.cpp").write_text(
        "#include <version>\nstatic_assert(__clang_major__ == 18 && _LIBCPP_VERSION / 10000 == 18);"
    )
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(Probe CXX)\nadd_library(probe probe.cpp)"
    )
    settings = ["-DANDROID_ABI=arm64-v8a", "-DANDROID_PLATFORM=android-28"]
    settings += ["-DANDROID_STL=c++_static", "-GNinja"]
    toolchain = stand_in_ndk / "build/cmake/android.toolchain.cmake"
    output_of("cmake", "-S", tmp_path, "-B", tmp_path, "--toolchain", toolchain, *settings)
    output_of("cmake", "--build", tmp_path)


@pytest.mark.parametrize("name", BINARIES)
def test_binaries_suit_16_kb_pages_and_carry_their_cpp_library(built: Path, name: str) -> None:
    report = output_of("llvm-readelf", "--headers", "--dynamic", built / name)
    assert "AArch64" in report
    alignments = {line.split()[-1] for line in report.splitlines() if " LOAD " in line}
    assert alignments == {"0x4000"}
    assert not any(word in report for word in ("c++", "RUNPATH", ".symtab"))


def test_a_second_build_comes_from_the_cache(
    built: Path, stand_in_ndk: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANDROID_NDK_HOME", str(stand_in_ndk))
    result = run(*COMMAND)
    assert (result.returncode, result.stderr) == (0, "")
    assert Path("pumice-android/libpumice.so").read_bytes() == (built / "libpumice.so").read_bytes()


def test_the_aar(
    built: Path, stand_in_ndk: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("ANDROID_NDK_HOME", str(stand_in_ndk))
    assert output_of(*COMMAND, "--aar", "-o", tmp_path).endswith("pumice.aar\n")
    with zipfile.ZipFile(tmp_path / "pumice.aar") as aar:
        names = set(aar.namelist())
        aar.extractall(tmp_path / "aar")
    runtime, binding = "jni/arm64-v8a/libpumice.so", "jni/arm64-v8a/libpumice_jni.so"
    texts = {"AndroidManifest.xml", "R.txt", "proguard.txt", "LICENSE", "NOTICE"}
    assert names == {*texts, "classes.jar", runtime, binding}

    monkeypatch.chdir(tmp_path / "aar")
    manifest = ElementTree.parse("AndroidManifest.xml").getroot()
    assert (manifest.get("package"), [*manifest[0].attrib.values()]) == ("org.pumice", ["28"])
    assert Path(runtime).read_bytes() == (built / "libpumice.so").read_bytes()
    report = output_of("llvm-readelf", "--headers", "--dynamic", binding)
    assert {line.split()[-1] for line in report.splitlines() if " LOAD " in line} == {"0x4000"}
    assert all(word in report for word in ("AArch64", "[libpumice.so]"))
    assert not any(word in report for word in ("c++", "RUNPATH", ".symtab"))

    javap = [Path(os.environ["JAVA_HOME"], "bin/javap"), "-p", "-cp", "classes.jar"]
    methods = re.findall(r" native .* (\w+)\(", output_of(*javap, "org.pumice.Native"))
    symbols = output_of("llvm-nm", "--dynamic", "--defined-only", "-j", binding).split()
    assert sorted(symbols) == sorted(f"Java_org_pumice_Native_{name}" for name in methods)
    kept = re.findall(r"^-keep \w+ (\S+)", Path("proguard.txt").read_text(), re.M)
    assert "boolean report(double)" in output_of(*javap, *kept)


def test_the_newest_ndk_is_taken_unless_one_is_named(
    sdk: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    older, newest = add_ndk(sdk, "27.9.1"), add_ndk(sdk, "27.10.1")
    shutil.rmtree(add_ndk(sdk, "29.0.1") / "build")
    assert find_ndk().folder == newest
    monkeypatch.setenv("ANDROID_NDK_HOME", str(older))
    assert find_ndk().folder == older


def test_no_usable_ndk(sdk: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    with pytest.raises(pumice.UnsupportedError, match="no Android NDK was found"):
        find_ndk()
    add_ndk(sdk, "25.2.9519653")
    with pytest.raises(pumice.UnsupportedError, match="too old: r25"):
        find_ndk()
    monkeypatch.setenv("ANDROID_NDK_HOME", str(sdk))
    with pytest.raises(pumice.BadInputError, match="is not an Android NDK"):
        find_ndk()


def test_an_unknown_abi() -> None:
    assert "choose 'arm64-v8a', 'x86_64'" in run(*COMMAND, "--abi", "armeabi-v7a").stderr


def test_a_failed_build_says_why_and_leaves_only_its_log(sdk: Path) -> None:
    add_ndk(sdk, "28.0.1", 'message(FATAL_ERROR "no compiler for ${ANDROID_ABI}")')
    result = run(*COMMAND, "--abi", "x86_64")
    assert result.returncode == 1
    assert "no compiler for x86_64" in result.stderr
    (log,) = (Path.home() / ".cache/pumice/android").iterdir()
    assert f"its whole output is in '{log}'" in result.stderr
    assert "no compiler for x86_64" in log.read_text()
