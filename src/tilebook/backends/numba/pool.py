"""Run a kernel on several threads, with a hand-over of about a microsecond.

A kernel is a C function `(frame, first, stop, parts, scratch)` that does the parts from
`first` to `stop`, out of `parts`. Its frame holds its table's address, each buffer's,
and the parameters as doubles; `scratch` is the address of the thread's own memory. The
caller posts it on a board that workers watch from compiled code. Each thread takes the
parts of its own share, then those that others have not reached, so nobody waits for a
worker that is asleep.

Numba's own pools will not do: its work queue aborts when two Python threads call at
once, and GNU OpenMP does not survive `fork`.
"""

import atexit
import ctypes
import mmap
import os
import struct
import threading
from array import array
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilebook.backends import Bindable, Bound
from tilebook.backends.numba.intrinsics import (
    INT,
    address_of,
    after,
    atomic_add,
    atomic_read,
    atomic_swap,
    call_kernel,
    pause,
    words,
)
from tilebook.backends.numba.jit import WORDS, Words, compiled, helper
from tilebook.core.storage import HostBuffer
from tilebook.core.threads import MAX_THREADS, get_num_threads

KERNEL = WORDS, INT, INT, INT, INT  # the types of its arguments
SCRATCH_BYTES = 4 << 20  # of addresses; a page takes memory only once it is used
PART_BYTES = 96 << 10  # read and written; a few microseconds of work
MAX_PARTS = 1 << 16  # so that a count times a part fits 64 bits
SPINS = 20_000  # about half a millisecond without work, then a worker sleeps

# The board. Words that different threads write lie on different cache lines.
_BUSY, _WANTED, _TICKET, _JOB, _THREADS, _VISITORS = 0, 1, 8, 9, 10, 16
_CURSORS, _LINE = 24, 8
# A job, which the kernel's frame follows.
_SCRATCH, _BOARD, _KERNEL, _PARTS, _FRAME = range(5)


