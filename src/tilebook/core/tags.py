"""Read and write oneDNN's format tags, such as `aBcd16b` and its alias `nChw16c`."""

import re
from functools import lru_cache
from typing import NamedTuple, TypeAlias

LETTERS = "abcdefghijkl"
MAX_RANK = len(LETTERS)
MAX_BLOCKS = 12
MAX_TAG_LENGTH = 128

Blocks: TypeAlias = tuple[tuple[int, int], ...]

# An alias names each axis by its rank in one of these, among the letters present.
_FAMILIES = [
    *("nc", "ncw", "nchw", "ncdhw", "tn", "tnc", "ldnc", "ldio", "ldgo", "ldigo"),
    *("oi", "oiw", "oihw", "oidhw", "goi", "goiw", "goihw", "goidhw", "x"),
]
_FAMILY_OF = {frozenset(name): name for name in _FAMILIES} | {
    frozenset(LETTERS[:rank]): LETTERS[:rank] for rank in range(MAX_RANK + 1)
}
# oneDNN's header gives these six a meaning that their spelling does not.
_IRREGULAR = {
    "OhwI24o": "Acdb24a",
    "OhwI32o": "Acdb32a",
    "gOhwI24o": "aBdec24b",
    "gOhwI32o": "aBdec32b",
    "gIOhw2i8o16i2o": "aBCde2c8b16c2b",
    "gIOdhw2i8o16i2o": "aBCdef2c8b16c2b",
}
_GRAMMAR = re.compile(r"([a-zA-Z]*)((?:[1-9][0-9]*[a-z])*)")
_BLOCK = re.compile(r"([0-9]+)([a-z])")

# The frameworks' names for layouts. Of a name's tags, the number of axes picks one.
_MEMORY_FORMATS = {
    "channels_last": ["nhwc", "nwc", "ndhwc"],
    "channels_last_3d": ["ndhwc"],
    "channels_first": ["nchw", "ncw", "ncdhw"],
    "contiguous_format": ["abx"],
}
# The kind of format, the tag and any strides of src:f32::blocked:ab:768x1:f0.
_DESCRIPTOR = re.compile(r"[0-9]:[apo0]*:([a-z_]+):([a-zA-Z0-9]*):([-0-9x]*)")
# What stands around a tag in C, C++, Python, benchdnn's flags and our own reports.
_WRAPPING = re.compile(
    r"""^["'`]?(?:(?:dnnl::)?(?:memory::)?format_tag::|dnnl_|(?:memory_format=)?torch\."""
    r"""|--[a-z]*tag=|(?:[suf]|bf)[0-9]+ )?|["'`]?,?$"""
)
_NAME_IN_CAPITALS = re.compile("[NCDHWOIG]+")


class Tag(NamedTuple):
    order: tuple[int, ...]  # the axes, slowest first
    blocks: Blocks  # (axis, size), outermost first

    def __str__(self) -> str:
        blocked = dict(self.blocks)
        outer = (LETTERS[a].upper() if a in blocked else LETTERS[a] for a in self.order)
        return "".join([*outer, *(f"{size}{LETTERS[a]}" for a, size in self.blocks)])


class Pasted(NamedTuple):
    tag: str
    strides: str = ""  # such as 768x1; a log prints them only if the tensor has gaps


def unwrap(text: str, rank: int) -> Pasted:
    """The tag in what a reader pastes from a log or a program. `parse` checks it.

    >>> unwrap("src:f32::blocked:aBcd16b::f0", 4).tag
    'aBcd16b'
    >>> unwrap("torch.channels_last", 4).tag, unwrap("NCHW", 4).tag
    ('nhwc', 'nchw')
    """
    formats = dict.fromkeys(_DESCRIPTOR.findall(text))
    tagged = [
        Pasted(tag, strides) for kind, tag, strides in formats if kind == "blocked"
    ]
    if len(tagged) > 1:
        raise ValueError(
            f"the text holds {len(tagged)} layouts, the first two with the tags "
            f"{tagged[0].tag!r} and {tagged[1].tag!r}. Pass one of them."
        )
    if tagged:
        return tagged[0]
    if formats:
        raise ValueError(
            f"the format {next(iter(formats))[0]!r} has no tag. Pass a descriptor "
            "with the word 'blocked' in it, from a line of the log that says 'exec'."
        )
    tag = _WRAPPING.sub("", text.strip())
    if choices := _MEMORY_FORMATS.get(re.sub("[ -]", "_", tag.lower())):
        return Pasted(next((c for c in choices if len(c) == rank), choices[0]))
    return Pasted(tag.lower() if _NAME_IN_CAPITALS.fullmatch(tag) else tag)


