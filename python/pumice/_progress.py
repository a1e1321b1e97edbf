"""Shows the progress of long steps, if standard error is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.control import Control
from rich.filesize import decimal
from rich.progress_bar import ProgressBar
from rich.segment import ControlType


def show_upload(sent: int, total: int) -> None:
    """Redraws one line, and erases it at the end. The extension calls this by its name."""
    if not (sys.stderr and sys.stderr.isatty()):
        return
    console = Console(stderr=True, highlight=False)
    with console:
        console.control(Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2)))
        if sent < total and not console.is_dumb_terminal:
            console.print(ProgressBar(total, sent, width=console.width // 3), end="")
            console.print(f" uploading {decimal(sent)} of {decimal(total)} ", end="")


@contextmanager
def showing_progress(task: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Shows a bar until the block ends. It yields the function that says how much more is done."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = task, BarColumn(), TimeElapsedColumn()
    console = Console(file=sys.stderr)
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False
    ) as progress:
        number = progress.add_task(task, total=total)
        yield lambda amount: progress.advance(number, amount)
