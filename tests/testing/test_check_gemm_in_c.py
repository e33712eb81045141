"""`check_gemm` on kernels that are handed their result, most of them in C."""

from ctypes import POINTER, c_float, c_int, c_size_t, c_void_p
from functools import partial
from itertools import combinations

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from tests.support import THOROUGH, TYPES
from tests.testing.c_kernels import faults
from tests.testing.gemm_kernels import in_float64, store, wide
from tilebook.testing import check_gemm

BLAS = "trans_a trans_b m n k alpha a lda b ldb beta c ldc"
W4A8 = {
    "arguments": "m n k a a_scale b.T b_scale.T b_zero_point.T c",
    "src": "s8",
    "wei": "u4",
    "a_block": (1, None),
    "b_block": (32, 1),
}
REQUANTIZING = {
    "arguments": "m n k a a_zero_point b c c_scale c_zero_point",
    "src": "u8",
    "wei": "s8",
    "dst": "s8",
}
thorough = pytest.mark.skipif(not THOROUGH, reason="each crash costs a new process")


def slow(*values):
    return pytest.param(*values, marks=thorough)


def judge(function, names, arguments=BLAS, **options):
    return check_gemm(partial(function, faults(names)), arguments, **options)


def test_right_kernels_pass(c_library):
    empty = [(0, 3, 2), (3, 0, 2)]
    report = judge(c_library.gemm, "", shapes=empty, strict=True)
    assert report.caveat is None
    judge(c_library.w4a8, "", **W4A8, strict=True)
    judge(c_library.requantizing, "", **REQUANTIZING, strict=True)


@pytest.mark.parametrize(
    "pointer", [None, POINTER(c_float), slow(c_void_p), slow(np.ctypeslib.ndpointer())]
)
def test_a_bare_c_function(c_library, pointer):
    sgemm = c_library["sgemm"]
    if pointer:
        sgemm.argtypes = [c_size_t, c_int, c_int, c_float, *[pointer, c_size_t] * 3]
    report = check_gemm(sgemm, "M, N, K, alpha, A, lda, B, ldb, C, ldc", strict=True)
    assert report.caveat is None


def test_a_lambda_around_a_c_function_may_crash(c_library):
    crashes = faults("CRASHES")
    report = check_gemm(
        lambda m, n, k, a, b, c: c_library.gemm(
            crashes, 0, 0, m, n, k, 1, a, k, b, n, 0, c, n
        ),
        "m n k a b c",
    )
    assert (report.cause, report.shape) == ("crash", (5, 1, 9))


# These stay inside the margins of their buffers, so they need no process of their own.
IN_BOUNDS = {
    "K_TAIL": ("dropped K tail", (1, 1, 1), "blocks of 8,"),
    "M_TAIL": ("dropped M tail", (1, 1, 1), "blocks of 4,"),
    "N_TAIL": ("dropped N tail", (1, 1, 1), "blocks of 8,"),
    "OVERWRITES": ("overwritten partial sum", (1, 1, 257), "last block"),
    "N_TAIL_OVERWRITES": ("overwritten partial sum", (1, 1, 257), "last 7 columns"),
    "WRITES_PAST_C": ("stray write", (1, 1, 1), "1 element past the end of c"),
    "WRITES_BEFORE_C": ("stray write", (1, 1, 1), "1 element before the start of c"),
    "WRITES_WHOLE_TILE": ("stray write", (1, 1, 1), "up to 3 elements past"),
    "CLEARS_GAPS": ("stray write", (2, 1, 1), "gaps between the rows of c"),
    "NO_LDA": ("ignored lda", (2, 1, 1), "a has no gaps"),
    "NO_LDB": ("ignored ldb", (1, 1, 2), "b has no gaps"),
    "NO_LDC": ("ignored ldc", (2, 1, 1), "c has no gaps"),
    "NEVER_ZEROES": ("c never zeroed", (1, 1, 1), "accumulates=True"),
    "ZERO_TIMES_C": ("c read when beta is 0", (1, 1, 1), "holds nan"),
    "NO_ALPHA": ("ignored alpha", (1, 1, 1), "alpha as 1"),
    "NO_BETA": ("ignored beta", (1, 1, 1), "beta as 0"),
    "BETA_EACH_BLOCK": ("beta applied to each block", (1, 1, 257), "first block"),
    "ALPHA_ON_C": ("alpha applied to c", (1, 1, 1), "by alpha too"),
}


