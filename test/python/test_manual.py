"""Follows the manual as a reader would, and checks what it refers to.

The examples of a page run in order, in one folder that holds the files of stand_ins.py. A new
example needs nothing here, unless it cannot run in the tests: then it goes into NOT_RUN.
"""

import json
import re
import shlex
import sys
from pathlib import Path
from typing import Any

import pytest
import typer.main

import pumice
import stand_ins
from pages import PAGES, README, Block, Page
from programs import ROOT, output_of, run
from pumice._cli import app
from servers import Server

# Shell examples, by their page and their first words, and why they do not run.
NOT_RUN = {
    ("README.md", "pip install ."): "it builds everything again; test/install does that",
    ("README.md", "./dev demo"): "it starts these tests",
    ("android.md", "pumice build-android"): "it needs an NDK; test/android has a stand-in",
    ("android.md", "./dev exec cmake --preset aarch64"): "it needs an arm64 system's libraries",
    ("apps.md", "pumice build-android"): "it needs an NDK; test/android has a stand-in",
    ("benchmarks.md", "python3 bench/compare.py"): "it needs a GPU and CUDA",
    ("contributing.md", "PUMICE_VALIDATE=1 ./dev exec pytest"): "it starts tests",
    (
        "contributing.md",
        "pip install dist/",
    ): "it installs packages; test_gpu_command.py runs the rest",
    ("contributing.md", "python bench/regression.py"): "it needs two wheels and a GPU",
    ("contributing.md", "python bench/compile_time.py"): "it needs two builds",
    ("decoding.md", "pip install"): "it downloads language models; test_language_model.py runs it",
    ("embedding.md", "./dev exec cmake -S runtime"): "it builds the runtime a second time",
    ("extending.md", "./dev build"): "it changes the checkout",
    ("extending.md", "./dev exec pytest"): "it starts tests",
    ("installing.md", "pip install ."): "it builds everything again; test/install does that",
    ("installing.md", "./dev wheel"): "it builds everything again; test/install does that",
    ("internals/adreno.md", "./dev exec python bench/adreno_time"): "it takes a minute",
    ("internals/adreno.md", "./dev exec python bench/adreno.py"): "it takes minutes",
    ("internals/adreno.md", "./dev exec python bench/adreno_report"): "it needs a phone",
    ("operators.md", "./dev exec pytest"): "it starts tests",
    ("performance.md", "python3 bench/compare.py --sections"): "it needs a GPU and CUDA",
    ("performance.md", "python3 bench/compare.py --tuning"): "it needs a GPU and CUDA",
    ("profiling.md", "pumice inspect"): "it needs a phone's driver, or downloads Mesa's",
    ("pytorch-operators.md", "./dev exec python test/python"): "it takes minutes; a part is a test",
    ("quantization.md", "./dev exec python bench/quantization.py"): "it downloads networks",
    ("rpc.md", "pumice-server"): "it never ends; the example after it uses the tests' own server",
    ("tuning.md", "ray get-auth-token"): "it needs a Ray cluster; test/farm has one",
}

# An example that runs may start only these, so that none can reach the network.
PROGRAMS = {"pumice", "pumice-run", "pumice-opt", "cmake", "build/classify"}
# A phone, or another machine. The tests' own server takes its place.
OTHER_DEVICE = re.compile(r"""(?<=["' =])(?:adb\b|rpc://|ray:)[^\s"']*""")
# The working folder is the reader's home. The tests already run inside `./dev exec`.
SHELL = f"""set -euo pipefail
export HOME=$PWD CC=clang
pumice() {{ {shlex.quote(sys.executable)} -m pumice "$@"; }}
./dev() {{ "${{@:2}}"; }}
"""

BLOCKS = [block for page in PAGES for block in page.blocks]
COMMANDS = typer.main.get_command(app).commands


def is_listed(block: Block) -> bool:
    return any(str(block.page) == page and block.code.startswith(start) for page, start in NOT_RUN)


def is_quotation(block: Block) -> bool:
    return "/" in (block.title or "") and not is_excerpt(block)


def is_excerpt(block: Block) -> bool:
    """It shows parts of a file that an earlier example wrote, and its title is a pattern."""
    return "*" in (block.title or "")


def examples_of(page: Page) -> list[Block]:
    return [
        block
        for block in page.blocks
        if not is_listed(block) and not is_quotation(block) and block.language != "mermaid"
    ]


def commands_of(block: Block) -> list[list[str]]:
    """Each line's words, without variables and `./dev exec` in front."""
    lines = block.code.replace("\\\n", " ").splitlines()
    bare = (re.sub(r"^(\w+=\S* )*(\./dev exec )?", "", line) for line in lines)
    return [words for line in bare if (words := shlex.split(line, comments=True))]


