"""The `pumice` command."""

import sys

from .._errors import Error
from .commands import app


def main() -> None:
    try:
        app(prog_name="pumice")
    except Error as error:
        sys.exit(f"error: {error}")
