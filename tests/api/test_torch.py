"""PyTorch's tensors go in and out through DLPack, without a copy."""

import gc
import weakref

import numpy as np
import pytest

import tilebook as tb
from tests.support import assert_same_bits

torch = pytest.importorskip("torch")

TYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f8_e4m3": torch.float8_e4m3fn,
    "f8_e5m2": torch.float8_e5m2,
    "s32": torch.int32,
    "s8": torch.int8,
    "u8": torch.uint8,
}
VIEWS = {
    "dense": lambda x: x,
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "permuted": lambda x: x.permute(3, 1, 0, 2),
    "with gaps": lambda x: x[1:, ::2, :, 1:4],
    "empty": lambda x: x[:, :0],
    "0-d": lambda x: x[1, 2, 3, 4],
}


def numbers(*shape, dtype=torch.float32):
    """Small and whole, so that every type and every sum holds them."""
    random = torch.Generator().manual_seed(0)
    return torch.randint(0, 5, shape, generator=random).to(dtype)


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("view", [*VIEWS, "expanded"])
def test_in_and_out_without_a_copy(name, view):
    make = VIEWS.get(view, lambda x: x[:, :1].expand(-1, 7, -1, -1))
    x = make(numbers(2, 3, 4, 5, dtype=TYPES[name]))
    t = tb.asarray(x)
    assert t.dtype == tb.empty(t.layout, name).dtype
    assert_same_bits(np.asarray(t, "f4"), x.float().numpy())
    y = torch.from_dlpack(t)
    assert (y.shape, y.dtype) == (x.shape, x.dtype)
    if x.numel():
        assert t.data.ctypes.data == y.data_ptr() == x.data_ptr()
        assert t.layout.strides == y.stride() == x.stride()


@pytest.mark.parametrize("name", ["f32", "bf16", "f8_e4m3"])
@pytest.mark.parametrize("view", VIEWS)
def test_as_out(backend, name, view):
    whole = torch.zeros(2, 3, 4, 5).to(TYPES[name])
    out = VIEWS[view](whole)
    x = numbers(*out.shape)
    tb.binary("add", x, 1, out=out, backend=backend)
    assert torch.equal(out.float(), x + 1)
    if view != "channels last":  # which is a copy
        assert whole.float().count_nonzero() == out.numel()


def test_out_may_be_a_view_of_the_input(backend):
    x = numbers(9, 9)
    expected = x.T.clone()
    tb.reorder(x.T, out=x, backend=backend)
    assert torch.equal(x, expected)
    with pytest.raises(ValueError, match="out overlaps itself"):
        tb.reorder(x, out=torch.zeros(9).expand(9, 9), backend=backend)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("form", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("options", [{"stride": 2}, {"padding": "same", "bias": False}])
def test_the_recipe(dtype, form, options):
    from book.recipes.with_torch import conv_relu

    layer = torch.nn.Conv2d(4, 6, 3, groups=2, **options)
    for parameter in layer.parameters():
        parameter.data = numbers(*parameter.shape) - 2
    x = numbers(2, 4, 9, 8).contiguous(memory_format=form)
    expected = layer(x).relu().to(dtype)
    y = conv_relu(layer.to(dtype), x.to(dtype))
    assert y.dtype == dtype
    assert y.is_contiguous(memory_format=form)
    assert torch.equal(y, expected)


def test_a_tensor_keeps_its_source_alive_and_no_longer():
    memory = np.arange(6, dtype="i2")
    alive = weakref.ref(memory)
    there = tb.asarray(torch.from_numpy(memory).view(torch.bfloat16))[2:]
    back = torch.from_dlpack(there)
    del memory, there
    gc.collect()
    assert alive() is not None
    assert back.view(torch.int16).tolist() == [2, 3, 4, 5]
    del back
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e8m0fnu])
def test_scales_keep_their_type(dtype):
    quant = tb.Quant(torch.tensor([0.5, 4]).to(dtype), axis=0)
    assert quant.scale.dtype.name == str(dtype).removeprefix("torch.")
    t = tb.asarray(torch.tensor([2, 3], dtype=torch.int8), quant)
    assert torch.from_dlpack(tb.dequantize(t)).tolist() == [1, 12]


def test_requires_grad_is_refused_wherever_it_stands():
    x, leaf = torch.ones(2, 2), torch.zeros(2, 2, requires_grad=True)
    for call in (
        lambda: tb.asarray(leaf),
        lambda: tb.matmul(x, x, bias=leaf),
        lambda: tb.reorder(x, out=leaf),
        lambda: tb.Quant(leaf),
    ):
        with pytest.raises(ValueError, match=r"\(2, 2\) has requires_grad.*detach"):
            call()
    assert not leaf.any()


def freed():
    x = torch.ones(3)
    x.untyped_storage().resize_(0)
    return x


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: torch.tensor([1 + 2j]).conj().imag, ValueError, "resolve_neg"),
        (freed, ValueError, "has no memory"),
        (lambda: torch.ones(3).to_sparse(), TypeError, "Pass a dense tensor"),
        (lambda: torch.ones(3, device="meta"), TypeError, "CPU's memory"),
        (lambda: torch.empty(3, dtype=torch.float8_e4m3fnuz), TypeError, "a type"),
    ],
)
def test_what_cannot_be_shared(make, error, message):
    with pytest.raises(error, match=message):
        tb.asarray(make())


def test_negative_strides_do_not_abort_the_process():
    t = tb.asarray(np.arange(3, dtype="f4"))[::-1]
    with pytest.raises(BufferError, match=r"tb\.reorder"):
        torch.from_dlpack(t)
    assert torch.from_dlpack(tb.reorder(t)).tolist() == [2, 1, 0]


@pytest.mark.parametrize("name", TYPES)
def test_a_type_may_be_given_as_pytorch_spells_it(name):
    x = numbers(2, 3)
    assert_same_bits(tb.reorder(x, dtype=TYPES[name]), tb.reorder(x, dtype=name))


def test_a_type_that_only_pytorch_has_is_refused():
    with pytest.raises(TypeError, match=r"torch\.qint8 is not a type"):
        tb.reorder(numbers(2), dtype=torch.qint8)
