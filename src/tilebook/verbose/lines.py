"""A problem in the fields of a line of oneDNN's log, and in its words."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from tilebook.core import dtypes, views
from tilebook.core.chain import Chain, Step
from tilebook.core.layout import Layout, Shape
from tilebook.core.spec import Spec
from tilebook.problems import Problem
from tilebook.problems.binary import Binary
from tilebook.problems.brgemm import Brgemm
from tilebook.problems.concat import Concat
from tilebook.problems.conv import Conv, Slide
from tilebook.problems.matmul import Matmul
from tilebook.problems.normalize import Normalize
from tilebook.problems.pooling import Pooling, Window
from tilebook.problems.reduce import Reduce
from tilebook.problems.reorder import Reorder
from tilebook.problems.shuffle import Shuffle
from tilebook.verbose.tensors import Named, by, named, quantization

TEMPLATE = (
    "operation,engine,primitive,implementation,prop_kind,memory_descriptors,"
    "attributes,auxiliary,problem_desc,exec_time"
)
_FORWARD = "forward_inference"
_CHANNELS = 1 << 1  # as a mask
_NUMBER = Spec(Layout(()), dtypes.BY_NAME["f32"])


class Line(NamedTuple):
    primitive: str
    tensors: list[Named]
    problem: str
    auxiliary: str = ""  # {0} and {1} stand for the call's first parameters
    direction: str = "undef"
    post_ops: Chain = ()  # the end of the problem's chain
    operands: Sequence[Named] = ()  # of the post-ops

    def fields(self, engine: str, impl: str, parameters: tuple[float, ...]) -> str:
        attributes = list(quantization(self._arguments()))
        if self.post_ops:
            own = sum(step.parameters for step in self.post_ops)
            numbers = parameters[len(parameters) - own :]
            attributes.append(f"attr-post-ops:{'+'.join(self._post_ops(numbers))}")
        descriptors = " ".join(x.descriptor for x in self.tensors)
        auxiliary = self.auxiliary.format(*parameters)
        return (
            f"{engine},{self.primitive},{impl},{self.direction},{descriptors},"
            f"{' '.join(attributes)},{auxiliary},{self.problem}"
        )

    def _arguments(self) -> dict[str, Named]:
        """Attributes number the sources, which descriptors do not."""
        prefix = "msrc" if self.primitive == "concat" else "src"
        sources = [x for x in self.tensors if x.name == "src"]
        others = {x.name: x for x in self.tensors if x.name in ("wei", "dst")}
        return {f"{prefix}{k}": x for k, x in enumerate(sources)} | others

    def _post_ops(self, parameters: Sequence[float]) -> Iterator[str]:
        operands, numbers = iter(self.operands), iter(parameters)
        for step in self.post_ops:
            values = list(islice(numbers, step.parameters))
            if step.kind == "eltwise":
                yield _with_values(f"eltwise_{step.name}", values, [0, 0])
            elif step.kind == "sum":
                yield _with_values("sum", values, [1, 0])
            elif step.kind == "partial":
                yield _with_values("sum", values, [1])
                next(operands)
            else:
                x = next(operands) if step.kind == "tensor" else None
                dtype, mask = (x.dtype, x.mask) if x else ("f32", 0)
                if step.name == "prelu":
                    yield f"prelu:{mask}"
                else:
                    yield f"binary_{step.name}:{dtype}:{mask}"


def _with_values(name: str, values: list[float], defaults: list[float]) -> str:
    while values and values[-1] == defaults[len(values) - 1]:
        values.pop()
    return ":".join([name, *(f"{value:g}" for value in values)])


def line_of(problem: Problem) -> Line:
    """A primitive that oneDNN lacks keeps its own name, and lists its inputs."""
    return _LINES.get(problem.primitive, _any_other)(problem)


def _finished(line: Line, problem: Problem, steps: int = 0, inputs: int = 1) -> Line:
    """Add the post-ops: all but the `steps` and `inputs` that the line has told."""
    rank = len(problem.dst.layout.shape)
    operands = [named("rhs", spec, rank) for spec in problem.srcs[inputs:]]
    return line._replace(post_ops=problem.chain[steps:], operands=operands)


def _ends(problem: Problem) -> list[Named]:
    return [named("src", problem.srcs[0]), named("dst", problem.dst)]


def _shapes(*tensors: Named) -> str:
    return ":".join(by(x.shape) for x in tensors)


def _any_other(problem: Problem) -> Line:
    inputs = len(problem.srcs) - sum(step.kind == "tensor" for step in problem.chain)
    sources = [named("src", spec) for spec in problem.srcs[:inputs]]
    tensors = [*sources, named("dst", problem.dst)]
    line = Line(problem.primitive, tensors, _shapes(*tensors))
    return _finished(line, problem, inputs=inputs)


def _reorder(problem: Reorder) -> Line:
    src, dst = _ends(problem)
    starts_with_eltwise = problem.chain and problem.chain[0].kind == "eltwise"
    is_alike = src.dtype == dst.dtype and src.layout.same_memory(dst.layout)
    if not (starts_with_eltwise and is_alike) or src.tables or dst.tables:
        return _finished(Line("reorder", [src, dst], _shapes(src)), problem)
    auxiliary = f"alg:eltwise_{problem.chain[0].name} alpha:{{0:g}} beta:{{1:g}}"
    line = Line(
        "eltwise", [src._replace(name="data")], _shapes(src), auxiliary, _FORWARD
    )
    return _finished(line, problem, steps=1)


def _concat(problem: Concat) -> Line:
    sources = [named("src", spec) for spec in problem.srcs]
    tensors = [*sources, named("dst", problem.dst)]
    return Line("concat", tensors, _shapes(*sources), f"axis:{problem.axis}")


def _shuffle(problem: Shuffle) -> Line:
    src, dst = _ends(problem)
    group = src.shape[problem.axis] // max(problem.groups, 1)
    auxiliary = f"axis:{problem.axis} group:{group}"
    return Line("shuffle", [src, dst], _shapes(src), auxiliary, _FORWARD)


def _binary(problem: Binary) -> Line:
    operation, dst = problem.chain[0], named("dst", problem.dst)
    inputs, rank = 1 + (operation.kind == "tensor"), len(dst.shape)
    sources = [named("src", spec, rank) for spec in problem.srcs[:inputs]]
    if operation.kind == "number":
        sources.insert(0 if operation.swapped else 1, named("src", _NUMBER, rank))
    auxiliary = f"alg:binary_{operation.name}"
    line = Line("binary", [*sources, dst], _shapes(*sources), auxiliary)
    return _finished(line, problem, 1, inputs)


def _is_step(problem: Problem, step: int, source: int, name: str, mask: int) -> bool:
    """Whether a step of the chain is this operation, with a tensor of this mask.

    To tilebook a bias or a norm's weight is just such a step. oneDNN sets them apart.
    """
    if problem.chain[step : step + 1] != (Step("tensor", name),):
        return False
    rank = len(problem.dst.layout.shape)
    return named("rhs", problem.srcs[source], rank).mask == mask


def _matmul(problem: Matmul) -> Line:
    a, b = named("src", problem.srcs[0]), named("wei", problem.srcs[1])
    dst = named("dst", problem.dst, rank=0)
    # NumPy takes a vector on either side, and leaves its axis out of the result.
    if len(b.shape) == 1:
        b, dst = b.with_axis(1), dst.with_axis(len(dst.shape))
    if len(a.shape) == 1:
        dst = dst.with_axis(len(dst.shape) - 1)
    rank = len(dst.shape)
    tensors = [a.of_rank(rank), b.of_rank(rank)]
    shapes = _shapes(*tensors)
    last_axis = 1 << len(problem.dst.layout.shape) >> 1
    if _is_step(problem, 0, 2, "add", last_axis):
        bias = named("bia", problem.srcs[2], rank)
        tensors.append(bias._replace(suffix=f"_mask{bias.mask}"))
    told = len(tensors)
    return _finished(Line("matmul", [*tensors, dst], shapes), problem, told - 2, told)


def _brgemm(problem: Brgemm) -> Line:
    """The first pair of blocks stands for them all."""
    a, b = named("src", problem.srcs[0]), named("wei", problem.srcs[problem.terms])
    count = a.shape[0] if len(a.shape) == 3 else problem.terms
    tensors = [a, b, named("dst", problem.dst)]
    line = Line("brgemm", tensors, _shapes(a, b), f"bs:{count}")
    return _finished(line, problem, inputs=2 * problem.terms)


def _conv(problem: Conv) -> Line:
    x, dst = _ends(problem)
    w, groups = named("wei", problem.srcs[1]), problem.groups
    sizes = f"mb{x.shape[0]}_ic{x.shape[1]}oc{dst.shape[1]}"
    sizes += _window(x.shape, dst.shape, w.shape[2:], problem.slides)
    tensors = [x, _by_group(w, groups) if groups > 1 else w]
    if _is_step(problem, 0, 2, "add", _CHANNELS):
        bias = named("bia", problem.srcs[2])
        tensors.append(bias._replace(layout=views.reshape(bias.layout, dst.shape[1:2])))
    told, sizes = len(tensors), f"g{groups}{sizes}" if groups > 1 else sizes
    line = Line(
        "convolution", [*tensors, dst], sizes, "alg:convolution_direct", _FORWARD
    )
    return _finished(line, problem, told - 2, told)


def _by_group(w: Named, groups: int) -> Named:
    """oneDNN gives the groups an axis of their own."""
    outputs, *rest = w.shape
    try:
        layout = views.reshape(w.layout, (groups, outputs // groups, *rest))
    except ValueError:  # packed weights, whose blocks reach across groups
        layout, w = Layout((groups, outputs // groups, *rest)), w._replace(opaque=True)
    # Scales that change with the outputs now change along both of their axes.
    tables = (t._replace(block=(t.block[0], *t.block)) for t in w.tables)
    return w._replace(layout=layout, tables=tuple(tables))


def _window(
    source: Shape, result: Shape, taps: Shape, slides: Sequence[Slide | Window]
) -> str:
    """oneDNN counts the gaps of a dilation, so that 0 is none."""
    axes = zip("dhw"[-len(taps) :], source[2:], result[2:], taps, slides, strict=True)
    return "".join(
        f"_i{x}{size}o{x}{outputs}k{x}{k}s{x}{slide.stride}"
        f"d{x}{slide.dilation - 1}p{x}{slide.before}"
        for x, size, outputs, k, slide in axes
    )


def _pooling(problem: Pooling) -> Line:
    x, dst = _ends(problem)
    taps = tuple(window.taps for window in problem.windows)
    sizes = f"mb{x.shape[0]}ic{x.shape[1]}"
    sizes += _window(x.shape, dst.shape, taps, problem.windows)
    average = (
        "avg_include_padding" if problem.count_include_pad else "avg_exclude_padding"
    )
    auxiliary = f"alg:pooling_{'max' if problem.op == 'max' else average}"
    return _finished(Line("pooling", [x, dst], sizes, auxiliary, _FORWARD), problem)


def _reduce(problem: Reduce) -> Line:
    """oneDNN's result always keeps the axes, with a size of 1."""
    rank = len(problem.dst.layout.shape)
    results = [named("dst", spec, rank) for spec in (problem.dst, *problem.srcs[1:])]
    for axis in () if problem.keepdims else problem.axes:
        results = [result.with_axis(axis) for result in results]
    x, dst = named("src", problem.srcs[0]), results[0].of_rank(1)
    auxiliary = f"alg:reduction_{problem.op} p:{problem.p:g} eps:{problem.eps:g}"
    line = Line("reduction", [x, dst], _shapes(x, dst), auxiliary)
    return line._replace(post_ops=problem.chain, operands=results[1:])


