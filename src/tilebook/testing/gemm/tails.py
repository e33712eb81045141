"""Finds loops that stop early, from where the wrong results lie and what they hold.

A loop over whole tiles that runs at all covers more than half of its axis. So the first
half of the rows and columns is clear of the tails of M and N, and shows K's alone.
"""

import numpy as np

from tilebook.testing.gemm.probes import SMALL, Matrix
from tilebook.testing.gemm.trial import Kernel, Trial, multiply

_PARTS = ("rows", "columns", "products")
_ENOUGH = 256  # wrong results to compare with partial sums
_TOO_FEW = 4  # so few might match a partial sum by chance


def explain_tails(kernel: Kernel, trial: Trial) -> tuple[str, str] | None:
    """A cause and advice, if a failure on small numbers is that of a loop's end."""
    m, n, k = trial.shape
    if trial.fault != "wrong values":
        return None
    corner = np.zeros((m, n), bool)
    corner[: m // 2 + 1, : n // 2 + 1] = True
    suspects = trial.wrong & corner if trial.wrong[corner].any() else trial.wrong
    rows, columns = (at[:_ENOUGH] for at in np.nonzero(suspects))
    got = trial.values[rows, columns]
    stops = [k]
    if len(got) >= _TOO_FEW and got.any():
        heads = np.cumsum(trial.a[rows] * trial.b.T[columns], axis=1).T
        if _matches(heads[-1] - heads, got):
            return "overwritten partial sum", (
                "Only the last block of K counts. Add each block to the ones before it."
            )
        stops = _matches(heads, got) or stops
    for stop in reversed(stops):
        if done := _finished(trial, stop):
            return _describe(kernel, trial, (*done, stop), stops)
    return None


def _matches(partial_sums: Matrix, got: Matrix) -> list[int]:
    """The places past the middle of K at which the partial sums equal `got`."""
    k = len(partial_sums)
    places = np.flatnonzero((partial_sums == got).all(axis=1)) + 1
    return [int(place) for place in places if k / 2 < place < k]


def _finished(trial: Trial, stop: int) -> tuple[int, int] | None:
    """How many rows and columns hold sums of `stop` terms, if the rest do not."""
    sums = multiply(trial.a[:, :stop], trial.b[:stop])
    # Only some tiles may lack the tail of K.
    wrong = trial.wrong & trial.differs_from(sums)
    m, n = wrong.shape
    rows = _right_rows(wrong)
    columns = _right_rows(wrong.T)
    rest = sums != 0  # a 0 looks right where nothing was stored
    rest[:rows, :columns] = False
    if 2 * rows <= m or 2 * columns <= n or wrong[:rows, :columns].any():
        return None
    return (rows, columns) if 2 * wrong[rest].sum() >= rest.sum() else None


def _right_rows(wrong: Matrix) -> int:
    """How many rows come before the first with a fault in its first half."""
    halves = wrong[:, : wrong.shape[1] // 2 + 1]
    return int(np.cumprod(~halves.any(axis=1)).sum())


def _describe(
    kernel: Kernel, trial: Trial, done: tuple[int, int, int], stops: list[int]
) -> tuple[str, str]:
    causes, sentences = [], []
    for axis in (2, 0, 1):
        size, letter = trial.shape[axis], "MNK"[axis]
        if done[axis] == size:
            continue
        causes.append(f"dropped {letter} tail")
        # Sparse data leaves a few places at which K may have stopped.
        ends = stops if axis == 2 else [done[axis]]
        if tile := _tile(kernel, done, axis, size, ends):
            sentences.append(
                f"The loop over {letter} handles whole blocks of {tile}, and leaves "
                f"out the {_PARTS[axis]} after the last one."
            )
        else:
            sentences.append(
                f"With {letter}={size}, it leaves out the last {_PARTS[axis]}."
            )
    return " and ".join(causes), " ".join(sentences)


def _tile(
    kernel: Kernel, done: tuple[int, int, int], axis: int, size: int, ends: list[int]
) -> int | None:
    """The smallest block that would stop at one of `ends`, is right by itself, and is
    wrong with one more."""

    def fails(length: int) -> bool:
        m, n, k = (length if i == axis else whole for i, whole in enumerate(done))
        return bool(kernel.probe(SMALL, (m, n, k)).fault)

    for tile in range(2, size):
        if size - size % tile in ends and not fails(tile) and fails(tile + 1):
            return tile
    return None
