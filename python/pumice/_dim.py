from dataclasses import KW_ONLY, dataclass
from numbers import Integral

from ._errors import BadInputError

# Kernels hold sizes in 32-bit integers.
LIMIT = 2**31


@dataclass(frozen=True)
class Dim:
    """A size that may be anything from `min` to `max`. Those of one name are equal in each run."""

    name: str
    _: KW_ONLY
    min: int = 1
    max: int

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
        object.__setattr__(self, "min", int(self.min))
        object.__setattr__(self, "max", int(self.max))

    def __str__(self) -> str:
        return f"{self.name}={self.min}..{self.max}"


def is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
