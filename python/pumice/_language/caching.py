"""Keeps the modules that `pumice generate` and `pumice chat` compile."""

import hashlib
from importlib import metadata
from pathlib import Path
from typing import Any

from .._options import resolve_targets
from .._places import cache_folder
from .._target import Target
from .sources import find_base, find_file


def cached_path(source: str, target: Any, options: dict[str, Any]) -> Path:
    """The file for this model and these options. Its name changes with all that it depends on."""
    package = Path(__file__).parents[1]
    compiler = [file for file in package.rglob("*") if file.suffix in (".py", ".so")]
    versions = [
        d.version for n in ("torch", "transformers") for d in metadata.distributions(name=n)
    ]
    targets = [Target(handle).to_json() for handle in resolve_targets(target)]
    key = _identify(source), _stamps(compiler), versions, targets, options
    name = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    return cache_folder() / "language-models" / f"{name}.pumice"


def _identify(source: str) -> list[Any]:
    path = Path(source)
    if path.is_file():
        return _stamps([path])
    base = find_base(source)
    if path.is_dir():
        own = _stamps([file for file in path.iterdir() if file.is_file()])
    else:
        # The path holds the hash of the revision.
        own = [find_file(source, "adapter_config.json" if base else "config.json")]
    return own + (_identify(base) if base else [])


def _stamps(files: list[Path]) -> list[Any]:
    """A copy can keep a file's time of modification, but not its time of change."""
    stats = ((file.resolve(), file.stat()) for file in sorted(files))
    return [(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats]
