"""Run a kernel on several threads, with a hand-over of about a microsecond.

A kernel is a C function `(frame, first, stop, parts, scratch)` that does the parts from
`first` to `stop`, out of `parts`. Its frame holds its table's address, each buffer's,
and the parameters as doubles; `scratch` is the address of the thread's own memory. The
caller posts it on a board that workers watch from compiled code. Each thread takes the
parts of its own share, then those that others have not reached, so nobody waits for a
worker that is asleep.

Python sees Ctrl-C only between calls of compiled code, so a long job goes in rounds.
At the end of each, every worker has left the buffers.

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
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilebook.backends import Bindable, Bound, kept
from tilebook.backends.numba.intrinsics import (
    IEEE_MODE,
    INT,
    address_of,
    after,
    atomic_add,
    atomic_read,
    atomic_swap,
    call_kernel,
    pause,
    swap_float_mode,
    words,
)
from tilebook.backends.numba.jit import WORDS, Words, compiled, helper
from tilebook.backends.numba.records import peek, take
from tilebook.core import building, storage
from tilebook.core.storage import HostBuffer
from tilebook.core.threads import MAX_THREADS, get_num_threads

KERNEL = WORDS, INT, INT, INT, INT  # the types of its arguments
SCRATCH_BYTES = 32 << 20  # of addresses; a page takes memory only once it is used
PART_BYTES = 96 << 10  # read and written; a few microseconds of work
MAX_PARTS = 1 << 16  # so that a count times a part fits 64 bits
ROUND_PARTS = 1 << 12  # of PART_BYTES: some hundredths of a second
SPINS = 20_000  # about half a millisecond without work, then a worker sleeps

_LINE = 8  # words
_SHARED_LINES = 3  # of the board, before the cursors


class _Board(NamedTuple):
    """Where its words are. Those that different threads write lie in different lines
    of the cache."""

    wanted: Words  # the number of threads; Python writes it, as the first word
    busy: Words  # whether a caller has the workers
    ticket: Words  # odd while a job is open
    job: Words  # its address
    threads: Words  # that share this job
    visitors: Words  # the workers that may be reading it
    cursors: Words  # a line for each thread, with the next part of its share


class _Job(NamedTuple):
    """It follows the address of the caller's scratch. The kernel's frame follows it."""

    board: int
    kernel: int
    first: int
    stop: int
    parts: int


class _Seat(NamedTuple):
    """What a worker starts with. It follows the address of the worker's scratch."""

    board: int
    number: int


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
    rounds: int = 0,
    scratch: bool = False,
    keep: Sequence["array[int]"] = (),
) -> Bindable:
    """Call `kernel` on its table and a call's buffers, in `parts` parts. With more
    `rounds` than that, each is a part. `keep` is whatever the table points at."""
    kept.bytes += table.nbytes + 8 * sum(map(len, keep))
    rounds = rounds or -(-parts // ROUND_PARTS)
    parts = max(parts, rounds)
    edges = pairwise(parts * k // rounds for k in range(rounds + 1))
    return in_turn([_round(kernel, table, *x, parts, scratch, keep) for x in edges])


def _round(
    kernel: Any,
    table: NDArray[np.int64],
    first: int,
    stop: int,
    parts: int,
    scratch: bool,
    keep: object,
) -> Bindable:
    head = array("q", [] if scratch else [0])
    head.extend(_Job(_pool.board.address, kernel.address, first, stop, parts))
    head.append(storage.address_of(table))
    start, count, alive = _native(_start), stop - first, (table, keep, _pool.board)

    def bind(buffers: Sequence[HostBuffer]) -> Bound:
        job = (head + array("q", [buffer.address for buffer in buffers])).tobytes()

        def run(parameters: Sequence[float], keep_alive: Any = alive) -> None:
            if count > 1:
                _pool.rouse(count)
            whole = job + array("d", parameters).tobytes() if parameters else job
            if scratch:
                # At exit a daemon thread loses its thread-locals, but not its frame.
                word, _memory = _scratch.held
                whole = word + whole
            start(whole)

        return run

    return Bindable(bind)


def direct_launcher(
    kernel: Any, table: NDArray[np.int64], parts: int, count: int, rounds: int = 1
) -> Callable[..., None]:
    """For buffers that change with each call. It takes the `count` words of the frame
    that follow the table's address. The kernel gets scratch memory."""
    kept.bytes += table.nbytes
    start, pack = _native(_start), struct.Struct(f"{count}q").pack
    jobs = (
        _Job(_pool.board.address, kernel.address, first, stop, parts)
        for first, stop in pairwise(parts * k // rounds for k in range(rounds + 1))
    )
    heads = [array("q", [*job, table.ctypes.data]).tobytes() for job in jobs]

    def run(*frame: int, keep_alive: Any = (table, _pool.board)) -> None:
        word, _memory = _scratch.held
        for head in heads:
            if parts > 1:
                _pool.rouse(parts)
            start(word + head + pack(*frame))

    return run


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
def _board_at(address: int) -> _Board:
    first = words(address)
    notice = after(first, _LINE)
    return _Board(
        wanted=first,
        busy=after(first, 1),
        ticket=notice,
        job=after(notice, 1),
        threads=after(notice, 2),
        visitors=after(first, 2 * _LINE),
        cursors=after(first, _SHARED_LINES * _LINE),
    )


@helper
def _take_parts(board: _Board, me: int, scratch: int) -> None:
    (job, frame), threads = take(_Job, words(board.job[0])), board.threads[0]
    for turn in range(threads):
        owner = (me + turn) % threads
        cursor = after(board.cursors, owner * _LINE)
        stop = job.first + (job.stop - job.first) * (owner + 1) // threads
        while atomic_read(cursor) < stop:
            part = atomic_add(cursor, 1)
            if part < stop:
                call_kernel(job.kernel, frame, part, part + 1, job.parts, scratch)


def _start(table: Words) -> None:
    # Another library may have changed this thread's mode, but not the workers'.
    callers_mode = swap_float_mode(IEEE_MODE)
    scratch, posted = table[0], after(table, 1)
    job, frame = take(_Job, posted)
    board, count = _board_at(job.board), job.stop - job.first
    threads = min(count, board.wanted[0])
    if threads <= 1 or atomic_swap(board.busy, 1):  # another caller has the workers
        call_kernel(job.kernel, frame, job.first, job.stop, job.parts, scratch)
        swap_float_mode(callers_mode)
        return
    for owner in range(threads):
        board.cursors[owner * _LINE] = job.first + count * owner // threads
    board.job[0], board.threads[0] = address_of(posted), threads
    atomic_add(board.ticket, 1)  # odd: open
    _take_parts(board, 0, scratch)
    atomic_add(board.ticket, 1)
    while atomic_read(board.visitors):
        pause()
    atomic_swap(board.busy, 0)
    swap_float_mode(callers_mode)


def _serve(table: Words) -> None:
    scratch, seat = table[0], peek(_Seat, after(table, 1))
    board, me, served, idle = _board_at(seat.board), seat.number, 0, 0
    swap_float_mode(IEEE_MODE)  # a thread starts with the mode of the one that made it
    while idle < SPINS:
        ticket = atomic_read(board.ticket)
        if ticket % 2 and ticket != served:
            served = ticket
            atomic_add(board.visitors, 1)
            # Still open after signing in: the caller now keeps the job until we leave.
            if atomic_read(board.ticket) == ticket and me < board.threads[0]:
                _take_parts(board, me, scratch)
                idle = 0
            atomic_add(board.visitors, -1)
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
        memory = mmap.mmap(-1, SCRATCH_BYTES, access=mmap.ACCESS_COPY)
        address = np.frombuffer(memory, np.uint8).ctypes.data
        self.held = struct.pack("q", address), memory


class _Pool:
    def __init__(self) -> None:
        self.board = HostBuffer.allocate(8 * _LINE * (_SHARED_LINES + MAX_THREADS))
        self.reset()

    def reset(self) -> None:
        np.asarray(self.board)[:] = 0
        self.threads = 0
        self.workers: list[tuple[threading.Thread, threading.Lock]] = []
        self.asleep: set[int] = set()
        self.closed = False

    def rouse(self, parts: int) -> None:
        """Get workers to the board. Nothing depends on their coming in time."""
        if (threads := get_num_threads()) != self.threads:
            self._hire(threads)
        if self.asleep and threads > 1:
            self._wake(min(parts, threads))

    def close(self) -> None:
        """Leave compiled code before the interpreter frees it."""
        with building.lock:
            self.closed = True
            self._hire(1)  # or a daemon thread's jobs could keep the workers for ever
        for worker, _ in self.workers:
            while worker.is_alive():
                self._wake(MAX_THREADS)
                worker.join(0.001)

    def _wake(self, threads: int) -> None:
        """Only a worker says that it is awake, so Ctrl-C here cannot strand one."""
        for me, (_, bell) in enumerate(self.workers[: threads - 1], 1):
            if me in self.asleep and bell.locked():
                with suppress(RuntimeError):  # another caller has just rung
                    bell.release()

    @building.uninterrupted()
    def _hire(self, threads: int) -> None:
        while len(self.workers) < threads - 1 and not self.closed:
            bell = threading.Lock()
            seat = _native(_serve), len(self.workers) + 1, bell
            worker = threading.Thread(None, self._work, "tilebook", seat, daemon=True)
            try:
                worker.start()
            except RuntimeError:  # the system allows no more; others take their parts
                break
            self.workers.append((worker, bell))
        np.asarray(self.board).view(np.int64)[0] = 1 if self.closed else threads
        self.threads = threads

    def _work(self, serve: Any, me: int, bell: threading.Lock) -> None:
        word, _memory = _scratch.held
        seat = word + array("q", _Seat(self.board.address, me)).tobytes()
        bell.acquire()
        while not self.closed:
            serve(seat)
            self.asleep.add(me)
            bell.acquire()
            self.asleep.discard(me)


_pool, _scratch = _Pool(), _Scratch()
atexit.register(_pool.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)  # a child has no workers
