"""Each level of instruction set: run if the CPU has it, else emulated and compiled."""

import re
import subprocess
import sys

import numba
import numpy as np
import pytest
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock

import tilebook as tb
from tests.backends.numba.emulation import at_level
from tests.support import THOROUGH, TYPES, assert_same_bits
from tilebook.backends.numba.jit import WORDS
from tilebook.backends.numba.product import levels
from tilebook.backends.numba.product.microkernel import sweep
from tilebook.backends.numba.product.operands import Area
from tilebook.backends.numba.product.shape import Shape
from tilebook.backends.numba.subroutines import translated
from tilebook.core import dtypes
from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.product.micro import Micro, Read
from tilebook.simd._emit import dots, isa


def _newest_dots():
    """Each dot, with the lowest level that has it."""
    found = {}
    for level in levels.LEVELS.values():
        for dot in level.dots:
            found.setdefault(dot, level)
    return [(level, dot) for dot, level in found.items()]


def _id(x):
    return x.name if isinstance(x, levels.Level) else f"{x.instruction}-{x.a}"


@pytest.fixture
def one_thread():
    before = tb.get_num_threads()
    tb.set_num_threads(1)
    yield
    tb.set_num_threads(before)


def _factors(dot, a_shape, b_shape):
    """Integers over their whole range, with a zero point; floats with exact sums."""
    rng = np.random.default_rng(0)
    if dot.sum == "f32":
        return [rng.integers(-9, 9, s).astype(TYPES[dot.a]) for s in (a_shape, b_shape)]
    # The other signedness than the dot's, which packing has to shift.
    source = {"u8": "s8", "s32": "s32"}.get(dot.a, "u8")
    a, b = (rng.integers(0, 256, shape, np.uint8) for shape in (a_shape, b_shape))
    return tb.asarray(a.astype(TYPES[source]), tb.Quant(0.5, 7)), b.view(np.int8)


@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize(("level", "dot"), _newest_dots(), ids=_id)
def test_each_dot_gives_the_references_bits(level, dot):
    native = levels.is_here(level) and (not dot.is_amx or levels.may_use_amx())
    rows = dot.rows + (3 if THOROUGH or dot.is_amx else 0)
    columns = dot.width + (5 if THOROUGH or dot.is_amx else 0)
    a, b = _factors(dot, (3 * rows, 128), (128, columns))
    x, w = _factors(dot, (1, 64, rows + 18), (columns, 64, 2))
    with at_level(level.name, emulated=not native):
        packed = tb.pack_weights(b, src_dtype=a.dtype, backend="reference")
        calls = [(tb.matmul, a, packed, {})]
        if THOROUGH or dot.group == 4:  # borders have column sums of their own
            calls.append((tb.conv, x, w, {"padding": [(1, 0)], "layout": "any"}))
        for primitive, left, right, options in calls:
            plan = tb.plan(primitive, left, right, dtype="f32", **options)
            assert f"of {dot.a} x {dot.b} by" in plan.inner_loop
            assert not native or dot.instruction in plan.inner_loop
            expected = primitive(
                left, right, dtype="f32", backend="reference", **options
            )
            assert_same_bits(plan.run(), expected)


@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize("level", ["avx512_vnni", "neon_dot"])
@pytest.mark.parametrize("stored", ["s4", "u4", "s8", "u8"])
def test_every_value_of_a_narrow_type_reaches_a_byte_dot(level, stored):
    low, high = dtypes.integer_range(stored)
    rng = np.random.default_rng(0)
    values = np.resize(np.arange(low, high + 1, dtype=np.int32), (24, 68))
    b = rng.integers(-128, 128, (68, 64), np.int8)
    a = tb.reorder(values, dtype=stored, backend="reference")
    with at_level(level, emulated=not levels.is_here(levels.LEVELS[level])):
        plan = tb.plan(tb.matmul, a, b, dtype="s32")
        assert "8 x s8 by" in plan.inner_loop
        assert np.array_equal(plan.run(), values @ b)


@pytest.mark.parametrize(("level", "dot"), _newest_dots(), ids=_id)
def test_each_dot_compiles_to_its_instruction(level, dot, monkeypatch):
    if level.features and ("neon" in level.features) != isa.ARM:
        pytest.skip("this LLVM has no code generator for the other architecture")
    factors = Read("a", dot.a, "broadcast"), Read("b", dot.b, "dense")
    results, raw = (Read("sums", dot.sum, "dense"),), Epilogue(dot.sum, (dot.sum,))
    micro = Micro(
        dot, dot.rows, 1, dot.width, factors, results, raw, dot.group, dot.lanes
    )
    if dot.takes_bytes:  # `simd.dot` goes by the CPU
        monkeypatch.setattr(dots, "HAS_BYTE_DOT", True)
        monkeypatch.setattr(isa, "INTEGER_WIDTHS", (dot.lanes,))
    known = map(numba.typeof, (micro, Shape.of(micro)))
    code = translated(sweep, (*known, WORDS, numba.typeof(Area(0, 0, 0, 0))))
    with global_compiler_lock:
        code.library.finalize()  # which links in what it calls
    features = ",".join(f"+{name}" for name in level.features)
    machine = binding.Target.from_default_triple().create_target_machine("", features)
    parsed = binding.parse_assembly(code.library.get_llvm_str())
    parsed.verify()
    assembly = machine.emit_assembly(parsed)
    fma = "fmla" if isa.ARM else "vfmadd" if level.features else "mulps"
    generic = {"fma": fma, "mul": "mul|mla|pmadd"}
    assert re.search(generic.get(dot.instruction, dot.instruction), assembly)


def _chosen(cap, monkeypatch):
    monkeypatch.setenv(levels.CAP, cap)
    return levels.level.__wrapped__().name


def test_the_cap_picks_the_highest_level_that_is_here_and_allowed(monkeypatch):
    flags = levels.LEVELS["avx512_vnni"].features | {"avx2", "fma"}
    monkeypatch.setattr(isa, "FEATURES", flags)
    assert _chosen("", monkeypatch) == "avx512_vnni"
    assert _chosen("AVX512 ", monkeypatch) == "avx512"
    assert _chosen("avx2_vnni", monkeypatch) == "avx2"
    assert _chosen("neon_dot", monkeypatch) == "portable"
    with pytest.raises(ValueError, match=r"TILEBOOK_MAX_ISA='sse9' is unknown.* avx2 "):
        _chosen("sse9", monkeypatch)


def test_the_cap_reaches_a_new_process(monkeypatch):
    monkeypatch.setenv(levels.CAP, "portable")
    code = (
        "import numpy as np, tilebook as tb;"
        "print(tb.pack_weights(np.ones((2, 2), 'f4'), backend='reference').layout.tag)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "Ba8b\n", done.stderr
