"""Several models on one command line, as the entry points of one module.

pumice compile encode=encoder.onnx decode=decoder.onnx --state encode:memory=hidden
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from .._compile import compile
from .._entry import Entry, naming_entry
from .._errors import BadInputError
from .._module import Module
from .options import Recipe

# The options whose values may start with "ENTRY:", and those that are the whole module's.
_FOR_ONE_ENTRY = (
    "shapes",
    "max_sizes",
    "values",
    "results",
    "keep_fp32",
    "state",
    "images",
    "skip_quantizing",
)
_FOR_THE_MODULE = ("target", "tuning", "metadata", "_dump_ir")


def parse_models(arguments: list[str]) -> dict[str, Path]:
    """Each is NAME=FILE or FILE. A file alone is "main", and one of several has its stem."""
    models: dict[str, Path] = {}
    for argument in arguments:
        name, sign, file = argument.partition("=")
        if not sign or "/" in name or Path(argument).exists():
            name, file = Path(argument).stem if len(arguments) > 1 else "main", argument
        if name in models:
            raise BadInputError(
                f"two entry points are named '{name}'\n  name each one: NAME={file}"
            )
        models[name] = Path(file)
    return models


def compile_entries(models: dict[str, Path], recipe: Recipe) -> Module:
    entries, common = {}, {}
    for name, model in models.items():
        own = {field: _select(getattr(recipe, field), name, models) for field in _FOR_ONE_ENTRY}
        with naming_entry(name, len(models)):
            options = replace(recipe, **own).options(model, "vulkan", {}, len(models) > 1)
        common = {option: options.pop(option) for option in _FOR_THE_MODULE}
        entries[name] = Entry(model, **options)
    return compile(entries, **common)


def _select(values: list[str] | None, entry: str, models: dict[str, Path]) -> Any:
    """The values that start with this entry point's name, and those that start with none."""
    selected = []
    for value in values or []:
        name, colon, rest = value.partition(":")
        if not colon or name not in models or len(models) == 1:
            selected.append(value)
        elif name == entry:
            selected.append(rest)
    return selected
