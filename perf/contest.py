"""A case whose rivals are ready and checked, and the race between them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from math import inf, prod
from typing import Any

import numpy as np

import tilebook as tb
from perf.cases import Shape
from perf.numpy_peer import Array, Ways
from tilebook.testing import bench, race

PERIOD = 65_521  # of the data: a prime, so that no stride of a case repeats it
_STALL = 1e-3  # seconds: more than starting threads ever costs on an idle machine
_ATTEMPTS = 3
_BARRIERS = ("oneDNN", "OpenBLAS", "NumPy")  # whose threads may wait for each other

Call = partial[tb.Tensor]  # of a primitive, with `out`


class Mismatch(RuntimeError):
    """Two rivals disagree, so their times would mean nothing."""


@dataclass
class Contest:
    """tilebook comes first, and then its main rival. The rest is as in `Result`,
    but for `alone`, which is as in `timed`."""

    rivals: dict[str, Ways]
    bytes: int
    flops: int = 0
    fallback: bool = False
    peer_wrong: float | None = None
    alone: dict[str, float] = field(default_factory=dict)


def ours(primitive: Callable[..., tb.Tensor], *args: Any, **options: Any) -> Ways:
    """The public call, under the name of the implementation that it takes."""
    impl = tb.plan(primitive, *args, **options).impl
    return {impl: partial(primitive, *args, **options)}


def call_of(ways: Ways) -> Call:
    """What `ours` was given, so that another back end can be given the same."""
    (call,) = ways.values()
    assert isinstance(call, partial)
    return call


def integers(shape: Shape, low: int, high: int, dtype: Any, seed: int = 0) -> Array:
    """Random, from `low` to `high`, and aligned as tilebook's own tensors are."""
    result = np.asarray(tb.empty(tb.Layout(shape), dtype))
    size = min(PERIOD, prod(shape))
    numbers = np.random.default_rng(seed).integers(low, high + 1, size)
    result[...] = np.resize(numbers.astype(result.dtype), shape)
    return result


def size_of(*tensors: tb.Tensor) -> int:
    """The bytes of some host tensors, with their scales."""
    return sum(
        x.data.nbytes + (x.quant.scale.nbytes if x.quant else 0) for x in tensors
    )


def wrong_share(
    run: Callable[[], object],
    result: Array,
    expected: Array,
    allowed: Array | None = None,
) -> float:
    """The share of `result` that is not as expected, after `run` has written it."""
    result[...] = 0x5B  # so that nobody passes on the last rival's work
    run()
    right = result == expected if allowed is None else abs(result - expected) <= allowed
    return float(np.mean(~right))


def check(
    rivals: Mapping[str, Mapping[str, Callable[[], object]]],
    result: Array,
    expected: Array,
    allowed: Array | None = None,
) -> None:
    for rival, ways in rivals.items():
        for name, run in ways.items():
            if share := wrong_share(run, result, expected, allowed):
                count = round(share * result.size)
                raise Mismatch(f"{rival} ({name}) is wrong in {count} of {result.size}")


def fastest(ways: Ways) -> str:
    if len(ways) == 1:
        return next(iter(ways))
    return min(ways, key=lambda name: bench(ways[name], rounds=1).seconds)


def timed(
    rivals: Mapping[str, Ways], rounds: int, alone: Mapping[str, float]
) -> tuple[dict[str, float], dict[str, str]]:
    """Each rival's time in its fastest way, and that way's name.

    When another program holds a core, a barrier waits for whole time slices. That is
    no win for tilebook: try again, and at last take the rival's time `alone`, which
    is on one thread.
    """
    impls = {rival: fastest(ways) for rival, ways in rivals.items()}
    runners = {rival: rivals[rival][name] for rival, name in impls.items()}
    for _ in range(_ATTEMPTS):
        seconds = {r: t.seconds for r, t in race(runners, rounds=rounds).items()}
        stalled = [
            rival
            for rival in _BARRIERS
            if seconds.get(rival, 0) >= 1.5 * alone.get(rival, inf) + _STALL
        ]
        if not stalled:
            break
    for rival in stalled:
        seconds[rival] = alone[rival]
        impls[rival] += " (stalled: time of 1 thread)"
    return seconds, impls
