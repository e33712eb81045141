"""What PyTorch relies on, held without it: NumPy and Tensors stand in as producers."""

import gc
import weakref

import numpy as np
import pytest

import tilebook as tb
from tests.support import assert_same_bits, random_values
from tilebook.core import dlpack


class Foreign:
    """Another library's tensor, of which only DLPack and these attributes are known."""

    def __init__(self, array, **attributes):
        self.__dlpack__ = tb.asarray(array).__dlpack__
        vars(self).update(attributes, shape=array.shape)


@pytest.mark.parametrize("name", ["f32", "bf16", "f8_e4m3", "f8_e5m2", "e8m0"])
@pytest.mark.parametrize(
    "key", [(), (slice(1, 3), slice(None, None, 2)), (slice(0),), (1, 2, ...)]
)
def test_as_input_and_as_out(name, key):
    x = random_values((3, 4), name)[key]
    whole, expected = (random_values((4, 3), name, 1).T for _ in range(2))
    expected[key] = x
    tb.reorder(Foreign(x), out=Foreign(whole[key]), backend="reference")
    assert_same_bits(whole, expected)


def test_the_source_lives_as_long_as_a_view_of_it():
    x = random_values((12,), "bf16").copy()
    alive, expected = weakref.ref(x), x[5:].copy()
    view = tb.asarray(Foreign(x))[5:]
    del x
    gc.collect()
    assert alive() is not None
    assert_same_bits(view, expected)
    del view
    gc.collect()
    assert alive() is None


def test_a_read_only_source_stays_so():
    x = np.broadcast_to(np.zeros(3, "f4"), (3,))
    with pytest.raises(ValueError, match="read-only"):
        tb.reorder(np.ones(3, "f4"), out=Foreign(x))


def test_a_capsule_without_a_version_can_be_written():
    """PyTorch exported only these for years, and NumPy makes them read-only."""
    x = np.zeros((3, 2), "f4").T
    old = Foreign(x, __dlpack__=lambda stream=None: x.__dlpack__())
    tb.reorder(np.arange(6, dtype="f4").reshape(2, 3), out=old, backend="reference")
    assert x.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_copy_is_refused_as_out():
    x = np.zeros(3, "f4")
    copier = Foreign(x, __dlpack__=lambda **how: x.__dlpack__(**how | {"copy": True}))
    with pytest.raises(ValueError, match="read-only"):
        tb.reorder(np.ones(3, "f4"), out=copier)


@pytest.mark.usefixtures("opencl")
def test_a_device_tensor_is_exported_only_as_a_copy_on_request():
    t = tb.asarray(np.arange(6, dtype="f4")).to("opencl")[::-2]
    assert np.from_dlpack(t, device="cpu").tolist() == [5, 3, 1]
    for options in ({}, {"copy": True}, {"dl_device": (1, 0), "copy": False}):
        with pytest.raises(BufferError, match="needs a host tensor"):
            t.__dlpack__(**options)


def test_scales_come_through_dlpack():
    scales = random_values((4,), "e8m0")[:1]
    assert_same_bits(tb.Quant(Foreign(scales)).scale, scales)


def spoiled(**fields):
    def export(**options):
        capsule = np.ones(3).__dlpack__(**options)
        for name, value in fields.items():
            setattr(dlpack._head(capsule), name, value)
        return capsule

    return export


@pytest.mark.parametrize(
    ("attributes", "error", "message"),
    [
        ({"requires_grad": True}, ValueError, "requires_grad=True.*detach"),
        ({"is_neg": lambda: True}, ValueError, "resolve_neg"),
        ({"__dlpack__": spoiled(data=None)}, ValueError, "has no memory"),
        ({"__dlpack__": spoiled(device=(2, 0))}, TypeError, "CPU's memory"),  # CUDA
        ({"__dlpack__": spoiled(code=99)}, TypeError, "a type that tilebook has"),
    ],
)
def test_what_cannot_be_shared(attributes, error, message):
    with pytest.raises(error, match=rf"Foreign of shape \(3,\).*{message}"):
        tb.asarray(Foreign(np.ones(3), **attributes))


def test_negative_strides_are_exported_only_as_a_copy():
    t = tb.asarray(np.arange(3))[::-1]
    with pytest.raises(BufferError, match="negative strides"):
        np.from_dlpack(t)
    copy = np.from_dlpack(t, copy=True)
    assert (copy.tolist(), copy.strides) == ([2, 1, 0], (copy.itemsize,))
