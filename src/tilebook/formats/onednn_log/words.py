"""Tags, masks and post-ops in words."""

import re

from tilebook.core.tags import LETTERS
from tilebook.formats.onednn_log.attributes import attributes, quantization
from tilebook.formats.onednn_log.operands import split_tag

_AXES = {
    "n": "batch",
    "c": "channels",
    "d": "depth",
    "h": "height",
    "w": "width",
    "g": "groups",
    "o": "output channels",
    "i": "input channels",
}
_ARGUMENTS = {"src": "the source", "wei": "the weights", "dst": "the result"}
_SETTINGS = {
    "scratchpad": "working memory comes from the {}",
    "fpmath": "the floating-point mode is {}",
    "acc-mode": "the accumulation mode is {}",
    "rounding-mode": "the rounding mode is {}",
    "deterministic": "every run gives the same bits",
}


def alias(tag: str, axes: str) -> str:
    """A tag in the letters of its axes, where those are known.

    >>> alias("aBcd16b", "nchw")
    'nChw16c'
    """
    letters = LETTERS[: len(axes)]
    return tag.translate(str.maketrans(letters + letters.upper(), axes + axes.upper()))


def tag_words(tag: str, axes: str = "") -> str | None:
    """
    >>> tag_words("aBcd16b", "nchw")
    'nChw16c: batch, channels, height, width, then a block of 16 channels'
    >>> tag_words("ba")
    'axis 1, axis 0'
    """
    parts = split_tag(tag)
    if not parts:
        return None
    order, blocks = parts
    names = {letter: f"axis {axis}" for axis, letter in enumerate(LETTERS)}
    along, text = "along ", ""
    if len(axes) == len(order):
        names |= {a: _AXES[axis] for a, axis in zip(LETTERS, axes, strict=False)}
        along, text = "", f"{alias(tag, axes)}: "
    text += ", ".join(names[letter] for letter in order)
    if blocks:
        sizes = (f"{size} {along}{names[letter]}" for size, letter in blocks)
        text += ", then a block of " + " by ".join(sizes)
    return text


def mask_words(mask: str) -> str:
    """
    >>> mask_words("0"), mask_words("5")
    ('for the whole tensor', 'for each index of axes 0 and 2')
    """
    if not re.fullmatch(r"[0-9]{1,10}", mask):
        return f"with mask {mask}"
    axes = [str(axis) for axis in range(34) if int(mask) >> axis & 1]
    if not axes:
        return "for the whole tensor"
    if len(axes) == 1:
        return f"for each index of axis {axes[0]}"
    return f"for each index of axes {', '.join(axes[:-1])} and {axes[-1]}"


def attribute_words(field: str) -> dict[str, str]:
    """The meaning of each attribute in a line's field. Unknown ones are left out."""
    meanings = {}
    for attribute, name, value, items in attributes(field):
        if name == "post-ops":
            meanings[attribute] = "then " + "; then ".join(map(_post_op, items))
        elif name == "oscale":
            meanings[attribute] = _quantization("scale", f"dst:{value}")
        elif name in ("scales", "zero-points", "offsets"):
            noun = name[:-1].replace("-", " ")
            meanings[attribute] = "; ".join(_quantization(noun, i) for i in items)
        elif name in _SETTINGS:
            value = value.replace(":true", ", for integer weights too")
            meanings[attribute] = _SETTINGS[name].format(value)
    return meanings


def _quantization(noun: str, item: str) -> str:
    given = quantization(item)
    whose = _ARGUMENTS.get(given.argument, given.argument)
    if number := re.fullmatch(r"m?src(\d+)", given.argument):
        whose = "the source" if given.argument == "src0" else f"source {number[1]}"
    text = f"{whose}: one {f'{given.dtype} {noun}'.strip()} {mask_words(given.mask)}"
    if given.groups:
        text += f", shared by groups of {given.groups}"
    return f"{text}, equal to {given.value}" if given.value else text


def _post_op(item: str) -> str:
    name, *values = item.split(":")
    if name == "sum":
        labels = "times", "with zero point", "read as"
        return _with("add what the destination held", labels, values)
    if name.startswith("eltwise_"):
        return _with(name.removeprefix("eltwise_"), ("alpha", "beta", "times"), values)
    if name.startswith("binary_") and len(values) >= 2:
        operation = name.removeprefix("binary_")
        return f"{operation} with one {values[0]} value {mask_words(values[1])}"
    if name == "prelu":
        return f"prelu with one slope {mask_words(values[0] if values else '0')}"
    if name.startswith("dw"):
        return f"a depthwise convolution ({item})"
    return item


def _with(text: str, labels: tuple[str, ...], values: list[str]) -> str:
    details = ", ".join(map(" ".join, zip(labels, values, strict=False)))
    return f"{text} ({details})" if details else text
