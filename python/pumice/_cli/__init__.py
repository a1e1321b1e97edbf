"""The `pumice` command."""

import io
import os
import sys
import warnings

from .._errors import Error
from .commands import app
from .interrupts import watch_for_interrupt


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names may not fit the locale.
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    watch_for_interrupt()
    try:
        try:
            app(prog_name="pumice")
        finally:
            sys.stdout.flush()
    except Error as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: the host is out of memory")
    except OSError as error:
        # What could not be printed would be tried again at the exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1 if isinstance(error, BrokenPipeError) else f"error: {error}")
