"""Checks a file of text IR, and the options that come with it, before MLIR parses it."""

import re
from pathlib import Path

from ._errors import BadInputError, UnsupportedError, file_errors, refuse_lfs_pointer

# Deeper text could overflow the stack of MLIR's parser, which has no limit of its own.
_MAX_DEPTH = 200

# Strings, comments and arrows hold no brackets.
_TOKEN = re.compile(rb'"(?:[^"\\\n]+|\\.)*+"|//.*|->|[<>]=|(?P<opens>[(\[{<])|(?P<closes>[)\]}>])')


def check(path: Path, **options: object) -> None:
    """The text states its own ports and shapes, so none of these options may be given."""
    if given := [f"{name}=" for name, value in options.items() if value]:
        raise BadInputError(f"'{path}' states its own ports\n  leave out {', '.join(given)}")
    refuse_lfs_pointer(path)
    with file_errors("read", path):
        text = path.read_bytes()
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += (token.lastgroup == "opens") - (token.lastgroup == "closes")
        if depth > _MAX_DEPTH:
            line = text.count(b"\n", 0, token.start()) + 1
            raise UnsupportedError(
                f"{path}:{line}: brackets are nested more than {_MAX_DEPTH} deep\n"
                "  close them, or nest less"
            )
