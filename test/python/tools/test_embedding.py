"""The C example, built against the installed runtime."""

from pathlib import Path

import numpy as np
import pytest

import pumice
from graphs import Graph, normal
from programs import ROOT, output_of, run

TOOLCHAIN = ["-GNinja", "-DCMAKE_C_COMPILER=clang", "-DCMAKE_CXX_COMPILER=clang++"]


@pytest.fixture(scope="module")
def built(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder with the runtime in prefix/, the example's programs, and a module."""
    folder = tmp_path_factory.mktemp("embedding")
    prefix = folder / "prefix"
    output_of("cmake", "--install", ROOT / "build", "--prefix", prefix, "--strip")
    options = [
        *TOOLCHAIN,
        "-DCMAKE_C_FLAGS=-std=c99 -Wall -Wpedantic -Werror",
        f"-DPumice_ROOT={prefix}",
    ]
    output_of("cmake", "-S", ROOT / "examples/embed", "-B", folder, *options)
    output_of("cmake", "--build", folder)
    graph = Graph("y = Sigmoid(x)", x=normal(3))
    pumice.compile(graph.model).save(folder / "sigmoid.pumice")
    return folder


@pytest.mark.parametrize("program", ["embed", "embed-static"])
def test_the_example_runs(built: Path, program: str, tmp_path: Path) -> None:
    assert "y[0] = 0.5" in output_of(built / program, built / "sigmoid.pumice", tmp_path)
    assert len(list(tmp_path.glob("pipelines/*"))) == 1


def test_a_program_with_the_released_header_runs(built: Path, tmp_path: Path) -> None:
    (library,) = built.glob("prefix/*/libpumice.so")
    released, program = ROOT / "test/released/1", tmp_path / "embed"
    options = ["-Werror", f"-I{released}", library, f"-Wl,-rpath,{library.parent}"]
    output_of("clang", ROOT / "examples/embed/embed.c", *options, "-o", program)
    assert "y[0] = 0.5" in output_of(program, built / "sigmoid.pumice", tmp_path)


def test_a_renderer_shares_its_device_and_its_image(
    built: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    options = ["-GNinja", "-DCMAKE_C_COMPILER=clang", f"-DPumice_ROOT={built / 'prefix'}"]
    options.append("-DCMAKE_C_FLAGS=-std=c99 -Wall -Wpedantic -Werror")
    output_of("cmake", "-S", ROOT / "examples/interop", "-B", tmp_path, *options)
    output_of("cmake", "--build", tmp_path)
    pooling = "y = AveragePool<kernel_shape=[4,4], strides=[4,4]>(x)"
    images = {"x": pumice.Image("rgba", 48, 64)}
    pumice.compile(Graph(pooling, x=normal(1, 3, 8, 8)).model, images=images).save(tmp_path / "m")

    # The layer prints whatever it finds among the numbers.
    monkeypatch.setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
    monkeypatch.setenv("VK_KHRONOS_VALIDATION_VALIDATE_SYNC", "true")
    monkeypatch.setenv("VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC", "true")
    result = run(tmp_path / "interop", tmp_path / "m")
    assert (result.returncode, result.stderr) == (0, "")
    quarters = np.array(result.stdout.split(), float).reshape(3, 4).T
    np.testing.assert_allclose(quarters, [[1, 0.4, 0], *3 * [[0, 0, 1]]], atol=1e-5)


def test_the_core_links_without_vulkan(built: Path) -> None:
    result = run(built / "embed-without-vulkan", built / "sigmoid.pumice")
    assert result.returncode == 1
    assert "back ends are: none" in result.stderr


def test_the_library_is_small_and_exports_only_the_c_api(built: Path) -> None:
    (library,) = built.glob("prefix/*/libpumice.so")
    assert library.stat().st_size <= 1_800_000
    symbols = output_of("llvm-nm", "--dynamic", "--defined-only", "-j", library).split()
    assert {symbol[:6] for symbol in symbols} == {"pumice"}


def test_the_runtime_configures_without_llvm_or_python(tmp_path: Path) -> None:
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("LLVM", "MLIR", "Python")]
    output_of("cmake", "-S", ROOT / "runtime", "-B", tmp_path, *TOOLCHAIN, *hidden)
    assert "libpumice.so" in output_of("ninja", "-C", tmp_path, "-t", "targets", "all")
