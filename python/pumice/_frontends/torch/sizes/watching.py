"""Records each test of an open size, such as `n == 1`, whether or not PyTorch guards on it.

Python and C++ code alike reach a symbolic size through the methods of its `SymNode`, which are
wrapped for as long as a watch lasts.
"""

import linecache
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from types import FrameType
from typing import Any
from unittest.mock import patch

import torch
from torch.fx.experimental.sym_node import SymNode

from .expressions import (
    COMPARISONS,
    Assumption,
    Expression,
    Point,
    Symbols,
    evaluate,
    names_in,
    negate,
)

_PYTORCH = str(Path(torch.__file__).parent) + "/"
_PUMICE = str(Path(__file__).parents[3]) + "/"
_LAYERS = _PYTORCH + "nn/"

# Code that asks about sizes only to choose between layouts in memory.
_LAYOUT_METHODS = {"contiguous", "is_contiguous"}
_LAYOUT_FILES = _PYTORCH + "_prims_common/__init__.py", _PYTORCH + "_subclasses/fake_tensor.py"
_LAYOUT_OPERATORS = {
    "clone",
    "contiguous",
    "flatten",
    "ravel",
    "reshape",
    "reshape_as",
    "to",
    "view",
}
# These only raise errors, as the operator itself does in `shape_rules`.
_CHECKS = {"_check_with", "expect_true"}
# Python code gets a plain answer through these.
_CONVERSIONS = {"__bool__", "__float__", "__index__", "__int__"}

_lock = threading.RLock()


class Watch:
    """Collects each test of a size, with its outcome for the example, as an assumption."""

    def __init__(self, symbols: Symbols, example: Point) -> None:
        self._symbols = symbols
        self._example = example
        self._found: dict[Expression, Assumption] = {}

    @property
    def assumptions(self) -> list[Assumption]:
        return list(self._found.values())

    @contextmanager
    def module(self) -> Iterator[None]:
        """Watches while a module is traced. Tests inside operators are left to `shape_rules`."""
        expect_true = SymNode.expect_true

        def check_now(node: Any, *place: Any) -> Any:
            """PyTorch would defer a check that the example itself fails, and trace on."""
            condition = self._symbols.convert(node)
            fails = condition is not None and not evaluate(condition, self._example)
            return not fails and expect_true(node, *place)

        methods = [*COMPARISONS, "sym_max", "sym_min", "guard_int", "guard_float"]
        with self._wrap(methods, _in_module), patch.object(SymNode, "expect_true", check_now):
            yield

    def operator(self) -> AbstractContextManager[None]:
        """Watches while one operator computes the shapes and strides of its results."""
        return self._wrap([*COMPARISONS, "guard_int"], lambda *_: "")

    def conversion(self) -> AbstractContextManager[None]:
        """Watches while operators are decomposed.

        Only tests that would guard are recorded. A decomposition that tests with `guard_or_false`
        or the like is right whatever the answer.
        """
        return self._wrap(["guard_bool", "guard_int", "guard_float"], _in_decomposition)

    @contextmanager
    def _wrap(
        self, methods: Sequence[str], locate: Callable[[FrameType, Expression], str | None]
    ) -> Iterator[None]:
        thread = threading.get_ident()

        def wrap(method: str) -> Callable[..., Any]:
            original = getattr(SymNode, method)

            def wrapper(node: Any, *arguments: Any) -> Any:
                if threading.get_ident() != thread:
                    return original(node, *arguments)
                # A guard may replace a symbol by its value, so the operands are read first.
                operands = [node] if method.startswith("guard") else [node, *arguments]
                sizes = [self._symbols.convert(operand) for operand in operands]
                answer = original(node, *arguments)
                if None not in sizes:
                    condition = self._condition(method, sizes, answer)
                    is_new = condition not in self._found and names_in(condition)
                    if is_new and (origin := locate(sys._getframe(1), condition)) is not None:
                        self._found[condition] = Assumption(condition, origin)
                return answer

            return wrapper

        with _lock, ExitStack() as patches:
            for method in methods:
                patches.enter_context(patch.object(SymNode, method, wrap(method)))
            yield

    def _condition(self, method: str, sizes: list[Any], answer: Any) -> Expression:
        if method in ("guard_int", "guard_float"):
            return "eq", sizes[0], answer
        if method in ("sym_max", "sym_min"):
            # SymPy takes max(size, 1) for the size itself.
            return "eq", (method.removeprefix("sym_"), *sizes), self._symbols.convert(answer)
        question = sizes[0] if method == "guard_bool" else (method, *sizes)
        return question if evaluate(question, self._example) else negate(question)


def describe_line(file: str, line: int) -> str:
    return f"at {file}:{line}: {linecache.getline(file, line).strip()}".removesuffix(": ")


def is_users(file: str) -> bool:
    return not file.startswith((_PYTORCH, _PUMICE, "<"))


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _in_module(start: FrameType, condition: Expression) -> str | None:
    """Returns the line that makes a test, or None inside an operator or a contiguity check."""
    asker = None
    for frame in _frames(start):
        code = frame.f_code
        if code.co_name == "__torch_dispatch__":
            return None
        if asker is None and code.co_name == "__torch_function__":
            if getattr(frame.f_locals.get("func"), "__name__", "") in _LAYOUT_METHODS:
                return None
        elif asker is None and (is_users(code.co_filename) or code.co_filename.startswith(_LAYERS)):
            asker = frame
    return describe_line(asker.f_code.co_filename, asker.f_lineno) if asker else "in PyTorch"


def _in_decomposition(start: FrameType, condition: Expression) -> str | None:
    """Returns the operator that makes a test, or None if only a layout or fast path needs it."""
    is_python = False
    for frame in _frames(start):
        code = frame.f_code
        if code.co_filename.startswith(_LAYOUT_FILES) or code.co_name in _CHECKS:
            return None
        is_python |= code.co_name in _CONVERSIONS
        if code.co_name == "run_node" and "n" in frame.f_locals:
            target = frame.f_locals["n"].target
            is_layout = getattr(target, "_opname", "") in _LAYOUT_OPERATORS
            is_harmless = is_layout or (not is_python and _rules_out_shortcut(condition))
            return None if is_harmless else f"for {target}"
    return None


def _rules_out_shortcut(condition: Expression) -> bool:
    """Whether a test only skips one of ATen's fast paths for sizes that are 0, 1 or equal."""
    match condition:
        case (
            ("ne", _, _) | ("gt", _, 0 | 1) | ("ge", _, 1 | 2) | ("lt", 0 | 1, _) | ("le", 1 | 2, _)
        ):
            return True
        case "and" | "or", *parts:
            return all(map(_rules_out_shortcut, parts))
        case "not", ("or", *parts):
            return all(_rules_out_shortcut(negate(part)) for part in parts)
    return False
