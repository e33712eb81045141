"""The drivers matmul, brgemm, conv and ip."""

from contextlib import suppress
from functools import lru_cache, partial
from math import prod

from tilebook.api.brgemm import MAX_BLOCKS
from tilebook.core import views
from tilebook.core.layout import Layout, Shape
from tilebook.formats.benchdnn.attributes import Spread, usual_mask
from tilebook.formats.benchdnn.cases import Case
from tilebook.formats.benchdnn.descriptors import (
    Convolution,
    convolution,
    inner_product,
    shapes,
    without_name,
)
from tilebook.formats.benchdnn.epilogue import Masks, operand, steps
from tilebook.formats.benchdnn.job import (
    Job,
    Operand,
    forward_only,
    invalid,
    lacking,
    layout_of,
    masked,
)
from tilebook.problems.operands import broadcast_shape


def matmul(case: Case) -> Job:
    if case.options["grouped"]:  # its problem is not MxK:KxN
        raise lacking("grouped matmul (--grouped)")
    given, (left, right, shape) = case.options, _matrices(case.problem.text)
    if given["encoding"]:
        raise lacking("sparse tensors (--encoding)")
    tags = given["stag"], given["wtag"], given["dtag"]
    layouts = map(layout_of, (left, right, shape), tags, given["strides"])
    masks = partial(_matrix_mask, len(shape))
    a, b, dst = _operands(case, list(layouts), masks, masks, masks)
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
    # Early releases let the shape of the result follow.
    left, right, *result = shapes(
        problem, 3 if without_name(problem).count(":") == 2 else 2
    )
    if len(left) < 2 or left[-1] != right[-2]:
        raise ValueError("it is not MxK:KxN, with one K, after any batch sizes.")
    batch = broadcast_shape({"src's batch": left[:-2], "wei's batch": right[:-2]})
    shape = (*batch, left[-2], right[-1])
    if result not in ([], [shape]):
        raise ValueError(f"the result has shape {shape}. Drop the third shape.")
    return left, right, shape


def _matrix_mask(rank: int, policy: Spread) -> int:
    last = 1 << rank - 1
    own: dict[Spread, int] = {
        "per_oc": last,
        "per_dim_1": last,
        "per_ocic": last | last >> 1,
    }
    return own.get(policy) or usual_mask(policy)


