"""A profile as CSV."""

import csv
import io

from .._measurements import Profile
from .records import FIELDS, to_record


def to_spreadsheet(profile: Profile) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(FIELDS)
    writer.writerows(map(_to_cell, to_record(row).values()) for row in profile.rows)
    return text.getvalue()


def _to_cell(value: float | str | list[str]) -> float | str:
    if isinstance(value, list):
        return "; ".join(map(_as_text, value))
    return _as_text(value) if isinstance(value, str) else value


def _as_text(name: str) -> str:
    """Prevents CSV injection: a spreadsheet would evaluate a name that looks like a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
