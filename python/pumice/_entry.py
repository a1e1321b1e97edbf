from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias

from ._errors import BadInputError, Error, quoted

if TYPE_CHECKING:
    import torch
    from onnx import ModelProto

    from ._frontends.onnx.lending import LendingModel

Source: TypeAlias = (
    "str | PathLike[str] | ModelProto | torch.nn.Module | torch.export.ExportedProgram"
    " | LendingModel"
)

_OPTIONS = (
    "example_inputs",
    "precision",
    "accumulate",
    "storage",
    "shapes",
    "max_sizes",
    "values",
    "outputs",
    "keep_fp32",
    "quantize",
    "state",
    "images",
)


class Entry:
    """One of a module's entry points, for `compile({name: Entry(model, **options)})`.

    Its options are those of `compile`, and replace the ones that `compile` itself is given. Only
    `target`, `tuning` and `metadata` are always the whole module's.
    """

    def __init__(self, model: Source, **options: Any) -> None:
        for option in options:
            if option not in _OPTIONS:
                raise BadInputError(
                    f"an entry point has no option {option!r}\n"
                    f"  choose from {quoted(_OPTIONS)}, and give any other to compile()"
                )
        self.model = model
        self.options = options

    def __repr__(self) -> str:
        return f"<pumice.Entry with the options {quoted(self.options) or 'of compile()'}>"


def as_entries(model: "Source | Mapping[str, Entry]") -> Mapping[str, Entry]:
    """A plain model is the only entry point, "main"."""
    if isinstance(model, Entry):
        raise BadInputError("an entry point needs a name\n  give a dict: {'name': Entry(...)}")
    if not isinstance(model, Mapping):
        return {"main": Entry(model)}
    if not model:
        raise BadInputError("the dict of entry points is empty\n  give {'name': Entry(model)}")
    for name, entry in model.items():
        if not isinstance(name, str) or not name or not name.isprintable():
            raise BadInputError(f"cannot name an entry point {name!r}\n  give a plain string")
        if not isinstance(entry, Entry):
            raise BadInputError(
                f"the entry point {name!r} is an object of type {type(entry).__name__}\n"
                "  wrap the model: pumice.Entry(model)"
            )
    return model


@contextmanager
def naming_entry(name: str, among: int) -> Iterator[None]:
    """Has errors say which entry point they are about, if there are several."""
    try:
        yield
    except Error as error:
        if among > 1:
            error.args = (f"entry point '{name}': {error}",)
        raise
