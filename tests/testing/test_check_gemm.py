"""`check_gemm` passes right kernels, and tells wrong ones apart."""

from functools import partial
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pytest

import tilebook as tb
from tests.support import INTEGERS, THOROUGH, TYPES
from tests.testing import gemm_kernels as kernels
from tests.testing.gemm_kernels import in_float64, store, stored
from tilebook.testing import check_gemm
from tilebook.testing.gemm.probes import PAST_F32, probes
from tilebook.testing.gemm_types import gemm_types

NAMES = ["f32", "f16", "bf16", "f8_e4m3", "f8_e5m2", "f4_e2m1"]
NAMES += ["s32", "s8", "u8", "s4", "u4"]
PAIRS = [*zip(NAMES, NAMES, strict=True), ("u8", "s8"), ("s8", "u8"), ("bf16", "s4")]
EVERY = [f"{src} {wei} {dst}" for (src, wei), dst in product(PAIRS, NAMES)]
BYTES = [t for t in EVERY if t.startswith(("u8 s8", "s8 s8", "s8 u8"))]
SIGNED = [t for t in EVERY if not t.startswith(("u8 u8", "u4 u4"))]
MIXED = ["f32 f32 f32", "u8 s8 s32", "bf16 bf16 bf16", "s8 s8 u8", "f8_e5m2 f16 s4"]


def over(quick, thorough=EVERY):
    return pytest.mark.parametrize("types", thorough if THOROUGH else quick)


def judge(fn, types, **options):
    src, wei, dst = types.split()
    return check_gemm(fn, src=src, wei=wei, dst=dst, **options)


def judge_sums(sums, types, **options):
    return judge(stored(sums, types.split()[2], **options), types)


@over([*MIXED, *EVERY[::27]])
def test_the_probes_are_exact_in_any_order(types):
    """Products are multiples of one power of two, and 2**24 of it covers their sum."""
    types, random = gemm_types(*types.split()), np.random.default_rng(0)
    for family, (m, n, k) in probes(types, ()):
        a, b = family.draw((min(m, 4), min(n, 4), k), types, random)
        a, b = kernels.wide(a), kernels.wide(b)
        assert (kernels.wide(a.astype(types.src)) == a).all()
        assert (kernels.wide(b.astype(types.wei)) == b).all()
        terms = a.T[:, :, None] * b[:, None, :]
        fraction, power = np.frexp(terms)
        digits = np.ldexp(fraction, 53).astype(np.int64)
        units = np.where(digits, np.ldexp(digits & -digits, power - 53), np.inf)
        room = units.min(axis=0) * (2**31 - 1 if family is PAST_F32 else 2**24)
        for side in (terms, -terms):
            assert (side.clip(min=0).sum(axis=0) <= room).all()


@over(MIXED)
@pytest.mark.parametrize("sums", ["in_float64", "backwards", "pairwise", "split_k"])
def test_right_kernels_pass_in_any_order(sums, types):
    report = judge_sums(getattr(kernels, sums), types)
    assert report.ok, report
    assert (report.cause, report.shape) == (None, None)


@over(["f32 f32 bf16"])
def test_fused_multiply_add_passes(types):
    assert judge_sums(kernels.fused, types)


def test_each_way_to_overflow_that_libraries_choose_passes():
    def saturating(a, b):
        return in_float64(a, b).clip(-448, 448).astype(TYPES["f8_e4m3"])

    def clamped_in_f32(a, b):
        return np.rint(a @ b).clip(-(2**31), 2147483520).astype(np.int32)

    assert check_gemm(saturating, dst="f8_e4m3")
    assert check_gemm(clamped_in_f32, dst="s32")


@over(["f32 f32 f32", "f8_e5m2 f16 u4"])
@pytest.mark.parametrize(
    ("axis", "tile"),
    [*product("mn", (4, 6, 16, 48, 64, 128)), *product("k", (2, 4, 24, 64, 256, 512))],
)
def test_a_dropped_tail_and_its_tile(axis, tile, types):
    report = judge_sums(kernels.drops_tail, types, **{axis: tile})
    assert report.cause == f"dropped {axis.upper()} tail"
    assert f"whole blocks of {tile}," in report.diagnosis
    assert report.shape == (1, 1, 1)


