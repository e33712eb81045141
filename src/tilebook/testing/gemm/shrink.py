"""Makes a failing input small enough to work through by hand."""

from collections.abc import Callable, Iterator
from itertools import product
from math import prod

import numpy as np

from tilebook.testing.calls.deaths import Sizes, smallest_death
from tilebook.testing.gemm.probes import Matrix, Pair, round_up
from tilebook.testing.gemm.trial import Died, Kernel, Trial

_TINY = sorted(product((1, 2), (1, 2), (1, 2, 3, 4, 5)), key=prod)
_THIN = [(1, 1, round(1.3**power)) for power in range(7, 32)]
_DRAWS = 8  # at each of those shapes
# The kernel may be three loops in Python, so the search has an end.
_MOST_CALLS, _MOST_PRODUCTS = 800, 40_000_000


def shrink(
    kernel: Kernel, trial: Trial, alike: Callable[[Trial], bool] = lambda _: True
) -> Trial:
    """A smaller trial that fails in the same way, and is `alike`."""
    if trial.breach and trial.breach.is_fatal:
        return _smallest_death(kernel, trial)
    fault, calls, products = trial.fault, 0, 0

    def accept(other: Trial) -> bool:
        nonlocal trial, calls, products
        calls, products = calls + 1, products + prod(other.shape)
        if other.fault == fault and alike(other):
            trial = other
        return trial is other

    def improve(candidates: Iterator[Pair]) -> bool:
        for a, b in candidates:
            if calls > _MOST_CALLS or products > _MOST_PRODUCTS:
                break
            if accept(kernel.run(trial.family, a, b)):
                return True
        return False

    # New data goes further than cuts where a failure needs its terms to cancel.
    shapes = (round_up(shape, kernel.multiples) for shape in (*_TINY, *_THIN))
    for m, n, k in dict.fromkeys(shapes):
        if m * n * k < prod(trial.shape) and k <= trial.shape[2]:
            any(accept(kernel.probe(trial.family, (m, n, k))) for _ in range(_DRAWS))
    before = None
    while before != trial.shape:
        before = trial.shape
        for axis in range(3):
            while improve(_cuts(trial, axis, kernel.multiples[axis])):
                pass
    improve(iter([(np.sign(trial.a), trial.b)]))
    improve(iter([(trial.a, np.sign(trial.b))]))
    return trial


def _smallest_death(kernel: Kernel, trial: Trial) -> Trial:
    def dies_at(sizes: Sizes) -> Trial | None:
        m, n, k = sizes
        try:
            kernel.probe(trial.family, (m, n, k))
        except Died as death:
            return death.trial if death.trial.fault == trial.fault else None
        return None

    patient = trial.fault == "crash"
    return smallest_death(dies_at, trial.shape, kernel.multiples, patient) or trial


def _cuts(trial: Trial, axis: int, step: int) -> Iterator[Pair]:
    a, b = trial.a, trial.b
    for keep in _subsets(trial, axis):
        if len(keep) > trial.shape[axis] - step:
            continue  # it would be padded to the length that it had
        if axis == 2:
            yield a[:, keep], b[keep]
        else:
            yield (a, b[:, keep]) if axis else (a[keep], b)


def _subsets(trial: Trial, axis: int) -> Iterator[Matrix]:
    """Indices to keep along an axis, the boldest cuts first."""
    size = trial.shape[axis]
    everything = np.arange(size)
    if axis < 2 and size > 1 and not trial.breach:
        yield np.argwhere(trial.wrong)[0, axis : axis + 1]
    if axis == 2 and 0 < len(used := np.flatnonzero(trial.a.any(axis=0))) < size:
        yield used
    # A fault at one size need not show at the next, so short lengths are all tried.
    for length in range(1, min(size, 9)):
        yield everything[-length:]
    for power in reversed(range(max(size - 1, 0).bit_length())):
        run = 1 << power
        starts = range(0, size, run)
        for start in starts if len(starts) <= 16 else (0, size // 2, size - run):
            yield np.delete(everything, slice(start, start + run))
