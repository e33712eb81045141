"""The timer that the book and the benchmarks share, and the ceilings it finds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import inf
from random import Random
from statistics import median
from time import perf_counter, process_time, sleep

import numpy as np

_ROUND = 0.004  # seconds: long beside the clock's step, short beside a time slice
_NAP = 0.005  # seconds: other threads' CPU time is booked once a scheduler tick
_MOST_NAPS = 40
_SLOW = 0.05  # seconds: a call this long averages its own noise
_PEAK_PATIENCE, _COPY_PATIENCE = 0.4, 0.015  # seconds
_CLEARLY_BETTER = 1.01
_WORKING_SETS = tuple(2**power for power in range(12, 29))  # 4 KiB to 256 MiB


@dataclass(frozen=True, repr=False)
class Timing:
    """The time of one call, and the work that it did.

    >>> Timing(0.002, bytes=8_000_000)
    2 ms, 4 GB/s
    >>> Timing(0.5, flops=10**10).gflops
    20.0
    """

    seconds: float
    bytes: int | None = None
    flops: int | None = None

    @property
    def gb_per_s(self) -> float:
        """Gigabytes read plus written, a second."""
        return self._rate("bytes", self.bytes)

    @property
    def gflops(self) -> float:
        """Billions of floating-point operations a second."""
        return self._rate("flops", self.flops)

    def _rate(self, name: str, work: int | None) -> float:
        if work is None:
            raise ValueError(f"this timing counted no {name}: pass {name}= to bench")
        return work / self.seconds / 1e9

    def __repr__(self) -> str:
        seconds = float(f"{self.seconds:.3g}")  # first, so that 999.9 ns becomes 1 µs
        units = (1.0, "s"), (1e-3, "ms"), (1e-6, "µs")
        size, unit = next((u for u in units if seconds >= u[0]), (1e-9, "ns"))
        parts = [f"{seconds / size:g} {unit}"]
        if self.bytes is not None:
            parts.append(f"{float(f'{self.gb_per_s:.3g}'):g} GB/s")
        if self.flops is not None:
            parts.append(f"{float(f'{self.gflops:.3g}'):g} GFLOP/s")
        return ", ".join(parts)


def bench(
    fn: Callable[[], object],
    *,
    bytes: int | None = None,
    flops: int | None = None,
    rounds: int = 7,
) -> Timing:
    """Time `fn()`: the median of several rounds, after a call that may compile.

    Args:
        fn: The work. It is called many times.
        bytes: What one call reads plus what it writes.
        flops: The floating-point operations of one call.
        rounds: A round is about 4 ms of calls, or one call if that takes longer.

    >>> bench(lambda: sum(range(100)), flops=100).gflops > 0
    True
    """
    return race({"": fn}, bytes=bytes, flops=flops, rounds=rounds)[""]


def race(
    rivals: Mapping[str, Callable[[], object]],
    *,
    bytes: int | None = None,
    flops: int | None = None,
    rounds: int = 7,
) -> dict[str, Timing]:
    """Time rivals that do the same work, as `bench` does, but in turns.

    Taking turns spreads a machine's slow moments over all of them. Before each turn
    the last rival's threads are left to fall asleep. A rival that needs over 50 ms a
    call stops after three turns.

    >>> list(race({"sum": lambda: sum(range(9)), "formula": lambda: 9 * 8 // 2}))
    ['sum', 'formula']
    """
    if rounds < 1:
        raise ValueError(f"rounds is {rounds}, but a timing needs at least 1")
    for name, fn in rivals.items():
        if not callable(fn):
            raise TypeError(
                f"{name or 'fn'} is of type {type(fn).__name__}, which cannot be "
                "called. Pass the work, not its result: lambda: f(x)."
            )
    calls = {name: _calls_per_round(fn) for name, fn in rivals.items()}
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    order, shuffle = list(rivals.items()), Random(0).shuffle
    for _ in range(rounds):
        shuffle(order)  # nobody always inherits the same rival's cache
        for name, fn in order:
            if len(rivals) > 1:
                is_slow = min(samples[name], default=0) > _SLOW
                if is_slow and len(samples[name]) >= 3:
                    continue
                _wait_for_quiet()
                if not is_slow:
                    _warm_up(fn)
            samples[name].append(_time(fn, calls[name]) / calls[name])
    return {name: Timing(median(s), bytes, flops) for name, s in samples.items()}


@dataclass(frozen=True, repr=False)
class Limits:
    """Measured limits of one core. Bytes count what is read plus what is written.

    Attributes:
        sizes: Working sets in bytes, source plus destination, in rising order.
        bandwidths: The speed of a plain copy at each of them, in GB/s.
        gflops: The peak of f32 arithmetic; a multiply-add counts as two.

    >>> limits = Limits(sizes=(2**12, 2**28), bandwidths=(100.0, 20.0), gflops=80.0)
    >>> limits
    one core copies 100 GB/s in cache and 20 GB/s from memory; f32 peak 80 GFLOP/s
    >>> round(limits.copy_gb_per_s(2**20))
    60
    """

    sizes: tuple[int, ...]
    bandwidths: tuple[float, ...]
    gflops: float

    def copy_gb_per_s(self, bytes: int) -> float:
        """The speed of a plain copy that reads plus writes this many bytes."""
        position = np.log2(max(bytes, 1))
        return float(np.interp(position, np.log2(self.sizes), self.bandwidths))

    def __repr__(self) -> str:
        return (
            f"one core copies {max(self.bandwidths):.0f} GB/s in cache and "
            f"{self.bandwidths[-1]:.0f} GB/s from memory; "
            f"f32 peak {self.gflops:.0f} GFLOP/s"
        )


@cache
def machine_limits() -> Limits:
    """Measure one core's copy bandwidth and f32 peak. Later calls are free.

    Each is the best of many short calls, so a busy machine gives nearly the same.
    """
    from tilebook.testing import _probes  # loads Numba

    raw = np.ones(_WORKING_SETS[-1] + 4096, np.uint8)
    memory = raw[-raw.ctypes.data % 4096 :]
    bandwidths = []
    for size in _WORKING_SETS:
        src, dst = memory[:size].view(np.uint64).reshape(2, -1)
        repeats = max(1, 2**24 // size)  # inside the kernel, to hide the call's cost
        # The C library and a plain loop each win at some sizes.
        copies = _probes.copy_by_library, _probes.copy_by_loop
        probes = [(partial(copy, src, dst, repeats), size * repeats) for copy in copies]
        bandwidths.append(_best_rate(probes, _COPY_PATIENCE))
    return Limits(_WORKING_SETS, tuple(bandwidths), peak_gflops())


def peak_gflops() -> float:
    """Measure one core's f32 peak alone, which takes about half a second."""
    from tilebook.testing import _probes  # loads Numba

    steps = 100_000  # about 0.2 ms, so that some calls meet no interruption
    flops = 2 * _probes.REGISTERS * steps
    probes = [
        (partial(_probes.multiply_add, lanes, steps, 0.5), flops * lanes)
        for lanes in _probes.WIDTHS
    ]
    return _best_rate(probes, _PEAK_PATIENCE)


def _best_rate(
    probes: Sequence[tuple[Callable[[], object], int]], patience: float
) -> float:
    """The most work that any one call has done a nanosecond, once `patience` seconds
    have brought nothing clearly better. Each probe comes with the work of a call.

    Other programs, a cold core and a busy neighbour only ever slow a call. So a limit
    is the best call, where the median would be what the machine had left to give.
    """
    for probe, _ in probes:
        probe()  # compiles, and touches fresh pages
    best, record, deadline = 0.0, 0.0, inf
    while perf_counter() < deadline:
        for probe, work in probes:
            # Twice in a row, since a core takes a while to wake its wide units.
            best = max(best, work / min(_time(probe, 1) for _ in range(2)) / 1e9)
        if best > record * _CLEARLY_BETTER:
            record, deadline = best, perf_counter() + patience
    return best


def _time(fn: Callable[[], object], calls: int) -> float:
    start = perf_counter()
    for _ in range(calls):
        fn()
    return perf_counter() - start


def _calls_per_round(fn: Callable[[], object]) -> int:
    fn()  # compiles, plans and touches fresh pages
    calls = 1
    while (seconds := _time(fn, calls)) < _ROUND / 4:
        calls *= 4
    return max(1, round(calls * _ROUND / seconds))


def _warm_up(fn: Callable[[], object]) -> None:
    """Wake a rival's threads and bring its data back. A large cache takes several
    passes to give way, so one call is not enough."""
    stop = perf_counter() + _ROUND
    while perf_counter() < stop:
        fn()


def _wait_for_quiet() -> None:
    """Sleep until the process is idle: a thread pool spins a while after its work."""
    for _ in range(_MOST_NAPS):
        before = process_time()
        sleep(_NAP)
        if process_time() - before < _NAP / 5:
            return
