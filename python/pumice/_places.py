"""Where the package's programs and the user's cache are."""

import os
import shutil
import sysconfig
from pathlib import Path

from ._errors import UnsupportedError


def find_program(name: str) -> str:
    """One that the wheel installs. Its environment need not have been activated."""
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if program := shutil.which(name, path=folders):
        return program
    raise UnsupportedError(f"{name} was not found\n  put the folder that has it on PATH")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pumice").absolute()
