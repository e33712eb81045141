"""The drivers reorder, concat, shuffle, binary and eltwise."""

from functools import lru_cache

from tilebook.core import dtypes
from tilebook.core.arguments import axis_of
from tilebook.core.layout import Layout
from tilebook.core.spec import Spec
from tilebook.formats.benchdnn.cases import Case
from tilebook.formats.benchdnn.descriptors import shape_with_batch, shapes
from tilebook.formats.benchdnn.epilogue import operand, runs_in_place, steps
from tilebook.formats.benchdnn.job import (
    Job,
    Operand,
    Step,
    forward_only,
    lacking,
    layout_of,
)
from tilebook.problems.concat import describe as describe_concat
from tilebook.problems.operands import broadcast_shape


def reorder(case: Case) -> Job:
    given, (shape,) = case.options, shapes(case.problem.text, 1)
    source = layout_of(shape, given["stag"], given["strides"][0])
    target = layout_of(shape, given["dtag"], given["strides"][1])
    if given["oflag"]:
        raise lacking("compensation sums (--oflag)")
    if given["cross-engine"] != "none":
        raise lacking("--cross-engine")
    src = operand(case, "src", source, given["sdt"])
    dst = operand(case, "dst", target, given["ddt"])
    return Job("reorder", (src,), dst, steps(case, dst))


def concat(case: Case) -> Job:
    given, parts = case.options, shapes(case.problem.text, None)
    tags, axis = given["stag"], given["axis"]
    if len(tags) not in (1, len(parts)):
        raise ValueError(
            f"--stag has {len(tags)} tags for {len(parts)} inputs. Give one for each."
        )
    layouts = tuple(map(layout_of, parts, tags * (len(parts) // len(tags))))
    target = _joined(layouts, axis, given["dtag"])
    if given["attr-post-ops"]:
        raise lacking("post-ops in concat")
    srcs = (operand(case, f"msrc{k}", x, given["sdt"]) for k, x in enumerate(layouts))
    dst = operand(case, "dst", target, given["ddt"])
    return Job("concat", tuple(srcs), dst, options=(("axis", axis),))


@lru_cache(maxsize=16)
def _joined(layouts: tuple[Layout, ...], axis: int, tag: str) -> Layout:
    specs = tuple(Spec(layout, dtypes.BY_NAME["f32"]) for layout in layouts)
    return describe_concat(specs, None, axis, tag, None).dst.layout


def shuffle(case: Case) -> Job:
    given, (shape,) = case.options, shapes(case.problem.text, 1)
    x = Operand(layout_of(shape, given["tag"]), given["dt"])
    axis, group = axis_of(shape, given["axis"]), given["group"]
    if shape[axis] % group:
        raise ValueError(
            f"--group={group} must divide the {shape[axis]} elements of axis {axis}."
        )
    if given["attr-post-ops"]:
        raise lacking("post-ops in shuffle")
    options = {"axis": axis, "group_size": group, "backward": given["dir"] == "bwd_d"}
    return Job("shuffle", (x,), x, options=tuple(options.items()))


def binary(case: Case) -> Job:
    given, (left, right) = case.options, shapes(case.problem.text, 2)
    shape = broadcast_shape({"src0": left, "src1": right})
    types, tags = given["sdt"], given["stag"]
    first = "abx" if tags[0] == "any" else tags[0]
    each = (left, right, shape), (first, tags[-1], given["dtag"]), given["strides"]
    layouts = [layout_of(*x, first) for x in zip(*each, strict=True)]
    if given["alg"] == "select":
        raise lacking("the select operation")
    a = operand(case, "src", layouts[0], types[0])
    b = operand(case, "src1", layouts[1], types[-1])
    dst = operand(case, "dst", layouts[2], given["ddt"])
    in_place, options = runs_in_place(case, a, dst), (("op", given["alg"]),)
    return Job("binary", (a, b), dst, steps(case, dst), options, in_place=in_place)


def eltwise(case: Case) -> Job:
    """It is a copy, whose first post-op is the algorithm."""
    given = case.options
    layout = layout_of(shape_with_batch(case.problem.text, given["mb"]), given["tag"])
    forward_only(given["dir"], "eltwise")
    x = Operand(layout, given["dt"])
    chain = Step(given["alg"], given["alpha"], given["beta"]), *steps(case, x)
    return Job("reorder", (x,), x, chain, in_place=runs_in_place(case, x, x))
