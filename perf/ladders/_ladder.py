"""One case of the suite, and the chapter's kernel for it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numba
import numpy as np

import tilebook as tb
from perf.contest import Contest, Mismatch
from perf.numpy_peer import Array
from tilebook import simd
from tilebook._notebooks.myst import blocks, code_cells
from tilebook.testing.bounds import Allowed

SUITE = "ladders"
BOOK = Path(__file__).parents[2] / "book"


class Steps(NamedTuple):
    """Two ways to do one job. The library's returns its result."""

    chapter: Callable[[], Any]
    library: Callable[[], Any]
    bytes: int
    flops: int = 0
    # Finds the chapter's result, from what its step returns. It is not timed.
    logical: Callable[[Any], Array] = np.asarray
    # For a job whose last bits depend on the kernel: the bound that both must keep.
    allowed: Allowed | None = None


def into(result: Any) -> Callable[[Any], Array]:
    """`logical` for a step that returns nothing, and fills this array or Tensor."""
    return lambda _: np.asarray(result)


@dataclass(frozen=True)
class Ladder:
    page: str
    name: str
    steps: Callable[[Any], Steps]  # from what the page's kernel cells define
    primitive = SUITE


def kernel_cells(page: str) -> list[str]:
    cells = code_cells(blocks((BOOK / f"{page}.md").read_text(encoding="utf-8")))
    return [cell.body for cell in cells if "kernel" in cell.options.get("tags", ())]


@cache
def kernels(page: str) -> SimpleNamespace:
    names = {"__name__": "chapter", "np": np, "numba": numba, "simd": simd, "tb": tb}
    for source in kernel_cells(page):
        exec(source, names)
    return SimpleNamespace(**names)


def contest(ladder: Ladder, threads: int, with_onednn: bool) -> Contest:
    steps = ladder.steps(kernels(ladder.page))
    # The chapter's first: if both write to one array, it must not hold the answer.
    chapters = np.array(steps.logical(steps.chapter()))
    expected = np.asarray(steps.library())
    if steps.allowed is not None:
        for name, result in {"chapter": chapters, "library": expected}.items():
            if not steps.allowed.admits(result).all():
                raise Mismatch(f"the {name}'s kernel is outside the bound on its error")
    elif chapters.shape != expected.shape or chapters.tobytes() != expected.tobytes():
        raise Mismatch("the chapter's kernel does not give the library's bits")
    rivals = {
        "tilebook": {"library": steps.library},
        "chapter": {"simd": steps.chapter},
    }
    return Contest(rivals, steps.bytes, steps.flops)