def parse(tag: str, shape: tuple[int, ...]) -> Tag:
    """The axis order and inner blocks that `tag` gives a tensor of this shape."""
    if len(tag) > MAX_TAG_LENGTH:
        raise ValueError(
            f"tag {tag[:20]!r}... has {len(tag)} characters; "
            f"the limit is {MAX_TAG_LENGTH}. Pass one such as 'aBcd16b'."
        )
    try:
        return _parse(tag, len(shape))
    except ValueError as fault:
        raise ValueError(
            f"tag {tag!r} does not fit shape {shape}: {fault}. "
            + _way_out(tag, len(shape))
        ) from None


@lru_cache(maxsize=256)
def _parse(tag: str, rank: int) -> Tag:
    match = _GRAMMAR.fullmatch(_IRREGULAR.get(tag, tag))
    if not match:
        raise ValueError(
            "a tag is one letter for each axis, then blocks such as 16b, "
            "each a size above 0 and a small letter"
        )
    outer, blocks = match[1], _BLOCK.findall(match[2])
    if len(blocks) > MAX_BLOCKS:
        raise ValueError(f"it has {len(blocks)} blocks, and the limit is {MAX_BLOCKS}")
    names = _axis_names(outer.lower())
    _check_capitals(outer, [letter for _, letter in blocks])
    if "x" in outer and outer != "x":
        # x stands for the axes not named, and letters past the rank drop out.
        outer, names = outer.replace("x", LETTERS[len(names) : rank]), LETTERS[:rank]
    if len(names) != rank:
        raise ValueError(f"it names {len(names)} axes, and the shape has {rank}")
    return Tag(
        tuple(names.index(c) for c in outer.lower() if c in names),
        tuple((names.index(c), int(size)) for size, c in blocks if c in names),
    )


def _axis_names(letters: str) -> str:
    """The letters in the order of the logical axes."""
    if repeated := [c for c in letters if letters.count(c) > 1]:
        raise ValueError(f"it names axis {repeated[0]!r} twice")
    if "x" in letters and set(letters) == {"x", *LETTERS[: len(letters) - 1]}:
        return LETTERS[: len(letters) - 1] or "x"
    if frozenset(letters) not in _FAMILY_OF:
        raise ValueError(
            "its letters are neither a, b, c, ... nor those of a name like nchw or oihw"
        )
    return _FAMILY_OF[frozenset(letters)]


def _check_capitals(outer: str, blocked: list[str]) -> None:
    no_capital = [c for c in blocked if c.upper() not in outer]
    no_block = [c for c in outer if c.isupper() and c.lower() not in blocked]
    if no_capital and no_block:  # either may be the slip
        raise ValueError(
            f"the capital {no_block[0]} has no block, "
            f"and the block of {no_capital[0]!r} has no capital"
        )
    if no_capital:
        letter = no_capital[0]
        raise ValueError(f"a block of {letter!r} needs a capital {letter.upper()}")
    if no_block:
        raise ValueError(f"the capital {no_block[0]} needs a block after the letters")
    if "x" in blocked and outer != "X":
        raise ValueError("x stands for several axes, so it cannot have a block")


def _way_out(tag: str, rank: int) -> str:
    """Name the tag that was meant only if `tag` can mean no other."""
    try:
        meant = _with_capitals(unwrap(tag, rank).tag)
        _parse(meant, rank)
    except ValueError:
        aliases = [] if "a" in tag.lower() else _FAMILIES  # spell it as the caller does
        example = next((name for name in aliases if len(name) == rank), LETTERS[:rank])
        return f"Pass a tag such as {example!r}, which is row-major."
    return f"Did you mean {meant!r}?"


def _with_capitals(tag: str) -> str:
    """An alias that was typed in one case, with the capitals that its blocks need."""
    match = _GRAMMAR.fullmatch(tag.lower())
    in_one_case = tag.islower() or tag.isupper()
    # In abcd16c, the c may be axis 2, or may be meant as the channels.
    if not (match and match[2] and in_one_case) or "a" in match[1]:
        return tag
    return "".join(c.upper() if c in match[2] else c for c in match[1]) + match[2]
