"""A job with its data, and the call that runs it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import tilebook as tb
from tilebook import dispatch
from tilebook.core import dtypes
from tilebook.formats.benchdnn import fills
from tilebook.formats.benchdnn.job import REDUCING, Job, Operand, Step
from tilebook.testing.gemm_types import whole_range

GUARD = 64  # bytes on each side of a tensor
# After any other step, only small values still differ from each other.
_NEARLY_LINEAR = {"sum", "add", "sub", "mul", "div", "prelu", "relu", "linear", "abs"}


class Filled(NamedTuple):
    """An operand in guarded memory. What is neither value nor padding is 0xFF."""

    operand: Operand
    memory: NDArray[np.uint8]
    quant: tb.Quant | None = None

    @property
    def tensor(self) -> tb.Tensor:
        layout, dtype = self.operand[:2]
        return tb.from_buffer(self.memory[GUARD:], layout, dtype, self.quant)

    def copy(self) -> "Filled":
        memory = _poisoned(self.operand)
        memory[:] = self.memory
        return self._replace(memory=memory)


class Data(NamedTuple):
    job: Job
    srcs: list[Filled]
    dst: Filled  # as it is before the call, which gets a copy
    post_ops: list[tuple[Step, Filled | None]]
    bias: Filled | None
    partial: Filled | None

    @property
    def inputs(self) -> list[Filled]:
        others = self.bias, self.partial, *(rhs for _, rhs in self.post_ops)
        return [*self.srcs, *filter(None, others)]


def fill(job: Job) -> Data:
    """The same job always gets the same data."""
    random, dst = np.random.default_rng(0), job.dst
    names = {step.name for step in job.steps} | {
        job.op if job.primitive == "binary" else "add"
    }
    # About half of what the destination holds exactly: a few results saturate.
    aim = whole_range(dtypes.BY_NAME[dst.dtype])[1] / 2 if dst.dtype != "e8m0" else 8
    aim = aim if names <= _NEARLY_LINEAR else min(aim, 2)
    reach = max(min(aim, 8), 3)

    def small(x: Operand, whole: bool = True) -> Filled:
        return _numbers(x, reach, random, whole=whole)

    if job.depth is not None:
        gain = (dst.scale and dst.scale.value) or 1
        sides = fills.factors(job.srcs[0], job.srcs[1], job.depth, aim * gain)
        k_axes = (1, 1) if job.primitive == "conv" else (-1, -2)
        srcs = list(map(_factor, job.srcs, sides, k_axes, [random] * 2))
    elif job.primitive == "binary":
        ties = not names.isdisjoint(("ge", "gt", "le", "lt", "eq", "ne"))
        wide = 4 if ties else 11
        srcs = [_numbers(x, wide, random, whole=ties, wild=True) for x in job.srcs]
    elif job.primitive == "reduce":
        (x,), axes = job.srcs, dict(job.options)["axis"]
        srcs = [filled(x, fills.terms(x, job.op, axes, aim, random))]
    elif job.primitive == "pool":
        srcs = [_numbers(x, min(2 * aim, 256), random) for x in job.srcs]
    elif job.primitive in REDUCING:  # a wider range would leave a softmax only zeros
        srcs = [_numbers(x, 8, random) for x in job.srcs]
    else:
        srcs = [_numbers(x, min(2 * aim, 256), random, wild=True) for x in job.srcs]
    post_ops = [(x, small(x.rhs, whole=False) if x.rhs else None) for x in job.steps]
    bias, partial = (small(x) if x else None for x in (job.bias, job.partial))
    if dst.zero_point and not dst.is_integer:
        post_ops += _shift(dst, random)
        dst = Operand(dst.layout, dst.dtype)
    before = small(dst) if "sum" in names else filled(dst, None, _quant(dst, random))
    if job.in_place:
        before = before._replace(memory=(partial or srcs[0]).memory)
    return Data(job, srcs, before, post_ops, bias, partial)


def filled(x: Operand, values: Any, quant: tb.Quant | None = None) -> Filled:
    plain = Filled(x, _poisoned(x))
    if values is not None:
        tb.reorder(values, out=plain.tensor, backend="reference")
    return plain._replace(quant=quant)


def _poisoned(x: Operand) -> NDArray[np.uint8]:
    memory = tb.empty(tb.Layout((x.nbytes + 2 * GUARD,)), "u8").data
    memory[:] = 0xFF
    return memory


def _numbers(x: Operand, reach: float, random: fills.Random, **how: bool) -> Filled:
    return filled(x, fills.numbers(x, reach, random, **how), _quant(x, random))


def _factor(
    x: Operand, side: fills.Factor, k_axis: int, random: fills.Random
) -> Filled:
    quant = _quant(x, random)
    points = fills.spread(x, x.zero_point, quant.zero_point if quant else np.array(0))
    return filled(x, fills.factor(x, side, k_axis, points, random), quant)


def _quant(x: Operand, random: fills.Random) -> tb.Quant | None:
    if not (x.scale or x.zero_point):
        return None
    quant = tb.Quant(
        fills.table_of(x, x.scale, random, is_scale=True),
        fills.table_of(x, x.zero_point, random, is_scale=False),
        mask=x.scale.mask if x.scale else 0,
        groups=x.scale.groups if x.scale else None,
        zero_point_mask=x.zero_point.mask if x.zero_point else 0,
        zero_point_groups=x.zero_point.groups if x.zero_point else None,
    )
    quant._any_zero_point = True
    return quant


def _shift(dst: Operand, random: fills.Random) -> list[tuple[Step, Filled | None]]:
    """A Quant on floats has no zero point, so two more post-ops do all of its work."""
    steps: list[tuple[Step, Filled | None]] = []
    for name, table in (("mul", dst.scale), ("add", dst.zero_point)):
        if table:
            drawn = fills.table_of(dst, table, random, is_scale=name == "mul")
            each = fills.spread(dst, table, drawn).astype(np.float32)
            with np.errstate(over="ignore"):
                each = np.asarray(1 / each if name == "mul" else each, np.float32)
            rhs = Operand(tb.Layout(each.shape), "f32")
            steps.append((Step(name, rhs=rhs), filled(rhs, each)))
    return steps


def planned(
    data: Data,
    dst: Filled,
    backend: str,
    place: Callable[[Filled], tb.Tensor] = lambda x: x.tensor,
) -> tb.Plan:
    """The job's call, into `dst`. `place` says which tensor stands for an operand."""
    out = place(dst)
    srcs, options = arguments(data, out, backend, place)
    primitive = getattr(tb, data.job.primitive)
    return tb.plan(primitive, *srcs, **options, out=out, backend=backend)


