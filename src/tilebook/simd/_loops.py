"""Finds the innermost loops in the assembly that LLVM prints for x86 or Arm."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from numba.core.controlflow import CFGraph

from tilebook.simd._emit.masked import SELDOM

_LABEL = re.compile(r"\.?LBB\d+_\d+")
_NEVER_GOES_ON = re.compile(r"(jmpq?|b|br|retq?|ud2|brk)( |$)")
# Numba's own functions: its wrappers for Python and C, and its memory management.
_PLUMBING = re.compile(r"\W*_*(ZN7cpython|cfunc\.|NRT_|nrt_|Dtor|dtor)")


@dataclass
class _Block:
    """Instructions that run one after another."""

    label: str = ""
    instructions: list[str] = field(default_factory=list)
    is_seldom: bool = False


def inner_loops(assembly: str) -> list[list[str]]:
    """The instructions of each loop with no other inside, without its masked tails.

    >>> inner_loops("f:\\n\\tnop\\n.LBB0_1:\\n\\tdecq %rax\\n\\tjne .LBB0_1\\n\\tretq")
    [['decq %rax', 'jne .LBB0_1']]
    """
    return [loop for lines in _functions(assembly) for loop in _loops(_blocks(lines))]


def _functions(assembly: str) -> Iterator[list[str]]:
    _, *parts = re.split(r'^(?!\.?L)("[^"\n]+"|[^\s:]+):', assembly, flags=re.MULTILINE)
    for name, body in zip(parts[::2], parts[1::2], strict=True):
        if not _PLUMBING.match(name):
            yield [" ".join(line.split()) for line in body.splitlines()]


def _blocks(lines: list[str]) -> list[_Block]:
    blocks = [_Block()]
    for line in lines:
        if label := _LABEL.match(line):
            blocks.append(_Block(label[0]))
        elif SELDOM in line:
            blocks[-1].is_seldom = True
        elif line[:1].islower() and not line.endswith(":"):
            blocks[-1].instructions.append(line)
            if _LABEL.search(line) or _NEVER_GOES_ON.match(line):
                blocks.append(_Block())
    return blocks


def _loops(blocks: list[_Block]) -> Iterator[list[str]]:
    graph = _graph(blocks)
    loops = graph.loops()
    for header, loop in sorted(loops.items()):
        if loop.body & loops.keys() == {header}:
            body = sorted(loop.body, key=lambda at: (at < header, at))
            yield [line for at in body for line in blocks[at].instructions]


def _graph(blocks: list[_Block]) -> CFGraph:
    """Which block may follow which. A seldom one leads nowhere, so no loop has it."""
    graph, places = CFGraph(), {block.label: at for at, block in enumerate(blocks)}
    for at in range(len(blocks)):
        graph.add_node(at)
    for at, following in pairwise(range(len(blocks))):
        if blocks[at].is_seldom:
            continue
        last = "".join(blocks[at].instructions[-1:])
        if (target := _LABEL.search(last)) and target[0] in places:
            graph.add_edge(at, places[target[0]])
        if not _NEVER_GOES_ON.match(last):
            graph.add_edge(at, following)
    graph.set_entry_point(0)
    graph.process()
    return graph
