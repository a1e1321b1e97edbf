"""A profile as one HTML page. Its script draws everything, and never parses names as markup."""

import base64
import hashlib
import json
from dataclasses import asdict
from importlib import resources
from string import Template

from .._measurements import Profile
from .records import describe_clock, to_record


def to_page(profile: Profile) -> str:
    data = {
        "device_name": profile._device_name,
        "clock": describe_clock(profile),
        "run_us": profile.run_us,
        "peaks": profile.peaks and asdict(profile.peaks),
        "sum_us": profile.sum_us,
        "rows": [
            to_record(row) | {"operations": row._operations, "bytes": row._bytes}
            for row in profile.rows
        ],
    }
    style, script = _read("page.css"), _read("page.js")
    return Template(_read("page.html")).substitute(
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        # Escape "<", so that no name can close the <script> element that holds the data.
        data=json.dumps(data).replace("<", r"\u003c"),
    )


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    """Hashes an inline script or style sheet, for the page's Content Security Policy."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