def arguments(
    data: Data,
    out: tb.Tensor,
    backend: str = "reference",
    place: Callable[[Filled], tb.Tensor] = lambda x: x.tensor,
) -> tuple[list[Any], dict[str, Any]]:
    """Those of the job's primitive, by position and by name, less `out`."""
    job = data.job
    options: dict[str, Any] = dict(job.options)
    srcs: list[Any] = [place(x) for x in data.srcs]
    if data.partial:
        options["c"] = out if job.in_place else place(data.partial)
    elif job.in_place:
        srcs[0] = out._with(srcs[0]._scales)
    if data.bias:
        options["bias"] = place(data.bias)
    if data.post_ops:
        options["post_ops"] = [
            tb.Binary(step.name, place(rhs)) if rhs else _unary(step)
            for step, rhs in data.post_ops
        ]
    if job.window:
        srcs[0] = srcs[0][(..., *(slice(*ends) for ends in job.window))]
    if job.packed and backend != "reference":
        srcs[1] = _packed(job, srcs[1], backend)
    if job.listed:
        srcs = [[x[k] for k in range(x.shape[0])] for x in srcs]
    if job.primitive == "concat":
        srcs = [srcs]
    if job.op:
        srcs.insert(0, options.pop("op"))
    return srcs, options


def _packed(job: Job, w: tb.Tensor, backend: str) -> tb.Tensor:
    device = dispatch.load(backend).DEVICE
    return tb.pack_weights(
        w.to(device),
        job.primitive,
        groups=dict(job.options).get("groups", 1),
        src_dtype=job.srcs[0].dtype,
        backend="reference" if device == "cpu" else backend,
    ).to(w.device)


def _unary(step: Step) -> tb.Sum | tb.Eltwise:
    if step.name == "sum":
        return tb.Sum(step.alpha, int(step.beta), stored=True)
    return tb.Eltwise(step.name, step.alpha, step.beta)
