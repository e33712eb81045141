"""From a case to its job, or to the reason why it is skipped."""

from math import prod

from tilebook.core.chain import ARITHMETIC_TYPES, MAX_POST_OPS
from tilebook.formats.benchdnn import moves, products, reductions
from tilebook.formats.benchdnn.cases import Case
from tilebook.formats.benchdnn.job import Job, Skip, invalid, lacking

MAX_ELEMENTS = 2**27  # in all tensors of a case; the reference takes tens of bytes each

_DRIVERS = {
    "reorder": (moves.reorder, ("src", "dst")),
    "concat": (moves.concat, ("dst",)),
    "shuffle": (moves.shuffle, ()),
    "binary": (moves.binary, ("src", "src1", "dst")),
    "eltwise": (moves.eltwise, ()),
    "matmul": (products.matmul, ("src", "wei", "dst")),
    "brgemm": (products.brgemm, ("src", "wei", "dst")),
    "conv": (products.conv, ("src", "wei", "dst")),
    "ip": (products.ip, ("src", "wei", "dst")),
    "softmax": (reductions.softmax, ("src", "dst")),
    "lnorm": (reductions.lnorm, ("src", "dst")),
    "pool": (reductions.pool, ()),
    "reduction": (reductions.reduction, ()),
}


def describe(case: Case) -> Job | str:
    """A problem that does not fit its options raises an InputError."""
    if case.driver not in _DRIVERS:
        return str(lacking(f"the driver --{case.driver}"))
    driver, arguments = _DRIVERS[case.driver]
    try:
        job = driver(case)
        if case.driver == "concat":
            arguments = (*arguments, *(f"msrc{k}" for k in range(len(job.srcs))))
        _check_attributes(case, job, arguments)
        _check_operands(job)
    except Skip as reason:
        return str(reason)
    except ValueError as error:
        raise case.problem.error(f"{error}\nThe case is: {case.text}") from None
    return job


def _check_attributes(case: Case, job: Job, arguments: tuple[str, ...]) -> None:
    given = case.options
    if {*given["attr-scales"], *given["attr-zero-points"]}.difference(arguments):
        raise invalid("scales or zero points for an argument that takes none")
    if given["attr-dropout"]:
        raise lacking("dropout")
    if given["attr-rounding-mode"]:
        raise lacking("stochastic rounding")
    if job.depth is None and given["attr-acc-mode"] in ("s32", "f16"):
        raise lacking(f"--attr-acc-mode={given['attr-acc-mode']} in place of f32")
    if len(job.steps) > MAX_POST_OPS:  # some drivers add steps of their own
        raise lacking(f"over {MAX_POST_OPS} steps after the primitive")
    shifts_floats = job.dst.zero_point and not job.dst.is_integer  # takes two steps
    if shifts_floats and len(job.steps) + 2 > MAX_POST_OPS:
        raise lacking(f"over {MAX_POST_OPS - 2} post-ops before a float's zero point")


def _check_operands(job: Job) -> None:
    operands = job.operands
    only_moves = job.primitive in ("reorder", "concat", "shuffle") and not job.steps
    for x in operands:
        if x.dtype == "f4_e3m0":
            raise lacking("the type f4_e3m0")
        if x.dtype not in ARITHMETIC_TYPES and (x.scale or not only_moves):
            raise lacking(f"arithmetic on {x.dtype}")
    count = sum(max(x.layout.span, prod(x.shape)) for x in operands)
    if job.primitive in ("conv", "pool"):  # the reference pads a copy of the input
        shape, padding = job.srcs[0].shape, dict(job.options)["padding"]
        sides = zip(shape[2:], padding, strict=True)
        count += prod(shape[:2]) * prod(size + sum(pair) for size, pair in sides)
    if count > MAX_ELEMENTS or max(max(x.shape) for x in operands) > MAX_ELEMENTS:
        raise lacking(f"over {MAX_ELEMENTS:,} elements in a case")