def test_several_tails_over_memory_that_was_never_written():
    options = {"m": 6, "n": 16, "k": 32, "untouched": np.nan}
    report = judge_sums(kernels.drops_tail, "f32 f32 f32", **options)
    assert report.cause == "dropped K tail and dropped M tail and dropped N tail"


def in_whole_tiles(sums):
    """A kernel whose edges take a slow path, which is right."""

    def mixed(a, b):
        result, m, n = in_float64(a, b), len(a) // 8 * 8, b.shape[1] // 16 * 16
        result[:m, :n] = sums(a[:m], b[:, :n])
        return result

    return mixed


@pytest.mark.parametrize(
    ("sums", "cause"),
    [
        (partial(kernels.drops_tail, k=4), "dropped K tail"),
        (lambda a, b: in_float64(a.view(np.int8), b), "u8 read as s8"),
        (kernels.saturating_pairs, "16-bit saturation"),
    ],
)
def test_a_fault_in_whole_tiles_only(sums, cause):
    report = judge_sums(in_whole_tiles(sums), "u8 s8 s32")
    assert (report.cause, report.shape[:2]) == (cause, (8, 16))


def test_a_tail_is_shrunk_to_the_first_size_that_has_one():
    def sums(a, b):
        return kernels.drops_tail(a, b, k=min(len(b), 16))

    report = judge_sums(sums, "f32 f32 f32")
    assert (report.cause, report.shape) == ("dropped K tail", (1, 1, 17))


def test_no_tile_is_named_where_none_fits():
    def sums(a, b):
        return in_float64(a[:, :-1], b[:-1]) if len(b) >= 300 else in_float64(a, b)

    report = judge_sums(sums, "f32 f32 f32")
    assert (report.cause, report.shape) == ("dropped K tail", (1, 1, 300))
    assert "blocks of" not in report.diagnosis


def test_blocks_of_k_that_overwrite_each_other():
    def sums(a, b):
        start = (len(b) - 1) // 32 * 32
        return in_float64(a[:, start:], b[start:])

    report = judge_sums(sums, "f32 f32 f32")
    assert (report.cause, report.shape) == ("overwritten partial sum", (1, 1, 33))


def test_a_tail_of_n_that_is_wrong_along_k_is_not_called_dropped():
    def sums(a, b):
        n, k = b.shape[1] // 16 * 16, len(b) // 8 * 8
        start = (len(b) - 1) // 256 * 256
        result = in_float64(a[:, :k], b[:k])
        result[:, n:] = in_float64(a[:, start:k], b[start:k, n:])
        return result

    report = judge_sums(sums, "f32 f32 f32")
    assert report.cause == "dropped K tail and overwritten partial sum"


