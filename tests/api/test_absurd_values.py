"""Absurd values give a right result or our own error, without a large allocation."""

from itertools import count, repeat

import ml_dtypes
import numpy as np
import pytest

import tilebook as tb
from tests.faults import assert_ours
from tests.growth import peak_bytes
from tests.support import assert_same_bits

HUGE, STEP, LONGEST = 2**40, 2**31 - 1, 2**63 - 1
UNPRINTABLE = 10**5000
ENDLESS = []
ENDLESS.append(ENDLESS)


def repeated(*shape, dtype="f4"):
    """Ones, in four bytes or none."""
    return np.broadcast_to(np.ones((), dtype), shape)


def grouped(*shape):
    """An empty tensor with a scale for each two elements of its last axis."""
    block = (*[1] * (len(shape) - 1), 2)
    return tb.asarray(repeated(*shape, dtype="i1"), tb.Quant([], block=block))


def conv(**options):
    return tb.conv(repeated(1, 1, 3, 3), repeated(1, 1, 1, 1), **options)


REFUSED = {
    "2**60 elements": (lambda: tb.reorder(repeated(2**60, dtype="u1")), r"2\*\*56"),
    "empty": (lambda: tb.Layout.from_strides((0, HUGE, HUGE), (1, 1, 1)), r"2\*\*56"),
    "shape": (lambda: tb.Layout((UNPRINTABLE,)), "shape has a number of 16610 bits"),
    "endless shape": (lambda: tb.Layout(count()), "shape has over 64 entries"),
    "long shape": (lambda: tb.Layout(range(2**70)), "shape has over 64 entries"),
    "offset": (lambda: tb.Layout((2,)).index(UNPRINTABLE), "offset has a number"),
    "axis": (lambda: tb.concat([repeated(2)], -UNPRINTABLE), "axis has a number"),
    "groups": (lambda: tb.shuffle(repeated(2, 4), groups=2**70), "does not divide"),
    "block": (lambda: tb.Quant(1, block=(1, 2**63)), rf"block=\(1, {2**63}\) has"),
    "long block": (lambda: tb.Quant(1, block=[1] * 999), "block has over 64 entries"),
    "mask": (lambda: tb.Quant(1, mask=1 << 10**6), "mask has a number"),
    "endless xs": (lambda: tb.concat(repeat(repeated(1))), "xs has too many"),
    "padding": (lambda: conv(padding=STEP), r"2\*\*56"),
    "endless padding": (lambda: conv(padding=ENDLESS), "padding must be an integer"),
    "stride": (lambda: conv(stride=range(HUGE)), "stride has over 64"),
    "dilation": (lambda: conv(dilation=repeated(HUGE, dtype="i8")), "dilation has"),
    "number": (lambda: tb.binary("add", 10**400, 1), "too large for a float"),
    "ragged": (lambda: tb.asarray([[1], [1, 2]]), "is not a tensor"),
    "step": (lambda: tb.asarray(repeated(3))[::0], "a step other than 0"),
    "slice": (lambda: tb.asarray(repeated(3))[1.5:], "no slice of axis 0"),
    "bad tag": (lambda: tb.quantize(repeated(2**50), "s8", layout="zz"), "tag 'zz'"),
    "bad out": (lambda: tb.quantize(repeated(2**50), "s8", out=np.ones(3)), "out has"),
}
# No machine has the addresses for these, whatever it promises.
TOO_LARGE = {
    "reorder": lambda: tb.reorder(repeated(2**56)),
    "block": lambda: tb.reorder(repeated(2, 3), f"aB{2**55}b"),
    "binary": lambda: tb.binary("add", repeated(2**28, 1), repeated(2**28)),
    "matmul": lambda: tb.matmul(repeated(2**28, 0), repeated(0, 2**28)),
    "conv": lambda: conv(padding=2**27 - 2),
    "plan": lambda: tb.plan(tb.matmul, repeated(2**28, 1), repeated(1, 2**28)),
    "quantize": lambda: tb.quantize(repeated(2**56), "s8"),
    "scales": lambda: tb.quantize(repeated(0, 2**56), "s8", axis=1),
    "asarray": lambda: tb.asarray(repeated(2**56, dtype=ml_dtypes.int4)),
    "empty": lambda: tb.empty(tb.Layout((2**56,)), "S1024"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name):
    call, message = REFUSED[name]
    with pytest.raises((ValueError, TypeError), match=message) as caught:
        call()
    assert_ours(caught.value)
    assert len(str(caught.value)) < 400


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_result_that_cannot_exist_is_refused_before_any_work(name):
    with pytest.raises(MemoryError, match=r"Layout\(\(.* needs [\d,]+ bytes.*a part"):
        TOO_LARGE[name]()


BYTES = repeated(0, HUGE, 2, dtype="i1")
# The operands, the options, and the shape of the result, which holds only zeros.
EMPTY = [
    (tb.conv, [repeated(0, 1, HUGE), repeated(1, 1, 3)], {}, (0, 1, HUGE - 2)),
    (tb.conv, [repeated(1, 0, HUGE), repeated(2, 0, HUGE)], {}, (1, 2, 1)),
    (tb.conv, [repeated(1, 0, 2**20, 2**20)] * 2, {}, (1, 1, 1, 1)),
    (tb.conv, [repeated(1, 0, 3), repeated(0, 0, 1)], {"groups": 2**50}, (1, 0, 3)),
    (tb.matmul, [repeated(HUGE, 0, 3), repeated(3, 2)], {}, (HUGE, 0, 2)),
    (tb.matmul, [grouped(0, HUGE), repeated(HUGE, 3, dtype="i1")], {}, (0, 3)),
    (tb.brgemm, [repeated(HUGE, 2, 0), repeated(HUGE, 0, 2)], {}, (2, 2)),
    (tb.brgemm, [grouped(HUGE, 2, 0), BYTES.swapaxes(0, 1)], {}, (2, 2)),
    (tb.brgemm, [grouped(0, 2, HUGE), BYTES], {}, (2, 2)),
    (tb.reorder, [repeated(0, HUGE), "Ba16b"], {}, (0, HUGE)),
    (tb.concat, [[repeated(0, HUGE)] * 2, 1], {}, (0, 2 * HUGE)),
    (tb.shuffle, [repeated(0, HUGE)], {"groups": 2**20}, (0, HUGE)),
    (tb.binary, ["add", repeated(0, HUGE), repeated(HUGE)], {}, (0, HUGE)),
    (tb.quantize, [repeated(0, HUGE), "s8"], {}, (0, HUGE)),
    (tb.quantize, [repeated(0, HUGE), "u8"], {"block": (None, 2**39)}, (0, HUGE)),
    (tb.dequantize, [grouped(0, HUGE)], {}, (0, HUGE)),
    (tb.pack_weights, [repeated(0, HUGE)], {}, (0, HUGE)),
]


@pytest.mark.parametrize(("call", "operands", "options", "shape"), EMPTY)
def test_an_empty_tensor_may_have_huge_axes(backend, call, operands, options, shape):
    result = call(*operands, **options, backend=backend)
    assert result.shape == shape
    assert not np.asarray(result).any()


@pytest.mark.parametrize("step", [2**30, STEP])
def test_the_longest_steps_of_a_convolution(backend, step):
    x, w = np.arange(1, 10, dtype="f4").reshape(1, 1, 3, 3), repeated(1, 1, 2, 2)
    y = tb.conv(x, w, stride=step, padding=step, dilation=step, backend=backend)
    assert np.asarray(y).tolist() == [[[[1, 1], [1, 1]]]]  # each sees only x[0, 0]


@pytest.mark.parametrize("size", [2**32, 2**62, LONGEST])
def test_a_block_longer_than_its_axis_is_the_axis(backend, size):
    x = np.array([[1, -2, 3], [40, 5, -6]], "f4")
    q, rows = (tb.quantize(x, "s8", block=(1, n), backend=backend) for n in (size, 3))
    assert_same_bits(q, rows)
    assert_same_bits(*(tb.dequantize(t, backend=backend) for t in (q, rows)))
    w = np.ones((3, 2), "i1")
    assert_same_bits(*(tb.matmul(t, w, backend=backend) for t in (q, rows)))


def test_the_reference_keeps_no_table_of_taps_by_outputs():
    x, w = repeated(1, 1, 4000), repeated(1, 1, 500)
    assert peak_bytes(lambda: tb.conv(x, w, backend="reference")) < 500 * 3501


def test_a_small_view_splits_only_its_own_groups():
    quant = tb.Quant([1, 2, 3], block=(2**20,))
    whole = tb.asarray(repeated(3 * 2**20, dtype="i1"), quant)
    key = slice(2**21 - 1, 2**21 + 1)
    assert np.asarray(tb.dequantize(whole[key])).tolist() == [2, 3]
    scales = np.arange(1, 1 + 2**16, dtype="f4")
    whole = tb.asarray(repeated(2**21, dtype="i1"), tb.Quant(scales, block=(32,)))
    assert np.asarray(tb.dequantize(whole[95:98])).tolist() == [3, 4, 4]
    assert peak_bytes(lambda: whole[95:98]) < scales.nbytes


def test_a_sparse_four_bit_view_unpacks_only_its_elements():
    data = np.random.default_rng(0).integers(256, size=2**21, dtype="u1")
    whole = tb.from_buffer(data, tb.Layout((64, 2**16)), "s4")
    view = whole[::-1, 5:8]
    assert_same_bits(view, np.asarray(whole)[::-1, 5:8])
    assert peak_bytes(lambda: np.asarray(view)) < data.nbytes // 10


def test_the_search_for_an_index_ends():
    windows = tb.Layout.from_strides((2**12,) * 4, (2,) * 4)
    assert windows.index(16381) is None
    assert windows.offset(windows.index(16382)) == 16382
    assert "<svg" in windows._repr_html_()
    knapsack = tb.Layout.from_strides((2**9,) * 5, (2**20,) * 4 + (1,))
    with pytest.raises(ValueError, match="65,536 guesses"):
        knapsack.index(2**30 + 2**19)
