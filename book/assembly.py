"""The inner loop of a product, as the instructions that this machine runs."""

import re
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numba

import tilebook as tb
from tilebook.api.call import forget_plans
from tilebook.backends.numba.product import driver, microkernel
from tilebook.lowering.product.micro import Micro

_MULTIPLIES = re.compile(r"v?[fp]?(madd|mul)|[fsu]?mla|vp?dp|tdp|sdot")


def largest_tile(*arguments: Any, **options: Any) -> Micro:
    """Among the micro-kernels that `tb.plan` chooses."""
    forget_plans()  # a plan that is remembered asks for no kernels
    with mock.patch.object(driver, "micro_kernel", wraps=driver.micro_kernel) as spy:
        tb.plan(*arguments, **options)
    tiles = [call.args[0] for call in spy.call_args_list]
    return max(tiles, key=lambda tile: tile.rows * tile.strips * tile.width)


def inner_loop(tile: Micro) -> list[str]:
    """Of the loops with no other inside, the one that multiplies most."""
    cfunc = numba.cfunc
    # A kernel that comes from Numba's disk cache has lost its assembly.
    with mock.patch.object(
        numba, "cfunc", lambda *a, **k: cfunc(*a, **k | {"cache": False})
    ):
        kernel = microkernel.micro_kernel.__wrapped__(tile)
    return busiest_loop(kernel._library.get_asm_str())


def busiest_loop(assembly: str) -> list[str]:
    return max(_loops(assembly), key=multiplies)


def multiplies(instructions: list[str]) -> int:
    return sum(bool(_MULTIPLIES.match(line)) for line in instructions)


def _loops(assembly: str) -> Iterator[list[str]]:
    """The blocks that jump back to their own label."""
    _, *parts = re.split(r"^(\.?LBB\w+):.*\n", assembly, flags=re.MULTILINE)
    for label, block in zip(parts[::2], parts[1::2], strict=True):
        lines = [" ".join(line.split()) for line in block.splitlines()]
        for count, line in enumerate(lines, 1):
            if line.endswith(f" {label}"):
                yield [x for x in lines[:count] if x[:1].isalpha()]
