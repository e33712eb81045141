"""Read and write oneDNN's format tags, such as `aBcd16b` and its alias `nChw16c`."""

import re
from difflib import SequenceMatcher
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


class Tag(NamedTuple):
    order: tuple[int, ...]  # the axes, slowest first
    blocks: Blocks  # (axis, size), outermost first

    def __str__(self) -> str:
        blocked = dict(self.blocks)
        outer = (LETTERS[a].upper() if a in blocked else LETTERS[a] for a in self.order)
        return "".join([*outer, *(f"{size}{LETTERS[a]}" for a, size in self.blocks)])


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
        nearest = " or ".join(map(repr, _nearest(tag, len(shape))))
        raise ValueError(
            f"tag {tag!r} does not fit shape {shape}: {fault}. Did you mean {nearest}?"
        ) from None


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
    for letter in blocked:
        if letter.upper() not in outer:
            raise ValueError(f"a block of {letter!r} needs a capital {letter.upper()}")
    for letter in outer:
        if letter.isupper() and letter.lower() not in blocked:
            raise ValueError(f"the capital {letter} needs a block after the letters")
    if "x" in blocked and outer != "X":
        raise ValueError("x stands for several axes, so it cannot have a block")


def _nearest(tag: str, rank: int) -> list[str]:
    """Right tags of this rank: `tag` with its slips mended, or well-known ones."""
    typed = re.sub(r"[^a-z0-9]", "", tag.lower())
    outer = re.split("[0-9]", typed)[0]
    blocks = [(size.lstrip("0") or "16", c) for size, c in _BLOCK.findall(typed)]
    bare = [
        c.lower() for c in tag if c.isupper() and c.lower() not in typed[len(outer) :]
    ]
    if len(bare) == 1:  # a capital whose block is missing or cut short: nChw, nChw16
        blocks.append((re.split("[a-z]", typed)[-1] or "16", bare[0]))
    orders = [outer]
    for name in _FAMILY_OF.values():
        orders += [name, name[:1] + name[2:] + name[1:2], name[2:] + name[1::-1]]
    candidates = []
    for order in orders:
        present = [(size, c) for size, c in blocks if c in order]
        for kept in (present, present[:-1], present[1:]):
            blocked = {c for _, c in kept}
            candidate = "".join(c.upper() if c in blocked else c for c in order)
            candidate += "".join(size + c for size, c in kept)
            try:
                _parse(candidate, rank)
            except ValueError:
                continue
            candidates.append(candidate)
    likeness = {c: SequenceMatcher(None, typed, c.lower()).ratio() for c in candidates}
    ranked = sorted(likeness, key=lambda c: -likeness[c])[:3] or [LETTERS[:rank]]
    return ranked[:1] + [c for c in ranked[1:] if likeness[c] >= 0.7]
