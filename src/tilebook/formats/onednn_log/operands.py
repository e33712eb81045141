"""A line's tensors: types and tags from its descriptors, shapes from its problem."""

import math
import re
from typing import NamedTuple

from tilebook.core.tags import LETTERS, MAX_RANK
from tilebook.formats.onednn_log.tally import Case

Shape = tuple[int, ...]

# src_f32::blocked:abcd:f0, or in later versions src:f32::blocked:abcd::f0
_DESCRIPTOR = re.compile(
    r"(\w{1,32}?)[_:]((?:[a-z]{1,2}\d+|e8m0|undef|bool(?:ean)?)(?:_e\dm\d)?)"
    r":([apo0]*):(\w*):([^:]{0,128}):?([-\dx]*)"
)
_TAG = re.compile(r"([a-lA-L]+)((?:[1-9]\d{0,5}[a-l]){0,12})")
_SHAPE = re.compile(rf"\d{{1,18}}(?:x\d{{1,18}}){{0,{MAX_RANK - 1}}}")
_SIZE = re.compile(r"(?<![a-z])([a-z]+)(\d{1,18})")
_ONE_SHAPE = ("reorder", "eltwise", "softmax", "softmax_v2", "shuffle", "sum")
_MATRICES = ("matmul", "gemm_api", "brgemm")


class Operand(NamedTuple):
    name: str
    dtype: str
    tag: str  # or the kind of a format that has none, such as wino
    strides: str = ""  # such as 768x1; only if the tensor has gaps
    shape: Shape | None = None
    axes: str = ""  # such as nchw or oihw, where the primitive gives them a meaning
    chosen: bool = False  # the caller left the layout to the library

    @property
    def storage(self) -> str:
        return f"{self.dtype} {self.tag}" + " strided" * bool(self.strides)

    @property
    def is_plain(self) -> bool:
        parts = split_tag(self.tag)
        return parts is not None and not parts[1]

    @property
    def is_weights(self) -> bool:
        return self.name.removeprefix("diff_").startswith(("wei", "bia"))

    @property
    def padded_shape(self) -> Shape | None:
        parts = split_tag(self.tag)
        if not parts or not self.shape or len(parts[0]) != len(self.shape):
            return None
        units = [
            math.prod(size for size, blocked in parts[1] if blocked == letter)
            for letter in LETTERS
        ]
        return tuple(n + -n % unit for n, unit in zip(self.shape, units, strict=False))

    @property
    def zeros(self) -> int:
        """The number of elements that are padding."""
        if not self.shape or self.tag.islower() or not (padded := self.padded_shape):
            return 0
        return math.prod(padded) - math.prod(self.shape)

    @property
    def waste(self) -> float:
        """The fraction of the buffer that is padding."""
        zeros = self.zeros
        return zeros and zeros / (zeros + math.prod(self.shape or ()))


def split_tag(tag: str) -> tuple[str, list[tuple[int, str]]] | None:
    """The order of the axes, in small letters, and the blocks; None if it is no tag.

    >>> split_tag("ABcd8b16a")
    ('abcd', [(8, 'b'), (16, 'a')])
    """
    match = _TAG.fullmatch(tag)
    if not match or "".join(sorted(match[1].lower())) != LETTERS[: len(match[1])]:
        return None
    blocks = re.findall(r"(\d+)(.)", match[2])
    return match[1].lower(), [(int(size), letter) for size, letter in blocks]


def operands(case: Case) -> list[Operand]:
    """The tensors that are present. A shape is None where the line does not tell it."""
    found = []
    for descriptor in case.descriptors.split():
        match = _DESCRIPTOR.match(descriptor)
        if match and match[2] != "undef":
            name, dtype, flags, kind, tag, strides = match.groups()
            tag = tag if kind == "blocked" else kind
            found.append(Operand(name, dtype, tag, strides, chosen="a" in flags))
    if case.primitive == "gemm_api":
        found = [_with_leading_dimension(o, case.attributes) for o in found]
    sizes = {name: int(n) for name, n in _SIZE.findall(case.problem)}
    if "ic" in sizes and "mb" in sizes:
        return [_from_sizes(operand, sizes) for operand in found]
    shapes = _from_list(case, sizes, found)
    return [o._replace(shape=shape) for o, shape in zip(found, shapes, strict=True)]


