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


def shape_with_batch(problem: str, images: int) -> Shape:
    """The one shape of a problem. Unless --mb is 0, it replaces the first size."""
    (shape,) = shapes(problem, 1)
    return (images or shape[0], *shape[1:])


class Axis(NamedTuple):
    """One spatial axis of a convolution or a pooling. Its padding may be negative."""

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

    @property
    def padding(self) -> tuple[int, int]:
        return max(self.before, 0), max(self.after, 0)

    @property
    def window(self) -> tuple[int, int]:
        """Negative padding cuts the input, but for less than a stride at its end."""
        cut = self.after if self.after <= -self.stride else 0
        return max(-self.before, 0), self.size + cut

    @property
    def has_empty_window(self) -> bool:
        """Whether some output has all of its taps in the padding."""
        last = (self.output - 1) * self.stride - self.before
        if (self.taps - 1) * self.dilation < self.before or last >= self.size:
            return True
        # Taps may also step over a short input. If more windows than it has elements
        # land in it, two land alike, and from there on they repeat.
        starts = range(-self.before, min(last + 1, 0), self.stride)[: self.size + 1]
        return self.dilation > self.size and any(
            start % self.dilation >= self.size for start in starts
        )


class Convolution(NamedTuple):
    groups: int | None
    images: int
    channels: int
    outputs: int
    axes: tuple[Axis, ...]


@lru_cache(maxsize=16)
def convolution(problem: str) -> Convolution:
    """Keys for the first spatial axis alone stand for the later ones too.

    >>> found = convolution("ic3oc16_ih8oh4kh3sh2")
    >>> len(found.axes), found.axes[1].before, found.axes[1].after
    (2, 0, 1)
    """
    example = "g1mb2_ic3oc16_ih5oh5kh3sh1dh0ph1"
    keys = _keys(problem, "g|mb|[io]c|[ioksdp][dhw]", example)
    groups = _needed(keys, "g", 1)
    channels, outputs = _needed(keys, "ic"), _needed(keys, "oc")
    if channels % groups or outputs % groups:
        raise ValueError(f"g{groups} must divide both ic{channels} and oc{outputs}.")
    axes = _axes(keys)
    return Convolution(keys.get("g"), keys.get("mb", 2), channels, outputs, axes)


@lru_cache(maxsize=16)
def inner_product(problem: str) -> tuple[int, int, Shape]:
    """The number of images, the number of outputs, and the shape of one image.

    >>> inner_product("mb8_ic256ih6_oc10")
    (8, 10, (256, 6, 6))
    """
    keys = _keys(problem, "mb|oc|i[cdhw]", "mb2_ic64ih7_oc10")
    given = "".join(x for x in "dhw" if keys.get(f"i{x}"))
    sizes = (keys[f"i{x}"] for x in _spatial(given)) if given else ()
    return keys.get("mb", 2), _needed(keys, "oc"), (_needed(keys, "ic"), *sizes)


@lru_cache(maxsize=16)
def pooling(problem: str) -> tuple[int, int, tuple[Axis, ...]]:
    """The number of images, the number of channels, and the spatial axes."""
    keys = _keys(problem, "mb|ic|[ioksdp][dhw]", "mb2ic16_ih8oh4kh3sh2dh0ph1")
    for x in "dhw":  # here benchdnn overlooks the dilation of an axis that has no size
        if not keys.get(f"i{x}"):
            keys.pop(f"d{x}", None)
    return keys.get("mb", 2), _needed(keys, "ic"), _axes(keys)


def _keys(problem: str, known: str, example: str) -> dict[str, int]:
    text, key = without_name(problem), f"({known})([0-9]+)_?"
    if rest := re.sub(f"^({key})*", "", text):
        raise ValueError(
            f"{rest!r} does not start with a key and a number, as in {example}."
        )
    return {name: values.size(number) for name, number in re.findall(key, text)}


def _spatial(given: str) -> str:
    """For each spatial axis, the letter of the keys that describe it."""
    if given in ("", "dh", "dw"):
        raise ValueError("it needs keys for w, for h and w, or for d, h and w.")
    return {"d": "ddd", "h": "hh"}.get(given, given)


def _axes(keys: dict[str, int]) -> tuple[Axis, ...]:
    given = "".join(x for x in "dhw" if any(keys.get(k + x) for k in "iokdp"))
    letters = _spatial(given)
    if stray := [k for k in keys if k[0] == "s" and k[1] not in given and keys[k] != 1]:
        raise ValueError(f"{stray[0]} needs i{stray[0][1]} and k{stray[0][1]} too.")
    return tuple(_axis(keys, letter) for letter in letters)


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
