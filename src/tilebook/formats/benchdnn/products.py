"""The drivers matmul, brgemm and conv."""

from functools import lru_cache
from math import prod

from tilebook.api.brgemm import MAX_BLOCKS
from tilebook.core import views
from tilebook.core.layout import Layout, Shape
from tilebook.formats.benchdnn.attributes import MASKS
from tilebook.formats.benchdnn.cases import Case
from tilebook.formats.benchdnn.descriptors import Convolution, convolution, shapes
from tilebook.formats.benchdnn.epilogue import operand, steps
from tilebook.formats.benchdnn.job import (
    Job,
    Operand,
    invalid,
    lacking,
    layout_of,
    masked,
)
from tilebook.problems.operands import broadcast_shape


def matmul(case: Case) -> Job:
    given, (left, right, shape) = case.options, _matrices(case.problem.text)
    tags = given["stag"], given["wtag"], given["dtag"]
    layouts = map(layout_of, (left, right, shape), tags, given["strides"])
    a, b, dst = _operands(case, list(layouts), *[_matrix_masks(len(shape))] * 2)
    return Job(
        "matmul",
        (a, b),
        dst,
        steps(case, dst),
        bias=_bias(masked(shape, given["bia_mask"]), given["bia_dt"]),
        depth=left[-1],
        packed=given["wtag"] == "any" and not given["strides"][1],
    )


@lru_cache(maxsize=16)
def _matrices(problem: str) -> tuple[Shape, Shape, Shape]:
    left, right = shapes(problem, 2)
    if len(left) < 2 or left[-1] != right[-2]:
        raise ValueError("it is not MxK:KxN, with one K, after any batch sizes.")
    batch = broadcast_shape({"src's batch": left[:-2], "wei's batch": right[:-2]})
    return left, right, (*batch, left[-2], right[-1])


def _matrix_masks(rank: int) -> dict[str, int]:
    last = 1 << rank - 1
    return MASKS | {"per_oc": last, "per_dim_1": last, "per_ocic": last | last >> 1}


_BLOCK_MASKS = {name: mask << 1 for name, mask in MASKS.items() if name != "per_dim_2"}


def brgemm(case: Case) -> Job:
    given, (left, right, shape) = case.options, _matrices(case.problem.text)
    if len(shape) != 2:
        raise ValueError("it is not MxK:KxN. The number of blocks is --bs.")
    if given["strides"][0] or given["strides"][2]:
        raise ValueError("--strides takes those of the weights alone. Use --ld.")
    count, beta = given["bs"], given["beta"]
    layouts = _blocks(
        count, *left, right[1], given["ld"], given["wtag"], given["strides"][1]
    )
    if given["brgemm-attr"]:
        raise lacking(f"--brgemm-attr={given['brgemm-attr'][0]}")
    a, b, dst = _operands(case, layouts, _BLOCK_MASKS, _BLOCK_MASKS, MASKS)
    bias, chain = _bias(masked(shape, 2), given["bia_dt"]), steps(case, dst)
    partial, in_place = None, False
    if beta:
        # benchdnn scales the partial sum too, which tilebook does only to an s32 one.
        integer = a.is_integer and b.is_integer
        for x, along_k in ((a, 4), (b, 2)):
            if x.scale and (x.scale.mask & along_k or not integer):
                raise lacking("--beta with scales on floats, or along K")
        partial = Operand(layout_of(shape, "abx"), "s32" if integer else "f32")
        scaled = any(x.scale or x.zero_point for x in (a, b, dst))
        if in_place := partial.dtype == dst.dtype and not (bias or chain or scaled):
            partial = dst
    return Job(
        "brgemm",
        (a, b),
        dst,
        chain,
        (("alpha", given["alpha"]), ("beta", beta)),
        bias,
        partial,
        in_place,
        depth=count * left[1],
        listed=given["batch-kind"] == "addr" and count <= MAX_BLOCKS,
    )


