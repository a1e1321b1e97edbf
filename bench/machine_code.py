"""Counts what one thread of a kernel does, from its SPIR-V and from Mesa's Adreno assembly."""

import math
import re
from dataclasses import dataclass, field

_MULTIPLIES = ("OpFMul", "OpVectorTimesScalar")
_DIVISIONS = ("OpUDiv", "OpSDiv", "OpUMod", "OpSMod", "OpSRem")

# Such as: (sy)(rpt1)mad.f32 r5.z, r14.x, (r)r16.y, (r)r5.z
_INSTRUCTION = re.compile(r"((?:\(\w+\) ?)*)([a-z][\w.]*)(?: .*)?")
# Where the compiler has not fused the two, the addition takes a slot of its own.
_MULTIPLY_ADDS = ("mad.f32", "mad.f16", "mul.f")
_FETCH = re.compile(r"(isam|sam|ldib|ldg)")


@dataclass
class Loop:
    """A loop of the SPIR-V, or the whole kernel. The counts leave out its inner loops."""

    trips: int
    multiplies: int = 0
    """The lanes of products of floats. A scalar one with a literal only computes a coordinate."""
    divisions: int = 0
    inner: list["Loop"] = field(default_factory=list)

    @property
    def all_multiplies(self) -> int:
        """In all its trips and inner loops."""
        return self.trips * (self.multiplies + sum(loop.all_multiplies for loop in self.inner))

    @property
    def main_nest(self) -> list["Loop"]:
        """From the outside in, the loops within it that multiply most."""
        busiest = max(self.inner, key=lambda loop: loop.all_multiplies, default=None)
        if busiest is None or busiest.all_multiplies <= self.multiplies:
            return []
        return [busiest, *busiest.main_nest]


def read_spirv(disassembly: str) -> Loop:
    """Every loop must have a literal bound and step, as those of fixed shapes do."""
    lines = [line.split() for line in disassembly.splitlines() if line.strip()]
    results = {words[0]: words[2:] for words in lines if words[1:2] == ["="]}

    def literal(name: str) -> int:
        if results[name][0] != "OpConstant":
            raise ValueError(f"a loop's bound or step is no literal: {' '.join(results[name])}")
        return int(results[name][2])

    def count_trips(condition: str) -> int:
        _, _, counter, bound = results[condition]
        _, _, first, _, following, _ = results[counter]
        # A loop that threads share starts at the thread's number. The first thread is counted.
        start = literal(first) if results[first][0] == "OpConstant" else 0
        return math.ceil((literal(bound) - start) / literal(results[following][3]))

    kernel = Loop(trips=1)
    open_loops = [(kernel, "")]
    for index, words in enumerate(lines):
        loop, end = open_loops[-1]
        operation, *operands = results.get(words[0], words)
        if operation == "OpLoopMerge":
            loop.inner.append(Loop(count_trips(lines[index + 1][1])))
            open_loops.append((loop.inner[-1], operands[0]))
        elif words[0] == end:
            open_loops.pop()
        elif operation in _MULTIPLIES or (operation == "OpExtInst" and operands[2] == "Fma"):
            kind = results[operands[0]]
            if kind[0] == "OpTypeVector":
                loop.multiplies += int(kind[2])
            elif all(results[factor][0] != "OpConstant" for factor in operands[-2:]):
                loop.multiplies += 1
        elif operation in _DIVISIONS:
            loop.divisions += 1
    return kernel


@dataclass(frozen=True)
class Issued:
    slots: int
    multiply_adds: int
    fetches: int


def read_assembly(assembly: str, trips: list[int]) -> Issued:
    """What the main nest issues, given the trips of its loops from the outside in.

    Where Mesa has left no such loop, this is what the whole kernel issues.
    """
    instructions: list[Issued] = []
    labels: dict[str, int] = {}
    ends: dict[int, int] = {}
    for line in map(str.strip, assembly.splitlines()):
        if re.fullmatch(r"l\d+:", line):
            labels[line[:-1]] = len(instructions)
        elif instruction := _INSTRUCTION.fullmatch(line):
            instructions.append(_issue(*instruction.groups()))
            target = re.search(r"#(l\d+)", line)
            if target and target[1] in labels:  # It leads back.
                ends[labels[target[1]]] = len(instructions)
            if instruction[2] == "end":  # What follows is padding.
                break

    loops = [range(start, end) for start, end in ends.items()]
    nest = range(len(instructions))
    times = [0] * len(instructions)
    repeats = 1
    for count in trips:
        within = [loop for loop in loops if loop != nest and {loop[0], loop[-1]} <= set(nest)]
        sums = {loop: sum(instructions[at].multiply_adds for at in loop) for loop in within}
        if not any(sums.values()):
            break
        nest = max(within, key=lambda loop: (sums[loop], len(loop)))
        repeats *= count
        times[nest.start : nest.stop] = [repeats] * len(nest)

    weighted = list(zip(times if any(times) else [1] * len(times), instructions, strict=True))
    return Issued(
        slots=sum(count * each.slots for count, each in weighted),
        multiply_adds=sum(count * each.multiply_adds for count, each in weighted),
        fetches=sum(count * each.fetches for count, each in weighted),
    )


def _issue(flags: str, opcode: str) -> Issued:
    """(rptN) issues an instruction N more times, and (nopN) leaves N slots empty after it."""
    repeats, idle = (sum(map(int, re.findall(rf"{flag}(\d)", flags))) for flag in ("rpt", "nop"))
    return Issued(
        slots=1 + repeats + idle,
        multiply_adds=1 + repeats if opcode in _MULTIPLY_ADDS else 0,
        fetches=1 if _FETCH.match(opcode) else 0,
    )