@pytest.mark.parametrize("fault", IN_BOUNDS)
def test_one_fault(c_library, fault):
    cause, shape, words = IN_BOUNDS[fault]
    report = judge(c_library.gemm, fault, isolate=THOROUGH)
    assert (report.cause, report.shape) == (cause, shape)
    assert words in report.diagnosis


@pytest.mark.parametrize(
    ("fault", "cause", "words"),
    [
        ("READS_PAST_B", "stray read", "past the end of b"),
        ("NO_TRANS_B", "ignored trans_b", "b is not transposed"),
        slow("NO_TRANS_A", "ignored trans_a", "a is not transposed"),
        slow("READS_BEFORE_A", "stray read", "before the start of a"),
        slow("READS_PAST_C", "stray read", "past the end of c"),
        slow("NEEDS_ALIGNMENT", "unaligned access", "unless b is aligned"),
    ],
)
def test_faults_that_need_guard_pages(c_library, fault, cause, words):
    report = judge(c_library.gemm, fault)
    assert report.cause == cause
    assert words in report.diagnosis


def test_a_kernel_may_ask_for_alignment(c_library):
    judge(c_library.gemm, "NEEDS_ALIGNMENT", align=32, strict=True)


def test_a_hang(c_library):
    report = judge(c_library.gemm, "HANGS", timeout=2)
    assert (report.cause, report.shape) == ("hang", (1, 2, 1))


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("K_TAIL N_TAIL_OVERWRITES", "dropped K tail and overwritten partial sum"),
        ("K_TAIL OVERWRITES", "dropped K tail and overwritten partial sum"),
        (
            "N_TAIL NEVER_ZEROES NO_LDC",
            "dropped N tail and c never zeroed and ignored ldc",
        ),
    ],
)
def test_faults_at_once_are_all_named(c_library, names, cause):
    assert judge(c_library.gemm, names, isolate=False).cause == cause


PAIRS = list(combinations(IN_BOUNDS, 2))


@pytest.mark.parametrize("pair", PAIRS if THOROUGH else PAIRS[::13], ids=" ".join)
def test_two_faults_never_get_the_name_of_a_third(c_library, pair):
    report = judge(c_library.gemm, " ".join(pair), isolate=False)
    assert set(report.cause.split(" and ")) <= {IN_BOUNDS[name][0] for name in pair}


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("SWAPS_NIBBLES", "swapped nibbles"),
        ("WHOLE_GROUPS_ONLY", "dropped K tail"),
        ("ADDS_ZERO_POINT", "wrong sign of b_zero_point"),
        (
            "FIRST_GROUP_ONLY NO_ZERO_POINT",
            "b_scale not advanced and ignored b_zero_point",
        ),
        slow("READS_PAST_SCALES", "stray read"),
    ],
)
def test_four_bit_weights(c_library, names, cause):
    assert judge(c_library.w4a8, names, **W4A8, isolate=THOROUGH).cause == cause


def test_a_kernel_may_need_whole_groups(c_library):
    options = W4A8 | {"multiples": (1, 1, 32), "isolate": False}
    judge(c_library.w4a8, "WHOLE_GROUPS_ONLY", **options, strict=True)
    report = judge(c_library.w4a8, "WHOLE_GROUPS_ONLY FIRST_GROUP_ONLY", **options)
    assert (report.cause, report.shape) == ("b_scale not advanced", (1, 1, 64))
    assert report.inputs["b_scale"].shape == (2, 1)


