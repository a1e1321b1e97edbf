"""Formats a profile as a text table, as CSV, as a Chrome trace or as an HTML page."""

from collections.abc import Callable
from pathlib import Path

from .._errors import BadInputError
from .._measurements import Profile
from .page import to_page
from .spreadsheet import to_spreadsheet
from .trace import to_trace

_FORMATS = {".csv": to_spreadsheet, ".json": to_trace, ".html": to_page}


def format_of(path: Path) -> Callable[[Profile], str]:
    if path.suffix.lower() not in _FORMATS:
        raise BadInputError(
            f"cannot tell which format '{path}' should have\n"
            "  end it in .csv (a table), .json (a trace) or .html (a page)"
        )
    return _FORMATS[path.suffix.lower()]
