"""Reads and appends to tuning files, which docs/tuning.md describes.

Formats 1 and 2 have the same fields for a reader, and differ in how `dispatch` is computed. So a
file may mix them, and `find_records` matches either key.
"""

import json
import os
import re
import threading
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from .. import _native
from .._errors import BadInputError, UnsupportedError, file_errors

FORMAT = 2

# `cat` joins files without a line break if the first lacks its last one, as after a kill.
_START = re.compile(r'(?=\{"format":)')
_OPENING = '{"format":'
# A byte order mark may begin each of the files that were joined, and a power cut leaves zeros.
_BLANK = " \t\ufeff\0"


@dataclass(frozen=True)
class Record:
    """The result of trying one schedule for one dispatch."""

    dispatch: str
    device: str
    target: str
    result: str
    schedule: str


def read(path: Path) -> list[Record]:
    return [record for record, _ in _parse(_read_text(path), path) if record]


def find_records(records: Iterable[Record], task: _native.TuningTask) -> list[Record]:
    """A task's records of both formats, in their order, and all under its present key."""
    keys = task.key, task.format1_key
    return [replace(each, dispatch=task.key) for each in records if each.dispatch in keys]


def find_winners(records: Iterable[Record]) -> dict[str, Record]:
    """For each dispatch, the last record that says "won" and has no later one for its schedule."""
    latest: dict[tuple[str, ...], Record] = {}
    for record in records:
        subject = (record.dispatch, record.device, record.target, record.schedule)
        if record.result not in ("started", "stopped"):
            latest.pop(subject, None)
            latest[subject] = record
    return {record.dispatch: record for record in latest.values() if record.result == "won"}


class Log:
    """A tuning file that any thread may append to. `records` has what it held at first."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        with file_errors("write", path):
            path.open("ab").close()
        text = _read_text(path)
        lines = list(_parse(text, path))
        self.records = [record for record, _ in lines if record]
        # New lines must not follow a cut one, or be in another encoding than the rest.
        mended = "".join(f"{line}\n" for _, line in lines).encode(errors="replace")
        if mended != path.read_bytes():
            _native.write_file(path, mended)

    def add(self, record: Record, problem: str = "", **notes: float | str) -> None:
        """Appends a record and syncs the file, because the next trial may crash the machine."""
        line = json.dumps({"format": FORMAT, "problem": problem} | asdict(record) | notes)
        with self._lock, file_errors("write", self.path), self.path.open("a") as file:
            print(line, file=file, flush=True)
            os.fsync(file.fileno())


def _read_text(path: Path) -> str:
    with file_errors("read", path):
        content = path.read_bytes()
    return content.decode(json.detect_encoding(content), errors="replace")


def _parse(text: str, path: Path) -> Iterator[tuple[Record | None, str]]:
    """Yields each record with its text. For a comment or a blank line, the record is None."""
    lines = re.split(r"\r\n?|\n", text.rstrip(_BLANK + "\r\n"))
    for number, line in enumerate(lines if lines != [""] else [], start=1):
        line = line.strip(_BLANK)
        if not line or line.startswith("#"):
            yield None, line
            continue
        parts = [part.strip(_BLANK) for part in _START.split(line) if part]
        for position, part in enumerate(parts, start=1):
            try:
                yield _to_record(json.loads(part), path), part
            except (json.JSONDecodeError, RecursionError):
                ended_a_file = position < len(parts) or number == len(lines)
                is_a_start = _OPENING.startswith(part[: len(_OPENING)]) and not part.endswith("}")
                if not (ended_a_file and is_a_start):
                    raise _bad_line(path, number, "it is no record of `pumice tune`") from None
                warnings.warn(f"'{path}', line {number}: skipped a cut record", stacklevel=1)
            except ValueError as problem:
                raise _bad_line(path, number, str(problem)) from None


def _to_record(entry: Any, path: Path) -> Record:
    if not isinstance(entry, dict) or not isinstance(entry.get("format"), int):
        raise ValueError("it is no record of `pumice tune`")
    if entry["format"] not in (1, FORMAT):
        raise UnsupportedError(
            f"the tuning file '{path}' has records of format {entry['format']}, and this Pumice "
            f"reads formats 1 and {FORMAT}\n  upgrade Pumice, or tune again into another file"
        )
    names = [field.name for field in fields(Record)]
    for name in names:
        if not isinstance(entry.get(name), str) or not entry[name].isprintable():
            raise ValueError(f"its '{name}' is missing, or is not plain text")
    return Record(*(entry[name] for name in names))


def _bad_line(path: Path, number: int, problem: str) -> BadInputError:
    return BadInputError(
        f"cannot read line {number} of the tuning file '{path}': {problem}\n"
        "  if that is the right file, mend or delete the line"
    )
