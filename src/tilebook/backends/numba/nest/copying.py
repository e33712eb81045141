"""Copy a run of bytes."""

from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from tilebook.backends.numba.intrinsics import INT, emitted
from tilebook.backends.numba.jit import Words, helper
from tilebook.backends.numba.records import take
from tilebook.simd._emit import isa, vec
from tilebook.simd._emit.llvm import prefetch

_ALIGN_FROM = 512
_STREAM_FROM = 8192  # the ends of a run are stored normally, and mixing the two is slow
_AHEAD = 2048
_STRETCHES_AHEAD = 8
# The cores that have AVX-512 fetch far enough ahead by themselves, so that asking only
# slows them. They also copy a long run without reading the lines that it replaces,
# through an instruction that the C library knows when to use.
_NEEDS_NO_HELP = isa.NAME == "avx512"
_BY_LIBRARY_FROM = 8192


def _mover(size: int, stream: bool = False) -> Any:
    @emitted(types.void, INT, INT)
    def move(builder: Any, dst: Any, src: Any) -> None:
        vec.store(vec.load(builder, src, 8, size), dst, 8, stream)

    return move


_move_1, _move_4, _move_16, _move_32, _move_64 = map(_mover, (1, 4, 16, 32, 64))
_stream_64 = _mover(64, stream=True)
_prefetch = emitted(types.void, INT)(prefetch)


@emitted(types.void, INT, INT, INT)
def _memcpy(builder: Any, dst: Any, src: Any, size: Any) -> None:
    pointers = (builder.inttoptr(x, cgutils.voidptr_t) for x in (dst, src))
    cgutils.raw_memcpy(builder, *pointers, size, 1)


@helper
def copy_run(dst: int, src: int, size: int, large: bool) -> None:
    """Whole vectors only: the last one steps back, and copies some bytes twice."""
    if _NEEDS_NO_HELP and size >= _BY_LIBRARY_FROM and not large:
        _memcpy(dst, src, size)
    elif size >= 64:
        _move_64(dst, src)
        at = 64 - dst % 64 if size >= _ALIGN_FROM else 64
        if large and size >= _STREAM_FROM:
            while at < size - 64:
                _prefetch(src + at + _AHEAD)
                _stream_64(dst + at, src + at)
                at += 64
        while at < size - 64:
            if not _NEEDS_NO_HELP:
                _prefetch(src + at + _AHEAD)
                _prefetch(dst + at + _AHEAD)
            _move_64(dst + at, src + at)
            at += 64
        _move_64(dst + size - 64, src + size - 64)
    elif size >= 32:
        _move_32(dst, src)
        _move_32(dst + size - 32, src + size - 32)
    elif size >= 16:
        _move_16(dst, src)
        _move_16(dst + size - 16, src + size - 16)
    elif size >= 4:
        for at in (0, 4, 8, 12):
            _move_4(dst + min(at, size - 4), src + min(at, size - 4))
    elif size:
        for at in (0, size // 2, size - 1):
            _move_1(dst + at, src + at)


class Stretches(NamedTuple):
    """Of a staged panel, in bytes. Each one's offset in the result follows."""

    number: int
    size: int
    pitch: int  # from one to the next, in the scratch memory


@helper
def unstage(table: Words, dst: int, stage: int) -> None:
    """Stream a staged panel to the result. Lines that it fills in part cannot be
    streamed, and so are asked for early."""
    (count, size, pitch), offsets = take(Stretches, table)
    for k in range(count):
        later = dst + offsets[min(k + _STRETCHES_AHEAD, count - 1)]
        for end in (later, later + size):
            if end % 64:
                _prefetch(end)
        target, src = dst + offsets[k], stage + k * pitch
        first = -target % 64
        stop = size - (size - first) % 64
        copy_run(target, src, first, False)
        for at in range(first, stop, 64):
            _stream_64(target + at, src + at)
        copy_run(target + stop, src + stop, size - stop, False)
