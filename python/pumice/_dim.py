from dataclasses import KW_ONLY, dataclass
from numbers import Integral

from ._errors import BadInputError

# Kernels hold sizes in 32-bit integers.
LIMIT = 2**31


@dataclass(frozen=True)
class Dim:
    """A size that may be anything from `min` to `max`. Those of one name are equal in each run.

    With `multiple_of`, only its multiples are allowed, and `min` and `max` are rounded inwards.
    """

    name: str
    _: KW_ONLY
    min: int = 1
    max: int
    multiple_of: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise BadInputError(
                f'a Dim cannot have the name {self.name!r}\n  name it, as in Dim("seq", max=512)'
            )
        if not (is_integer(self.min) and is_integer(self.max)) or not (
            0 <= self.min <= self.max < LIMIT
        ):
            raise BadInputError(
                f"Dim '{self.name}' cannot have the range {self.min!r}..{self.max!r}\n"
                "  give integers with 0 <= min <= max < 2**31"
            )
        least, most = int(self.min), int(self.max)
        unit = int(self.multiple_of) if is_integer(self.multiple_of) else 0
        if not 0 < unit < LIMIT or most - most % unit < least:
            raise BadInputError(
                f"Dim '{self.name}' cannot be a multiple of {self.multiple_of!r}\n"
                f"  give a positive integer with a multiple in {least}..{most}"
            )
        object.__setattr__(self, "min", least + -least % unit)
        object.__setattr__(self, "max", most - most % unit)
        object.__setattr__(self, "multiple_of", unit)

    def __repr__(self) -> str:
        unit = f", multiple_of={self.multiple_of}" * (self.multiple_of > 1)
        return f"Dim(name={self.name!r}, min={self.min}, max={self.max}{unit})"

    def __str__(self) -> str:
        return f"{self.name}={self.min}..{self.max}" + f":{self.multiple_of}" * (
            self.multiple_of > 1
        )


def is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