@lru_cache(maxsize=16)
def _blocks(
    count: int, m: int, k: int, n: int, leading: Shape, tag: str, strides: Shape
) -> list[Layout]:
    """The blocks of A lie side by side, and those of B one below the other."""
    defaults, least = (count * k, -(-n // 16) * 16, n), (count * k, n, n)
    lda, ldb, ldd = (x or default for x, default in zip(leading, defaults, strict=True))
    if lda < least[0] or min(ldb, ldd) < n:
        raise ValueError(
            f"rows overlap. Give at least --ld={':'.join(map(str, least))}."
        )
    weights = layout_of((count * k, n), tag, strides)
    if weights.inner_blocks:
        raise lacking("a blocked --wtag in brgemm")
    row, column = (ldb, 1) if tag in ("abx", "any") and not strides else weights.strides
    return [
        Layout.from_strides((count, m, k), (k, lda, 1)),
        Layout.from_strides((count, k, n), (k * row, row, column)),
        Layout.from_strides((m, n), (ldd, 1)),
    ]


def conv(case: Case) -> Job:
    given, problem = case.options, convolution(case.problem.text)
    images, axes, strides = (
        given["mb"] or problem.images,
        problem.axes,
        given["strides"],
    )
    source = (images, problem.channels, *(axis.size for axis in axes))
    target = (images, problem.outputs, *(axis.output for axis in axes))
    layouts = [
        layout_of(source, given["stag"], strides[0], "axb"),
        _filters(problem, given["wtag"], strides[1]),
        layout_of(target, given["dtag"], strides[2], "axb"),
    ]
    if given["dir"].startswith("bwd"):
        raise lacking("backward convolution")
    if given["alg"] == "wino":
        raise lacking("Winograd convolution")
    # Negative padding cuts the input. Less than a stride, at the end, changes nothing.
    window = tuple(
        (max(-x.before, 0), x.size + (x.after if x.after <= -x.stride else 0))
        for x in axes
    )
    if any(start >= stop for start, stop in window):
        raise invalid("a convolution that reads only padding")
    x, w, dst = _operands(case, layouts, MASKS, {"per_oc": 1})
    options = {
        "stride": tuple(axis.stride for axis in axes),
        "padding": tuple((max(axis.before, 0), max(axis.after, 0)) for axis in axes),
        "dilation": tuple(axis.dilation for axis in axes),
        "groups": problem.groups or 1,
    }
    bias_type = given["bia_dt"] or ("f32" if given["dir"] == "fwd_b" else None)
    return Job(
        "conv",
        (x, w),
        dst,
        steps(case, dst),
        tuple(options.items()),
        _bias((problem.outputs,), bias_type),
        depth=prod(w.shape[1:]),
        packed=given["wtag"] == "any" and not strides[1],
        window=window,
    )


def _filters(problem: Convolution, tag: str, strides: Shape) -> Layout:
    """With a g in the descriptor, oneDNN gives the groups an axis of their own."""
    groups = problem.groups or 1
    rest = (problem.channels // groups, *(axis.taps for axis in problem.axes))
    if problem.groups is None:
        return layout_of((problem.outputs, *rest), tag, strides)
    grouped = layout_of((groups, problem.outputs // groups, *rest), tag, strides)
    try:
        return views.reshape(grouped, (problem.outputs, *rest))
    except ValueError:
        raise lacking("weights whose groups and outputs are not one axis") from None


def _operands(
    case: Case,
    layouts: list[Layout],
    src_masks: dict[str, int],
    wei_masks: dict[str, int],
    dst_masks: dict[str, int] | None = None,
) -> tuple[Operand, Operand, Operand]:
    types = case.options["dt"] * 3
    a = operand(case, "src", layouts[0], types[0], src_masks)
    b = operand(case, "wei", layouts[1], types[1], wei_masks)
    # After integer weights, oneDNN adds a zero point even to a float result.
    masks = dst_masks or src_masks
    dst = operand(case, "dst", layouts[2], types[2], masks, any_zero_point=b.is_integer)
    ours = "s32" if a.is_integer and b.is_integer else "f32"
    if (mode := case.options["attr-acc-mode"]) not in (
        "strict",
        "relaxed",
        "any",
        ours,
    ):
        raise lacking(f"--attr-acc-mode={mode} in place of {ours}")
    return a, b, dst


def _bias(shape: Shape, dtype: str | None) -> Operand | None:
    return Operand(layout_of(shape, "abx"), dtype) if dtype else None
