"""The exceptions, and help with messages. The extension raises them too, by these names."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from os import PathLike
from pathlib import Path


class Error(Exception):
    """The base of every error. The message says what, where and what to do."""


class BadInputError(Error):
    """A file, an option or an input tensor is wrong."""


class UnsupportedError(Error):
    """The request is valid, but Pumice or the device cannot meet it."""


class OutOfMemoryError(Error):
    """The host or the device has too little memory."""


class DeviceLostError(Error):
    """The device stopped working. Open it again, and load its models again."""


class CancelledError(Error):
    """The submission was cancelled before its last segment. The state is as it was."""


class TimedOutError(Error, TimeoutError):
    """The time that `Submission.wait` was given is over. The run goes on."""


def quoted(names: Iterable[object]) -> str:
    """Lists names in a message: 'a', 'b'."""
    return ", ".join(map(repr, names)) or "none"


def printable(text: str) -> str:
    """Names come from the model, and a terminal would obey their control characters."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


@contextmanager
def file_errors(action: str, path: str | PathLike[str]) -> Iterator[None]:
    """Reports the system's complaints as: cannot read 'x.onnx': No such file or directory."""
    try:
        yield
    except OSError as error:
        raise BadInputError(f"cannot {action} '{path}': {error.strerror or error}") from None


def refuse_lfs_pointer(path: Path) -> None:
    with file_errors("read", path):
        if not path.is_file():
            return
        with path.open("rb") as file:
            if file.readline(64).startswith(b"version https://git-lfs"):
                raise BadInputError(
                    f"'{path}' is a Git LFS pointer, not the file\n  fetch it with `git lfs pull`"
                )


def require_packages(purpose: str, *names: str, extra: str | None = None) -> None:
    """Takes the names that pip knows. Their modules have underscores in place of hyphens."""
    if missing := [name for name in names if find_spec(name.replace("-", "_")) is None]:
        wanted = f"'pumice[{extra}]'" if extra else " ".join(missing)
        raise UnsupportedError(f"{purpose} needs {' and '.join(missing)}\n  pip install {wanted}")
