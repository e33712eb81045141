"""Write a schedule as records, with the addresses of its compiled kernels."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

from tilebook.backends.numba.product import records
from tilebook.backends.numba.product.packing import transfer_kernel
from tilebook.backends.numba.product.records import LEFT, RESULT, RIGHT
from tilebook.core.spec import Spec
from tilebook.lowering.product.blocks import WORD, Cut, waits_for_memory
from tilebook.lowering.product.method import has_whole_registers
from tilebook.lowering.product.micro import Micro
from tilebook.lowering.product.schedule import Schedule, Stage
from tilebook.lowering.product.transfers import Transfer
from tilebook.lowering.product.views import SCRATCH, View, depth_walk, moves

_NO_WRAP = 1 << 62  # the extent of an axis's highest digit
_SIDES = {"a": LEFT, "a_scale": LEFT, "a_zero_point": LEFT}
_SIDES |= {"b": RIGHT, "b_scale": RIGHT, "b_zero_point": RIGHT}
_BOXES = {RESULT: records.BLOCK, LEFT: records.PATCH, RIGHT: records.PASS}


class Tables:
    """A schedule's Job, and all that it points at."""

    def __init__(
        self,
        plan: Schedule,
        specs: Sequence[Spec],
        micro_kernel: Callable[[Micro], Any],
    ) -> None:
        self.plan, self.specs, self.micro_kernel = plan, specs, micro_kernel
        self.kept: list[array[int]] = []
        m, tasks = plan.matrices, plan.tasks
        a_bytes = max(_copy_bytes(stage.pack_a) for stage in plan.stages)
        b_bytes = max(_copy_bytes(stage.pack_b) for stage in plan.stages)
        self.places = {LEFT: records.BLOCKS, RIGHT: records.BLOCKS + a_bytes}
        self.places[RESULT] = self.places[RIGHT] + b_bytes
        one_block = (
            WORD
            * tasks.block_rows
            * (tasks.columns.longest + 2 * tasks.columns.unit + 16)
        )
        sums = max(
            plan.sums_bytes * tasks.stacks.longest, one_block * bool(plan.finish)
        )
        self.scratch_bytes = self.places[RESULT] + sums
        self.job = records.Job(
            tasks=plan.task_count,
            rank=len(m.axes),
            axes=self._table(
                records.Axis(
                    x.length, x.stride, x.dilation, x.before, x.is_batch, x.has_padding
                )
                for x in m.axes
            ),
            row_cuts=self._table(tasks.rows),
            column_cut=self._words(tasks.columns),
            stack_cut=self._words(tasks.stacks),
            groups=m.groups,
            stage_count=len(plan.stages),
            stages=self._table(map(self._stage, plan.stages)),
            finish=self._transfer(plan.finish, RESULT),
            sums_bits=8 * plan.sums_bytes,
            parameters=1 + len(specs),
        )

    def _table(self, rows: Iterable[Iterable[int]]) -> int:
        return self._words(list(chain.from_iterable(rows)))

    def _words(self, words: Sequence[int]) -> int:
        """The address of a copy."""
        self.kept.append(table := array("q", words))
        return table.buffer_info()[0]

    def _stage(self, stage: Stage) -> records.Stage:
        m, term, method = self.plan.matrices, stage.term, stage.method
        tile = stage.tiles[0]
        dot, reads = method.dot, tile.factors + tile.results
        sums_are_used = bool(self.plan.sums_bytes or self.plan.finish)
        operands = [
            self._operand(
                x,
                _SIDES.get(read.role, RESULT),
                by_row=sums_are_used if read.role == "sums" else read.by_row,
            )
            for read, x in zip(reads, stage.views, strict=True)
        ]
        stretches = term.stretches if term else ()
        a_step = b_stride = b_step = b_is_padded = 0
        if term:
            a, b = stage.views[:2]
            group = 1 if method.lanes == "k" else method.b_group
            b_stride = depth_walk(b, group).stride * b.bits
            b_step = b_stride * method.step // group
            b_is_padded = method.copies_b or has_whole_registers(m, b, dot)
            if stretches or (method.lanes == "columns" and len(tile.factors) == 2):
                a_step = method.step * a.bits
            if m.depthwise and m.axes and m.axes[-1].taps > 1:  # a step is a tap
                a_pixel, b_tap = a.rows[-1][0], b.rows[-1][0]
                a_step = m.axes[-1].dilation * a_pixel.stride * a.bits
                a_step = a_step if a_pixel.extent > 1 and a_step < _NO_WRAP else 0
                b_step = b_stride = b_tap.stride * b.bits
        # The whole depth is one of the lengths, and matters only if it is the only one.
        a_stretch, b_stretch = (stretches * 2)[:2] or (0, 0)
        tallest = max(x.rows for x in stage.tiles)
        return records.Stage(
            passes=stage.passes.total,
            sum_cuts=self._table([*stage.passes.taps, Cut(1), stage.passes.depth]),
            depth=term.depth if term else 0,
            a_columns=m.depthwise,
            pack_a=self._transfer(stage.pack_a, LEFT),
            pack_b=self._transfer(stage.pack_b, RIGHT),
            operands=self._table(operands),
            operand_count=len(operands),
            factor_count=len(tile.factors),
            column_step=tile.column_step,
            piece=stage.passes.piece,
            step=method.step,
            a_step=a_step,
            b_step=b_step,
            a_stretch=a_stretch,
            b_stretch=b_stretch,
            b_stride=b_stride // 8,
            b_is_padded=b_is_padded,
            is_far=bool(term and m.taps == 1 and waits_for_memory(m, term)),
            kernels=self._table(
                records.TileKernel(
                    self.micro_kernel(x).address,
                    x.rows,
                    1 if x.masked else x.columns,
                )
                for x in stage.tiles
            ),
            tallest=tallest,
            even_tiles=0 if dot.is_amx else 3,
        )

    def _transfer(self, transfer: Transfer | None, side: int) -> int:
        if transfer is None:
            return 0
        operands = self._table([self._operand(x, side) for x in transfer.views])
        code = transfer_kernel(transfer.kernel).address
        return self._words(records.Transfer(code, operands, len(transfer.views)))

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


def _copy_bytes(transfer: Transfer | None) -> int:
    """In whole cache lines."""
    if transfer is None:
        return 0
    copy = transfer.views[0]
    digits = chain(*copy.rows, copy.columns, copy.depth)
    return -(-max(x.extent * x.stride for x in digits) * copy.bits // 512) * 64
