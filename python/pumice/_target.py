import json
from typing import Self

from . import _native


class Target:
    """What a device offers: its features, limits and matrix shapes.

    Take one from `Device.target`. As JSON, it lets a machine compile for a GPU that it lacks.
    """

    def __init__(self, handle: _native.Target, /) -> None:
        self._handle = handle

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Reads what `to_json` wrote. Bytes may be in UTF-8, UTF-16 or UTF-32."""
        if isinstance(text, bytes):
            text = text.decode(json.detect_encoding(text), errors="replace")
        return cls(_native.Target.from_json(text))

    def to_json(self) -> str:
        return self._handle.to_json()

    @property
    def name(self) -> str:
        return self._handle.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(self.to_json())

    def __repr__(self) -> str:
        return f"<pumice.Target {self.name!r}>"
