"""Q8_0 and Q4_0, against the gguf package."""

import gguf
import ml_dtypes
import numpy as np
import pytest

import tilebook as tb
from tests.faults import assert_ours
from tests.support import THOROUGH, assert_same_bits

pytestmark = pytest.mark.parametrize("kind", ["Q8_0", "Q4_0"])
BYTES = {"Q8_0": 34, "Q4_0": 18}


def theirs(x, kind):
    with np.errstate(all="ignore"):
        return gguf.quantize(x, gguf.GGMLQuantizationType[kind])


def assert_decodes(data, shape, kind, backend="reference"):
    wanted = gguf.dequantize(data, gguf.GGMLQuantizationType[kind]).reshape(shape)
    t = tb.gguf.decode(data, shape, kind)
    assert_same_bits(tb.dequantize(t, backend=backend), wanted)


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, "f4")


def awkward():
    """Ties and their neighbours, equal peaks of either sign, zeros, and extremes."""
    rows = []
    for peak in (127, -127, 8, -8):
        ties = np.resize(np.arange(0.5 - abs(peak), abs(peak), dtype="f4"), (9, 31))
        for near in (ties, np.nextafter(ties, 200), np.nextafter(ties, -200)):
            rows += [*np.insert(near, 5, peak, axis=1)]
    for start in ([0], [-0.0], [0, -0.0], [3, -3], [-3, 3], [1e-45], [5e5, 1]):
        rows.append(np.resize(np.array(start, "f4"), 32))
    rows = np.array(rows, "f4")
    # From f32's smallest normal scales, through f16's subnormal ones, to its largest.
    factors = np.float32(2) ** np.arange(-118, 17, 0.05, dtype="f4")
    swept = normal(len(factors), 32) * factors[:, None]
    return np.vstack([rows, rows * np.float32(0.3), swept])


def test_awkward_values_give_the_same_bytes_and_come_back_the_same(kind):
    x = awkward()
    data = tb.gguf.encode(x, kind)
    assert_same_bits(data, theirs(x, kind))
    assert_decodes(data, x.shape, kind)


def test_a_scale_with_no_reciprocal_gives_zeros(kind):
    x = normal(3, 32) * np.float32(1e-39)
    x[:, 7] = 0
    data = tb.gguf.encode(x, kind)
    # Here gguf casts infinity to an integer, which each processor does its own way.
    assert_same_bits(data[:, :2], theirs(x, kind)[:, :2])
    assert not data[:, 2:].any()
    assert_decodes(data, x.shape, kind)


@pytest.mark.parametrize("shape", [(32,), (1, 96), (32, 64), (2, 3, 64)])
@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", ml_dtypes.bfloat16, "i2"])
def test_any_rank_and_type(kind, shape, dtype):
    x = (normal(*shape) * 50).astype(dtype)
    data = tb.gguf.encode(x, kind)
    assert_same_bits(data, theirs(x.astype("f4"), kind))
    assert_decodes(data, shape, kind)


def test_any_layout_and_a_quantized_input(kind):
    x = normal(5, 64)
    blocked = tb.reorder(x, "Ba16b", backend="reference")
    for same in (np.asfortranarray(x), x[::-1].copy()[::-1], blocked):
        assert_same_bits(tb.gguf.encode(same, kind), theirs(x, kind))
    stored = (x * 20).astype("i1")
    quantized = tb.asarray(stored, tb.Quant(0.25))
    assert_same_bits(tb.gguf.encode(quantized, kind), theirs(stored / 4, kind))
    shifted = tb.asarray(stored, tb.Quant(0.25, offset=3))
    assert_same_bits(tb.gguf.encode(shifted, kind), theirs(stored / 4 + 3, kind))


@pytest.mark.parametrize("shape", [(0,), (0, 32), (3, 0)])
def test_empty(kind, shape):
    data = tb.gguf.encode(np.empty(shape, "f4"), kind)
    assert (data.size, tb.gguf.decode(data, shape, kind).shape) == (0, shape)


