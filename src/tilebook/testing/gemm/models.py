"""Known faults, written as kernels. One that errs in the same way is a suspect."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from tilebook.core import dtypes
from tilebook.core.dtypes import DType
from tilebook.testing.gemm.probes import Matrix
from tilebook.testing.gemm.trial import Trial, multiply
from tilebook.testing.gemm_types import GemmTypes, float_info, is_integer, whole_range

Step = Callable[[Matrix], Matrix]
SATURATION_16 = (
    "16-bit saturation",
    "Products are added in 16 bits, where they do not fit. Widen them to s32 first.",
)


def _half_away(x: Matrix) -> Matrix:
    return np.asarray(np.trunc(x + np.copysign(0.5, x)))


_ROUNDINGS: tuple[tuple[str, str, Step], ...] = (
    ("truncation", "cuts off the digits that do not fit", np.trunc),
    ("rounding down", "rounds towards minus infinity", np.floor),
    ("ties away from zero", "rounds halves away from zero", _half_away),
    ("ties upward", "adds a half and rounds down", lambda x: np.floor(x + 0.5)),
    ("ties upward", "adds a half and cuts off the rest", lambda x: np.trunc(x + 0.5)),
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
    return [*TRANSPOSES, *_stores(types.dst), *_loads(types), *_integer_sums(types)]


def _stores(dst: DType) -> Iterator[Model]:
    name = dtypes.name(dst)
    for cause, habit, mode in _ROUNDINGS:
        advice = f"The store to {name} {habit}. Round to nearest, and halves to even."
        yield _model(cause, advice, c=partial(_round, dtype=dst, mode=mode))
    if not is_integer(dst):
        if dst.itemsize == 1:
            advice = f"The sum is rounded to f16, and then again to {name}. Round once."
            yield _model("double rounding", advice, c=_as_f16)
        return
    low, high = whole_range(dst)
    advice = f"A result past {name} wraps around. Clamp it to {low}..{high} first."
    for overflow in (
        partial(_wrap, bits=dtypes.bits(dst), signed=low < 0),
        lambda x: np.where(abs(x) >= 2**31, low, x),  # what x86 makes of such a float
    ):
        yield _model("wrap instead of saturation", advice, c=overflow)
    advice = f"Results stop at {-high}, but {name} goes down to {low}."
    yield _model("symmetric saturation", advice, c=lambda x: x.clip(min=-float(high)))


def _loads(types: GemmTypes) -> Iterator[Model]:
    inputs = {"a": types.src, "b": types.wei}
    for names in ("a", "b", "ab"):
        dtype, which = inputs[names[0]], " and ".join(names)
        name = dtypes.name(dtype)
        if is_integer(dtype) and dtype == inputs[names[-1]]:
            other = ("s" if name[0] == "u" else "u") + name[1:]
            step = partial(_wrap, bits=dtypes.bits(dtype), signed=other[0] == "s")
            advice = f"It takes the top bit of {which} the way {other} does."
            yield _model(
                f"{name} read as {other}", advice, **dict.fromkeys(names, step)
            )
    # tf32 has the digits of f16 and the range of f32.
    for name, digits in (("bf16", 8), ("tf32", 11)):
        advice = f"It keeps only {digits} binary digits of each input."
        for mode in (np.rint, np.trunc, _half_away):
            cut = partial(_keep_digits, digits=digits, mode=mode)
            yield _model(f"inputs rounded to {name}", advice, a=cut, b=cut)
    advice = "It converts each input to f16, which does not hold them all."
    yield _model("inputs rounded to f16", advice, a=_as_f16, b=_as_f16)


def _integer_sums(types: GemmTypes) -> Iterator[Model]:
    if not (is_integer(types.src) and is_integer(types.wei)):
        return
    yield Model(*SATURATION_16, _saturated_pairs)
    for bits in (8, 16):
        advice = f"Sums are kept in {bits} bits. Widen the inputs to s32 first."
        for signed in (True, False):
            step = partial(_wrap, bits=bits, signed=signed)
            yield _model(f"{bits}-bit overflow", advice, c=step)


def _saturated_pairs(a: Matrix, b: Matrix) -> Matrix:
    """What x86's vpmaddubsw does."""
    sums = np.zeros((len(a), b.shape[1]))
    for k in range(0, len(b), 2):
        sums += multiply(a[:, k : k + 2], b[k : k + 2]).clip(-(2**15), 2**15 - 1)
    return sums


def _wrap(x: Matrix, bits: int, signed: bool) -> Matrix:
    half = 2.0 ** (bits - 1) * signed
    return np.asarray((np.rint(x) + half) % 2.0**bits - half)


def _as_f16(x: Matrix) -> Matrix:
    return x.astype(np.float16).astype(np.float64)


def _round(x: Matrix, dtype: DType, mode: Step) -> Matrix:
    if is_integer(dtype):
        return mode(x)
    info = float_info(dtype)
    return _keep_digits(x, info.nmant + 1, mode, float(info.smallest_subnormal))


def _keep_digits(x: Matrix, digits: int, mode: Step, finest: float = 0) -> Matrix:
    spacing = np.maximum(np.ldexp(1.0, np.frexp(x)[1] - digits), finest)
    return np.asarray(mode(x / spacing) * spacing)
