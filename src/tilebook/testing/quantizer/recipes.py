"""Ways to turn values into stored numbers once the scales are known.

A recipe makes five choices. The first two are free: libraries differ on them, and the
results differ only next to a tie. In the other three there is one right way.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

import tilebook_reference as ref
from tilebook.core import dtypes
from tilebook.testing.difference import mismatches
from tilebook.testing.gemm_types import is_integer, largest, whole_range
from tilebook.testing.habits import NIBBLE_ORDERS, ROUNDINGS, Step, round_to, wrap
from tilebook.testing.quantizer.sample import Sample
from tilebook.testing.quantizer.scheme import Matrix, Scheme

_SCALINGS = {
    "reciprocal": "multiplies by the reciprocal of the scale",
    "division": "divides by the scale",
    "unrounded reciprocal": "multiplies by the reciprocal of the unrounded scale",
    "unrounded division": "divides by the unrounded scale",
    "ratio": "multiplies by the type's range over the block's",
}
_SHIFTS = {
    "before": "adds the zero point before it rounds",
    "after": "adds the zero point after it rounds",
    "fused": "adds the zero point in a fused multiply-add",
}
CONVENTIONS = {"onednn": ("reciprocal", "before"), "onnx": ("division", "after")}


class Fault(NamedTuple):
    cause: str
    advice: str
    step: Step


class Recipe(NamedTuple):
    """`scaling` is a key of _SCALINGS, `shift` one of _SHIFTS, and None is right."""

    scaling: str
    shift: str
    nibbles: Fault | None = None
    rounding: Fault | None = None
    overflow: Fault | None = None

    @property
    def faults(self) -> list[Fault]:
        return [
            fault for fault in (self.nibbles, self.rounding, self.overflow) if fault
        ]

    def in_words(self, scheme: Scheme) -> str:
        scaling = _SCALINGS[self.scaling]
        return scaling if scheme.symmetric else f"{scaling} and {_SHIFTS[self.shift]}"

    def stored(self, scheme: Scheme, sample: Sample) -> Matrix:
        """What it stores for the sample's values and tables, in f32."""
        dtype, top = scheme.dtype, largest(scheme.dtype)
        zero_point = scheme.spread(sample.tables.zero_point, sample.x.shape)
        mode = self.rounding.step if self.rounding else np.rint
        with np.errstate(all="ignore"):
            exact = _scaled(self.scaling, scheme, sample)
            steps = exact.astype(np.float32)
            if self.shift == "after":
                rounded = round_to(steps, dtype, mode) + zero_point
            else:
                shifted = (exact if self.shift == "fused" else steps) + zero_point
                rounded = round_to(shifted.astype(np.float32), dtype, mode)
            if self.overflow:
                rounded = self.overflow.step(rounded.astype(np.float64))
            elif not is_integer(dtype):
                rounded = rounded.clip(-top, top)
            stored = ref.convert(rounded, dtype).astype(np.float32)
        return self.nibbles.step(stored) if self.nibbles else stored

    def misses(self, scheme: Scheme, sample: Sample) -> Matrix:
        """Where the quantizer stored something else."""
        assert sample.stored is not None
        return mismatches(self.stored(scheme, sample), sample.stored)


def right_recipes(scheme: Scheme) -> list[Recipe]:
    """The conventions come first."""
    scalings = ["reciprocal", "division"]
    if scheme.finds_scales and dtypes.name(scheme.scale_dtype) != "e8m0":
        scalings = list(_SCALINGS)
    ways = [CONVENTIONS[scheme.convention or "onednn"], *CONVENTIONS.values()]
    ways += product(scalings, ["before"] if scheme.symmetric else _SHIFTS)
    return [Recipe(*way) for way in dict.fromkeys(ways)]


