"""Tuning files: what `compile` makes of them, as they are written and as people leave them."""

import json
from functools import partial
from pathlib import Path

import pytest

import pumice
from graphs import Graph, normal
from matching import Variant, open_device, schedules_of
from pumice._tuning.records import Log, Record, read

MODEL = Graph("y = Neg(x)", x=normal(64)).model
PHONE = "Adreno (TM) 750"


def schedule(threads: int, rows: int = 1) -> str:
    return (
        f"tiles<threads = {threads}, columns = 1, rows = {rows}, texels = 1, unroll = 4, split = 1>"
    )


@pytest.fixture(scope="module")
def line():
    (task,) = Variant().list_tasks(MODEL).values()

    def line(threads=32, result="won", device=PHONE, target=None, is_old=False, **fields) -> str:
        record = {
            "format": 1 if is_old else 2,
            "dispatch": task.format1_key if is_old else task.key,
        }
        record |= {"device": device, "target": target or device}
        record |= {"result": result, "schedule": f"#schedule.{schedule(threads)}"} | fields
        return json.dumps(record) + "\n"

    return line


@pytest.fixture
def threads(tmp_path: Path):
    """Those of the model's kernel under a file, or None if it has its default schedule."""

    def threads(content: str | bytes, target="vulkan") -> int | None:
        path = tmp_path / "file"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        module = pumice.compile(MODEL, target, tuning=path)
        if module.kernels == pumice.compile(MODEL, target).kernels:
            return None
        return {schedule(each): each for each in (8, 16, 32)}[schedules_of(module)[0]]

    return threads


def named(name: str) -> pumice.Target:
    target = json.loads(open_device("vulkan").target.to_json())
    return pumice.Target.from_json(json.dumps(target | {"name": name}))


def test_the_last_winner_that_still_stands_is_used(line, threads) -> None:
    assert threads("") is None
    assert threads(line(16) + line(32) + line(8, "lost")) == 32
    assert threads(line(16) + line(32) + line(16)) == 16
    assert threads(line(16) + line(32) + line(32, "started")) == 32
    for result in "withdrawn", "crashed", "wrong", "of a later release":
        assert threads(line(16) + line(32) + line(32, result)) == 16
    assert threads(line(32, added_later=[1])) == 32


@pytest.mark.parametrize("first_is_old", [True, False])
def test_both_formats_count_alike(first_is_old: bool, line, threads) -> None:
    first, second = (partial(line, is_old=is_old) for is_old in (first_is_old, not first_is_old))
    assert threads(first(16) + second(32)) == 32
    assert threads(first(16) + second(32, "lost")) == 16
    assert threads(first(16) + first(32) + second(32, "withdrawn")) == 16
    assert threads(first(8, "lost", target="vulkan") + second(32)) is None


def test_whose_records_a_target_takes(line, threads, capsys: pytest.CaptureFixture[str]) -> None:
    both = line(16) + line(32, device="Mali-G610 MC6")
    assert threads(both, named(PHONE)) == 16
    assert threads(both, "adreno-750") == 16
    assert threads(both, "mali-g610") == 32
    assert threads(both, "vulkan") == 32
    assert "used 1 record of 'Mali-G610 MC6' for 1 distinct" in capsys.readouterr().err
    assert threads(line(8, target="vulkan") + both, "vulkan") == 8
    assert threads(line(8, "lost", target="vulkan") + both, "vulkan") is None
    assert threads(both, "adreno-660") is None
    assert threads(both, named("Adreno (TM) 740")) is None
    assert f"it is for '{PHONE}', 'Mali-G610 MC6', and not for" in capsys.readouterr().err
    assert threads(line(dispatch="0" * 16)) is None
    assert "it is for another model" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        "#schedule.gone<size = 3>",
        "#schedule.rows<threads = 64, team = 1>",
        f"#schedule.{schedule(1024)}",
        f"#schedule.{schedule(0)}",
        f"#schedule.{schedule(32, rows=1024)}",
        f"#schedule.{schedule(32)} and more",
        "42",
        "",
    ],
)
def test_an_outdated_record(text: str, line, threads, capfd: pytest.CaptureFixture[str]) -> None:
    with pytest.warns(UserWarning, match="skipped an outdated record for kernel neg_0"):
        assert threads(line(schedule=text)) is None
    (said,) = capfd.readouterr().err.splitlines()
    assert "used 0 records" in said


EDITS = {
    "bom": lambda a, b: f"\ufeff{a}\ufeff{b}".encode(),
    "crlf": lambda a, b: (a + b).replace("\n", "\r\n").encode(),
    "utf-16": lambda a, b: (a + b).encode("utf-16"),
    "blanks": lambda a, b: f"\n \n{a}\t\n  {b}\n\n".encode(),
    "comments": lambda a, b: f"# Größe\n{a}# {a}{b}".encode(),
    "joined-without-a-break": lambda a, b: (a.strip() + b.strip()).encode(),
    "zeros-at-the-end": lambda a, b: (a + b + "\0" * 9).encode(),
}


@pytest.mark.parametrize("edit", EDITS)
def test_what_editors_do(edit: str, line, threads, tmp_path: Path) -> None:
    assert threads(EDITS[edit](line(16), line(32))) == 32
    path, added = tmp_path / "file", Record("key", "gpu", "gpu", "lost", "")
    before = read(path)
    Log(path).add(added)
    assert (len(before), read(path)) == (2, [*before, added])
    assert ("# Größe" in path.read_text()) == (edit == "comments")


def test_a_file_may_be_cut_anywhere(line, tmp_path: Path) -> None:
    path = tmp_path / "file"
    for length in range(1, len(line()) - 1):
        for after in "", line(8):
            path.write_text(line(16) + line(32)[:length] + after)
            with pytest.warns(UserWarning, match="line 2: skipped a cut record"):
                assert len(read(path)) == 1 + bool(after)


def test_other_damage_is_an_error(line, threads, tmp_path: Path) -> None:
    for damaged, problem in [
        (line()[:30] + "\n" + line(), "it is no record"),
        (line().replace("}", ",}"), "it is no record"),
        ("threads = 32\n", "it is no record"),
        ("[" * 100_000, "it is no record"),
        ("[1]", "it is no record"),
        (line(format="1"), "it is no record"),
        (line(schedule=None), "its 'schedule' is missing"),
        (line(device="\x1b[2J"), "its 'device' is missing, or is not plain text"),
    ]:
        with pytest.raises(pumice.BadInputError, match=f"line 2 of the tuning file .*: {problem}"):
            threads(line() + damaged)
    with pytest.raises(pumice.BadInputError, match=r"cannot read '.*missing'"):
        pumice.compile(MODEL, tuning=tmp_path / "missing")
    with pytest.raises(pumice.BadInputError, match="takes a file's path"):
        pumice.compile(MODEL, tuning={})
