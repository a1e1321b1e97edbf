"""Finds a model's files, in a folder or on the hub, without importing PyTorch."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

from .._errors import require_packages


def is_gguf(source: Any) -> bool:
    return isinstance(source, str | PathLike) and Path(source).suffix.lower() == ".gguf"


def find_file(name: str, file: str) -> Path | None:
    """A file from the hub is downloaded, into a folder that is named after its revision."""
    if Path(name).is_dir():
        return path if (path := Path(name, file)).is_file() else None
    require_packages("a model from the hub", "huggingface_hub", extra="transformers")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file))
    except (OSError, ValueError):
        return None


def find_base(name: str) -> str | None:
    """The model that a PEFT adapter was trained on, or None if this is no adapter."""
    settings = find_file(name, "adapter_config.json")
    return str(json.loads(settings.read_text())["base_model_name_or_path"]) if settings else None
