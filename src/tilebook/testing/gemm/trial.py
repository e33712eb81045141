"""One call of the kernel under test, and what came of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.testing.calls.caller import Caller
from tilebook.testing.calls.outcome import Breach, misfit
from tilebook.testing.difference import mismatches
from tilebook.testing.gemm import handing
from tilebook.testing.gemm.contract import Contract
from tilebook.testing.gemm.probes import Family, Matrix, Shape, round_up
from tilebook.testing.gemm.twists import Setting, Twists, draw_setting
from tilebook.testing.gemm_types import GemmTypes, is_integer, largest

WRONG_VALUES = "wrong values"
_LAST_F32_IN_S32 = 2**31 - 128


@dataclass(frozen=True, eq=False)
class Trial:
    """`a` and `b` are the stored numbers, in float64."""

    family: Family
    setting: Setting
    a: Matrix
    b: Matrix
    actual: Matrix | None
    breach: Breach | None

    @property
    def types(self) -> GemmTypes:
        return self.setting.contract.types

    @property
    def shape(self) -> Shape:
        return len(self.a), self.b.shape[1], len(self.b)

    @cached_property
    def exact(self) -> Matrix:
        return self.setting.result(self.a, self.b)

    @cached_property
    def values(self) -> Matrix:
        """The kernel's result, in float64."""
        with np.errstate(invalid="ignore"):  # a signalling NaN in untouched memory
            return np.asarray(self.actual).astype(np.float64)

    @cached_property
    def wrong(self) -> NDArray[np.bool_]:
        return self.differs_from(self.exact)

    @property
    def fault(self) -> str | None:
        """The kind of failure, if there is one."""
        if self.breach:
            return self.breach.cause
        return WRONG_VALUES if self.wrong.any() else None

    def differs_from(self, sums: Matrix) -> NDArray[np.bool_]:
        """Where the result is not `sums`, rounded and saturated. Libraries differ on
        float overflow and on the top of s32, so each of their answers will do."""
        dst = self.types.dst
        wanted = ref.convert(sums, dst).astype(np.float64)
        same = ~mismatches(wanted, self.values)
        if not is_integer(dst):
            top = largest(dst)
            same |= (sums > top) & ~(self.values < top)
            same |= (sums < -top) & ~(self.values > -top)
        elif dst == np.int32:
            same |= (sums >= 2**31) & (self.values == _LAST_F32_IN_S32)
        elif largest(dst) > 2**31:
            same |= abs(sums) > 2**31
        return np.asarray(~same)


class Died(Exception):
    """A crash or a hang. Each costs a new process, so it ends whatever search is on."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial


@dataclass(frozen=True)
class Kernel:
    """The function under test, and how it is being called. An experiment is a copy with
    one field changed.

    Attributes:
        multiples: Every shape is rounded up to these.
        told: Numbers to pass in place of the true ones.
    """

    caller: Caller
    contract: Contract
    random: np.random.Generator
    multiples: Shape
    twists: Twists = field(default_factory=dict)
    watch: handing.Watch = "guard"
    told: Mapping[str, int] = field(default_factory=dict)

    @property
    def types(self) -> GemmTypes:
        return self.contract.types

    def probe(self, family: Family, shape: Shape) -> Trial:
        """Run it on new data."""
        a, b = family.draw(round_up(shape, self.multiples), self.types, self.random)
        return self.run(family, a.astype(np.float64), b.astype(np.float64))

    def run(self, family: Family, a: Matrix, b: Matrix) -> Trial:
        """Run it on `a` and `b`, with zeros added to reach the multiples."""
        m, n, k = round_up((len(a), b.shape[1], len(b)), self.multiples)
        a, b = _padded(a, m, k), _padded(b, k, n)
        setting = draw_setting(self.contract, self.twists, a, b, self.random)
        return self._call(family, setting, a, b)

    def _call(self, family: Family, setting: Setting, a: Matrix, b: Matrix) -> Trial:
        arguments = handing.arguments(setting, a, b, self.watch)
        outcome = self.caller(arguments | dict(self.told))
        if self.contract.takes_c:
            actual = outcome.written.get("c")
            if actual is not None and handing.is_transposed(setting, "c"):
                actual = actual.T
        else:
            actual = outcome.returned
        shape = len(a), b.shape[1]
        breach = outcome.breach or misfit(actual, shape, self.types.dst, "dst")
        trial = Trial(family, setting, a, b, actual, breach)
        if breach and breach.is_fatal:
            raise Died(trial)
        return trial

    def repeat(self, trial: Trial) -> Trial:
        """Run it on the data of `trial`. A crash or a hang is returned, not raised."""
        try:
            if self.twists == trial.setting.twists:
                return self._call(trial.family, trial.setting, trial.a, trial.b)
            return self.run(trial.family, trial.a, trial.b)
        except Died as death:
            return death.trial


@dataclass(frozen=True)
class Finding:
    """A cause, with the smallest trial that shows it.

    Attributes:
        multiples: Shapes that are multiples of these stay clear of the fault.
        twists: So do calls without these twists.
        is_vague: Whether the cause only says where the search ended.
        footnote: A sentence for the end of the report.
    """

    cause: str
    advice: str
    smallest: Trial
    multiples: Shape | None = None
    twists: tuple[str, ...] = ()
    is_vague: bool = False
    footnote: str = ""


def _padded(x: Matrix, rows: int, columns: int) -> Matrix:
    if x.shape == (rows, columns):
        return x
    return np.pad(x, [(0, rows - len(x)), (0, columns - x.shape[1])])
