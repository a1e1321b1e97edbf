"""Kernels written by hand in a .mlir file."""

from pathlib import Path

import numpy as np
import pytest

import pumice
from programs import ROOT

BLEND = (ROOT / "examples" / "blend.mlir").read_text()


def compile_text(text: str, folder: Path, target: str = "vulkan") -> pumice.Module:
    path = folder / "kernel.mlir"
    path.write_text(text)
    return pumice.compile(path, target)


@pytest.mark.parametrize("storage", ["f32", "f16"])
@pytest.mark.parametrize(
    ("scope", "layers_height_width"),
    [
        ("global.texture", (6, 5, 7)),
        ("global.texture-nhwc", (2, 3, 35)),
        ("global.texture-weight", (1, 2, 105)),
    ],
)
def test_a_scope_puts_each_texel_where_the_manual_says(
    device: pumice.Device, tmp_path: Path, scope, layers_height_width, storage
) -> None:
    layers, height, width = layers_height_width
    shape = f"{layers}x{height}x{width}x4xf32"
    text = f"""
    !image = memref<2x3x5x7x4xf32, #graph.layout<"{scope}", storage = {storage}>>
    func.func @unroll(%image: !image, %texels: memref<{shape}>) attributes {{
        kernel.launch = #kernel.launch<threads = {width}, groups = [1, {height}, {layers}]>}} {{
      %x = kernel.thread_id
      %y = kernel.group_id 1
      %layer = kernel.group_id 2
      %lane = kernel.lane
      %0 = kernel.texture2d_load %image[%x, %y, %layer] : !image -> vector<4xf32>
      kernel.store %0, %texels[%layer, %y, %x, %lane] : vector<4xf32> -> memref<{shape}>
      return
    }}
    func.func @main(%x: tensor<2x3x5x7x4xf32>) -> tensor<{shape}> {{
      %0 = graph.dispatch @unroll(%x) : (tensor<2x3x5x7x4xf32>) -> tensor<{shape}>
      return %0 : tensor<{shape}>
    }}"""
    x = np.arange(840, dtype=np.float32).reshape(2, 3, 5, 7, 4)
    outputs = device.load(compile_text(text, tmp_path)).run({"input0": x})
    np.testing.assert_array_equal(outputs["output0"], x.reshape(layers, height, width, 4))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("arith.addf", "arith.adf", r"kernel.mlir:\d+:\d+: .*arith.adf"),
        ("arith.addf", "arith.remf", "cannot use 'arith.remf'"),
        ("threads = 64", "threads = 256", "256 threads in a workgroup.*allows 128"),
        ("kernel.texture2d_store", "// ", "must write each of its results"),
        ("@main", "@model", "function @main"),
    ],
)
def test_a_faulty_kernel_is_refused(tmp_path: Path, old: str, new: str, message: str) -> None:
    with pytest.raises(pumice.Error, match=message):
        compile_text(BLEND.replace(old, new), tmp_path)


def test_images_need_a_gpu(tmp_path: Path) -> None:
    with pytest.raises(pumice.UnsupportedError, match="needs a GPU"):
        compile_text(BLEND, tmp_path, "llvm")


def test_a_file_saved_on_windows_gives_the_same_kernels(tmp_path: Path) -> None:
    clean = compile_text(BLEND, tmp_path)
    saved = compile_text("\ufeff" + BLEND.replace("\n", "\r\n"), tmp_path)
    assert [k.spirv for k in saved.kernels] == [k.spirv for k in clean.kernels]