def count_parts(traffic: int, pieces: int) -> int:
    """Parts for work that reads and writes this many bytes. Each part visits each of
    the pieces, so many pieces mean larger parts."""
    parts = min(max(1, traffic // max(PART_BYTES, 4096 * pieces)), MAX_PARTS)
    return 1 << parts.bit_length() - 1  # two threads cannot share three parts


def launcher(
    kernel: Any,
    table: NDArray[np.int64],
    parts: int,
    *,
    scratch: bool = False,
    keep: object = None,
) -> Bindable:
    """Call `kernel` on its table and a call's buffers, in `parts` parts. `keep` is
    whatever the table points at."""
    head = array("q", [_pool.board.address, kernel.address, parts, table.ctypes.data])
    head = head if scratch else array("q", [0]) + head
    start = _native(_start)

    def bind(buffers: Sequence[HostBuffer]) -> Bound:
        job = (head + array("q", [buffer.address for buffer in buffers])).tobytes()

        def run(parameters: Sequence[float], keep_alive: Any = (table, keep)) -> None:
            if parts > 1:
                _pool.rouse(parts)
            whole = job + array("d", parameters).tobytes() if parameters else job
            start(_scratch.word + whole if scratch else whole)

        return run

    return Bindable(bind)


def in_turn(kernels: list[Bindable]) -> Bindable:
    """One kernel after another, each finished before the next begins."""

    def bind(buffers: Sequence[HostBuffer]) -> Bound:
        steps = [kernel.bind(buffers) for kernel in kernels]

        def run(parameters: Sequence[float]) -> None:
            for step in steps:
                step(parameters)

        return run

    return kernels[0] if len(kernels) == 1 else Bindable(bind)


@helper
def _take_parts(board: Words, job: Words, me: int, scratch: int) -> None:
    threads, parts = board[_THREADS], job[_PARTS]
    for turn in range(threads):
        owner = (me + turn) % threads
        cursor, stop = _CURSORS + owner * _LINE, parts * (owner + 1) // threads
        while atomic_read(board, cursor) < stop:
            part = atomic_add(board, cursor, 1)
            if part < stop:
                call_kernel(
                    job[_KERNEL], after(job, _FRAME), part, part + 1, parts, scratch
                )


def _start(job: Words) -> None:
    board, parts = words(job[_BOARD]), job[_PARTS]
    threads = min(parts, board[_WANTED])
    if threads <= 1 or atomic_swap(board, _BUSY, 1):  # another caller has the workers
        call_kernel(job[_KERNEL], after(job, _FRAME), 0, parts, parts, job[_SCRATCH])
        return
    for owner in range(threads):
        board[_CURSORS + owner * _LINE] = parts * owner // threads
    board[_JOB], board[_THREADS] = address_of(job), threads
    atomic_add(board, _TICKET, 1)  # odd: open
    _take_parts(board, job, 0, job[_SCRATCH])
    atomic_add(board, _TICKET, 1)
    while atomic_read(board, _VISITORS):
        pause()
    atomic_swap(board, _BUSY, 0)


def _serve(seat: Words) -> None:
    board, me = words(seat[0]), seat[1]
    served, idle = 0, 0
    while idle < SPINS:
        ticket = atomic_read(board, _TICKET)
        if ticket % 2 and ticket != served:
            served = ticket
            atomic_add(board, _VISITORS, 1)
            # Still open after signing in: the caller now keeps the job until we leave.
            if atomic_read(board, _TICKET) == ticket and me < board[_THREADS]:
                _take_parts(board, words(board[_JOB]), me, seat[2])
                idle = 0
            atomic_add(board, _VISITORS, -1)
        pause()
        idle += 1


@cache
def _native(function: Any) -> Any:
    """A function of one table, callable on bytes. ctypes releases the GIL for it."""
    code = compiled(function, WORDS)
    native: Any = ctypes.CFUNCTYPE(None)(code.address)
    native.argtypes, native.code = None, code
    return native


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.memory = mmap.mmap(-1, SCRATCH_BYTES, access=mmap.ACCESS_COPY)
        self.word = struct.pack("q", np.frombuffer(self.memory, np.uint8).ctypes.data)


class _Pool:
    def __init__(self) -> None:
        self.board = HostBuffer.allocate(8 * (_CURSORS + MAX_THREADS * _LINE))
        self.reset()

    def reset(self) -> None:
        np.asarray(self.board)[:] = 0
        self.threads = 0
        self.workers: list[threading.Thread] = []
        self.asleep: dict[int, threading.Lock] = {}
        self.hiring, self.closed = threading.Lock(), False

    def rouse(self, parts: int) -> None:
        """Get workers to the board. Nothing depends on their coming in time."""
        if (threads := get_num_threads()) != self.threads:
            self._hire(threads - 1)
            np.asarray(self.board).view(np.int64)[_WANTED] = self.threads = threads
        if self.asleep and threads > 1:
            self._wake(min(parts, threads))

    def close(self) -> None:
        """Leave compiled code before the interpreter frees it."""
        with self.hiring:
            self.closed = True
        for worker in self.workers:
            while worker.is_alive():
                self._wake(len(self.workers) + 1)
                worker.join(0.001)

    def _wake(self, threads: int) -> None:
        for me in range(1, threads):
            if bell := self.asleep.pop(me, None):
                bell.release()

    def _hire(self, wanted: int) -> None:
        with self.hiring:
            while len(self.workers) < wanted and not self.closed:
                seat = _native(_serve), len(self.workers) + 1
                worker = threading.Thread(
                    None, self._work, "tilebook", seat, daemon=True
                )
                worker.start()
                self.workers.append(worker)

    def _work(self, serve: Any, me: int) -> None:
        seat, bell = struct.pack("2q", self.board.address, me), threading.Lock()
        bell.acquire()
        while not self.closed:
            serve(seat + _scratch.word)
            self.asleep[me] = bell
            bell.acquire()


_pool, _scratch = _Pool(), _Scratch()
atexit.register(_pool.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)  # a child has no workers
