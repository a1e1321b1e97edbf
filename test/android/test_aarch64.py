"""Modules that were compiled here, on the aarch64 server, under qemu with arm64 lavapipe."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

import pumice
from graphs import Graph
from matching import assert_match


@pytest.fixture(scope="module")
def device(built: Path) -> Iterator[pumice.Device]:
    debian = Path(os.environ["PUMICE_DEBIAN"])
    system = debian / "aarch64"
    qemu = [debian / "adb/usr/bin/qemu-aarch64", "-cpu", "cortex-a76", "-L", system]
    environment = {"VK_DRIVER_FILES": str(system / "usr/share/vulkan/icd.d/lvp_icd.json")}
    command = [*qemu, built / "pumice-server", "--exit-with-stdin"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen(command, env=environment, text=True, **pipes) as server,
        pumice.device(server.stdout.readline().strip()) as device,
    ):
        yield device


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_convolutional_network_on_textures(
    device: pumice.Device, network: Graph, precision: str
) -> None:
    module = pumice.compile(network.model, target="vulkan", precision=precision)
    (plan,) = module._handle.plans
    activations = [tensor.scope for tensor in plan.tensors if not tensor.is_weight]
    assert sum(scope.startswith("global.texture") for scope in activations) >= 7
    assert_match(device.load(module).run(network.feeds), network.expected, precision)
