"""The small values that options are made of. A bad one raises ValueError."""

import re
from collections.abc import Callable, Collection
from difflib import get_close_matches
from typing import TypeVar

from tilebook.core.chain import ARITHMETIC_TYPES
from tilebook.core.layout import Shape
from tilebook.core.tags import MAX_RANK

_T = TypeVar("_T")

TYPES = (*ARITHMETIC_TYPES, "f64", "f4_e3m0", "e8m0")
_REAL = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?", re.IGNORECASE)
_LARGEST_F32 = 3.4028235e38


def among(text: str, known: Collection[str], what: str) -> str:
    """One of the `known` names, in any letter case."""
    if (name := text.lower()) in known:
        return name
    near = get_close_matches(name, known, 1, 0.75)
    way_out = f"Did you mean {near[0]}?" if near else f"Use one of {' '.join(known)}."
    raise ValueError(f"{text!r} is not {what}. {way_out}")


def one_of(names: str, prefix: str = "", **aliases: str) -> Callable[[str], str]:
    """A log puts the `prefix` before each name.

    >>> one_of("max avg", "pooling_", mean="avg")("POOLING_MEAN")
    'avg'
    """

    def read(text: str) -> str:
        name = text.lower().removeprefix(prefix)
        return aliases.get(name) or among(name, names.split(), "a value of this option")

    return read


def data_type(text: str) -> str:
    return among(text, TYPES, "a data type")


def configuration(text: str) -> str:
    """The value of --dt that stands for one of the older --cfg.

    >>> configuration("u8s8bf16"), configuration("f32_wino")
    ('u8:s8:bf16', 'f32')
    """
    joined_types, any_type = text.lower().removesuffix("_wino"), "|".join(TYPES)
    if not re.fullmatch(f"({any_type})*", joined_types):
        raise ValueError(f"{text!r} is not types in a row, such as u8s8f32. Use --dt.")
    return ":".join(re.findall(any_type, joined_types))


def optional_type(text: str) -> str | None:
    return None if text.lower() == "undef" else data_type(text)


def truth(text: str) -> bool:
    return among(text, ("true", "false", "1", "0"), "a truth value") in ("true", "1")


def whole(text: str) -> int:
    if not re.fullmatch("-?[0-9]{1,10}", text) or not -(2**31) <= int(text) < 2**31:
        raise ValueError(f"{text!r} is not a whole number that fits 32 bits.")
    return int(text)


def natural(text: str) -> int:
    if (number := whole(text)) < 0:
        raise ValueError(f"{text} is negative. Use 0 or more.")
    return number


def positive(text: str) -> int:
    if (number := whole(text)) < 1:
        raise ValueError(f"{text} is too small. Use 1 or more.")
    return number


def real(text: str) -> float:
    if not _REAL.fullmatch(text) or abs(float(text)) > _LARGEST_F32:
        raise ValueError(f"{text!r} is not a number that fits f32, such as 0.5.")
    return float(text)


def size(digits: str) -> int:
    """A size or a stride may pass 32 bits, though such a case is too large to run."""
    if len(digits) > 18:
        raise ValueError(f"{digits!r} is too large. A size has 18 digits at most.")
    return int(digits)


def dims(text: str) -> Shape:
    """Sizes or strides; none if the text is empty.

    >>> dims("2x16x3"), dims("")
    ((2, 16, 3), ())
    """
    if not re.fullmatch("([0-9]+(x[0-9]+)*)?", text.lower()):
        raise ValueError(f"{text!r} is not numbers joined by x, such as 2x16x3x4.")
    sizes = tuple(map(size, text.lower().split("x"))) if text else ()
    if len(sizes) > MAX_RANK:
        raise ValueError(f"it has {len(sizes)} axes; the limit is {MAX_RANK}.")
    return sizes


def tag(text: str) -> str:
    """Whether it fits is known only with the shape."""
    if not re.fullmatch("[a-zA-Z][a-zA-Z0-9]*", text):
        raise ValueError(f"{text!r} is not a tag, such as abx, nChw16c or any.")
    return "any" if text.lower() in ("any", "undef") else text


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"it is not a regular expression: {error}.") from None


def joined(read: Callable[[str], _T], *counts: int) -> Callable[[str], tuple[_T, ...]]:
    """Values joined by colons: one of these `counts`, or any number."""

    def read_all(text: str) -> tuple[_T, ...]:
        parts = text.split(":")
        if counts and len(parts) not in counts:
            raise ValueError(
                f"{text!r} has {len(parts)} parts. Join "
                f"{' or '.join(map(str, counts))} with colons."
            )
        return tuple(map(read, parts))

    return read_all
