"""Shows long uploads to a remote device. The extension calls it, by this name."""

import sys

from rich.console import Console
from rich.control import Control
from rich.filesize import decimal
from rich.progress_bar import ProgressBar
from rich.segment import ControlType


def show_upload(sent: int, total: int) -> None:
    """Redraws one line of a terminal, and erases it at the end."""
    if not (sys.stderr and sys.stderr.isatty()):
        return
    console = Console(stderr=True, highlight=False)
    with console:
        console.control(Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2)))
        if sent < total and not console.is_dumb_terminal:
            console.print(ProgressBar(total, sent, width=console.width // 3), end="")
            console.print(f" uploading {decimal(sent)} of {decimal(total)} ", end="")
