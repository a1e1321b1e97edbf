"""The text that a module carries for its app."""

import re
from collections.abc import Mapping

from ._errors import BadInputError

# These code points have no encoding in UTF-8.
_SURROGATE = re.compile("[\ud800-\udfff]")


def check_metadata(given: Mapping[str, str] | None) -> dict[str, str]:
    if not isinstance(given, Mapping | None):
        raise BadInputError(
            f"cannot use an object of type {type(given).__name__} as metadata\n"
            "  give a dict of strings"
        )
    for key, value in (given or {}).items():
        # C has the keys as strings that end at a NUL.
        if not _is_text(key) or "\0" in key:
            raise BadInputError(f"metadata cannot have the key {key!r}\n  give a plain string")
        if not _is_text(value):
            raise BadInputError(
                f"the metadata {key!r} is not text\n  give a string, as json.dumps makes one"
            )
    return dict(given or {})


def merge_metadata(by_entry: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """Where an entry point's value differs from an earlier one's, its key becomes "ENTRY/KEY"."""
    merged: dict[str, str] = {}
    for entry, metadata in by_entry.items():
        for key, value in metadata.items():
            if merged.setdefault(key, value) != value:
                merged[f"{entry}/{key}"] = value
    return merged


def _is_text(value: object) -> bool:
    return isinstance(value, str) and not _SURROGATE.search(value)