def test_a_tail_that_is_computed_wrongly_is_not_called_dropped():
    def sums(a, b):
        result = in_float64(a, b)
        result[:, b.shape[1] // 16 * 16 :] *= 2
        return result

    report = judge_sums(sums, "f32 f32 f32")
    assert report.cause == "unknown"
    assert "only in the last 7 columns" in report.diagnosis


def test_tiny_numbers_in_a_dropped_tail_are_not_taken_for_partial_sums():
    report = judge_sums(kernels.drops_tail, "f32 f32 bf16", m=6, untouched=1e-38)
    assert report.cause == "dropped M tail"


def test_a_dropped_tail_over_memory_that_holds_earlier_results():
    memory = np.zeros(1 << 16, np.float32)

    def kernel(a, b):
        m, n = len(a), b.shape[1]
        c = memory[: m * n].reshape(m, n)
        c[:, : n // 16 * 16] = in_float64(a, b[:, : n // 16 * 16])
        result = c.copy()
        memory[:] = np.resize(in_float64(a, b), memory.shape)
        return result

    assert check_gemm(kernel).cause == "dropped N tail"


@over(["u8 s8 s32", "bf16 s4 bf16"])
@pytest.mark.parametrize("multiples", [(1, 1, 32), (6, 16, 1), (1, 8, 1024)])
def test_a_kernel_gets_only_the_multiples_that_it_needs(multiples, types):
    def sums(a, b):
        assert not np.remainder((len(a), b.shape[1], len(b)), multiples).any()
        return kernels.forwards(a, b)

    judge(stored(sums, types.split()[2]), types, multiples=multiples, strict=True)


def test_a_kernel_that_needs_multiples_is_told_which():
    def kernel(a, b):
        assert len(b) % 32 == b.shape[1] % 2 == 0
        return in_float64(a, b).astype(np.float32)

    assert "pass multiples=(1, 2, 32)." in check_gemm(kernel).diagnosis
    assert "multiples" not in check_gemm(lambda a, b: a @ b + 1).diagnosis


def test_a_fault_is_shrunk_to_a_multiple():
    kernel = stored(kernels.drops_tail, "f32", k=64)
    report = check_gemm(kernel, multiples=(2, 1, 32))
    assert (report.cause, report.shape) == ("dropped K tail", (2, 1, 32))
    assert "blocks of 64," in report.diagnosis


@pytest.mark.parametrize(
    ("misread", "cause"),
    [
        (lambda b: b[np.arange(len(b)) ^ 1], "swapped nibbles"),
        (lambda b: b[:, np.arange(b.shape[1]) ^ 1], "swapped nibbles"),
        (lambda b: b.reshape(-1, 16, 2, b.shape[1]).swapaxes(1, 2), "split nibbles"),
        (lambda b: (b.view(np.uint8) & 15).astype(int) - 8, "s4 read with an offset"),
    ],
)
def test_misread_nibbles(misread, cause):
    kernel = stored(lambda a, b: in_float64(a, misread(b).reshape(b.shape)), "s32")
    assert judge(kernel, "s8 s4 s32", multiples=(1, 2, 32)).cause == cause


@over(["u8 s8 s32", "s8 u4 bf16", "u8 u8 s8"], [*BYTES, "s8 u4 bf16", "u8 u8 s8"])
def test_the_library_passes_with_scales_and_zero_points(types):
    def kernel(a, a_scale, a_zero_point, b, b_scale, b_zero_point):
        a = tb.asarray(a, tb.Quant(a_scale, a_zero_point))
        b = tb.asarray(b, tb.Quant(b_scale, b_zero_point, block=(32, 1)))
        return tb.matmul(a, b, dtype=types.split()[2], backend="reference")

    names = "a a_scale a_zero_point b b_scale b_zero_point"
    options = {"b_block": (32, 1), "scale_dtype": "f16"}
    judge(kernel, types, arguments=names, **options, strict=True)


def test_a_long_message_is_cut():
    def kernel(a, b):
        raise ValueError("word " * 1000 + "\nline" * 1000)

    assert len(str(check_gemm(kernel))) < 1000


@pytest.mark.parametrize("shape", [(1, 1, 97), (9, 12, 17)])
def test_a_report_fits_on_a_screen(shape):
    def kernel(a, b):
        result = in_float64(a, b).astype(np.float32)
        result[-1, -1] += np.greater_equal((*result.shape, len(b)), shape).all()
        return result

    report = check_gemm(kernel)
    assert report.shape == shape
    assert report.inputs["b"].shape == (shape[2], shape[1])
    first, *rest = str(report).splitlines()
    assert len(rest) <= 8
    assert max(map(len, rest)) <= 80
    assert len(first) <= 400


@over(["f32 f32 f32", "s8 s8 u8"])
@pytest.mark.parametrize(
    ("sums", "cause"),
    [
        (lambda a, b: in_float64(a, b.T), "transposed B"),
        (lambda a, b: in_float64(a, b.reshape(b.shape[::-1]).T), "transposed B"),
        (lambda a, b: in_float64(a, b.T if len(b) == len(b.T) else b), "transposed B"),
        (lambda a, b: in_float64(a.T, b), "transposed A"),
        (lambda a, b: in_float64(a, b).T, "transposed C"),
    ],
)
def test_transposes(sums, cause, types):
    report = judge_sums(sums, types)
    assert (report.cause, sorted(report.shape)) == (cause, [1, 2, 2])


@over(["u8 s8 s32", "u8 s8 s8", "u8 u8 u8", "s8 u8 bf16", "s8 s8 f32"], BYTES)
@pytest.mark.parametrize("side", [0, 1])
def test_a_misread_sign(side, types):
    name = types.split()[side]
    other = {"u8": "s8", "s8": "u8"}[name]

    def sums(*inputs):
        inputs = list(inputs)
        inputs[side] = inputs[side].view(TYPES[other])
        return in_float64(*inputs)

    assert judge_sums(sums, types).cause == f"{name} read as {other}"


@over(["u8 s8 s32", "s8 s8 s4", "s8 u8 f8_e4m3"], BYTES)
@pytest.mark.parametrize("sums", [kernels.saturating_pairs, kernels.saturating_sum])
def test_16_bit_saturation(sums, types):
    assert judge_sums(sums, types).cause == "16-bit saturation"


def test_16_bit_saturation_is_shrunk_to_one_pair():
    assert judge_sums(kernels.saturating_pairs, "u8 s8 s32").shape == (1, 1, 2)
    report = judge_sums(kernels.saturating_pairs, "s8 s8 s32", shift=128)
    assert (report.cause, report.shape) == ("16-bit saturation", (1, 1, 2))


@over(["bf16 bf16 bf16", "f16 f16 s8"], SIGNED)
@pytest.mark.parametrize("name", ["bf16", "f16"])
@pytest.mark.parametrize(
    "sums",
    [partial(kernels.narrow_sum, block=64), kernels.narrow_lanes, kernels.pairwise],
    ids=["blocks", "lanes", "pairwise"],
)
def test_a_narrow_accumulator(sums, name, types):
    assert judge_sums(sums, types, dtype=TYPES[name]).cause == f"{name} accumulator"


def test_two_faults_that_both_overflow_to_nan_are_told_apart():
    report = judge_sums(kernels.pairwise, "s32 s32 f8_e4m3", dtype=np.float16)
    assert report.cause == "f16 accumulator"


ROUNDED = [t for t in EVERY if t.split()[0] not in INTEGERS and t[-4:] != " f32"]


@over(
    [f"f32 f32 {dst}" for dst in NAMES[1:]] + ["u8 s8 bf16", "f4_e2m1 f4_e2m1 f16"],
    ROUNDED,
)
@pytest.mark.parametrize(
    ("mode", "cause"), [(np.trunc, "truncation"), (kernels.away, "ties away from zero")]
)
def test_rounding(mode, cause, types):
    dst = types.split()[2]
    assert judge(lambda a, b: store(in_float64(a, b), dst, mode), types).cause == cause


@over(
    ["u8 s8 s8", "u8 u8 u8", "s8 s8 u8", "f32 f32 s4", "f16 f16 s32"],
    [t for t in EVERY if t.endswith(("s8", "u8", "s4", "u4"))],
)
def test_wrapping(types):
    report = judge(partial(kernels.wrapping, dst=types.split()[2]), types)
    assert report.cause == "wrap instead of saturation"


def f16(x):
    return x.astype(np.float16)


def bf16(x):
    return x.astype(TYPES["bf16"])


@pytest.mark.parametrize(
    ("sums", "types", "cause"),
    [
        (lambda a, b: a @ b, "s8 s8 s32", "8-bit overflow"),
        (lambda a, b: a.astype("i2") @ b, "u8 s8 s32", "16-bit overflow"),
        (lambda a, b: a.astype("f4") @ b, "u8 s8 s32", "f32 accumulator"),
        (
            lambda a, b: in_float64(bf16(a), bf16(b)),
            "f32 f32 f32",
            "inputs rounded to bf16",
        ),
        (
            lambda a, b: in_float64(f16(a), f16(b)),
            "bf16 bf16 f32",
            "inputs rounded to f16",
        ),
        (lambda a, b: (a @ b).clip(min=-127), "f32 f32 s8", "symmetric saturation"),
        (lambda a, b: np.floor(a @ b), "f32 f32 s8", "rounding down"),
        (lambda a, b: np.floor(a @ b + 0.5), "f32 f32 s8", "ties upward"),
        (lambda a, b: a @ b + 1, "f32 f32 f32", "unknown"),
        (lambda a, b: a.clip(max=100) @ b, "f32 f32 f32", "unknown"),
        (lambda a, b: a @ b * 2, "f32 f32 s8", "unknown"),
    ],
)
def test_other_faults(sums, types, cause):
    assert judge_sums(sums, types).cause == cause


def test_a_sum_that_is_never_cleared():
    totals = {}

    def kernel(a, b):
        shape = len(a), b.shape[1]
        totals[shape] = totals.get(shape, 0) + a @ b
        return totals[shape]

    assert check_gemm(kernel).cause == "unrepeatable"


def clears_b(a, b):
    result = a @ b
    b[...] = 0
    return result


def writes_past_a(a, b):
    np.lib.stride_tricks.as_strided(a, (a.size + 1,), (4,))[-1] = 0
    return a @ b


def needs_even_k(a, b):
    return a.reshape(len(a), -1, 2).reshape(a.shape) @ b


@pytest.mark.parametrize(
    ("kernel", "cause", "words"),
    [
        (clears_b, "modified inputs", "writes to b."),
        (writes_past_a, "modified inputs", "writes to a."),
        (needs_even_k, "exception", "K=1: exception. It raised ValueError"),
        (lambda: 0, "exception", "raised TypeError"),
        (lambda a, b: None, "no result", "Is return missing?"),
        (lambda a, b: (a @ b).ravel(), "wrong shape", "(1, 1) but is (1,)"),
        (lambda a, b: np.squeeze(a @ b), "wrong shape", "(1, 1) but is ()"),
        (lambda a, b: "<b>", "wrong shape", "but is ()"),
        (in_float64, "wrong dtype", "f32 but is f64"),
    ],
)
def test_any_failure_gets_a_report(kernel, cause, words):
    report = check_gemm(kernel)
    assert (report.ok, report.cause, report.shape) == (False, cause, (1, 1, 1))
    assert words in report.diagnosis
    assert words in "".join(ElementTree.fromstring(report._repr_html_()).itertext())


def test_the_report_holds_an_input_that_repeats_the_failure():
    kernel = stored(kernels.saturating_pairs, "s32")
    report = judge(kernel, "u8 s8 s32")
    assert (kernel(**report.inputs) == report.results["actual"]).all()
    assert (in_float64(**report.inputs) == report.results["wanted"]).all()
    assert report.results["wanted"] != report.results["actual"]
    with pytest.raises(AssertionError) as raised:
        judge(kernel, "u8 s8 s32", strict=True)
    assert str(raised.value) == str(report)


def test_more_shapes_find_more():
    def kernel(a, b):
        return a @ b + (len(b) == 0)

    assert check_gemm(kernel)
    report = check_gemm(kernel, shapes=[(2, 3, 0)])
    assert (report.cause, report.shape) == ("empty sum", (1, 1, 0))
    assert check_gemm(np.matmul, shapes=product((0, 2), repeat=3))


@over(["f32 f32 f32", "u8 s8 s8", "bf16 s4 bf16"])
def test_the_reference_matmul_passes(types):
    kernel = partial(tb.matmul, dtype=types.split()[2], backend="reference")
    judge(kernel, types, strict=True)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"fn": np.ones(2)}, TypeError, "fn is of type ndarray"),
        ({"src": "bool"}, TypeError, "src is bool"),
        ({"shapes": (4, 4, 4)}, ValueError, r"shapes holds \(4,\)"),
        ({"shapes": [(4, 4, -1)]}, ValueError, r"not \(M, N, K\)"),
        ({"seed": -1}, ValueError, "seed=-1"),
        ({"arguments": ["a", "b"]}, TypeError, "Pass one string"),
        ({"arguments": "a b alfa"}, ValueError, "'alfa'. Did you mean alpha"),
        ({"arguments": "a b b.T"}, ValueError, "twice"),
        ({"arguments": "a c"}, ValueError, "lacks b"),
        ({"arguments": "a b beta"}, ValueError, "has beta but lacks c"),
        ({"arguments": "a b a_zero_point"}, ValueError, "a is f32"),
        ({"arguments": "a b c beta c_scale"}, ValueError, "also added to"),
        ({"accumulates": True}, ValueError, "lacks c"),
        ({"b_block": (32, 1)}, ValueError, "lacks b_scale"),
        ({"b_block": (0, 1)}, ValueError, r"b_block=\(0, 1\)"),
        ({"multiples": 32}, ValueError, r"as in \(1, 1, 32\)"),
        ({"multiples": (1, 1, 8), "shapes": [(1, 1, 9)]}, ValueError, "rules out"),
        ({"align": 24}, ValueError, "align=24"),
        ({"timeout": 0}, ValueError, "timeout=0"),
        ({"scale_dtype": "s8"}, ValueError, "scale_dtype=s8"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        check_gemm(**{"fn": np.matmul, **arguments})
