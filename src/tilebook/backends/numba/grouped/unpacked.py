"""Weights that the kernels cannot read where they lie are packed anew by every run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilebook.backends import Account, Bindable, Kernel
from tilebook.backends.copies import first_taker
from tilebook.backends.numba import reorder
from tilebook.backends.numba.grouped import plan
from tilebook.backends.numba.grouped.fit import Fit, fit
from tilebook.core.layout import block_size, dense, strided
from tilebook.core.spec import Spec, TableSpec
from tilebook.core.storage import HostBuffer
from tilebook.core.tags import Tag
from tilebook.lowering import Declined, Unrelated
from tilebook.lowering.operand import Operand
from tilebook.problems import Problem
from tilebook.problems.product import Product
from tilebook.problems.reorder import Reorder

TOO_FEW_ROWS = 3  # up to here, the five loops finish sooner than packing would


@dataclass(frozen=True)
class PackingFirst:
    """A Kernel. Each run has copies of its own, so a plan holds none."""

    packed: Product
    kernel: Bindable  # of that problem
    reorders: dict[int, Kernel]  # for each buffer that is copied

    def __call__(self, buffers: Sequence[HostBuffer], numbers: Sequence[float]) -> None:
        read = list(buffers)
        for k, copy in self.reorders.items():
            read[k] = HostBuffer.allocate(self.packed.specs[k].nbytes)
            copy([read[k], buffers[k]], ())
        self.kernel(read, numbers)

    @property
    def inner_loop(self) -> str:
        return f"{self.kernel.inner_loop}; b is packed first"

    def explainer(self, _: Problem) -> Account:
        assert self.kernel.explainer
        facts, assembly = self.kernel.explainer(self.packed)
        what = "all of b" if 2 in self.reorders else "b's tables"
        copies = f"Each run first packs {what} into temporary memory."
        return Account({"reorders": copies} | facts, assembly)


def build(problem: Product) -> Kernel:
    try:
        x = fit(problem)
    except Declined:
        raise Unrelated from None  # the plan has the reason already
    if x.rows <= TOO_FEW_ROWS and not (x.form.offset or x.is_packed(x.b)):
        raise Unrelated
    copies = {y.buffer: _packing(x, y) for y in (x.b, *x.tables) if not x.is_packed(y)}

    def as_read(y: Operand) -> Spec:
        return copies[y.buffer].dst if y.buffer in copies else y.spec

    assert x.b.spec.scaling
    tables = tuple(TableSpec(as_read(y), (y.block[0], 1)) for y in x.tables)
    b = replace(as_read(x.b), scaling=x.b.spec.scaling._replace(tables=tables))
    packed = replace(problem, srcs=(problem.srcs[0], b, *problem.srcs[2:]))
    reorders = {k: first_taker(reorder.IMPLEMENTATIONS, y) for k, y in copies.items()}
    return PackingFirst(packed, plan.build(packed), reorders)


def _packing(x: Fit, operand: Operand) -> Reorder:
    given = replace(operand.spec, scaling=None)
    packed = dense((given.layout.shape[0], x.columns), Tag((1, 0), x.blocks(operand)))
    if given.layout.shape != packed.shape:  # one number serves all columns
        if block_size(given.layout.inner_blocks, 0) > 1:
            raise Unrelated  # no stride leads from one group to the next
        repeated = strided(packed.shape, (given.layout.strides[0], 0))
        given = replace(given, layout=repeated)
    return Reorder((given,), Spec(packed, given.dtype))
