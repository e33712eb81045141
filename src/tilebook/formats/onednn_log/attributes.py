"""The field of attributes, in the spellings of every version."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_OLD_NAMES = {"scratchpad-mode": "scratchpad", "fpmath-mode": "fpmath"}
# Early versions write post_ops:'sum;eltwise_relu;'; for attr-post-ops:sum+eltwise_relu.
_ATTRIBUTE = re.compile(r"(?:'[^']*'|[^\s;'])+")


class Attribute(NamedTuple):
    text: str
    name: str
    value: str
    items: list[str]


class Quantization(NamedTuple):
    """One item of scales or zero points. What the log leaves out is empty."""

    argument: str
    mask: str
    dtype: str = ""
    groups: str = ""
    value: str = ""
    mode: str = ""  # such as dynamic_mx


def attributes(field: str) -> Iterator[Attribute]:
    """
    >>> [a[1:] for a in attributes("attr-post-ops:sum+eltwise_relu")]
    [('post-ops', 'sum+eltwise_relu', ['sum', 'eltwise_relu'])]
    """
    for text in _ATTRIBUTE.findall(field):
        name, _, value = text.removeprefix("attr-").partition(":")
        name = name.replace("_", "-")
        # The + of a number such as 1e+06 joins nothing.
        items = [item for item in re.split(r"\+(?!\d)|[;']", value) if item]
        if name in ("scales", "zero-points"):
            items = [p for item in items for p in re.split("_(?=src|wei|dst)", item)]
        yield Attribute(text, _OLD_NAMES.get(name, name), value, items)


def quantization(item: str) -> Quantization:
    """
    >>> quantization("wei:3:f16:32x1")[:4]
    ('wei', '3', 'f16', '32x1')
    """
    argument, mask, *details = [*item.split(":"), ""]
    found = Quantization(argument, "0" if mask == "common" else mask)
    for detail in details:
        if re.fullmatch(r"\d+(x\d+)+", detail):
            found = found._replace(groups=detail)
        elif re.fullmatch(r"[a-z]{1,2}\d\w*", detail):
            found = found._replace(dtype=detail)
        elif re.match(r"-?\d", detail):
            found = found._replace(value=detail)
        elif detail.startswith("dynamic"):
            found = found._replace(mode=detail)
    return found
