"""The suites: what real networks ask of each primitive."""

from dataclasses import dataclass
from itertools import product

import tilebook as tb

Shape = tuple[int, ...]
GROUPS = 4  # ShuffleNet's
ARITHMETIC = ("binary", "chain", "eltwise")


@dataclass(frozen=True)
class Case:
    """One call. Concat and shuffle work on the channels, which are axis 1.

    >>> Case("reorder", ((1, 3, 8, 8),), "nhwc", "nchw", "u8", "f32").name
    '1x3x8x8 nhwc>nchw u8>f32'
    >>> Case("concat", ((1, 3, 8, 8), (1, 5, 8, 8)), "nchw", "nchw").name
    '1x(3+5)x8x8 nchw f32'
    """

    primitive: str
    shapes: tuple[Shape, ...]
    src_tag: str
    dst_tag: str
    src_type: str = "f32"
    dst_type: str = "f32"
    variant: str = ""  # a strategy, the kind of addend, or an eltwise algorithm

    @property
    def dst_shape(self) -> Shape:
        if self.primitive != "concat":
            return self.shapes[0]
        batch, _, *rest = self.shapes[0]
        return batch, sum(shape[1] for shape in self.shapes), *rest

    @property
    def name(self) -> str:
        sizes = list(map(str, self.shapes[0]))
        if self.primitive == "concat":
            sizes[1] = f"({'+'.join(str(shape[1]) for shape in self.shapes)})"
        tags = ">".join(dict.fromkeys((self.src_tag, self.dst_tag)))
        types = ">".join(dict.fromkeys((self.src_type, self.dst_type)))
        return f"{'x'.join(sizes)} {tags} {types} {self.variant}".rstrip()


# For each shape: source tag, destination tag, source type, destination type.
_REORDERS: dict[Shape, list[str]] = {
    # A photograph enters a network, alone and in a batch.
    (1, 3, 224, 224): [
        "nhwc nchw u8 f32",
        "nchw nhwc f32 f32",
        "nchw nChw8c f32 f32",
    ],
    (32, 3, 224, 224): ["nhwc nchw f32 f32", "nhwc nchw u8 u8"],
    # The 17 heat maps of a pose estimator: one channel more than a block.
    (1, 17, 64, 48): ["nchw nhwc f32 f32", "nChw16c nchw f32 f32"],
    (8, 17, 56, 56): [
        "nchw nhwc f32 f32",
        "nhwc nchw f32 f32",
        "nchw nChw16c f32 f32",
        "nChw16c nChw8c f32 f32",
        "nchw nhwc f32 u8",
    ],
    # ResNet-50's activations, in cache and from memory.
    (1, 64, 56, 56): [
        "nchw nhwc f32 f32",
        "nhwc nchw f32 f32",
        "nchw nChw16c f32 f32",
        "nChw16c nchw f32 f32",
        "nChw16c nChw8c f32 f32",
        "nchw nhwc f32 u8",
        "nchw nhwc u8 u8",
        "nchw nChw16c f32 bf16",
    ],
    (32, 64, 56, 56): [
        "nchw nhwc f32 f32",
        "nhwc nchw f32 f32",
        "nchw nChw16c f32 f32",
        "nChw16c nChw8c f32 f32",
        "nchw nhwc f32 u8",
        "nhwc nhwc f32 bf16",
    ],
    (1, 256, 14, 14): [
        "nchw nChw8c f32 f32",
        "nhwc nChw16c f32 f32",
        "nChw8c nChw16c f32 f32",
        "nhwc nchw u8 f32",
        "nchw nhwc bf16 bf16",
    ],
    (8, 256, 56, 56): [
        "nChw16c nhwc f32 f32",
        "nChw8c nchw f32 f32",
        "nhwc nchw bf16 f32",
    ],
    # ResNet-50's weights, packed for f32, bf16 and int8 kernels.
    (64, 3, 7, 7): ["oihw Ohwi16o f32 f32"],
    (64, 64, 3, 3): ["oihw OIhw8i8o f32 f32", "hwio OIhw16i16o f32 f32"],
    (256, 64, 1, 1): ["oihw OIhw16i16o f32 f32"],
    (256, 256, 3, 3): [
        "oihw hwio f32 f32",
        "oihw OIhw16i16o f32 f32",
        "oihw OIhw4i16o4i f32 f32",
        "oihw OIhw4i16o4i f32 s8",
        "oihw OIhw8i16o2i f32 bf16",
    ],
    # Narrow types from memory: a large int8 batch, and a language model's projection.
    (128, 64, 56, 56): ["nchw nhwc u8 u8"],
    (4096, 4096): ["ab ba bf16 bf16"],
    # A feed-forward matrix of BERT-base.
    (768, 3072): [
        "ab ba f32 f32",
        "ab BA16a64b4a s8 s8",
        "ab BA16a64b2a f32 bf16",
    ],
}
# ShuffleNet: (channels of each input, height and width).
_SHUFFLENET: dict[str, list[tuple[Shape, int]]] = {
    "concat": [((112, 24), 28), ((136, 136), 14), ((272, 272), 7)],
    "shuffle": [((112,), 56), ((136,), 28), ((272,), 14), ((544,), 7)],
}


def _shufflenet(primitive: str) -> list[Case]:
    choices = product(
        _SHUFFLENET[primitive], (1, 32), ("nchw", "nhwc", "nChw16c"), ("f32", "u8")
    )
    return [
        Case(primitive, tuple((n, c, side, side) for c in channels), tag, tag, t, t)
        for (channels, side), n, tag, t in choices
    ]


# ResNet-50's activations, in cache and from memory. A batch of 1 hides strategies.
_ACTIVATIONS = ((2, 128, 28, 28), (32, 64, 56, 56))
_PLACES = list(product(_ACTIVATIONS, ("nchw", "nhwc", "nChw16c")))
# The axes along which an operand varies. "c" is two strategies, by the layout.
_VARYING = ("", "nchw", "nw", "c", "w", "nhw", "n", "chw", "nc", "ch", "hw")


def _along(shape: Shape, axes: str) -> Shape:
    return tuple(n if a in axes else 1 for a, n in zip("nchw", shape, strict=True))


def _add(shape: Shape, tag: str, axes: str) -> Case:
    operand = _along(shape, axes)
    variant = f"{tb.classify_broadcast(tb.Layout(shape, tag), operand)}({axes})"
    return Case("binary", (shape, operand), tag, tag, variant=variant)


def _chain(shape: Shape, tag: str, addend: str) -> Case:
    channels = _along(shape, "c")
    shapes = shape, channels if addend == "bias" else shape, channels
    return Case("chain", shapes, tag, tag, "f32", "u8", addend)


SUITES = {
    "reorder": [
        Case("reorder", (shape,), *move.split())
        for shape, moves in _REORDERS.items()
        for move in moves
    ],
    "concat": _shufflenet("concat"),
    "shuffle": _shufflenet("shuffle"),
    "binary": [_add(*place, axes) for place in _PLACES for axes in _VARYING],
    "chain": [_chain(*place, b) for place in _PLACES for b in ("bias", "residual")],
    "eltwise": [
        Case("eltwise", (shape,), "nchw", "nchw", variant=name)
        for shape, name in product(_ACTIVATIONS, ("gelu_erf", "gelu_tanh", "swish"))
    ],
}
