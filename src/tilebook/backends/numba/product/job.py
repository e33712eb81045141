"""Write a schedule as records, with the addresses of its compiled kernels."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

from tilebook.backends.numba.product import movers, records
from tilebook.backends.numba.product.packing import transfer_kernel
from tilebook.backends.numba.product.records import LEFT, RESULT, RIGHT
from tilebook.backends.numba.product.tiles import TileSet, tile_set, waits_for_memory
from tilebook.core.spec import Spec
from tilebook.lowering.product.blocks import Cut
from tilebook.lowering.product.method import has_whole_registers
from tilebook.lowering.product.micro import Micro
from tilebook.lowering.product.schedule import Schedule, Stage
from tilebook.lowering.product.views import SCRATCH, View, depth_walk, moves

_NO_WRAP = 1 << 62  # the extent of an axis's highest digit
_UNUSED = Cut(1, 1, 1, 1)
_SIDES = {"a": LEFT, "a_scale": LEFT, "a_zero_point": LEFT}
_SIDES |= {"b": RIGHT, "b_scale": RIGHT, "b_zero_point": RIGHT}
_BOXES = {RESULT: records.BLOCK, LEFT: records.PATCH, RIGHT: records.PASS}


class WrittenJob:
    """A schedule's Job, and all that it points at."""

    def __init__(
        self,
        plan: Schedule,
        specs: Sequence[Spec],
        micro_kernel: Callable[[Micro], Any],
    ) -> None:
        self.plan, self.specs, self.micro_kernel = plan, specs, micro_kernel
        self.kept: list[array[int]] = []
        self.tile_sets = [tile_set(plan, stage) for stage in plan.stages]
        m, tasks, sums = plan.matrices, plan.tasks, _scratch_bytes(plan.sums)
        a_bytes = max([_scratch_bytes(stage.a) for stage in plan.stages])
        b_bytes = max([_scratch_bytes(stage.b) for stage in plan.stages])
        self.places = {LEFT: records.BLOCKS, RIGHT: records.BLOCKS + a_bytes}
        self.places[RESULT] = self.places[RIGHT] + b_bytes
        blocks = tasks.stacks.longest if plan.keeps_sums else int(not plan.fused)
        self.scratch_bytes = self.places[RESULT] + blocks * sums
        axes = [
            records.Axis(
                x.length, x.stride, x.dilation, x.before, x.is_batch, x.has_padding
            )
            for x in m.axes
        ]
        self.record = records.Job(
            tasks=plan.task_count,
            rank=len(m.axes),
            axes=self._table(axes),
            cuts=self._table([*tasks.rows, tasks.columns, tasks.stacks]),
            groups=m.groups,
            stage_count=len(plan.stages),
            stages=self._table(map(self._stage, plan.stages, self.tile_sets)),
            finish=0 if plan.fused else self._transfer(movers.finisher(plan), RESULT),
            sums_bits=8 * sums if plan.keeps_sums else 0,
            parameters=1 + len(specs),
        )

    def _table(self, rows: Iterable[Iterable[int]]) -> int:
        """The address of a copy."""
        self.kept.append(table := array("q", [*chain.from_iterable(rows)]))
        return table.buffer_info()[0]

    def _stage(self, stage: Stage, kernels: TileSet) -> records.Stage:
        plan, (term, method, passes, a, b) = self.plan, stage
        m, dot, tile = plan.matrices, method.dot, kernels.tiles[0]
        sums_are_used = plan.keeps_sums or not plan.fused
        operands = [
            self._operand(
                x,
                _SIDES.get(read.role, RESULT),
                by_row=sums_are_used if read.role == "sums" else read.by_row,
            )
            for read, x in zip(tile.factors + tile.results, kernels.views, strict=True)
        ]
        group = 1 if method.lanes == "k" else method.b_group
        b_stride = depth_walk(b, group).stride * b.bits
        a_step, b_step = 0, b_stride * method.step // group
        if term.stretches or (method.lanes == "columns" and len(tile.factors) == 2):
            a_step = method.step * a.bits
        if m.depthwise and m.axes and m.axes[-1].taps > 1:  # a step is a tap
            a_pixel, b_tap = a.rows[-1][0], b.rows[-1][0]
            a_step = m.axes[-1].dilation * a_pixel.stride * a.bits
            a_step = a_step if a_pixel.extent > 1 and a_step < _NO_WRAP else 0
            b_step = b_stride = b_tap.stride * b.bits
        # The two shortest lengths. A third can only be the whole depth.
        a_stretch, b_stretch = (term.stretches * 2)[:2] or (0, 0)
        pack_a = pack_b = 0
        if method.copies_a:
            pack_a = self._transfer(movers.packer_of_a(m, stage), LEFT)
        if method.copies_b:
            pack_b = self._transfer(movers.packer_of_b(m, stage), RIGHT)
        tiles = [
            records.TileKernel(
                self.micro_kernel(x).address, x.rows, 1 if x.masked else x.columns
            )
            for x in kernels.tiles
        ]
        return records.Stage(
            passes=passes.total,
            sum_cuts=self._table([*passes.taps, _UNUSED, passes.depth]),
            depth=term.depth,
            a_columns=m.depthwise,
            pack_a=pack_a,
            pack_b=pack_b,
            operands=self._table(operands),
            operand_count=len(operands),
            factor_count=len(tile.factors),
            column_step=tile.column_step,
            piece=passes.piece,
            step=method.step,
            a_step=a_step,
            b_step=b_step,
            a_stretch=a_stretch,
            b_stretch=b_stretch,
            b_stride=b_stride // 8,
            b_is_padded=method.copies_b or has_whole_registers(m, b, dot),
            is_far=m.taps == 1 and waits_for_memory(m, stage),
            kernels=self._table(tiles),
            tallest=tiles[-1].rows,
            even_tiles=0 if dot.is_amx else 3,
        )

    def _transfer(self, transfer: movers.Transfer, side: int) -> int:
        operands = self._table([self._operand(x, side) for x in transfer.views])
        code = transfer_kernel(transfer.kernel).address
        count, outer_axes = len(transfer.views), transfer.outer_axes
        return self._table([records.Transfer(code, operands, count, outer_axes)])

    def _operand(self, x: View, side: int, by_row: bool = True) -> records.Operand:
        is_copy, (strides, blocked, digits) = x.buffer == SCRATCH, _addressing(x)
        self.kept += strides, digits
        return records.Operand(
            buffer=x.buffer,
            origin=8 * self.places[side] if is_copy else x.origin * x.bits,
            end=0 if is_copy else 8 * self.specs[x.buffer].nbytes,
            strides=strides.buffer_info()[0],
            blocked=blocked,
            digits=digits.buffer_info()[0] if digits else 0,
            digit_count=len(digits) // len(records.Digit._fields),
            side=side,
            by_row=by_row,
            corner=_BOXES[side] if is_copy else 0,
        )


@lru_cache(maxsize=256)
def _addressing(x: View) -> tuple["array[int]", int, "array[int]"]:
    """An Operand's strides, blocked and digits. Plans share them, since a copy has a
    writer and a reader, and weights serve many sizes."""
    bits, strides, blocked, digits = x.bits, array("q"), 0, array("q")
    for axis, along in enumerate((*x.rows, x.columns, x.depth)):
        top = along[-1]
        # A stride that is never taken may be of any size.
        highest = top.stride * bits if top.extent > 1 else 0
        strides.append(highest if len(along) == 1 else 0)
        if len(along) > 1 and moves(along):
            blocked |= 1 << axis
            for place, extent, stride in along[:-1]:
                if extent > 1 and stride:
                    digits.extend(records.Digit(axis, place, extent, stride * bits))
            if highest:
                digits.extend(records.Digit(axis, top.place, _NO_WRAP, highest))
    return strides, blocked, digits


def _scratch_bytes(x: View) -> int:
    """In whole cache lines; 0 for a view of one of the call's buffers."""
    if x.buffer != SCRATCH:
        return 0
    digits = chain(*x.rows, x.columns, x.depth)
    return (
        -(-max([extent * stride for _, extent, stride in digits]) * x.bits // 512) * 64
    )
