"""What is asked of a command's output files, before any long work starts."""

from collections.abc import Iterable
from pathlib import Path

from .._errors import BadInputError, file_errors


def check_output(output: Path, sources: Iterable[Path]) -> None:
    with file_errors("write", output):
        output.parent.stat()
        if not output.exists():
            return
        if not output.is_file():
            raise BadInputError(f"cannot write '{output}': it is no regular file\n  name a file")
        if any(path.exists() and path.samefile(output) for path in sources):
            raise BadInputError(f"the command reads '{output}'\n  give the output another name")
