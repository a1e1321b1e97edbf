"""Counts how often each wave of a dispatch runs each block of a kernel's SPIR-V.

It interprets the kernel for a sample of the workgroups, all threads at once, and computes only the
integers that decide branches. What depends on the tensors' contents is unknown, which is None. A
wave then pays for both sides of a branch, and a loop runs up to the bound to which it is clamped.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .plan import Kernel, Launch, UnmodelledError

WAVE = 64
"""An Adreno issues each instruction for at least this many threads."""

_SAMPLED_GROUPS = 32
_MAX_BLOCKS = 1_000_000

# The specification's numbers for opcodes, decorations and storage classes.
FUNCTION_END, LABEL, RETURN = 56, 248, 253
_EXT_INST, _TRUE, _FALSE, _CONSTANT, _COMPOSITE, _FUNCTION, _VARIABLE = 12, 41, 42, 43, 44, 54, 59
_LOAD, _ACCESS_CHAIN, _DECORATE, _CONSTRUCT, _EXTRACT = 61, 65, 71, 80, 81
_PHI, _LOOP_MERGE, _BRANCH, _CONDITIONAL, _SWITCH = 245, 246, 249, 250, 251
_IMAGE_READS = (88, 95, 98)
_WITHOUT_RESULT = (62, 99, 224, 225, 228, 247, RETURN, 255)
_BUILT_IN, _BINDING, _STORAGE_BUFFER = 11, 33, 12
_UNSIGNED_MIN, _SIGNED_MIN = 38, 39

Function = Callable[..., Any]


def _unsigned(function: Function) -> Function:
    return lambda *operands: function(*(np.asarray(x).astype(np.uint32) for x in operands))


def _shift(function: Function) -> Function:
    return lambda a, b: function(a, b & 31)


def _divide(a: Any, b: Any) -> Any:
    return np.trunc(a / np.where(b == 0, 1, b))


def _multiply_wide(a: Any, b: Any) -> Any:
    return [a * b, (a.astype(np.uint64) * b) >> np.uint64(32)]


def _to_word(value: Any) -> Any:
    return np.asarray(value).astype(np.int64).astype(np.int32)


_OPERATIONS: dict[int, Function] = {
    83: np.asarray,  # OpCopyObject
    124: np.asarray,  # OpBitcast
    126: np.negative,
    128: np.add,
    130: np.subtract,
    132: np.multiply,
    134: _unsigned(_divide),
    135: _divide,
    137: _unsigned(np.mod),
    138: np.fmod,
    139: np.mod,
    151: _unsigned(_multiply_wide),
    164: np.equal,
    165: np.not_equal,
    166: np.logical_or,
    167: np.logical_and,
    168: np.logical_not,
    169: np.where,
    170: np.equal,
    171: np.not_equal,
    172: _unsigned(np.greater),
    173: np.greater,
    174: _unsigned(np.greater_equal),
    175: np.greater_equal,
    176: _unsigned(np.less),
    177: np.less,
    178: _unsigned(np.less_equal),
    179: np.less_equal,
    194: _unsigned(_shift(np.right_shift)),
    195: _shift(np.right_shift),
    196: _shift(np.left_shift),
    197: np.bitwise_or,
    198: np.bitwise_xor,
    199: np.bitwise_and,
    200: np.invert,
}
# Of GLSL.std.450.
_EXTENDED: dict[int, Function] = {
    5: np.abs,
    _UNSIGNED_MIN: _unsigned(np.minimum),
    _SIGNED_MIN: np.minimum,
    41: _unsigned(np.maximum),
    42: np.maximum,
}


def instructions(words: tuple[int, ...]) -> Iterable[tuple[int, int, tuple[int, ...]]]:
    """Yields the position, the opcode and the operands of each instruction."""
    at = 5
    while at < len(words):
        yield at, words[at] & 0xFFFF, words[at + 1 : at + (words[at] >> 16)]
        at += words[at] >> 16


@dataclass
class Block:
    label: int
    code: list[tuple[int, int, tuple[int, ...]]] = field(default_factory=list)
    """The result, the opcode and the operands of each instruction."""
    phis: list[tuple[int, dict[int, int]]] = field(default_factory=list)
    condition: int = 0
    targets: tuple[int, ...] = ()
    merge: int = 0
    """The label after the loop that this block heads."""
    size: int = 0
    fetches: int = 0


class Shader:
    def __init__(self, kernel: Kernel) -> None:
        self.threads = kernel.threads
        self.blocks: list[Block] = []
        self._numbers: dict[int, int] = {}
        self._constants: dict[int, Any] = {}
        self._built_ins: dict[int, int] = {}
        self._bindings: dict[int, int] = {}
        self._storage: dict[int, int | None] = {}
        for _, op, operands in instructions(kernel.spirv):
            self._take(op, operands)
        self._keep_what_branches_need()

    @property
    def loops(self) -> list[range]:
        """The blocks of each loop, outermost first."""
        return [range(at, self._numbers[b.merge]) for at, b in enumerate(self.blocks) if b.merge]

    def _take(self, op: int, args: tuple[int, ...]) -> None:
        if op == _DECORATE and args[1] in (_BUILT_IN, _BINDING):
            (self._built_ins if args[1] == _BUILT_IN else self._bindings)[args[0]] = args[2]
        elif op in (_TRUE, _FALSE, _CONSTANT):
            self._constants[args[1]] = _to_word(args[2] if op == _CONSTANT else op == _TRUE)
        elif op == _COMPOSITE:
            self._constants[args[1]] = [self._constants.get(part) for part in args[2:]]
        elif op == _VARIABLE:
            self._storage[args[1]] = args[2]
        elif op == LABEL:
            self._numbers[args[0]] = len(self.blocks)
            self.blocks.append(Block(args[0]))
        elif op in (_SWITCH, _FUNCTION) and self.blocks:
            raise UnmodelledError("it has a switch or a second function")
        elif self.blocks and args:
            self._take_code(self.blocks[-1], op, args)

    def _take_code(self, block: Block, op: int, args: tuple[int, ...]) -> None:
        block.size += op not in (_PHI, _CONSTRUCT, _EXTRACT)
        if op == _ACCESS_CHAIN:
            self._storage[args[1]] = self._storage.get(args[2])
        reads_buffer = op == _LOAD and self._storage.get(args[2]) == _STORAGE_BUFFER
        block.fetches += reads_buffer or op in _IMAGE_READS
        if op == _BRANCH:
            block.targets = args[:1]
        elif op == _CONDITIONAL:
            block.condition, block.targets = args[0], args[1:3]
        elif op == _LOOP_MERGE:
            block.merge = args[0]
        elif op == _PHI:
            block.phis.append((args[1], dict(zip(args[3::2], args[2::2], strict=True))))
        elif op not in _WITHOUT_RESULT:
            block.code.append((args[1], op, args[2:]))

    def _keep_what_branches_need(self) -> None:
        def operands(op: int, args: tuple[int, ...]) -> Iterable[int]:
            if op == _EXT_INST:
                return args[2:]
            if op in (_EXTRACT, _LOAD):
                return args[:1]
            return args if op in (*_OPERATIONS, _CONSTRUCT, _ACCESS_CHAIN) else ()

        uses = {result: operands(op, args) for b in self.blocks for result, op, args in b.code}
        uses |= {result: sources.values() for b in self.blocks for result, sources in b.phis}
        needed, pending = set(), [block.condition for block in self.blocks]
        while pending:
            if (each := pending.pop()) not in needed:
                needed.add(each)
                pending += uses.get(each, ())
        for block in self.blocks:
            block.code = [line for line in block.code if line[0] in needed]
            block.phis = [phi for phi in block.phis if phi[0] in needed]

    def _inputs(self, launch: Launch) -> tuple[dict[int, Any], NDArray[np.int32]]:
        """Returns the known values and the threads' numbers, with a row for each sampled wave."""
        groups = math.prod(launch.grid)
        sample = np.arange(min(groups, _SAMPLED_GROUPS))
        # A regular stride could fall in step with the tensor's rows.
        jitter = np.random.default_rng(0).random(len(sample))
        sample = ((sample + jitter) * groups / len(sample)).astype(int)
        width = -(-self.threads // WAVE) * WAVE
        thread = np.tile(np.arange(width, dtype=np.int32), len(sample)).reshape(-1, WAVE)
        group = np.repeat(sample, width).reshape(-1, WAVE).astype(np.int32)
        x, y, _ = launch.grid
        place, zero = [group % x, group // x % y, group // (x * y)], np.int32(0)
        built_ins = {
            24: [np.int32(count) for count in launch.grid],  # NumWorkgroups
            26: place,  # WorkgroupId
            27: [thread, zero, zero],  # LocalInvocationId
            28: [place[0] * self.threads + thread, *place[1:]],  # GlobalInvocationId
            29: thread,  # LocalInvocationIndex
            36: np.int32(WAVE),  # SubgroupSize
            40: thread // WAVE,  # SubgroupId
            41: thread % WAVE,  # SubgroupLocalInvocationId
        }
        values = self._constants | {at: built_ins.get(n) for at, n in self._built_ins.items()}
        for variable, binding in self._bindings.items():
            if record := dict(launch.records).get(binding):
                words = list(_to_word(record))
                values[variable] = [[words[:4], words[4:8]], words[15]]
        return values, thread

    def count(self, launch: Launch) -> NDArray[np.float64]:
        """Returns a row for each block, and a column for each sampled wave.

        Threads that part ways meet again, because the earliest block always runs first.
        """
        values, thread = self._inputs(launch)
        done = len(self.blocks)
        position = np.where(thread < self.threads, 0, done)
        counts = np.zeros((done, len(thread)))

        def assign(result: int, value: Any, active: Any) -> None:
            old = values.get(result)
            is_plain = not any(x is None or isinstance(x, list) for x in (old, value))
            values[result] = np.where(active, value, old) if is_plain else value

        for _ in range(_MAX_BLOCKS):
            if (at := position.min()) == done:
                return counts
            block, active = self.blocks[at], position == at
            counts[at] += active.any(axis=1)
            with np.errstate(all="ignore"):
                for result, op, args in block.code:
                    assign(result, _compute(op, args, values), active)
            taken = values.get(block.condition) if block.condition else 1
            if taken is None and block.merge:
                raise UnmodelledError("only the data bounds one of its loops")
            if taken is None:
                taken = thread % 2
            position[active] = done
            sides = active & (taken != 0), active & (taken == 0)
            for label, going in zip(block.targets, sides, strict=False):
                if going.any():
                    position[going] = self._numbers[label]
                    phis = self.blocks[self._numbers[label]].phis
                    for result, value in [(r, values.get(each[block.label])) for r, each in phis]:
                        assign(result, value, going)
        raise UnmodelledError("one of its loops does not end")


def _compute(op: int, args: tuple[int, ...], values: dict[int, Any]) -> Any:
    """A list stands for a composite."""
    if op == _CONSTRUCT:
        return [values.get(each) for each in args]
    if op in (_EXTRACT, _LOAD, _ACCESS_CHAIN):
        value = values.get(args[0])
        for each in () if op == _LOAD else args[1:]:
            index = each if op == _EXTRACT else values.get(each)
            is_known = isinstance(value, list) and index is not None
            value = value[int(np.ravel(index)[0])] if is_known else None  # type: ignore[index]
        return value
    function = _EXTENDED.get(args[1]) if op == _EXT_INST else _OPERATIONS.get(op)
    operands = [values.get(each) for each in (args[2:] if op == _EXT_INST else args)]
    known = [each for each in operands if each is not None and not isinstance(each, list)]
    if op == _EXT_INST and args[1] in (_UNSIGNED_MIN, _SIGNED_MIN) and len(known) == 1:
        return known[0]
    if not function or len(known) < len(operands):
        return None
    result = function(*operands)
    return [_to_word(part) for part in result] if isinstance(result, list) else _to_word(result)
