"""TensorFlow Lite files come in as ONNX models. Only the other modules here import LiteRT."""

import re
from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from ..._entry import Entry
from ..._errors import BadInputError, quoted, require_packages
from ..._options import Shapes
from ..._state import State

# A file, and optionally one of its signatures: "model.tflite#encode".
_SOURCE = re.compile(r"(.*\.tflite)(?:#([^/]+))?", re.IGNORECASE | re.DOTALL)

# An ONNX model, with the `shapes` and the `state` to compile it with.
Translated = tuple[Any, Shapes | None, State | None]


def is_tflite(model: Any) -> bool:
    return isinstance(model, str | PathLike) and bool(_SOURCE.fullmatch(str(fspath(model))))


def to_onnx(model: Any, shapes: Shapes | None, state: State | None) -> Translated:
    """Translates a file's one signature. A model that is not such a file stays as it is."""
    if not is_tflite(model):
        return model, shapes, state
    [translated] = _translate(model, shapes, state, allows_several=False).values()
    return translated


def to_entries(model: Any, shapes: Shapes | None, state: State | None) -> Any:
    """Returns an `Entry` for each of a file's signatures. Any other model stays as it is."""
    if not is_tflite(model):
        return model
    translated = _translate(model, shapes, state, allows_several=True)
    return {
        name: Entry(graph, shapes=sizes, state=states)
        for name, (graph, sizes, states) in translated.items()
    }


def _translate(
    model: Any, shapes: Shapes | None, state: State | None, allows_several: bool
) -> dict[str, Translated]:
    require_packages("a TensorFlow Lite model", "ai-edge-litert", extra="tflite")
    from .reading import File
    from .translating import translate

    _, path, chosen, _ = _SOURCE.split(fspath(model))
    file = File(Path(path))
    names = [chosen] if chosen else list(file.signatures)
    if names[0] not in file.signatures or (len(names) > 1 and not allows_several):
        problem = f"has no signature '{chosen}'" if chosen else "has several signatures"
        raise BadInputError(
            f"'{path}' {problem}\n  name one of {quoted(file.signatures)}, "
            f"as in '{path}#{next(iter(file.signatures))}'"
        )
    return {
        name: (each.model, each.shapes, _add_states(each.state, state))
        for name, each in translate(file, names, shapes or {}).items()
    }


def _add_states(variables: Mapping[str, str], asked: State | None) -> State | None:
    if not variables:
        return asked
    if asked is not None and not isinstance(asked, Mapping):
        raise BadInputError(
            f"cannot use {asked!r} as state for a model that has variables\n"
            "  name the pairs in a dict, or leave the option out"
        )
    return {**variables, **(asked or {})}
