"""Problem descriptors: ``2x16:16x8_n"name"``, and conv's ``ic3oc16_ih5kh3``."""

import re
from functools import lru_cache
from typing import NamedTuple

from tilebook.core.layout import Shape
from tilebook.formats.benchdnn import values


def without_name(problem: str) -> str:
    return problem.lower().partition("n")[0].removesuffix("_")


@lru_cache(maxsize=16)
def shapes(problem: str, count: int | None) -> tuple[Shape, ...]:
    """The shape of each tensor. Ones fill a shorter shape up at the right.

    >>> shapes('8x7x6:1x7_n"by channel"', 2)
    ((8, 7, 6), (1, 7, 1))
    """
    found = tuple(map(values.dims, without_name(problem).split(":")))
    if not all(found) or len(found) != (count or len(found)):
        example = ":".join(["16x16"] * (count or 2))
        raise ValueError(f"it is neither an option nor a problem such as {example}.")
    if (rank := len(found[0])) < max(map(len, found)):
        raise ValueError("a later shape has more axes than the first. Add sizes of 1.")
    return tuple(shape + (1,) * (rank - len(shape)) for shape in found)


class Axis(NamedTuple):
    """One spatial axis of a convolution. Its padding may be negative."""

    size: int
    output: int
    taps: int
    stride: int
    dilation: int  # 1 is dense
    before: int

    @property
    def after(self) -> int:
        reach = (self.output - 1) * self.stride + (self.taps - 1) * self.dilation + 1
        return reach - self.size - self.before


class Convolution(NamedTuple):
    groups: int | None
    images: int
    channels: int
    outputs: int
    axes: tuple[Axis, ...]


_KEY = "(g|mb|[io]c|[ioksdp][dhw])([0-9]+)_?"


@lru_cache(maxsize=16)
def convolution(problem: str) -> Convolution:
    """Keys for the first spatial axis alone stand for the later ones too.

    >>> found = convolution("ic3oc16_ih8oh4kh3sh2")
    >>> len(found.axes), found.axes[1].before, found.axes[1].after
    (2, 0, 1)
    """
    text = without_name(problem)
    if rest := re.sub(f"^({_KEY})*", "", text):
        raise ValueError(
            f"{rest!r} does not start with a key and a number, as in "
            "g1mb2_ic3oc16_ih5oh5kh3sh1dh0ph1."
        )
    keys = {key: values.natural(number) for key, number in re.findall(_KEY, text)}
    groups = _needed(keys, "g", 1)
    channels, outputs = _needed(keys, "ic"), _needed(keys, "oc")
    if channels % groups or outputs % groups:
        raise ValueError(f"g{groups} must divide both ic{channels} and oc{outputs}.")
    given = "".join(x for x in "dhw" if any(keys.get(k + x) for k in "iokdp"))
    if given in ("", "dh", "dw"):
        raise ValueError("it needs keys for w, for h and w, or for d, h and w.")
    letters = {"d": "ddd", "h": "hh"}.get(given, given)
    if stray := [k for k in keys if k[0] == "s" and k[1] not in given and keys[k] != 1]:
        raise ValueError(f"{stray[0]} needs i{stray[0][1]} and k{stray[0][1]} too.")
    axes = tuple(_axis(keys, letter) for letter in letters)
    return Convolution(keys.get("g"), keys.get("mb", 2), channels, outputs, axes)


def _axis(keys: dict[str, int], x: str) -> Axis:
    size, taps = _needed(keys, f"i{x}"), _needed(keys, f"k{x}")
    stride, dilation = _needed(keys, f"s{x}", 1), keys.get(f"d{x}", 0) + 1
    reach = (taps - 1) * dilation + 1
    if output := keys.get(f"o{x}"):
        before = keys.get(f"p{x}", int(((output - 1) * stride + reach - size) / 2))
    else:
        before = keys.get(f"p{x}", 0)
        output = int((size + 2 * before - reach) / stride) + 1  # truncated, as in C
    if output < 1:
        raise ValueError(f"k{x}{taps} spans {reach}, more than i{x}{size}. Add p{x}.")
    return Axis(size, output, taps, stride, dilation, before)


def _needed(keys: dict[str, int], key: str, default: int = 0) -> int:
    if not (number := keys.get(key, default)):
        raise ValueError(f"{key} is missing or 0. Give it a size, as in {key}4.")
    return number
