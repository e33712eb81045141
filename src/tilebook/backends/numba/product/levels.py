"""Levels of instruction set: the dot instructions that each has, and its tile."""

import ctypes
import os
import sys
from functools import cache
from typing import NamedTuple

from tilebook.backends.numba.caches import cache_sizes
from tilebook.lowering.product.micro import Dot
from tilebook.simd._emit import isa

CAP = "TILEBOOK_MAX_ISA"


class Level(NamedTuple):
    name: str
    features: frozenset[str]  # LLVM's names
    dots: tuple[Dot, ...]  # the fastest first


def _levels() -> dict[str, Level]:
    levels: dict[str, Level] = {}

    def base(name: str, features: str, pairs: str, *tile: int) -> None:
        dots = (
            Dot(pairs, "s16", "s16", "s32", 2, *tile),
            Dot("mul", "s32", "s32", "s32", 1, *tile),
            Dot("fma", "f32", "f32", "f32", 1, *tile),
        )
        levels[name] = Level(name, frozenset(features.split()), dots)

    def above(below: str, name: str, features: str, *new: Dot) -> None:
        _, inherited, dots = levels[below]
        levels[name] = Level(name, inherited | set(features.split()), (*new, *dots))

    # Lanes, rows and vectors. Sums take 12 of 16 registers, or 24 of 32.
    sse, avx2, avx512, neon = (4, 6, 2), (8, 6, 2), (16, 6, 4), (4, 6, 4)
    amx, bytes_, halves = (
        (16, 32, 2, 16),
        ("u8", "s8", "s32", 4),
        ("bf16", "bf16", "f32", 2),
    )
    base("portable", "", "mul", *sse)
    base("neon", "neon", "mul", *neon)
    above("neon", "neon_dot", "dotprod", Dot("sdot", "s8", "s8", "s32", 4, *neon))
    base("avx2", "avx2 fma", "vpmaddwd", *avx2)
    above("avx2", "avx2_vnni", "avxvnni", Dot("vpdpbusd", *bytes_, *avx2))
    base("avx512", "avx512f avx512bw avx512vl avx512dq", "vpmaddwd", *avx512)
    above("avx512", "avx512_vnni", "avx512vnni", Dot("vpdpbusd", *bytes_, *avx512))
    above(
        "avx512_vnni", "avx512_bf16", "avx512bf16", Dot("vdpbf16ps", *halves, *avx512)
    )
    tiles = Dot("tdpbusd", *bytes_, *amx), Dot("tdpbf16ps", *halves, *amx)
    above("avx512_bf16", "amx", "amx-tile amx-int8 amx-bf16", *tiles)
    return levels


LEVELS = _levels()


def is_here(level: Level) -> bool:
    return level.features <= isa.FEATURES


@cache
def level() -> Level:
    """The highest that this CPU has, up to the one that the variable names."""
    cap, names = os.environ.get(CAP, "").strip().lower() or "amx", list(LEVELS)
    if cap not in names:
        raise ValueError(
            f"{CAP}={os.environ[CAP]!r} is unknown. Unset it, or set it to one of "
            f"{' '.join(names)}."
        )
    allowed = [LEVELS[name] for name in names[: names.index(cap) + 1]]
    return next(filter(is_here, reversed(allowed)))


def cache_bytes() -> tuple[int, int]:
    """The sizes of a core's first and second data cache."""
    return cache_sizes().first, cache_sizes().second


@cache
def may_use_amx() -> bool:
    """Linux saves the tile registers only for a process that has asked. Asking is for
    good, and makes every signal's frame larger, so it waits until a plan needs them."""
    arch_prctl, request_permission, tile_data = map(ctypes.c_long, (158, 0x1023, 18))
    return sys.platform == "linux" and bool(
        ctypes.CDLL(None).syscall(arch_prctl, request_permission, tile_data) == 0
    )
