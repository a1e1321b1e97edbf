"""The values that `compile`'s options take, and what they are to the compiler."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeVar

from . import _native
from ._device import device
from ._dim import Dim
from ._errors import BadInputError, quoted
from ._target import Target

Precision = Literal["fp32", "fp16"]
Storage = Literal["auto", "buffer", "texture"]
Shapes = Mapping[str, int | Dim | Sequence[int | Dim]]

PRECISIONS = {
    None: _native.Precision.MODEL,
    "fp32": _native.Precision.FP32,
    "fp16": _native.Precision.FP16,
}
STORAGES = _native.Storage.__members__

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def resolve_targets(targets: str | Target | Sequence[str | Target]) -> list[_native.Target]:
    if not isinstance(targets, list | tuple):
        return [resolve_target(targets)]
    if not targets:
        raise BadInputError("the list of targets is empty\n  name at least one, such as 'vulkan'")
    return [resolve_target(target) for target in targets]


def resolve_target(target: str | Target | Sequence[str | Target]) -> _native.Target:
    if isinstance(target, list | tuple):
        raise BadInputError("a list of targets is of no use here\n  give one target")
    if isinstance(target, Target):
        return target._handle
    if target == "native":
        return device("vulkan").target._handle
    return _native.Target.builtin(str(target))


def choose(option: str, key: _Key, choices: Mapping[_Key, _Value]) -> _Value:
    if key not in choices:
        raise BadInputError(f"unknown {option} {key!r}\n  choose from {quoted(choices)}")
    return choices[key]