def _block_mask(policy: Spread) -> int:
    """Our first axis counts the blocks."""
    return usual_mask(policy) << 1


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
    a, b, dst = _operands(case, layouts, _block_mask, _block_mask, usual_mask)
    bias, chain = _bias(masked(shape, 2), given["bia_dt"]), steps(case, dst)
    earlier, in_place = None, False
    if beta:
        # benchdnn scales the partial sum too, which tilebook does only to an s32 one.
        integer = a.is_integer and b.is_integer
        for x, along_k in ((a, 4), (b, 2)):
            if x.scale and (x.scale.mask & along_k or not integer):
                raise lacking("--beta with scales on floats, or along K")
        earlier = Operand(layout_of(shape, "abx"), "s32" if integer else "f32")
        scaled = any(x.scale or x.zero_point for x in (a, b, dst))
        if in_place := earlier.dtype == dst.dtype and not (bias or chain or scaled):
            earlier = dst
    return Job(
        "brgemm",
        (a, b),
        dst,
        chain,
        (("alpha", given["alpha"]), ("beta", beta)),
        bias,
        earlier,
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
    forward_only(given["dir"], "convolution")
    if given["alg"] == "wino":
        raise lacking("Winograd convolution")
    source = (images, problem.channels, *(axis.size for axis in axes))
    target = (images, problem.outputs, *(axis.output for axis in axes))
    layouts = [
        layout_of(source, given["stag"], strides[0], "axb"),
        _filters(problem, given["wtag"], strides[1]),
        layout_of(target, given["dtag"], strides[2], "axb"),
    ]
    window = tuple(axis.window for axis in axes)
    if any(start >= stop for start, stop in window):
        raise invalid("a convolution that reads only padding")
    # Where the groups have an axis, an output is named by two.
    per_output: dict[Spread, int] = {"per_oc": 1, 3 if problem.groups else 1: 1}
    x, w, dst = _operands(case, layouts, usual_mask, per_output.get, usual_mask)
    options = {
        "stride": tuple(axis.stride for axis in axes),
        "padding": tuple(axis.padding for axis in axes),
        "dilation": tuple(axis.dilation for axis in axes),
        "groups": problem.groups or 1,
    }
    return Job(
        "conv",
        (x, w),
        dst,
        steps(case, dst),
        tuple(options.items()),
        _bias((problem.outputs,), _bias_type(case)),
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


def ip(case: Case) -> Job:
    """An inner product is a matmul if its axes can be joined, and else a convolution
    whose filters are as large as its input."""
    given, (images, outputs, inputs) = case.options, inner_product(case.problem.text)
    images, tags = given["mb"] or images, (given["stag"], given["wtag"])
    plain = "axb" if "any" in tags and {*tags} & _CHANNELS_LAST else "abx"
    source = layout_of((images, *inputs), tags[0], (), plain)
    filters = layout_of((outputs, *inputs), tags[1], (), plain)
    target = layout_of((images, outputs), given["dtag"])
    forward_only(given["dir"], "inner product")
    matrices = _as_matrices(source, filters)
    mask = 2 if matrices else 1
    per_output: dict[Spread, int] = {"per_oc": mask, 1: mask}
    layouts = [*(matrices or (source, filters)), target]
    x, w, dst = _operands(case, layouts, lambda _: None, per_output.get, usual_mask)
    job = Job(
        "matmul",
        (x, w),
        dst,
        steps(case, dst),
        bias=_bias((outputs,), _bias_type(case)),
        depth=prod(inputs),
        packed=tags[1] == "any",
    )
    return job if matrices else _as_convolution(job)


_CHANNELS_LAST = {"axb", "acb", "acdb", "acdeb", "nwc", "nhwc", "ndhwc"}


@lru_cache(maxsize=16)
def _as_matrices(source: Layout, filters: Layout) -> tuple[Layout, Layout] | None:
    """The sum may take its terms in any order, if both sides take the same."""
    rank, depth = len(source.shape), prod(source.shape[1:])
    for order in (range(rank), (0, *range(2, rank), 1)):
        with suppress(ValueError):
            a, b = (
                views.reshape(views.transpose(x, tuple(order)), (x.shape[0], depth))
                for x in (source, filters)
            )
            return a, views.transpose(b, (1, 0))
    return None


def _as_convolution(job: Job) -> Job:
    ones = (1,) * (len(job.srcs[0].shape) - 2)

    def one_pixel(x: Operand) -> Operand:
        return x._replace(layout=views.reshape(x.layout, x.shape + ones))

    return job._replace(
        primitive="conv",
        dst=one_pixel(job.dst),
        steps=tuple(x._replace(rhs=x.rhs and one_pixel(x.rhs)) for x in job.steps),
        options=(("padding", ((0, 0),) * len(ones)),),
    )


def _operands(
    case: Case,
    layouts: list[Layout],
    src_masks: Masks,
    wei_masks: Masks,
    dst_masks: Masks,
) -> tuple[Operand, Operand, Operand]:
    types = case.options["dt"] * 3
    a = operand(case, "src", layouts[0], types[0], src_masks)
    b = operand(case, "wei", layouts[1], types[1], wei_masks)
    # After integer weights, oneDNN adds a zero point even to a float result.
    dst = operand(
        case, "dst", layouts[2], types[2], dst_masks, any_zero_point=b.is_integer
    )
    ours = "s32" if a.is_integer and b.is_integer else "f32"
    if (mode := case.options["attr-acc-mode"]) not in (
        "strict",
        "relaxed",
        "any",
        ours,
    ):
        raise lacking(f"--attr-acc-mode={mode} in place of {ours}")
    return a, b, dst


def _bias_type(case: Case) -> str | None:
    given: str | None = case.options["bia_dt"]
    return given or ("f32" if case.options["dir"] == "fwd_b" else None)


def _bias(shape: Shape, dtype: str | None) -> Operand | None:
    return Operand(layout_of(shape, "abx"), dtype) if dtype else None
