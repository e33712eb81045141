"""A tile's registers, as the emitters see them."""

from collections.abc import Sequence

from tilebook.simd._emit import vec
from tilebook.simd._emit.vec import Variable, Vec


class Sums:
    """For each row, the registers of one strip of `width` columns after another."""

    def __init__(self, registers: Sequence[Variable], strips: int, width: int) -> None:
        self.registers, self.strips, self.width = registers, strips, width
        self.lanes: int = registers[0].cell.type.pointee.count

    def _of(self, row: int, strip: int) -> Sequence[Variable]:
        count = -(-self.width // self.lanes)
        return self.registers[(row * self.strips + strip) * count :][:count]

    def get(self, row: int, strip: int) -> Vec:
        return vec.join([x.get() for x in self._of(row, strip)]).pick(range(self.width))

    def set(self, row: int, strip: int, values: Vec) -> None:
        """Lanes past a last column become zero."""
        for number, register in enumerate(self._of(row, strip)):
            lanes = range(number * self.lanes, (number + 1) * self.lanes)
            register.set(values.pick(min(lane, values.lanes) for lane in lanes))
