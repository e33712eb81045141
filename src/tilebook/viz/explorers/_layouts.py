"""The two explorers that draw a layout."""

from collections.abc import Sequence
from math import prod
from typing import Any

from tilebook.core import tags
from tilebook.core.arguments import integers
from tilebook.core.broadcast import Strategy, explain_broadcast
from tilebook.core.layout import Layout, checked_shape
from tilebook.viz.explorers._page import Explorer

_MAX_PLACES_LOG2 = 40  # well within the integers that JavaScript holds exactly
_SCRIPTS = "tags.js", "layout.js", "twin_view.js"


def layout_explorer(
    tag: str = "nChw8c", shape: Sequence[int] = (1, 11, 2, 3)
) -> Explorer:
    """Type a tag and a shape, choose an element, and see its place in memory.

    Args:
        tag: The tag to start from: any that :class:`~tilebook.Layout` takes, a name
            such as ``"channels_last"``, or a descriptor from a oneDNN log.
        shape: The shape to start from. With its padding it may have 2**40 elements,
            of which a window is drawn.

    >>> layout_explorer("nChw8c", (1, 3, 2, 2))
    Layout((1, 3, 2, 2), 'aBcd8b'): 12 elements in 32 places
    (The layout explorer's controls need a browser.)
    """
    layout = _layout(shape, tag)
    summary = f"{layout!r}: {prod(layout.shape)} elements in {layout.span} places"
    scripts = *_SCRIPTS, "layout_view.js"
    return Explorer("layout", scripts, _settings(layout, tag), summary)


def broadcast_explorer(
    tag: str = "nchw",
    shape: Sequence[int] = (2, 3, 2, 4),
    rhs_shape: Sequence[int] | None = None,
) -> Explorer:
    """Toggle the axes of a second operand, and see its mask and strategy, and why.

    Args:
        tag: The result's layout, as for :func:`layout_explorer`.
        shape: The result's shape, likewise.
        rhs_shape: The operand's shape, aligned at the right. By default it has one
            value for each index of axis 1.

    >>> broadcast_explorer("nhwc", rhs_shape=(1,))
    (1,) over Layout((2, 3, 2, 4), 'acdb'): scalar, mask 0b1111
      yes scalar  the operand varies along no axis
    (The broadcast explorer's controls need a browser.)
    """
    layout = _layout(shape, tag)
    if rhs_shape is None:
        rhs_shape = [n if axis == 1 else 1 for axis, n in enumerate(layout.shape)]
    rhs_shape = integers(rhs_shape, "rhs_shape")
    found = explain_broadcast(layout, rhs_shape)
    if found.strategy == Strategy.UNSUPPORTED:
        raise ValueError(
            f"rhs_shape {rhs_shape} does not broadcast to shape {layout.shape}: "
            f"{found.rules[-1].reason}. Give each axis the result's size, or 1."
        )
    varies = [not found.mask >> axis & 1 for axis in range(len(layout.shape))]
    settings = _settings(layout, tag) | {"varies": varies}
    scripts = *_SCRIPTS, "broadcast.js", "broadcast_view.js"
    summary = f"{rhs_shape} over {layout!r}: {found!r}"
    return Explorer("broadcast", scripts, settings, summary)


def _layout(shape: Sequence[int], tag: str) -> Layout:
    if isinstance(tag, str):  # of anything else, Layout knows what to say
        tag = tags.unwrap(tag, len(checked_shape(shape))).tag
    return Layout(shape, tag)


def _settings(layout: Layout, tag: str | None) -> dict[str, Any]:
    places = prod(max(size, 1) for size in layout.padded_shape)
    if places > 2**_MAX_PLACES_LOG2:
        raise ValueError(
            f"shape {layout.shape} takes {places} places as {layout.tag!r}; an "
            f"explorer's limit is 2**{_MAX_PLACES_LOG2}. Use a smaller shape or blocks."
        )
    grammar = {
        "letters": tags.LETTERS,
        "pattern": tags._GRAMMAR.pattern,
        "families": list(tags._FAMILY_OF.values()),
        "irregular": list(tags._IRREGULAR.items()),
        "memoryFormats": list(tags._MEMORY_FORMATS.items()),
        "descriptor": tags._DESCRIPTOR.pattern,
        "wrapping": tags._WRAPPING.pattern,
        "nameInCapitals": tags._NAME_IN_CAPITALS.pattern,
        "maxBlocks": tags.MAX_BLOCKS,
        "maxLength": tags.MAX_TAG_LENGTH,
        "maxPlacesLog2": _MAX_PLACES_LOG2,
    }
    return {"tag": tag or layout.tag, "shape": layout.shape, "grammar": grammar}
