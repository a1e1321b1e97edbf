"""Keeps the table in docs/operators.md current. As a script, this file rewrites it."""

import itertools
import re

from programs import ROOT
from pumice import _native

PAGE = ROOT / "docs" / "operators.md"
TABLE = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->)", re.DOTALL)


def current_page() -> str:
    """Standard operators go by their first letter, and others by their domain."""
    named = (op.rpartition(".") for op in _native.supported_onnx_ops())
    groups = itertools.groupby(named, key=lambda parts: parts[0] or parts[2][0])
    rows = "".join(f"| {key} | {', '.join(op for *_, op in ops)} |\n" for key, ops in groups)
    return TABLE.sub(f"| | Operators |\n|---|---|\n{rows}", PAGE.read_text())


def test_the_table_is_current() -> None:
    assert PAGE.read_text() == current_page(), f"run ./dev exec python {__file__}"


if __name__ == "__main__":
    PAGE.write_text(current_page())