class Reader:
    """Does what the blocks of one page say, in the working folder."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._names: dict[str, Any] = {}
        self.unused_files: set[str] = set()

    def follow(self, block: Block) -> None:
        code = OTHER_DEVICE.sub(self._server.address, block.code)
        self.unused_files -= set(re.findall(r"[\w.]+", code))
        if is_excerpt(block):
            [path] = Path().glob(block.title)
            parts = (re.escape(part.strip()) for part in re.split(r"\.\.\.|\n", code))
            assert re.search(".*?".join(filter(None, parts)), path.read_text(), re.S), block
        elif block.title:
            Path(block.title).write_text(code)
            self.unused_files.add(block.title)
        elif block.language == "python":
            self._run_python(block, code)
        elif block.language == "sh":
            self._run_shell(block, code)
        elif block.language == "json":
            Path("example.tuning").write_text(code)
            pumice.compile("model.onnx", tuning="example.tuning")
        else:
            pytest.fail(f"{block} cannot be run: give it a title, or list it in NOT_RUN")

    def _run_python(self, block: Block, code: str) -> None:
        # With the blank lines, a traceback shows the right line of the page.
        program = compile("\n" * block.line + code, block.page.path, "exec")
        for name in stand_ins.NAMES.keys() & set(program.co_names) - self._names.keys():
            self._names[name] = stand_ins.NAMES[name]()
        exec(program, self._names)

    def _run_shell(self, block: Block, code: str) -> None:
        programs = {words[0] for words in commands_of(block)}
        assert programs <= PROGRAMS, f"list {block} in NOT_RUN"
        if "cmake" in programs:
            # In place of the block that builds and installs the runtime.
            output_of("cmake", "--install", ROOT / "build", "--prefix", "pumice")
            self.unused_files.discard("CMakeLists.txt")
        result = run("bash", "-c", SHELL + code)
        assert result.returncode == 0, f"{block}: {result.stderr}"


# PyTorch warns of its own deprecated parts.
@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::FutureWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)], ids=str)
def test_the_examples_run(
    page: Page, server: Server, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ADB", str(tmp_path / "no-adb"))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    stand_ins.write_files(tmp_path)

    reader = Reader(server)
    for block in examples_of(page):
        reader.follow(block)
    assert not reader.unused_files


def check_command(program: str, *arguments: str) -> None:
    """Checks what it can of one of our commands, without running it."""
    flags = [word for word in arguments if word.startswith("--")]
    if program == "pumice":
        COMMANDS[arguments[0]].make_context(arguments[0], list(arguments[1:]))
    elif program == "./dev":
        assert re.search(rf"^  {arguments[0]}\b", output_of(ROOT / "dev", "--help"), re.M)
    elif program in ("python", "python3"):
        script = (ROOT / arguments[0]).read_text()
        assert [flag for flag in flags if f'"{flag}"' not in script] == []
    elif program == "cmake" and arguments[0] == "--preset":
        presets = json.loads((ROOT / "CMakePresets.json").read_text())["configurePresets"]
        assert arguments[1] in [preset["name"] for preset in presets]
    elif program.startswith("pumice-"):
        assert set(flags) <= set(re.findall(r"--[\w-]+", output_of(program, "--help")))


@pytest.mark.parametrize("block", list(filter(is_listed, BLOCKS)), ids=str)
def test_the_other_examples_parse(block: Block) -> None:
    assert block.language == "sh"
    output_of("bash", "-n", "-c", block.code)
    for words in commands_of(block):
        check_command(*words)


@pytest.mark.parametrize(("page", "start"), NOT_RUN)
def test_each_listed_example_exists_once(page: str, start: str) -> None:
    assert sum(str(block.page) == page and block.code.startswith(start) for block in BLOCKS) == 1


@pytest.mark.parametrize("block", list(filter(is_quotation, BLOCKS)), ids=str)
def test_quoted_code_is_current(block: Block) -> None:
    assert " ".join(block.code.split()) in " ".join((ROOT / block.title).read_text().split())


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_lead_somewhere(page: Page) -> None:
    for link in page.links:
        name, _, anchor = link.partition("#")
        path = page.path.parent / name if name else page.path
        assert path.exists(), link
        assert not anchor or anchor in Page(path).anchors, link


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_named_files_exist(page: Page) -> None:
    folders = r"\.ci|bench|cmake|docs|examples|include|lib|python|runtime|test|tools"
    paths = re.findall(rf"(?<![\w./-])(?:{folders})/[\w./-]*\w", page.text)
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_pages_that_the_code_names_exist() -> None:
    pattern = r"docs/[a-z/-]+\.md"
    names = output_of("git", "-C", ROOT, "grep", "-ohE", pattern).split()
    assert [name for name in names if not (ROOT / name).exists()] == []


def test_the_readme_leads_to_every_page() -> None:
    linked = {ROOT / link.partition("#")[0] for link in README.links}
    assert [str(page) for page in PAGES if page.path not in {*linked, README.path}] == []


def test_every_flag_is_described() -> None:
    described = set(re.findall(r"--[\w-]+", "".join(page.prose for page in PAGES)))
    flags = {flag for each in COMMANDS.values() for option in each.params for flag in option.opts}
    for program in "pumice-run", "pumice-server":
        flags.update(re.findall(r"--[\w-]+", output_of(program, "--help")))
    assert {flag for flag in flags if flag.startswith("--")} - described <= {"--help"}


def test_the_passes_are_listed_in_their_order() -> None:
    table = (ROOT / "docs/architecture.md").read_text().partition("## Passes")[2]
    pipeline = (ROOT / "lib/Driver/Pipeline.cpp").read_text()
    listed = re.findall(r"^\| `([a-z0-9-]+)` \|", table, re.M)
    assert listed == re.findall(r'^ +\{"([a-z0-9-]+)",', pipeline, re.M)
