"""Convolution, with PyTorch's shapes and meanings."""

from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

from tilebook.core.arguments import integer, integers
from tilebook.core.chain import Chain
from tilebook.core.layout import Layout, Shape, dense
from tilebook.core.spec import Spec
from tilebook.core.tags import Tag
from tilebook.problems import product
from tilebook.problems.operands import check_arithmetic_type, check_post_ops, spread_out
from tilebook.problems.result import result_spec

MAX_STEP = 2**31  # of a stride, a dilation or a padding


class Slide(NamedTuple):
    """Along one axis, output o and tap t read x[o * stride + t * dilation - before]."""

    stride: int
    dilation: int
    before: int
    after: int


@dataclass(frozen=True)
class Conv(product.Product):
    """The bias has been given the shape (O, 1, ...). The product is `integer` only if
    the scales of x vary at most by image, and those of w by output channel, and if
    neither has an offset."""

    primitive = "conv"
    slides: tuple[Slide, ...]
    groups: int


def describe(
    srcs: tuple[Spec, ...],
    out: Spec | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: Any,
    layout: Any,
    dtype: Any,
    bias: Chain,
    post_ops: Chain,
) -> Conv:
    x, w, *rest = srcs
    check_arithmetic_type(x, "x")
    check_arithmetic_type(w, "w")
    groups = _check_channels(x.layout.shape, w.layout.shape, groups)
    taps = w.layout.shape[2:]
    slides = slides_of(taps, stride, padding, dilation)
    axes = range(2, 2 + len(taps))
    sizes = map(_output_size, axes, x.layout.shape[2:], taps, slides)
    shape = (x.layout.shape[0], w.layout.shape[0], *sizes)
    dst = result_spec(
        shape,
        layout,
        dtype,
        out,
        default_layout=lambda: default_layout(shape, x.layout, layout == "any"),
        default_dtype=lambda: product.product_type([x, w]),
    )
    product.check_sum(dst, prod(w.layout.shape[1:]), "w")
    addend, operands = product.split_bias(bias, rest)
    if addend:
        rest[0] = _along_channels(addend, shape)
    check_post_ops(post_ops, operands, dst, out is not None)
    varying = product.scales_vary(x, 1, *axes) or product.scales_vary(w, 1, *axes)
    exact = product.are_integers([x, w]) and not (
        varying or product.have_offsets([x, w])
    )
    chain = (*bias, *post_ops)
    return Conv((x, w, *rest), dst, slides, groups, chain=chain, integer=exact)


def check_weights(w: Shape, groups: Any) -> int:
    count = integer(groups, "groups")
    if not 3 <= len(w) <= 5 or 0 in w[2:]:
        raise ValueError(
            f"w has shape {w}. Pass (outputs, channels / groups, *taps), with 1 to 3 "
            "axes of at least one tap."
        )
    if count < 1 or w[0] % count:
        raise ValueError(
            f"groups={count} does not divide the {w[0]} outputs on axis 0 of w, whose "
            f"shape is {w}. Pass a positive divisor."
        )
    return count


def _check_channels(x: Shape, w: Shape, groups: Any) -> int:
    count = check_weights(w, groups)
    if len(x) != len(w):
        raise ValueError(
            f"x of shape {x} has {len(x)} axes, but w of shape {w} has {len(w)}. Pass "
            "x as (images, channels, *sizes), even for one image."
        )
    if x[1] != w[1] * count:
        hint = "Check the shapes."
        if w[1] and x[1] and x[1] % w[1] == 0 == w[0] % (x[1] // w[1]):
            hint = f"These weights fit groups={x[1] // w[1]}."
        if x[-1] == w[1] * count:
            hint = "If x has its channels last, pass a view with them on axis 1."
        raise ValueError(
            f"x of shape {x} has {x[1]} channels on axis 1, but w of shape {w} with "
            f"groups={count} takes {w[1] * count}. {hint}"
        )
    return count


def slides_of(
    taps: Shape, stride: Any, padding: Any, dilation: Any
) -> tuple[Slide, ...]:
    rank = len(taps)
    strides = axis_numbers(stride, rank, "stride", 1)
    dilations = axis_numbers(dilation, rank, "dilation", 1)
    if isinstance(padding, str):
        if padding != "valid" and (padding != "same" or set(strides) != {1}):
            raise ValueError(
                f"padding={padding!r} with stride={stride} is unknown. Pass numbers, "
                "'valid', or 'same' with a stride of 1."
            )
        reach = [(n - 1) * d for n, d in zip(taps, dilations, strict=True)]
        padding = tuple((r // 2, r - r // 2) for r in reach) if padding == "same" else 0
    each = padding if isinstance(padding, tuple) else (padding,) * rank
    if len(each) != rank:
        raise ValueError(
            f"padding={padding} has {len(each)} entries, but x has {rank} axes after "
            "its channels. Pass a number, or for each axis a number or (before, after)."
        )
    sides = (axis_numbers(pair, 2, "padding", 0) for pair in each)
    return tuple(
        Slide(s, d, *pair) for s, d, pair in zip(strides, dilations, sides, strict=True)
    )


def axis_numbers(value: Any, count: int, argument: str, least: int) -> Shape:
    numbers = integers(value, argument)
    if len(numbers) not in (1, count) or not all(
        least <= n < MAX_STEP for n in numbers
    ):
        raise ValueError(
            f"{argument}={value} does not fit. Pass one number or {count}, each at "
            f"least {least} and below 2**31."
        )
    return numbers * (count // len(numbers))


def _output_size(axis: int, size: int, taps: int, slide: Slide) -> int:
    reach, padded = (taps - 1) * slide.dilation + 1, size + slide.before + slide.after
    if reach > padded:
        raise ValueError(
            f"on axis {axis}, {taps} taps with dilation {slide.dilation} span {reach}, "
            f"but x has size {size} there, {padded} with its padding. Pad it more."
        )
    return (padded - reach) // slide.stride + 1


def default_layout(shape: Shape, x: Layout, fastest: bool) -> Layout:
    if fastest:
        return Layout(shape, "axb")
    return dense(shape, Tag(x._order, x.inner_blocks))


def _along_channels(bias: Spec, shape: Shape) -> Spec:
    if bias.layout.shape not in ((shape[1],), ()):
        raise ValueError(
            f"bias has shape {bias.layout.shape}, but the result has {shape[1]} "
            f"channels. Pass one value for each, in shape ({shape[1]},)."
        )
    return spread_out(
        bias, [True] * len(bias.layout.shape) + [False] * (len(shape) - 2)
    )
