"""Checks of the options that `check_gemm` and `check_quantize` share."""

import difflib
from collections.abc import Sequence
from typing import Any

from tilebook.core import dtypes
from tilebook.core.arguments import integer, integers, real
from tilebook.core.dtypes import DType
from tilebook.core.granularity import Block
from tilebook.core.quant_checks import SCALE_TYPES

_LARGEST_STEP = 1024  # of a multiple or a block; every test is at least this large
_ALIGNMENTS = tuple(2**power for power in range(9))


def function(fn: Any, example: str) -> None:
    if not callable(fn):
        raise TypeError(
            f"fn is of type {type(fn).__name__}, which cannot be called. Pass the "
            f"kernel, not its result: {example}."
        )


def names(
    arguments: Any, known: Sequence[str], transposable: Sequence[str] = ()
) -> list[str]:
    """The words of `arguments`, which spaces or commas part, in any letter case.

    >>> names("M, A, b.T", ["a", "b", "m"], transposable=["b"])
    ['m', 'a', 'b.T']
    """
    if not isinstance(arguments, str):
        raise TypeError(
            f"arguments is of type {type(arguments).__name__}. Pass one string that "
            f"names the kernel's arguments in order, from: {' '.join(known)}."
        )
    spellings = {word.lower(): word for word in known}
    spellings |= {f"{word}.t": f"{word}.T" for word in transposable}
    words = arguments.lower().replace(",", " ").split()
    for word in words:
        if word not in spellings:
            near = difflib.get_close_matches(word, spellings, n=1)
            hint = f" Did you mean {spellings[near[0]]}?" if near else ""
            raise ValueError(
                f"arguments has the unknown name {word!r}.{hint} The names are "
                f"{' '.join(known)}. To pass anything else, wrap fn in a lambda."
            )
    if len({word.removesuffix(".t") for word in words}) < len(words):
        raise ValueError(
            f"arguments={arguments!r} names something twice. To pass a value twice, "
            "wrap fn in a lambda."
        )
    return [spellings[word] for word in words]


def multiples(value: Any, axes: Sequence[str]) -> tuple[int, ...]:
    steps = integers(value, "multiples")
    if len(steps) != len(axes) or not all(1 <= n <= _LARGEST_STEP for n in steps):
        example = (1,) * (len(axes) - 1) + (32,)
        raise ValueError(
            f"multiples={steps} is not a number from 1 to {_LARGEST_STEP} for each of "
            f"({', '.join(axes)}). Pass 1 where any size will do, as in {example}."
        )
    return steps


def block(value: Any, argument: str) -> Block:
    if isinstance(value, tuple | list) and len(value) == 2:
        sizes = tuple(n if n is None else integer(n, argument) for n in value)
        if all(n is None or 1 <= n <= _LARGEST_STEP for n in sizes):
            return sizes
    raise ValueError(
        f"{argument}={value!r} is not the rows and columns that share a scale. Pass "
        f"two sizes from 1 to {_LARGEST_STEP}, such as (1, 32); None is a whole axis."
    )


def scale_dtype(value: Any) -> DType:
    dtype = dtypes.resolve(value, "scale_dtype")
    if dtypes.name(dtype) not in SCALE_TYPES:
        raise ValueError(
            f"scale_dtype={dtypes.name(dtype)} cannot hold scales. "
            f"Pass one of {' '.join(SCALE_TYPES)}."
        )
    return dtype


def alignment(value: Any) -> int:
    align = integer(value, "align")
    if align not in _ALIGNMENTS:
        raise ValueError(
            f"align={align} is not a power of two up to {_ALIGNMENTS[-1]}. Pass the "
            "bytes that the kernel's loads need, such as 32."
        )
    return align


def timeout(value: Any) -> float:
    seconds = real(value, "timeout")
    if not 0 < seconds <= 3600:
        raise ValueError(f"timeout={value} is not from 0 to 3600 seconds. Try 10.")
    return seconds
