from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from . import _native
from ._dim import is_integer
from ._errors import BadInputError
from ._options import choose

Shorthand = Literal["int8", "int4"]
Method = Literal["nearest", "search", "nonuniform"]

METHODS = _native.Method.__members__

# A group is whole words of either width.
_GROUP_STEP = 8
_LARGEST_GROUP = 2**30


@dataclass(frozen=True)
class Quantize:
    """Rounds the weights of products and embedding tables to the nearest of 2**bits levels.

    Args:
        bits: 4 or 8.
        group_size: How many neighbours along a product's depth share a scale: a multiple of 8.
        symmetric: Otherwise each group has a zero point too, which fits it more closely.
        skip: Nodes whose weights stay floats. A name also stands for all the nodes below it.
        overrides: The bits of particular nodes, which are named in the same way.
        method: For 4 bits, "search" looks for each group's best scale, and "nonuniform" also has
            levels that lie closer together near 0.
        activations: With "int8", a matmul of many rows may round them to bytes in blocks of 32,
            and use integer dot products. It does so only on targets that accelerate those.
    """

    bits: int
    group_size: int = 32
    symmetric: bool = True
    skip: Sequence[str] = ()
    overrides: Mapping[str, int] = field(default_factory=dict, hash=False, kw_only=True)
    method: Method = field(default="nearest", kw_only=True)
    activations: Literal["int8"] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.overrides, Mapping) or any(
            type(n) is not str for n in self.overrides
        ):
            raise BadInputError(
                f"overrides is {self.overrides!r}\n  give the bits by node: {{'lm_head': 8}}"
            )
        for bits in self.bits, *self.overrides.values():
            if not is_integer(bits) or bits not in (4, 8):
                raise BadInputError(f"cannot quantize to {bits!r} bits\n  give 4 or 8")
        size = self.group_size
        if not is_integer(size) or not 0 < size <= _LARGEST_GROUP or size % _GROUP_STEP:
            raise BadInputError(
                f"cannot quantize in groups of {size!r}\n"
                f"  give a multiple of {_GROUP_STEP} up to 2**30, such as 32 or 128"
            )
        if not isinstance(self.symmetric, bool):
            raise BadInputError(f"symmetric is {self.symmetric!r}\n  give True or False")
        if choose("method", self.method, METHODS) != _native.Method.nearest and not self.symmetric:
            raise BadInputError(
                f"the method '{self.method}' has no zero points\n  leave the groups symmetric"
            )
        if not isinstance(self.skip, Iterable):
            raise BadInputError(f"skip is {self.skip!r}\n  give a list of the names of nodes")
        if self.activations not in (None, "int8"):
            raise BadInputError(f"activations is {self.activations!r}\n  give 'int8' or None")
        names = [self.skip] if isinstance(self.skip, str) else self.skip
        object.__setattr__(self, "skip", tuple(names))
        object.__setattr__(self, "overrides", {n: int(bits) for n, bits in self.overrides.items()})
        object.__setattr__(self, "bits", int(self.bits))
        object.__setattr__(self, "group_size", int(size))


def resolve_quantize(option: Quantize | Shorthand) -> Quantize:
    if isinstance(option, Quantize):
        return option
    if not isinstance(option, str):
        raise BadInputError(
            f"quantize is {option!r}\n  give 'int8', 'int4' or a pumice.Quantize(bits, ...)"
        )
    return Quantize(choose("quantization", option, {"int8": 8, "int4": 4}))