def test_a_table_that_lies_the_other_way(c_library):
    options = W4A8 | {"arguments": W4A8["arguments"].replace("scale.T", "scale")}
    report = judge(c_library.w4a8, "", **options, isolate=False)
    assert report.cause == "transposed b_scale"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("SIGNED_ZERO_POINT", "a_zero_point read as s8"),
        ("TRUNCATES", "truncation"),
        ("TIES_AWAY", "ties away from zero"),
        ("WRAPS", "wrap instead of saturation"),
    ],
)
def test_a_quantized_result(c_library, fault, cause):
    report = judge(c_library.requantizing, fault, **REQUANTIZING, isolate=False)
    assert report.cause == cause


def test_a_kernel_may_add_to_c():
    def adds(a, b, c):
        c += np.einsum("mk,kn", a, b)

    def stores(a, b, c):
        c[...] = np.einsum("mk,kn", a, b)

    options = {"accumulates": True, "isolate": False}
    check_gemm(adds, "a b c", **options, strict=True)
    assert check_gemm(stores, "a b c", **options).cause == "overwritten c"


def from_memory(flat, shape, leading, name):
    """The matrix in a flat buffer, and the view of the buffer that holds it."""
    rows, columns = shape
    if name not in ("s4", "u4", "f4_e2m1"):
        view = as_strided(
            flat.view(f"u{flat.itemsize}"),
            shape,
            (leading * flat.itemsize, flat.itemsize),
        )
        return view.view(flat.dtype), view
    view = as_strided(flat, (rows, (columns + 1) // 2), (leading // 2, 1))
    nibbles = np.stack([view & 15, view >> 4], axis=-1).reshape(rows, -1)
    return nibbles[:, :columns].view(TYPES[name]), view


TYPED = ["bf16 s4 bf16", "u4 u4 u4", "f8_e4m3 f4_e2m1 f16", "u8 s8 s32", "f16 f16 s8"]


@pytest.mark.parametrize("types", TYPED if THOROUGH else TYPED[:2])
def test_a_right_kernel_passes_in_any_type(types):
    src, wei, dst = types.split()

    def kernel(m, n, k, alpha, a, lda, a_scale, b, ldb, b_scale, beta, c, ldc):
        a = wide(from_memory(a, (m, k), lda, src)[0]) * wide(a_scale)
        b = wide(from_memory(b, (k, n), ldb, wei)[0])
        b *= wide(b_scale).repeat(8, axis=0)[:k]
        old, view = from_memory(c, (m, n), ldc, dst)
        new = store(alpha * in_float64(a, b) + (beta and beta * wide(old)), dst)
        new = new.view(view.dtype)
        if dst == "u4":
            new = np.pad(new, [(0, 0), (0, n % 2)])
            new = new[:, ::2] | new[:, 1::2] << 4
        view[...] = new

    names = "m n k alpha a lda a_scale b ldb b_scale beta c ldc"
    options = {"a_block": (1, None), "b_block": (8, 1), "scale_dtype": "e8m0"}
    options |= {"src": src, "wei": wei, "dst": dst, "isolate": THOROUGH}
    check_gemm(kernel, names, **options, strict=True)


def test_column_major_matrices():
    def kernel(a, b, c):
        c[...] = np.einsum("km,nk->nm", a, b)

    check_gemm(kernel, "a.T b.T c.T", isolate=False, strict=True)


def test_a_fault_that_comes_by_chance_is_not_blamed_on_an_argument():
    calls = []

    def kernel(a, b, c, alpha):
        calls.append(alpha)
        c[...] = alpha * np.einsum("mk,kn", a, b) + (calls.count(2) == alpha - 1 == 1)

    assert check_gemm(kernel, "a b c alpha", isolate=False).cause == "unrepeatable"


def test_a_kernel_that_cannot_be_copied_says_so():
    uncopyable = (n for n in ())

    def kernel(a, b, c):
        c[...] = np.einsum("mk,kn", a, b) + sum(uncopyable)

    assert "It ran in this process" in check_gemm(kernel, "a b c", strict=True).caveat


def test_a_c_function_is_never_called_with_the_wrong_arguments(c_library):
    with pytest.raises(ValueError, match="returns no array"):
        check_gemm(c_library.gemm)
    with pytest.raises(ValueError, match="14 argtypes, but arguments has 13"):
        check_gemm(c_library.gemm, BLAS)
