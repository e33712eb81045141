"""Says what the instructions of a loop do, on x86 (in AT&T's syntax) or on Arm."""

import re
from typing import NamedTuple

_WIDTHS = {r"%zmm": 512, r"%ymm": 256, r"%xmm|\bq\d+|v\d+\.(16b|8h|4s|2d)": 128}
_WIDTHS |= {r"v\d+\.(8b|4h|2s)": 64}
_SCALAR_FLOAT = re.compile(
    r"v?(add|sub|mul|div|min|max|sqrt|u?comi|cmp\w*|round|rndscale|fn?m\w+)s[sd] "
    r"|v?cvtt?(s[sd]2|u?si2)|f(?!mov)\w+ [sd]\d+,"
)
# Code on single numbers uses vector registers too: to move, blend or change a sign.
_ONE_LANE = re.compile(r"v?(movs[sd]|mov[dq]|pinsr.|pextr.|insertps|extractps) ")
_BITS_ONLY = re.compile(r"v?(p?(and|or|xor|blend|ternlog)|mov|broadcast)|b(it|if|sl) ")
_IN_MEMORY = re.compile(r"\((?!%rip)|\[[xs]")
_ON_STACK = re.compile(r"\(%rsp|\[sp|\[x29")
_FLOAT_REGISTER = re.compile(r"%[xyz]mm|\b[qsd]\d+")
_DOUBLE = re.compile(
    r"v?(add|sub|mul|div|min|max|sqrt|fn?m\w+)[sp]d |f\w+ (d\d|v\d+\.2d)"
)
_MULTIPLY = re.compile(r"v?[fp]?n?(madd|msub|mul)|[fsu]ml[as]|vp?dp|tdp|[su]dot|fmul")


class Census(NamedTuple):
    """How many instructions of each sort one turn of a loop has."""

    instructions: int
    vector: int
    bits: int  # of the widest vector
    tile: int  # AMX's products of whole matrices
    scalar: int  # arithmetic on one float
    multiplies: int
    double: int
    gathers: int
    spills: int
    calls: int


def census(loop: list[str]) -> Census:
    """
    >>> counted = census(["vaddps (%rax), %ymm0, %ymm0", "addq $32, %rax"])
    >>> counted.vector, counted.bits, counted.scalar
    (1, 256, 0)
    """

    def count(pattern: str | re.Pattern[str]) -> int:
        return sum(bool(re.match(pattern, line)) for line in loop)

    widths = [bits for line in loop if (bits := _vector_bits(line))]
    return Census(
        instructions=len(loop),
        vector=len(widths),
        bits=max(widths, default=0),
        tile=count("tdp"),
        scalar=count(_SCALAR_FLOAT),
        multiplies=count(_MULTIPLY),
        double=count(_DOUBLE),
        gathers=count("vp?(gather|scatter)"),
        spills=sum(map(_is_spill, loop)),
        calls=count("(callq?|blr?) "),
    )


def _vector_bits(line: str) -> int:
    """The width of an instruction that works on several lanes; else 0."""
    if _SCALAR_FLOAT.match(line) or _ONE_LANE.match(line):
        return 0
    bits = next((n for pattern, n in _WIDTHS.items() if re.search(pattern, line)), 0)
    is_data = _IN_MEMORY.search(line) and not _is_spill(line)
    return 0 if bits <= 128 and _BITS_ONLY.match(line) and not is_data else bits


def _is_spill(line: str) -> bool:
    return bool(_ON_STACK.search(line) and _FLOAT_REGISTER.search(line))
