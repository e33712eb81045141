"""Finds loops that stop early, from where the wrong results lie and what they hold.

A loop over whole tiles that runs at all covers more than half of its axis. So the first
half of the rows and columns is clear of the tails of M and N, and shows K's alone.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilebook.testing.gemm.probes import SMALL, Matrix, Shape, resized
from tilebook.testing.gemm.shrink import shrink
from tilebook.testing.gemm.trial import WRONG_VALUES, Finding, Kernel, Trial

Mask = NDArray[np.bool_]
M, N, K = range(3)
_PARTS = ("rows", "columns", "products")
_ENOUGH = 256  # wrong results to compare with partial sums
_TOO_FEW = 4  # so few might match a partial sum by chance
_EVEN_K = 64  # one block of K with no tail, for most kernels


class Span(NamedTuple):
    """The products from `start` up to `stop` along K."""

    start: int
    stop: int


def explain_tails(kernel: Kernel, trial: Trial) -> Finding | None:
    """One fault at a loop's end, if this failure on small numbers shows one."""
    if trial.fault != WRONG_VALUES:
        return None
    return (
        _partial_sums(kernel, trial)
        or _left_out(kernel, trial, M)
        or _left_out(kernel, trial, N)
    )


def whereabouts(trial: Trial) -> str:
    """A sentence on where the wrong results lie, if that is only in the last tiles."""
    places = []
    for axis in (M, N):
        first, size = int(trial.wrong.any(axis=1 - axis).argmax()), trial.shape[axis]
        if 2 * first > size and trial.wrong.sum() >= _TOO_FEW:
            count, parts = size - first, _PARTS[axis]
            places.append(
                f"the last {count} {parts}" if count > 1 else f"the last {parts[:-1]}"
            )
    if not places:
        return ""
    m, n, _ = trial.shape
    return f" In a result of {m} x {n}, this shows only in {' and '.join(places)}."


def _partial_sums(kernel: Kernel, trial: Trial) -> Finding | None:
    """Results that are the sums of only some of their products."""
    top, left = _first_half(trial, M), _first_half(trial, N)
    regions = (top & left, top, left, np.ones_like(top))
    region = next(region for region in regions if trial.wrong[region].any())
    spans = _spans(trial, region)
    if spans:  # they must hold on new data too
        spans &= _spans(kernel.probe(SMALL, trial.shape), region)
    k, stops = trial.shape[K], {span.stop for span in spans}
    if spans and k not in stops:
        return _dropped(kernel, trial, K, stops, lambda _: region)
    if spans and all(span.start for span in spans):
        advice = (
            "Only the last block of K counts. Add each block to the ones before it."
        )
        advice += whereabouts(trial)
        return Finding("overwritten partial sum", advice, shrink(kernel, trial))
    return None


def _spans(trial: Trial, region: Mask) -> set[Span]:
    """Each span whose sums are the wrong results in `region`. It ends in the second
    half of K, and starts at 0 or, as a last block does, in its own second half."""
    if trial.fault != WRONG_VALUES:
        return set()
    places = np.argwhere(trial.wrong & region)
    rows, columns = places[:: len(places) // _ENOUGH + 1].T
    got, k = trial.values[rows, columns], trial.shape[K]
    # Stale memory may hold numbers so tiny that subtracting them changes nothing.
    if len(got) < _TOO_FEW or not got.any() or (got != np.rint(got)).any():
        return set()
    # heads[i] holds the sums of the first i products. Adding 0 turns -0 into 0.
    products = trial.a[rows] * trial.b.T[columns]
    heads = np.pad(np.cumsum(products, axis=1).T, [(1, 0), (0, 0)]) + 0.0
    starts = defaultdict(list)
    for start, head in enumerate(heads):
        starts[head.tobytes()].append(start)
    return {
        Span(start, stop)
        for stop in range(k // 2 + 1, k + 1)
        for start in starts.get((heads[stop] - got).tobytes(), ())
        if not start or stop <= 2 * start < 2 * stop
    }


def _left_out(kernel: Kernel, trial: Trial, axis: int) -> Finding | None:
    """The last rows or columns are never computed."""

    def clear_of_other_tail(trial: Trial) -> Mask:
        return _first_half(trial, 1 - axis)

    wrong = trial.wrong & clear_of_other_tail(trial)
    done = int(wrong.any(axis=1 - axis).argmax())
    if 2 * done <= trial.shape[axis]:
        return None
    tail = clear_of_other_tail(trial) & (np.indices(wrong.shape)[axis] >= done)
    # A tail that mishandles K can hold zeros too, but not at every K.
    shapes = trial.shape, resized(trial.shape, K, _EVEN_K)
    if not all(_ignores_inputs(kernel, shape, tail) for shape in shapes):
        return None
    return _dropped(kernel, trial, axis, {done}, clear_of_other_tail)


def _ignores_inputs(kernel: Kernel, shape: Shape, region: Mask) -> bool:
    """Whether the results in `region` owe nothing to a and b. Memory that was never
    written may hold anything, even earlier results, so each input is run twice."""
    x, y = kernel.probe(SMALL, shape), kernel.probe(SMALL, shape)
    y_again, x_again = (kernel.run(SMALL, trial.a, trial.b) for trial in (y, x))
    if any(trial.breach for trial in (x, y, y_again, x_again)):
        return False
    if kernel.contract.takes_c:  # it was handed zeros
        return not x.values[region].any() and not y.values[region].any()
    follows = (x.values == x_again.values) & (y.values == y_again.values)
    follows &= x.values != y.values
    with np.errstate(invalid="ignore"):
        piles_up = y_again.values - y.values == y.exact
    telling = region & (y.exact != 0)
    return bool(2 * (follows | piles_up | ~y.wrong)[telling].sum() < telling.sum())


def _dropped(
    kernel: Kernel,
    trial: Trial,
    axis: int,
    ends: Collection[int],
    region: Callable[[Trial], Mask],
) -> Finding:
    """Look for the smallest block that would stop at one of `ends`, is right by itself,
    and is wrong with a little more. Sparse data leaves K a few possible ends."""
    size, step, letter = trial.shape[axis], kernel.multiples[axis], "MNK"[axis]
    cause, parts = f"dropped {letter} tail", _PARTS[axis]
    where = whereabouts(trial) if axis == K else ""

    def fails(length: int) -> bool:
        other = kernel.probe(SMALL, resized(trial.shape, axis, length))
        return bool(other.breach or other.wrong[region(other)].any())

    for tile in range(2 * step, size, step):
        if size - size % tile in ends and not fails(tile) and fails(tile + step):
            advice = (
                f"The loop over {letter} handles whole blocks of {tile}, and leaves "
                f"out the {parts} after the last one.{where}"
            )
            multiples = resized(kernel.multiples, axis, tile)
            return Finding(cause, advice, shrink(kernel, trial), multiples)
    advice = f"With {letter}={size}, it leaves out the last {parts}.{where}"
    return Finding(cause, advice, shrink(kernel, trial))


def _first_half(trial: Trial, axis: int) -> Mask:
    index: Matrix = np.indices(trial.shape[:2])[axis]
    return index <= trial.shape[axis] // 2
