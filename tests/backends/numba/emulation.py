"""Any level of instruction set on any CPU: its tiles and packing, in plain code."""

import ctypes
from contextlib import contextmanager
from unittest import mock

import ml_dtypes
import numpy as np
from llvmlite import binding, ir

from tilebook.api import call
from tilebook.backends.numba.product import amx, levels
from tilebook.simd._emit.llvm import I64, call_llvm

_OPERATIONS = [
    *("ldtilecfg", "sttilecfg", "tilezero", "tileloadd64", "tilestored64"),
    *("emulated tdpbusd", "emulated tdpbf16ps"),
]


class TileUnit:
    """AMX as Intel's manual describes it. One thread may use it at a time."""

    def __init__(self):
        self.config, self.tiles, self.faults = bytes(64), {}, []

    def __call__(self, operation, *operands):
        try:
            getattr(self, _OPERATIONS[operation].split()[-1])(*operands)
        except Exception as fault:  # where the CPU would raise #UD
            self.faults.append(fault)

    def ldtilecfg(self, address, *_):
        self.config = config = ctypes.string_at(address, 64)
        assert config == bytes(64) or config[:16] == b"\1" + bytes(15)
        shapes = {k: (config[48 + k], config[16 + 2 * k]) for k in range(8)}
        assert all(rows <= 16 and size <= 64 for rows, size in shapes.values())
        self.tiles = {k: np.zeros(s, np.uint8) for k, s in shapes.items() if all(s)}

    def sttilecfg(self, address, *_):
        ctypes.memmove(address, self.config, 64)

    def tilezero(self, k, *_):
        self.tiles[k][:] = 0

    def tileloadd64(self, k, address, stride):
        for number, row in enumerate(self.tiles[k]):
            ctypes.memmove(row.ctypes.data, address + number * stride, row.size)

    def tilestored64(self, k, address, stride):
        for number, row in enumerate(self.tiles[k]):
            ctypes.memmove(address + number * stride, row.ctypes.data, row.size)

    def tdpbusd(self, *registers):
        self._dot(registers, np.int32, np.uint8, np.int8)

    def tdpbf16ps(self, *registers):
        self._dot(registers, np.float32, ml_dtypes.bfloat16, ml_dtypes.bfloat16)

    def _dot(self, registers, *types):
        c, a, b = (self.tiles[k].view(t) for k, t in zip(registers, types, strict=True))
        a = a.reshape(len(c), len(b), -1).astype(c.dtype)
        b = b.reshape(len(b), c.shape[1], -1).astype(c.dtype)
        c += np.einsum("mkg,kng->mn", a, b)


unit = TileUnit()
_callback = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(unit)
binding.add_symbol("tile_unit", ctypes.cast(_callback, ctypes.c_void_p).value)


def _instruction(builder, name, *operands):
    numbers = [_OPERATIONS.index(name), *operands, 0, 0, 0][:4]
    values = (I64(x) if isinstance(x, int) else x for x in numbers)
    call_llvm(builder, "tile_unit", ir.VoidType(), *values)


def _emulated(dot):
    name = f"emulated {dot.instruction}" if dot.steps > 1 else "mul"
    return dot._replace(instruction=name)


@contextmanager
def at_level(name, emulated):
    level = levels.LEVELS[name]
    may_use_amx = mock.Mock(return_value=True) if emulated else levels.may_use_amx
    if emulated:
        level = level._replace(dots=tuple(map(_emulated, level.dots)))
    try:
        call.forget_plans()
        with (
            mock.patch.object(levels, "level", return_value=level),
            mock.patch.object(levels, "may_use_amx", may_use_amx),
            mock.patch.object(amx, "instruction", _instruction if emulated else _real),
        ):
            yield
        assert not unit.faults
    finally:
        unit.faults.clear()
        call.forget_plans()


_real = amx.instruction
