"""Picks lanes by numbers that are known only when the kernel runs."""

from llvmlite import ir

from tilebook.simd._emit import isa
from tilebook.simd._emit.llvm import F32, I32, call_llvm
from tilebook.simd._emit.vec import Vec, join

# x86's instruction that looks up a register of 32-bit lanes, where there is one.
_PERMUTES = {"avx512": "llvm.x86.avx512.permvar.si.512", "avx2": "llvm.x86.avx2.permd"}
# And the one that looks up 16 bytes, of which each 128 bits need a copy.
_SHUFFLES = {"avx512": "llvm.x86.avx512.pshuf.b.512", "avx2": "llvm.x86.avx2.pshuf.b"}


def lookup(table: Vec, numbers: Vec) -> Vec:
    """`numbers` has 32-bit lanes. One outside the table picks any lane, harmlessly."""
    if table.is_float:
        return lookup(table.cast("bitcast", I32), numbers).cast("bitcast", F32)
    if table.element == I32 and isa.NAME in _PERMUTES:
        parts = [_in_registers(_registers(table), x) for x in _registers(numbers)]
        return join(parts).pick(range(numbers.lanes))
    is_bytes = (table.element.width, table.lanes) == (8, 16)
    if is_bytes and isa.NAME in _SHUFFLES and numbers.lanes % (4 * isa.LANES) == 0:
        return join([_in_bytes(table, x) for x in numbers.split(4 * isa.LANES)])
    return _lane_by_lane(table, numbers)


def _in_bytes(table: Vec, numbers: Vec) -> Vec:
    builder, copies = table.builder, table.pick(k % 16 for k in range(numbers.lanes))
    operands = copies.value, (numbers.resize(8) & 15).value
    kind = copies.value.type
    return Vec(builder, call_llvm(builder, _SHUFFLES[isa.NAME], kind, *operands))


def _registers(x: Vec) -> list[Vec]:
    lanes = x.lanes + -x.lanes % isa.LANES
    return x.pick(k % x.lanes for k in range(lanes)).split(isa.LANES)


def _in_registers(table: list[Vec], numbers: Vec) -> Vec:
    """The instruction reads a number's low bits. The others choose the register."""
    builder, name = numbers.builder, _PERMUTES[isa.NAME]
    result, *others = (
        Vec(builder, call_llvm(builder, name, x.value.type, x.value, numbers.value))
        for x in table
    )
    for k, other in enumerate(others, 1):
        result = result.where(numbers >= k * isa.LANES, other)
    return result


def _lane_by_lane(table: Vec, numbers: Vec) -> Vec:
    """LLVM makes one instruction of this where it can."""
    builder = table.builder
    numbers = numbers.emit("urem", numbers.value, numbers.like(table.lanes).value)
    result = ir.VectorType(table.element, numbers.lanes)(None)
    for lane in map(I32, range(numbers.lanes)):
        number = builder.extract_element(numbers.value, lane)
        found = builder.extract_element(table.value, number)
        result = builder.insert_element(result, found, lane)
    return Vec(builder, result)
