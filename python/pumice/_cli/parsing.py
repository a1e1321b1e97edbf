"""Reads the values of the options that have a syntax of their own, such as --shape."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, cast

from .._dim import Dim
from .._errors import BadInputError, Error, file_errors
from .._images import Format, Image
from .._max_sizes import MaxSizes
from .._state import State
from .._target import Target

# A size or a range, with its step. No valid one has as many digits as this allows.
_SIZE = re.compile(r"(\d{1,30})(?:\.\.(\d{1,30})(?::(\d{1,30}))?)?")
_BETWEEN_SIZES = re.compile("[xX\N{MULTIPLICATION SIGN},]")


def parse_target(text: str) -> str | Target:
    path = Path(text)
    if path.suffix.lower() != ".json":
        return text
    with file_errors("read", path):
        content = path.read_bytes()
    try:
        return Target.from_json(content)
    except Error as error:
        raise type(error)(f"cannot use '{path}': {error}") from None


def metadata_files(options: Iterable[str]) -> list[Path]:
    values = (option.partition("=")[2] for option in options)
    return [Path(value[1:]) for value in values if value.startswith("@")]


def parse_metadata(options: Iterable[str]) -> dict[str, str]:
    metadata: dict[str, str] = {}
    for option in options:
        key, sign, text = option.partition("=")
        if not sign or key in metadata:
            raise BadInputError(
                f"cannot use --metadata {option}\n  write KEY=TEXT or KEY=@FILE, once for each key"
            )
        for path in metadata_files([option]):
            with file_errors("read", path):
                # `compile` refuses what is not text.
                text = path.read_bytes().decode(errors="surrogateescape")
        metadata[key] = text
    return metadata


def parse_state(options: list[str] | None, is_shared: bool) -> State | None:
    """An entry point that shares its states may only read one, and then names no output."""
    if not options:
        return None
    if options == ["auto"]:
        return "auto"
    pairs: dict[str, str | None] = {}
    for option in options:
        name, sign, rest = option.partition("=")
        output = rest or None
        if (
            not name
            or not (output or (is_shared and not sign))
            or pairs.setdefault(name, output) != output
        ):
            raise BadInputError(
                f"cannot use --state {option}\n"
                "  write INPUT=OUTPUT once for each input, or auto alone"
            )
    return pairs


def parse_widths(options: Iterable[str]) -> dict[str, int]:
    widths = {}
    for option in options:
        name, _, bits = option.rpartition("=")
        if not name or bits not in ("4", "8"):
            raise BadInputError(f"cannot read --node-bits {option}\n  write NODE=4 or NODE=8")
        widths[name] = int(bits)
    return widths


def parse_images(options: Iterable[str]) -> dict[str, Image]:
    readers: dict[str, Callable[[str], Any]] = {
        "mean": lambda text: [float(number) for number in text.split("/")],
        "std": lambda text: [float(number) for number in text.split("/")],
        "max_row_stride": int,
        "full_range": {"true": True, "false": False}.__getitem__,
    }
    images = {}
    for option in options:
        name, _, spelled = option.partition("=")
        try:
            kind, size, *rest = spelled.split(",")
            height, width = map(int, _BETWEEN_SIZES.split(size))
            settings = {key: readers[key](text) for key, text in (r.split("=") for r in rest)}
        except (KeyError, ValueError):
            raise BadInputError(
                f"cannot read --image {option}\n  write x=nv21,1080x1920, and then any of "
                ",mean=0.5 ,std=0.23/0.22/0.22 ,max_row_stride=2048 ,full_range=false"
            ) from None
        images[name] = Image(cast(Format, kind), height, width, **settings)
    return images


def parse_shapes(options: Iterable[str]) -> dict[str, Any]:
    shapes: dict[str, Any] = {}
    for option in options:
        name, _, spelled = option.rpartition("=")
        if name and spelled in ("()", "[]"):
            shapes[name] = ()
            continue
        words = [
            _SIZE.fullmatch(word.strip()) for word in _BETWEEN_SIZES.split(spelled.strip("[(,)] "))
        ]
        sizes = [
            _to_size(word, f"axis{axis}" if len(words) > 1 else name)
            for axis, word in enumerate(words)
            if name and word
        ]
        if len(sizes) < len(words):
            raise BadInputError(
                f"cannot read --shape {option}\n"
                "  write image=1x3x224x224, image=1,3,224,224, sequence=128 or sequence=1..512"
            )
        shapes[name] = sizes if len(sizes) > 1 else sizes[0]
    return shapes


def parse_max_sizes(options: list[str]) -> MaxSizes | None:
    bounds = {}
    for option in options:
        name, sign, number = option.rpartition("=")
        if not re.fullmatch(r"\d{1,30}", number) or not (name or (not sign and len(options) == 1)):
            raise BadInputError(
                f"cannot use --max-size {option}\n"
                "  write one number alone, or NODE=N once for each node"
            )
        bounds[name] = int(number)
    return bounds.get("", bounds or None)


def _to_size(word: re.Match[str], name: str) -> int | Dim:
    least, most, unit = word.groups()
    if not most:
        return int(least)
    return Dim(name, min=int(least), max=int(most), multiple_of=int(unit or 1))
