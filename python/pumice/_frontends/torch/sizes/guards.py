"""An exported program keeps its guards as Python source, which is parsed here and never run.

"(L['x'].size()[0] % 2) == 0"  ->  ("eq", ("mod", "x_0", 2), 0)
"""

import ast
from typing import Any

from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from ...._errors import UnsupportedError, printable
from ..dimensions import path_parts
from .emitting import Axes
from .expressions import FROM_PYTHON, Assumption, Expression, fold

# No size is this large, and a higher power would take long to work out.
_MAX_EXPONENT = 64


def read_guards(program: ExportedProgram, axes: Axes) -> list[Assumption]:
    """Leaves out those on the strides of an input, which a module takes as a dense array."""
    guards = [
        g for g in program._guards_code if "stride()" not in g and "storage_offset()" not in g
    ]
    if not guards:
        return []
    parser, found = _Parser(program, axes), []
    for guard in guards:
        try:
            condition = parser.parse(ast.parse(guard, mode="eval").body)
        except (LookupError, RecursionError, SyntaxError, TypeError, ValueError):
            raise UnsupportedError(
                f"the program has a guard that is no arithmetic on sizes: "
                f"{printable(guard[:200])}\n"
                "  export it with fixed sizes, or compile the module itself"
            ) from None
        found.append(Assumption(condition, "which is one of its guards"))
    return found


class _Parser:
    def __init__(self, program: ExportedProgram, axes: Axes) -> None:
        self._axes = axes
        specs = program.graph_signature.input_specs
        nodes = zip(specs, program.graph.find_nodes(op="placeholder"), strict=True)
        inputs = [node for spec, node in nodes if spec.kind == InputKind.USER_INPUT]
        args, kwargs = pytree.tree_unflatten(inputs, program.call_spec.in_spec)
        names = program.module_call_graph[0].signature.forward_arg_names or []
        arguments = dict(zip(names, args, strict=False)) | kwargs | {"flat_args": inputs}
        # PyTorch names the parts of *args "args_0" and so on, and its guards call them args[0].
        paths = pytree.tree_leaves_with_path(arguments)
        self._inputs = {"_".join(path_parts(path)): node for path, node in paths}

    def parse(self, node: ast.expr) -> Expression:
        match node:
            case ast.Constant(value=int() | float() as value):
                return value
            case ast.BinOp(op=ast.Pow(), right=exponent) if not _is_small(exponent):
                raise ValueError
            case ast.BinOp(left=a, op=op, right=b) | ast.Compare(left=a, ops=[op], comparators=[b]):
                return FROM_PYTHON[type(op)], self.parse(a), self.parse(b)
            case ast.BoolOp(op=connective, values=values):
                return fold(FROM_PYTHON[type(connective)], map(self.parse, values))
            case ast.UnaryOp(op=ast.Not(), operand=a):
                return "not", self.parse(a)
            case ast.UnaryOp(op=ast.USub(), operand=a):
                return "sub", 0, self.parse(a)
            case ast.IfExp(test=test, body=a, orelse=b):
                return "where", self.parse(test), self.parse(a), self.parse(b)
            case ast.Subscript(
                value=ast.Call(func=ast.Attribute(value=source, attr="size"), args=[]),
                slice=ast.Constant(value=int() as axis),
            ):
                tensor = self._find_input(source)
                name = self._axes.get((tensor.name, axis))
                return name or int(tensor.meta["val"].shape[axis])
            case ast.Call(func=function, args=[first, *rest], keywords=[]):
                name = ast.unparse(function)
                if name in ("float", "torch.sym_float") and not rest:
                    return "mul", self.parse(first), 1.0
                if name in ("math.sqrt", "torch._sym_sqrt") and not rest:
                    return "pow", self.parse(first), 0.5
                operation = FROM_PYTHON[name]
                if bool(rest) == (operation in ("max", "min")):
                    operands = [self.parse(operand) for operand in (first, *rest)]
                    return fold(operation, operands) if rest else (operation, *operands)
        raise ValueError

    def _find_input(self, node: ast.expr) -> Any:
        parts: list[str] = []
        while not isinstance(node, ast.Name):
            match node:
                case ast.Subscript(value=node, slice=ast.Constant(value=key)):
                    parts.insert(0, str(key))
                case ast.Attribute(value=node, attr=key):
                    parts.insert(0, key)
                case _:
                    raise ValueError
        # An argument that arrives through **kwargs has only its own name.
        return self._inputs.get("_".join(parts)) or self._inputs["_".join(parts[1:])]


def _is_small(node: ast.expr) -> bool:
    return abs(float(ast.literal_eval(node))) <= _MAX_EXPONENT