def best_fits(scheme: Scheme, samples: Sequence[Sample]) -> list[Recipe]:
    """The recipes with the fewest faults that give every stored number."""
    kinds = _nibbles(scheme), _roundings(), _overflows(scheme)
    every = [
        Recipe(right.scaling, right.shift, *faults)
        for faults in product(*([None, *kind] for kind in kinds))
        for right in right_recipes(scheme)
    ]
    fitting: list[Recipe] = []
    for recipe in sorted(every, key=lambda recipe: len(recipe.faults)):
        if fitting and len(recipe.faults) > len(fitting[0].faults):
            break
        if not any(recipe.misses(scheme, sample).any() for sample in samples):
            fitting.append(recipe)
    return fitting


def conventions_of(fitting: Sequence[Recipe]) -> str:
    """A sentence on which conventions of `tb.quantize` make the same free choices."""
    ways = {(recipe.scaling, recipe.shift) for recipe in fitting}
    names = [repr(name) for name, way in CONVENTIONS.items() if way in ways]
    if not names:
        return "Next to a tie, it may differ from both conventions of tb.quantize."
    return f"So does tb.quantize with convention={' or '.join(names)}."


def _scaled(scaling: str, scheme: Scheme, sample: Sample) -> Matrix:
    """x over its scale. A product stays in float64, for a fused addition to round."""
    x, scale = sample.x, sample.tables.scale
    if scaling.startswith("unrounded"):
        scale = scheme.reach(x) / scheme.steps
    if scaling.endswith("division"):
        return np.asarray(x / scheme.spread(scale, x.shape))
    factor = scheme.steps / scheme.reach(x) if scaling == "ratio" else 1 / scale
    return np.asarray(x.astype(np.float64) * scheme.spread(factor, x.shape))


def _roundings() -> Iterator[Fault]:
    for cause, habit, mode in ROUNDINGS:
        advice = f"It {habit}. Round to nearest, and halves to even."
        yield Fault(cause, advice, partial(_in_float64, mode))
        yield Fault(cause, advice, mode)  # in f32, 0.49999997 plus a half is 1


def _in_float64(mode: Step, x: Matrix) -> Matrix:
    return mode(x.astype(np.float64))


def _overflows(scheme: Scheme) -> Iterator[Fault]:
    name, top = dtypes.name(scheme.dtype), largest(scheme.dtype)
    if not is_integer(scheme.dtype):
        advice = f"A value past {name} is not finite. Clamp it to {-top:g}..{top:g}."
        yield Fault("no saturation", advice, np.asarray)
        return
    low = whole_range(scheme.dtype)[0]

    def wrapped(x: Matrix) -> Matrix:
        return wrap(x, dtypes.bits(scheme.dtype), signed=low < 0)

    def as_on_x86(x: Matrix) -> Matrix:
        return np.where(abs(x) >= 2**31, -(2.0**31), x)

    def as_on_arm(x: Matrix) -> Matrix:
        return x.clip(-(2.0**31), 2.0**31 - 1)

    cause = "wrap instead of saturation"
    advice = f"A value past {name} wraps around. Clamp it to {low}..{top} first."
    yield Fault(cause, advice, wrapped)
    yield Fault(cause, advice, lambda x: wrapped(as_on_x86(x)))
    yield Fault(cause, advice, lambda x: wrapped(as_on_arm(x)))
    advice = "It clamps after a conversion to s32, which overflows. Clamp the float."
    yield Fault("late saturation", advice, as_on_x86)
    if low:
        advice = f"Values stop at {-top}, but {name} goes down to {low}."
        yield Fault("symmetric saturation", advice, lambda x: x.clip(min=-top))


def _nibbles(scheme: Scheme) -> Iterator[Fault]:
    if dtypes.bits(scheme.dtype) == 4:
        for cause, habit, order in NIBBLE_ORDERS:
            yield Fault(cause, f"It {habit}", order)
    if dtypes.name(scheme.dtype) == "s4":
        advice = "It stores each value plus 8, but s4 is two's complement."
        yield Fault("s4 stored with an offset", advice, lambda x: x % 16 - 8)
