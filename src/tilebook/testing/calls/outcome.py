"""What came of one call."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from tilebook.core import dtypes
from tilebook.core.dtypes import DType

Verdict = tuple[str, str]  # a cause, and advice


class Breach(NamedTuple):
    """A fault that is plain without looking at values."""

    cause: str
    sentence: str

    @property
    def is_fatal(self) -> bool:
        """Whether it cost the kernel its process."""
        return self.cause in ("crash", "hang")


@dataclass(frozen=True)
class Outcome:
    """`written` has the result buffers by name, as they were after the call."""

    returned: Any = None
    written: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    breach: Breach | None = None


def misfit(
    actual: NDArray[Any] | None, shape: tuple[int, ...], dtype: DType, argument: str
) -> Breach | None:
    """Why a result cannot be compared at all. `argument` is what sets `dtype`."""
    if actual is None:
        return Breach("no result", "It returns None. Is return missing?")
    if actual.shape != shape:
        sentence = f"The shape should be {shape} but is {actual.shape}."
        return Breach("wrong shape", sentence)
    if actual.dtype != dtype:
        wanted, got = map(dtypes.name, (dtype, actual.dtype))
        sentence = (
            f"The dtype should be {wanted} but is {got}. Convert the result, or pass "
            f"the {argument} that it has."
        )
        return Breach("wrong dtype", sentence)
    return None
