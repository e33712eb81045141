"""The general path of attention: a back end's own reorder makes the operands plain."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tilebook.backends import Account, Implementation, Kernel
from tilebook.lowering import Declined
from tilebook.lowering.attention import NAMES, OUT, without_obstacles
from tilebook.problems import Problem
from tilebook.problems.attention import Attention
from tilebook.problems.reorder import Reorder


@dataclass(frozen=True)
class WithCopies:
    """A Kernel. Each call has copies of its own, so threads may share it."""

    problem: Attention
    plain: Attention
    kernel: Any  # of the plain problem
    reorders: dict[int, Kernel]  # for each operand that is copied
    allocate: Callable[[int], Any]

    def __call__(self, buffers: Sequence[Any], parameters: Sequence[float]) -> None:
        count = 1 + len(self.problem.srcs)
        operands = list(buffers[:count])
        tables: list[Any] = []
        for operand in range(count):
            own = self._tables(buffers, operand)
            if operand not in self.reorders:
                tables += own
                continue
            operands[operand] = self.allocate(self.plain.specs[operand].nbytes)
            if operand != OUT:
                self.reorders[operand]([operands[operand], buffers[operand], *own], ())
        self.kernel([*operands, *tables], ())
        if OUT in self.reorders:
            own = self._tables(buffers, OUT)
            self.reorders[OUT]([buffers[OUT], operands[OUT], *own], ())

    def _tables(self, buffers: Sequence[Any], operand: int) -> Sequence[Any]:
        first = self.problem.first_table[operand]
        return buffers[first : first + len(self.problem.specs[operand].tables)]

    @property
    def inner_loop(self) -> str:
        return str(self.kernel.inner_loop)

    @property
    def source(self) -> str:
        return getattr(self.kernel, "source", "")

    @property
    def options(self) -> str:
        return getattr(self.kernel, "options", "")

    def explainer(self, problem: Problem) -> Account:
        facts, assembly = self.kernel.explainer(self.plain)
        names = ", ".join(NAMES[operand] for operand in self.reorders)
        copies = f"A reorder makes a whole plain copy for each of: {names}."
        return Account({"reorders": copies} | facts, assembly)


def with_copies(
    problem: Attention,
    build: Callable[[Attention], Kernel],
    reorder: Sequence[Implementation],
    allocate: Callable[[int], Any],
) -> Kernel:
    plain, reorders = without_obstacles(problem), {}
    if not problem.dst.layout.span:
        return build(plain)
    for operand in range(1 + len(problem.srcs)):
        given, copy = problem.specs[operand], plain.specs[operand]
        if copy is not given:
            src, dst = (copy, given) if operand == OUT else (given, copy)
            reorders[operand] = first_taker(reorder, Reorder((src,), dst))
    return WithCopies(problem, plain, build(plain), reorders, allocate)


def first_taker(implementations: Sequence[Implementation], problem: Problem) -> Kernel:
    *faster, general = implementations
    for implementation in faster:
        with suppress(Declined):
            return implementation.build(problem)
    return general.build(problem)