def _normalize(problem: Normalize) -> Line:
    tensors = x, _ = _ends(problem)
    if problem.op in ("softmax", "log_softmax"):
        algorithm = "accurate" if problem.op == "softmax" else "log"
        auxiliary = f"alg:softmax_{algorithm} axis:{problem.axes[0]}"
        line = Line("softmax", tensors, _shapes(x), auxiliary, _FORWARD)
        return _finished(line, problem)
    flags, row = "", sum(1 << axis for axis in problem.axes)
    for flag, operation in (("C", "mul"), ("H", "add")):  # oneDNN's scale and shift
        told = len(flags)
        if _is_step(problem, told, 1 + told, operation, row):
            flags += flag
    auxiliary = f"flags:{flags}{'M' * (problem.op == 'rms_norm')}"
    if problem.axes != (len(x.shape) - 1,):  # oneDNN has only the last
        auxiliary += f" axes:{by(problem.axes)}"
    line = Line("layer_normalization", tensors, _shapes(x), auxiliary, _FORWARD)
    return _finished(line, problem, len(flags), 1 + len(flags))


_LINES: dict[str, Callable[[Any], Line]] = {
    "reorder": _reorder,
    "concat": _concat,
    "shuffle": _shuffle,
    "binary": _binary,
    "matmul": _matmul,
    "brgemm": _brgemm,
    "conv": _conv,
    "pooling": _pooling,
    "reduce": _reduce,
    "normalize": _normalize,
}