def _with_leading_dimension(operand: Operand, attributes: str) -> Operand:
    """A BLAS-like call lists lda and ldb among its attributes."""
    name = {"src": "lda", "wei": "ldb"}.get(operand.name)
    if not name or not (size := re.search(rf"{name}:(\d{{1,18}})", attributes)):
        return operand
    strides = f"{size[1]}x1" if operand.tag == "ab" else f"1x{size[1]}"
    return operand._replace(strides=strides)


def _from_sizes(operand: Operand, sizes: dict[str, int]) -> Operand:
    """For problems such as mb1_ic3oc64_ih224oh112kh7..."""
    space = "".join(axis for axis in "dhw" if f"i{axis}" in sizes)
    batch, inputs, outputs = sizes["mb"], sizes["ic"], sizes.get("oc", sizes["ic"])

    def extent(prefix: str) -> list[int]:
        return [sizes.get(prefix + axis, sizes["i" + axis]) for axis in space]

    rank = len(re.split(r"\d", operand.tag)[0])
    name = operand.name.removeprefix("diff_")
    if name in ("src", "data", "diff"):
        shape, axes = [batch, inputs, *extent("i")], "nc" + space
    elif name == "dst":
        shape, axes = [batch, outputs, *extent("o")][:rank], ("nc" + space)[:rank]
    elif name == "wei" and rank == len(space) + 3:
        groups = sizes.get("g") or 1
        shape = [groups, outputs // groups, inputs // groups, *extent("k")]
        axes = "goi" + space
    elif name == "wei":
        shape, axes = [outputs, inputs, *extent("k")], "oi" + space
    elif name == "bia":
        shape, axes = [outputs], ""
    else:
        return operand
    if len(shape) != rank:
        return operand
    return operand._replace(shape=tuple(shape), axes=axes)


def _from_list(
    case: Case, sizes: dict[str, int], found: list[Operand]
) -> list[Shape | None]:
    """For problems such as 64x128:128x48."""
    texts = re.split("[: ]", case.problem)
    shapes = [tuple(map(int, t.split("x"))) for t in texts if _SHAPE.fullmatch(t)]
    if {"m", "n", "k"} <= sizes.keys():  # the matmul of 2.0
        m, n, k, batch = sizes["m"], sizes["n"], sizes["k"], sizes.get("b")
        shapes = [(batch, *s) if batch else s for s in ((m, k), (k, n))]
    elif len(shapes) != len(texts):
        shapes = []
    if case.primitive in _ONE_SHAPE and len(shapes) == 1:
        return [shapes[0] for _ in found]
    if len(shapes) < 2 or len(set(map(len, shapes))) > 1:
        return [None for _ in found]
    largest = tuple(map(max, *shapes))
    if case.primitive in _MATRICES:
        result = (*largest[:-2], *shapes[0][-2:-1], shapes[1][-1])
        named = {"src": shapes[0], "wei": shapes[1], "dst": result}
        return [named.get(operand.name) for operand in found]
    if len(found) == len(shapes) + 1:  # the result's shape is left out
        axis = re.match(r"axis:(\d\d?)\b", case.auxiliary)
        if case.primitive == "concat" and axis:
            along = enumerate(zip(*shapes, strict=True))
            shapes.append(
                tuple(sum(n) if a == int(axis[1]) else n[0] for a, n in along)
            )
        elif case.primitive == "binary":
            shapes.append(largest)
    return list(shapes) if len(shapes) == len(found) else [None for _ in found]
