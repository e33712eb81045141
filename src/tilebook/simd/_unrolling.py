"""Has LLVM write out in full each loop over the rows of a tile.

A register cannot be indexed, so a tile stays in registers only if every index becomes a
constant. Left to itself, LLVM unrolls a loop only while its body is very short.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from numba import types
from numba.core import ir, ir_utils, rewrites
from numba.core.analysis import compute_cfg_from_blocks
from numba.extending import intrinsic

from tilebook.simd._numba_types import TileType
from tilebook.simd._rules import MOST_ROWS


@intrinsic
def _unroll(context: Any) -> Any:
    """Called at the top of a loop. LLVM wants the request on the jumps back to there,
    which Numba has yet to emit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        module, top = builder.module, builder.block
        full = module.add_metadata(["llvm.loop.unroll.full"])
        request = module.add_metadata([f"{builder.function.name} {top.name}"])
        request.operands = request, full  # a loop's node starts with itself

        def jump(plain: Any, *operands: Any) -> Any:
            instruction = plain(*operands)
            if any(x is top for x in operands):
                instruction.set_metadata("llvm.loop", request)
            return instruction

        builder.branch = partial(jump, builder.branch)
        builder.cbranch = partial(jump, builder.cbranch)
        return context.get_dummy_value()

    return types.none(), emit


@rewrites.register_rewrite("after-inference")
class _MarkLoopsOverTiles(rewrites.Rewrite):  # type: ignore[misc]
    def __init__(self, state: Any) -> None:
        self.state = state
        self.tops: list[Any] = []
        if any(isinstance(x, TileType) for x in state.typemap.values()):
            self.tops = list(_loops_over_tiles(state.func_ir, state.typemap))

    def match(self, function: Any, block: Any, types_of: Any, calls: Any) -> bool:
        self.block = block
        return any(block is top for top in self.tops)

    def apply(self) -> Any:
        block, state = self.block, self.state
        self.tops = [top for top in self.tops if top is not block]
        function, result = (
            ir.Var(block.scope, ir_utils.mk_unique_var("$unroll"), block.loc)
            for _ in range(2)
        )
        call = ir.Expr.call(function, [], (), block.loc)
        callee = state.typingctx.resolve_value_type(_unroll)
        state.typemap[function.name], state.typemap[result.name] = callee, types.none
        state.calltypes[call] = callee.get_call_type(state.typingctx, (), {})
        block.body[:0] = [
            ir.Assign(ir.Global("_unroll", _unroll, block.loc), function, block.loc),
            ir.Assign(call, result, block.loc),
        ]
        return block


def _loops_over_tiles(function: Any, types_of: Any) -> Iterator[Any]:
    """The top block of each short loop whose counter goes into a tile's index."""
    for top, loop in compute_cfg_from_blocks(function.blocks).loops().items():
        body = [line for at in loop.body for line in function.blocks[at].body]
        for step in function.blocks[top].find_exprs("iternext"):
            varying = _following_from(step.value.name, body)
            if varying & set(_tile_indices(body, types_of)) and ir_utils.guard(
                _is_short_range, function, step.value, types_of
            ):
                yield function.blocks[top]


def _following_from(name: str, body: list[Any]) -> set[str]:
    found: set[str] = set()
    new = {name}
    while new:
        found |= new
        new = {
            line.target.name
            for line in body
            if isinstance(line, ir.Assign)
            and found & {x.name for x in line.list_vars()}
        } - found
    return found


def _tile_indices(body: list[Any], types_of: Any) -> Iterator[str]:
    """Any other variable on a line with a tile: its index, or a kernel's argument."""
    for line in body:
        names = [x.name for x in line.list_vars()]
        if any(isinstance(types_of[name], TileType) for name in names):
            yield from (x for x in names if isinstance(types_of[x], types.Integer))


def _is_short_range(function: Any, iterator: Any, types_of: Any) -> bool:
    call = ir_utils.get_definition(function, iterator)
    ir_utils.require(isinstance(call, ir.Expr) and call.op == "getiter")
    call = ir_utils.get_definition(function, call.value)
    ir_utils.require(ir_utils.find_callname(function, call) == ("range", "builtins"))
    bounds = [types_of[x.name] for x in call.args]
    ir_utils.require(all(isinstance(x, types.IntegerLiteral) for x in bounds))
    numbers = [x.literal_value for x in bounds]
    return numbers[2:] != [0] and len(range(*numbers)) <= MOST_ROWS
