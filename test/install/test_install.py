"""Installs Pumice as a new user would, and runs the README's first example. Use `./dev install`.

The user has a bare Python, the system's programs and Debian's Vulkan driver, and nothing of the
toolchain. A source install takes what is committed.
"""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SOURCE = f"git+{ROOT.as_uri()}"
CACHE = Path(sys.prefix).parent
DRIVER = Path(os.environ["PUMICE_DEBIAN"], "lavapipe")
INSTALLERS = ["micromamba", "mamba", "conda"]


class User:
    """Has a fresh virtual environment, and works in a folder outside the checkout."""

    def __init__(self, python: Path, folder: Path) -> None:
        self.folder, self.programs = folder, folder / "venv" / "bin"
        ours = ("CCACHE_", "CONDA_PREFIX", "PUMICE_", "PYTHON", "VK_")
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith(ours)} | {
            "PATH": f"{self.programs}:{os.defpath}",
            "LD_LIBRARY_PATH": f"{DRIVER}/usr/lib/x86_64-linux-gnu:{DRIVER}/lib/x86_64-linux-gnu",
            "VK_DRIVER_FILES": str(next(DRIVER.glob("usr/share/vulkan/icd.d/lvp_icd*.json"))),
        }
        self.output_of(python / "bin/python", "-m", "venv", "venv")

    def run(self, *command: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command, cwd=self.folder, env=self.variables | variables, capture_output=True, text=True
        )

    def output_of(self, *command: str | Path, **variables: str) -> str:
        result = self.run(*command, **variables)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def find_installed(self, pattern: str) -> list[Path]:
        return list(self.folder.glob(f"venv/lib/*/site-packages/{pattern}"))


def like_debians(python: Path, copy: Path) -> Path:
    """Debian's pyconfig.h only includes the real one, from a folder for the architecture."""
    shutil.copytree(python, copy, symlinks=True)
    (header,) = copy.glob("include/python*/pyconfig.h")
    real = Path("x86_64-linux-gnu", header.relative_to(copy / "include"))
    (copy / "include" / real.parent).mkdir(parents=True)
    header.rename(copy / "include" / real)
    header.write_text(f"#include <{real}>\n")
    return copy


@pytest.fixture(scope="module")
def wheel() -> Path:
    (wheel,) = ROOT.glob("dist/pumice-*.whl")
    return wheel


@pytest.fixture(scope="module", params=["wheel", "source"])
def user(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> User:
    """The wheel is built with Python 3.12, so a later one shows that it keeps to the stable ABI."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "wheel":
        user = User(CACHE / "python-3.13", folder)
        user.output_of("pip", "install", request.getfixturevalue("wheel"))
    else:
        user = User(like_debians(CACHE / "python-3.11", folder / "python"), folder)
        installer = next(filter(None, map(shutil.which, INSTALLERS)), "")
        user.output_of("pip", "install", SOURCE, MAMBA_EXE=os.environ.get("MAMBA_EXE", installer))
    return user


def test_the_readme_runs_as_written(user: User) -> None:
    readme = (ROOT / "README.md").read_text()
    example, commands = re.search(r"```python\n(.*?)```.*?```sh\n(.*?)```", readme, re.S).groups()
    (user.folder / "example.py").write_text(example)
    (promised,) = re.findall(r"print\(outputs.*  # (.*)", example)
    first, *profile = user.output_of("python", "example.py").splitlines()
    assert first == promised
    assert any("matmul" in line for line in profile)
    user.output_of("sh", "-ec", commands)
    assert "matmul" in (user.folder / "profile.html").read_text()


def test_the_tools_are_installed(user: User) -> None:
    assert "llvmpipe" in user.output_of("pumice", "devices")
    assert "llvmpipe" in user.output_of("pumice-run", "--devices")
    assert "--listen" in user.output_of("pumice-server", "--help")


def test_nothing_needs_the_toolchain_afterwards(user: User) -> None:
    binaries = [*user.programs.glob("pumice-*"), *user.find_installed("pumice*/*.so")]
    assert len(binaries) == 4
    for binary in binaries:
        assert str(CACHE) not in user.output_of(shutil.which("llvm-readelf"), "--dynamic", binary)
        assert "not found" not in user.output_of("ldd", binary)


def test_a_type_checker_sees_the_types(user: User) -> None:
    (user.folder / "typed.py").write_text(
        "import pumice\n"
        "reveal_type(pumice.compile('model.onnx').kernels[0].spirv)\n"
        "pumice.device(7)\n"
    )
    options = ["--python-executable", user.programs / "python"]
    printed = user.run(shutil.which("mypy"), *options, "typed.py").stdout
    assert re.search(r'typed.py:2: note: Revealed type is "(builtins.)?bytes"', printed)
    assert re.findall(r"(\S+) error: .*\[(.*)\]", printed) == [("typed.py:3:", "arg-type")]


def test_the_wheel_is_for_the_stable_abi(wheel: Path) -> None:
    assert "-cp312-abi3-manylinux" in wheel.name


@pytest.mark.parametrize("order", ["pumice, torch", "torch, pumice"])
def test_pytorch_imports_beside_it(wheel: Path, tmp_path: Path, order: str) -> None:
    """With the toolchain's PyTorch, whose libraries must not clash with the extension's."""
    zipfile.ZipFile(wheel).extractall(tmp_path)
    program = f"""
import {order}
layer, x = torch.nn.Linear(8, 4).eval(), torch.rand(2, 8)
model = pumice.device("llvm").load(pumice.compile(layer, "llvm", example_inputs=(x,)))
(y,) = model.run({{"input": x}}).values()
torch.testing.assert_close(torch.from_numpy(y), layer(x))
assert pumice.__file__.startswith({str(tmp_path)!r})
"""
    variables = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=variables, check=True)


@pytest.fixture
def newcomer(tmp_path: Path) -> User:
    """Has an empty cache, and no installer of conda's packages."""
    user = User(CACHE / "python-3.11", tmp_path)
    (system := tmp_path / "system").mkdir()
    for program in Path("/usr/bin").iterdir():
        if program.name not in INSTALLERS:
            (system / program.name).symlink_to(program)
    user.variables |= {"PATH": f"{user.programs}:{system}", "MAMBA_EXE": "", "CONDA_EXE": ""}
    user.variables["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    return user


def test_a_source_install_says_what_is_missing(newcomer: User) -> None:
    older = newcomer.programs / "mlir-tblgen"
    older.write_text("#!/bin/sh\necho LLVM version 19.1.7\n")
    older.chmod(0o755)
    result = newcomer.run("pip", "install", SOURCE)
    assert result.returncode != 0
    assert "needs micromamba, mamba or conda" in result.stderr
    assert "building Pumice needs MLIR 21" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_source_install_asks_for_the_toolchain_in_the_cache(newcomer: User) -> None:
    installer = newcomer.programs / "micromamba"
    installer.write_text('#!/bin/sh\necho "asked for: $*"\necho "the disk is full"\nexit 1\n')
    installer.chmod(0o755)
    result = newcomer.run("pip", "install", SOURCE)
    prefix = re.escape(f"{newcomer.folder}/cache/pumice/build-env")
    assert re.search(rf"asked for: env create .*{prefix} --file \S+/environment.yml", result.stderr)
    assert "the disk is full" in result.stderr
    assert result.returncode != 0
