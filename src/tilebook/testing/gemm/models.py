"""Known faults, written as kernels. One that errs in the same way is a suspect."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from tilebook.core import dtypes
from tilebook.core.dtypes import DType
from tilebook.testing.gemm.probes import Matrix
from tilebook.testing.gemm.trial import Trial
from tilebook.testing.gemm.twists import multiply
from tilebook.testing.gemm_types import GemmTypes, is_integer, whole_range
from tilebook.testing.habits import (
    NIBBLE_ORDERS,
    ROUNDINGS,
    Step,
    half_away,
    keep_digits,
    round_to,
    wrap,
)

UNREPEATABLE = (
    "unrepeatable",
    "The same input gives different results. Look for a sum that does not start "
    "from 0, memory that is never written, or a race.",
)
SATURATION_16 = (
    "16-bit saturation",
    "Products are added in 16 bits, where they do not fit. Widen them to s32 first.",
)


@dataclass(frozen=True)
class Model:
    """A fault, and the sums that a kernel with that fault would store."""

    cause: str
    advice: str
    sums: Callable[[Matrix, Matrix], Matrix]

    def fits(self, trial: Trial) -> bool:
        """Whether it gives every result that the kernel gave."""
        return not trial.breach and not self._misses(trial).any()

    def explains(self, trial: Trial) -> bool:
        """Whether it gives the wrong ones: the fault may be in only some tiles."""
        return not trial.breach and not (self._misses(trial) & trial.wrong).any()

    def refuted_by(self, trial: Trial) -> bool:
        """Whether the kernel errs in another way, or not at all where it should."""
        return not (self.explains(trial) if trial.fault else self.fits(trial))

    def _misses(self, trial: Trial) -> Matrix:
        with np.errstate(all="ignore"):
            return trial.differs_from(self.sums(trial.a, trial.b))


def _misread(x: Matrix) -> Matrix:
    return x.reshape(x.shape[::-1]).T


def _misplaced(x: Matrix) -> Matrix:
    return x.T.reshape(x.shape)


def _model(cause: str, advice: str, **steps: Step) -> Model:
    """A right kernel but for a step applied to `a`, to `b` or to the sums `c`."""
    on_a, on_b, on_c = (steps.get(name, np.asarray) for name in "abc")
    return Model(cause, advice, lambda a, b: on_c(multiply(on_a(a), on_b(b))))


TRANSPOSES = tuple(
    _model(
        f"transposed {name.upper()}",
        f"It swaps the rows and columns of {name}, which is {axes} and row-major.",
        **{name: step},
    )
    for name, axes in (("b", "K x N"), ("a", "M x K"), ("c", "M x N"))
    for step in (_misread, _misplaced)
)


def models(types: GemmTypes) -> list[Model]:
    """Where two cannot be told apart, the likelier one comes first."""
    stored = (
        _model(cause, advice, c=step) for cause, advice, step in stores(types.dst)
    )
    return [
        *TRANSPOSES,
        *stored,
        *_loads(types),
        *_nibbles(types),
        *_integer_sums(types),
    ]


def stores(dst: DType) -> Iterator[tuple[str, str, Step]]:
    """Faults in the conversion to `dst`: a cause, advice, and what becomes of a sum."""
    name = dtypes.name(dst)
    for cause, habit, mode in ROUNDINGS:
        advice = f"The store to {name} {habit}. Round to nearest, and halves to even."
        yield cause, advice, partial(round_to, dtype=dst, mode=mode)
    if not is_integer(dst):
        if dst.itemsize == 1:
            advice = f"The sum is rounded to f16, and then again to {name}. Round once."
            yield "double rounding", advice, _as_f16
        return
    low, high = whole_range(dst)
    advice = f"A result past {name} wraps around. Clamp it to {low}..{high} first."
    for overflow in (
        partial(wrap, bits=dtypes.bits(dst), signed=low < 0),
        lambda x: np.where(abs(x) >= 2**31, low, x),  # what x86 makes of such a float
    ):
        yield "wrap instead of saturation", advice, overflow
    advice = f"Results stop at {-high}, but {name} goes down to {low}."
    yield "symmetric saturation", advice, lambda x: x.clip(min=-float(high))


def _loads(types: GemmTypes) -> Iterator[Model]:
    inputs = {"a": types.src, "b": types.wei}
    for names in ("a", "b", "ab"):
        dtype, which = inputs[names[0]], " and ".join(names)
        name = dtypes.name(dtype)
        if is_integer(dtype) and dtype == inputs[names[-1]]:
            other = ("s" if name[0] == "u" else "u") + name[1:]
            step = partial(wrap, bits=dtypes.bits(dtype), signed=other[0] == "s")
            advice = f"It takes the top bit of {which} the way {other} does."
            yield _model(
                f"{name} read as {other}", advice, **dict.fromkeys(names, step)
            )
    # tf32 has the digits of f16 and the range of f32.
    for name, digits in (("bf16", 8), ("tf32", 11)):
        advice = f"It keeps only {digits} binary digits of each input."
        for mode in (np.rint, np.trunc, half_away):
            cut = partial(keep_digits, digits=digits, mode=mode)
            yield _model(f"inputs rounded to {name}", advice, a=cut, b=cut)
    advice = "It converts each input to f16, which does not hold them all."
    yield _model("inputs rounded to f16", advice, a=_as_f16, b=_as_f16)


def _nibbles(types: GemmTypes) -> Iterator[Model]:
    for name, dtype in (("a", types.src), ("b", types.wei)):
        if dtypes.bits(dtype) != 4:
            continue
        for cause, habit, order in NIBBLE_ORDERS:
            advice = f"In {name}, it {habit}"
            for step in _each_way(order):
                yield _model(cause, advice, **{name: step})
        if dtypes.name(dtype) == "s4":
            advice = (
                f"It takes a nibble of {name} as 0 to 15, and subtracts 8. s4 is two's "
                "complement: to test that format, flip each nibble's top bit first."
            )
            yield _model(
                "s4 read with an offset", advice, **{name: lambda x: x % 16 - 8}
            )


def _each_way(order: Step) -> Iterator[Step]:
    """Nibbles may be packed by rows, by columns, or with no regard to rows."""
    yield order
    yield lambda x: order(x.T).T
    yield lambda x: order(x.reshape(1, -1)).reshape(x.shape)


def _integer_sums(types: GemmTypes) -> Iterator[Model]:
    if not (is_integer(types.src) and is_integer(types.wei)):
        return
    yield Model(*SATURATION_16, _saturated_pairs)
    for bits in (8, 16):
        advice = f"Sums are kept in {bits} bits. Widen the inputs to s32 first."
        for signed in (True, False):
            step = partial(wrap, bits=bits, signed=signed)
            yield _model(f"{bits}-bit overflow", advice, c=step)


def _saturated_pairs(a: Matrix, b: Matrix) -> Matrix:
    """What x86's vpmaddubsw does."""
    sums = np.zeros((len(a), b.shape[1]))
    for k in range(0, len(b), 2):
        sums += multiply(a[:, k : k + 2], b[k : k + 2]).clip(-(2**15), 2**15 - 1)
    return sums


def _as_f16(x: Matrix) -> Matrix:
    return x.astype(np.float16).astype(np.float64)