def test_every_form_of_data_decodes_to_a_copy(kind):
    data = tb.gguf.encode(normal(2, 64), kind)
    wanted = np.array(tb.gguf.decode(data, (2, 64), kind))
    blocks, strided = data.reshape(4, -1), np.asfortranarray(data)
    for form in (data.tobytes(), bytearray(data), memoryview(data), blocks, strided):
        t = tb.gguf.decode(form, [2, 64], kind.lower())
        assert_same_bits(t, wanted)
    one = tb.gguf.decode(blocks[0], (32,), kind)
    assert not np.shares_memory(one.data, data)
    assert not np.shares_memory(one.quant.scale, data)


def test_a_file_round_trip_feeds_matmul(kind, tmp_path):
    w = np.rint(normal(64, 32) * 2).clip(-7, 7)
    w[:, 3] = {"Q8_0": 127, "Q4_0": -8}[kind]
    w *= np.float32(2) ** (
        np.arange(64, dtype="f4")[:, None] % 3
    )  # exact in the format
    writer = gguf.GGUFWriter(tmp_path / "w.gguf", "llama")
    raw_dtype = gguf.GGMLQuantizationType[kind]
    writer.add_tensor("w", tb.gguf.encode(w, kind), raw_dtype=raw_dtype)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    (entry,) = gguf.GGUFReader(tmp_path / "w.gguf").tensors
    with pytest.raises(ValueError, match=r"in reverse: pass \(64, 32\)"):
        tb.gguf.decode(entry.data, entry.shape, entry.tensor_type)
    t = tb.gguf.decode(entry.data, entry.shape[::-1], entry.tensor_type)
    x = np.rint(normal(3, 32) * 4)
    assert np.array_equal(tb.matmul(x, t.T, backend="reference"), x @ w.T)


def test_every_back_end_reads_the_result(kind, backend):
    assert_decodes(theirs(normal(3, 64), kind), (3, 64), kind, backend)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, -1e7, 1e300])
def test_a_value_that_no_scale_fits_is_named(kind, value):
    x = np.ones((2100, 64))
    x[2050, 37] = value
    with pytest.raises(ValueError, match=r"x at \(2050, 37\) is .*Replace"):
        tb.gguf.encode(x, kind)


def test_bad_arguments(kind):
    data = bytes(BYTES[kind])
    for error, message, call, *arguments in [
        (ValueError, "multiple of 32", tb.gguf.encode, np.ones((32, 3)), kind),
        (ValueError, r"shape \(\)", tb.gguf.encode, 1.0, kind),
        (TypeError, "complex", tb.gguf.encode, np.ones(32, complex), kind),
        (ValueError, "'Q4_K'", tb.gguf.encode, np.ones(32), "Q4_K"),
        (TypeError, "kind=8", tb.gguf.decode, data, (32,), 8),
        (ValueError, f"needs {2 * len(data)}", tb.gguf.decode, data, (64,), kind),
        (TypeError, "not str", tb.gguf.decode, "w.gguf", (32,), kind),
        (TypeError, "float64", tb.gguf.decode, np.ones(len(data)), (32,), kind),
        (
            ValueError,
            "inf in block 1",
            tb.gguf.decode,
            data + b"\0\x7c" + data[2:],
            64,
            kind,
        ),
    ]:
        with pytest.raises(error, match=message):
            call(*arguments)


def test_fuzzed_data_decodes_as_gguf_does_or_raises_our_error(kind):
    random = np.random.default_rng(1)
    sizes = [-32, 0, 1, 2, 3, 31, 32, 32, 64, 64, 2**31, 2**62, 2**70, 1.5, None]
    outcomes = set()
    for _ in range(20_000 if THOROUGH else 400):
        shape = [int(random.integers(1, 4)), 32 * int(random.integers(1, 3))]
        count = shape[0] * shape[1] // 32 * BYTES[kind]
        if random.random() < 0.5:
            picks = random.integers(len(sizes), size=random.integers(4))
            shape = [sizes[pick] for pick in picks]
        count = random.choice([count, count, count, count - 1, count + 18, 0])
        data = random.integers(256, size=count, dtype="u1")
        try:
            t = tb.gguf.decode(data, shape, kind)
        except (ValueError, TypeError) as error:
            assert_ours(error)
            outcomes.add(str(error).split()[0])
        else:
            outcomes.add("decoded")
            assert t.shape == tuple(shape)
            if count:
                assert_decodes(data, shape, kind)
    assert outcomes == {"decoded", "data", "shape"}
