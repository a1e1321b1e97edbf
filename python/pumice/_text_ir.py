"""Turns away text that would overflow the stack of MLIR's parser, which has no limit of its own."""

import re
from pathlib import Path

from ._errors import UnsupportedError, file_errors

_MAX_DEPTH = 200

# Strings, comments and arrows hold no brackets.
_TOKEN = re.compile(rb'"(?:[^"\\\n]+|\\.)*+"|//.*|->|[<>]=|(?P<opens>[(\[{<])|(?P<closes>[)\]}>])')


def check_nesting(path: Path) -> None:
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
