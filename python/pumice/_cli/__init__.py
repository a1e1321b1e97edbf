"""The `pumice` command."""

import io
import sys
import warnings

from .._errors import Error
from .build_android import build_android
from .commands import app
from .tuning import tune

app.command()(tune)
app.command()(build_android)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names may not fit the locale.
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        app(prog_name="pumice")
    except Error as error:
        sys.exit(f"error: {error}")
