"""Every kind that `decode` takes, on random blocks, against the gguf package."""

import tracemalloc

import gguf
import ml_dtypes
import numpy as np
import pytest

import tilebook as tb
from tests.support import TYPES, assert_same_bits

# The stored type, the scales' type, their group, whether there are offsets, and the
# bytes of a block at which an f16 starts.
QUANTIZED = {
    "Q4_0": ("s4", "f16", 32, False, [0]),
    "Q4_1": ("u4", "f16", 32, True, [0, 2]),
    "Q5_0": ("s8", "f16", 32, False, [0]),
    "Q5_1": ("s8", "f16", 32, True, [0, 2]),
    "Q8_0": ("s8", "f16", 32, False, [0]),
    "Q4_K": ("u4", "f32", 32, True, [0, 2]),
    "Q5_K": ("s8", "f32", 32, True, [0, 2]),
    "Q6_K": ("s8", "f32", 16, False, [208]),
    "MXFP4": ("f4_e2m1", "e8m0", 32, False, []),
}
FLOATS = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
EDGES = np.array([0, -0.0, 6e-8, -6e-8, 6.1e-5, 1, -1, 65504, -65504], "f2")


def sizes(kind):
    return gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]


def random_blocks(kind, rows, columns):
    """Any bits, but for scales that are not finite. Half the scales are edges."""
    rng, (block, size) = np.random.default_rng(0), sizes(kind)
    data = rng.integers(0, 256, (rows * columns // block, size), np.uint8)
    for at in QUANTIZED[kind][-1]:
        scales = data[:, at : at + 2].view("f2")
        edge = ~np.isfinite(scales) | (rng.random(scales.shape) < 0.5)
        scales[edge] = rng.choice(EDGES, edge.sum())
    if kind == "MXFP4":
        data[:, 0] = np.resize([0, 1, 254, *range(255)], len(data))
    return data.reshape(rows, -1)


def theirs(data, kind):
    with np.errstate(all="ignore"):
        return gguf.dequantize(data, gguf.GGMLQuantizationType[kind])


@pytest.mark.parametrize("kind", QUANTIZED)
def test_values_are_those_of_gguf(kind, backend):
    rows = 300 if backend == "reference" else 20  # enough for several parts
    data = random_blocks(kind, rows, 512)
    t = tb.gguf.decode(data, (rows, 512), kind)
    assert_same_bits(tb.dequantize(t, backend=backend), theirs(data, kind))
    stored, scale, group, has_offsets, _ = QUANTIZED[kind]
    assert (t.dtype, t.quant.scale.dtype) == (TYPES[stored], TYPES[scale])
    assert t.quant.scale.shape == (rows, 512 // group)
    assert (t.quant.offset is not None) == has_offsets


def test_what_a_reader_hands_out(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "all.gguf", "llama")
    x = np.random.default_rng(0).standard_normal((3, 256), "f4")
    for kind in [*QUANTIZED, *FLOATS]:
        data = x.astype(FLOATS[kind]) if kind in FLOATS else random_blocks(kind, 3, 256)
        raw_dtype = gguf.GGMLQuantizationType[kind]
        writer.add_tensor(kind, data.view("u1"), raw_dtype=raw_dtype)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    entries = gguf.GGUFReader(tmp_path / "all.gguf").tensors
    assert len(entries) == 12
    for entry in entries:
        t = tb.gguf.decode(entry.data, entry.shape[::-1], entry.tensor_type)
        values = tb.reorder(t, dtype="f32", backend="reference")
        assert_same_bits(values, theirs(entry.data, entry.name))
        assert not np.shares_memory(t.data, entry.data)
        with pytest.raises(ValueError, match=r"in reverse|multiple of"):
            tb.gguf.decode(entry.data, entry.shape, entry.tensor_type)


@pytest.mark.parametrize("kind", FLOATS)
def test_floats_keep_their_type_and_their_bits(kind):
    x = np.array([[1, -0.0, np.inf], [np.nan, 1e-7, 3]], FLOATS[kind])
    for data in (x, x.tobytes(), x.view("u1"), np.asfortranarray(x)):
        assert_same_bits(tb.gguf.decode(data, (2, 3), kind), x)
    with pytest.raises(TypeError, match="not an array of float64"):
        tb.gguf.decode(x.astype("f8"), (2, 3), kind)


@pytest.mark.parametrize("kind", [*QUANTIZED, *FLOATS])
def test_the_length_must_be_right(kind):
    block, size = sizes(kind)
    assert tb.gguf.decode(b"", (0, block), kind).shape == (0, block)
    for count in (size - 1, size + 1, 2 * size):
        with pytest.raises(ValueError, match=f"data has {count} bytes.* needs {size}"):
            tb.gguf.decode(bytes(count), (block,), kind)


def test_other_kinds_are_refused_by_name():
    others = [x for x in gguf.GGMLQuantizationType if x.name not in QUANTIZED | FLOATS]
    assert len(others) > 10
    for kind in others:
        with pytest.raises(ValueError, match=f"kind='{kind.name}' is not supported"):
            tb.gguf.decode(bytes(256), (256,), kind)


@pytest.mark.parametrize(
    ("kind", "at", "message"),
    [
        ("Q4_K", 3, r"minimum nan in block 1, which starts at \(1, 0\)"),
        ("Q6_K", 209, "scale nan in block 1"),
        ("MXFP4", 0, "scale nan in block 1"),
    ],
)
def test_a_damaged_scale_is_named(kind, at, message):
    block, size = sizes(kind)
    data = np.zeros((2, size), "u1")
    data[1, at] = 255
    with pytest.raises(ValueError, match=message):
        tb.gguf.decode(data, (2, block), kind)


@pytest.mark.parametrize("kind", QUANTIZED)
def test_decoding_takes_little_more_memory_than_its_result(kind):
    shape = (2048, 2048)
    block, size = sizes(kind)
    data = np.zeros((shape[0], shape[1] // block * size), "u1")
    tracemalloc.start()
    t = tb.gguf.decode(data, shape, kind)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert t.data.nbytes <= held <= peak < 1.5 * held
