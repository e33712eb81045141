"""The three kernels of matmul, brgemm and conv, in guarded memory on the device."""

import numpy as np
import pytest

import tilebook as tb
from tests.arithmetic import quarters
from tests.products import RECIPES, Brgemm, Conv, Matmul, sweep
from tests.support import THOROUGH, assert_same_bits

pytest.importorskip("pyopencl")

import pyopencl as cl

from tests.backends.opencl.guarded import on_device
from tests.backends.opencl.simulation import REPORTS
from tilebook.backends.opencl import launch
from tilebook.backends.opencl.product import products, strips
from tilebook.lowering import Declined

pytestmark = pytest.mark.usefixtures("opencl")

WORDS = {"cpu": "vector registers", "gpu": "local memory", "general": "one element"}


@pytest.fixture
def general(shape, monkeypatch):
    """The tiles decline. Asking for a shape makes the back end forget its plans."""

    def decline(term):
        raise Declined("the test says so")

    monkeypatch.setattr(products, "tables", decline)


def check(primitive, recipe, seed):
    lengths = (1, 2, 5, 7, 16, 19) if REPORTS else (1, 2, 5, 16, 19, 33, 70)
    return primitive(recipe, seed, lengths).check("opencl", on_device)


@pytest.mark.oclgrind
@pytest.mark.parametrize("primitive", [Matmul, Brgemm, Conv])
def test_tiles(shape, primitive):
    cases = sweep("oclgrind" if REPORTS else "opencl", primitive)
    plans = [check(primitive, *case) for case in cases]
    assert any(WORDS[shape] in plan.inner_loop for plan in plans)


@pytest.mark.oclgrind
@pytest.mark.parametrize("shape", ["cpu"], indirect=True)
@pytest.mark.parametrize("primitive", [Matmul, Brgemm, Conv])
@pytest.mark.usefixtures("general")
def test_the_general_path(primitive):
    cases = sweep("opencl" if THOROUGH and not REPORTS else "oclgrind", primitive)
    plans = [check(primitive, *case) for case in cases]
    assert any(WORDS["general"] in plan.inner_loop for plan in plans)


@pytest.mark.oclgrind
@pytest.mark.parametrize("recipe", RECIPES if THOROUGH else RECIPES[:1], ids=str)
def test_several_blocks_and_panels_with_tails(shape, recipe):
    sizes = (50, 35, 35) if REPORTS else (200, 270, 300)
    for seed in range(1 if REPORTS else 3):
        Matmul(recipe, seed, sizes=sizes).check("opencl", on_device)


def test_a_group_of_scales_may_be_longer_than_a_panel(shape):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-128, 128, (100, 700), "i1"), rng.integers(-8, 8, (700, 140))
    a = tb.asarray(a, tb.Quant(rng.random((100, 3)), block=(1, 300)))
    b = tb.reorder(b, dtype="s4", backend="reference")
    b = tb.asarray(b, tb.Quant(rng.random(140), 3, axis=1))
    expected = tb.matmul(a, b, backend="reference")
    assert_same_bits(tb.matmul(a, b, backend="opencl"), expected)


def check_offsets(words):
    """Two blocks of rows, and groups that are longer than a panel and end in a tail."""
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-128, 128, size, "i1") for size in ((100, 310), (310, 20)))
    a = tb.asarray(a, tb.Quant(rng.random(100), 3, axis=0))
    scale, offset = rng.normal(size=(2, 3, 20))
    b = tb.asarray(b, tb.Quant(scale, offset=offset, block=(150, 1)))
    plan = tb.plan(tb.matmul, a, b, backend="opencl")
    assert words in plan.inner_loop
    assert_same_bits(plan.run(), tb.matmul(a, b, backend="reference"))


def test_tiles_add_the_offsets(shape):
    check_offsets(WORDS[shape])


@pytest.mark.parametrize("shape", ["cpu"], indirect=True)
@pytest.mark.usefixtures("general")
def test_the_general_path_adds_the_offsets():
    check_offsets(WORDS["general"])


@pytest.mark.parametrize("shape", ["cpu"], indirect=True)
def test_the_tile_for_wider_vectors(shape, monkeypatch):
    monkeypatch.setattr(products, "TILE_ROWS", products.WIDE_TILE_ROWS)
    plan = Matmul(RECIPES[0], 0, sizes=(110, 40, 150)).check("opencl", on_device)
    assert plan.inner_loop.startswith("12 x 16")


def test_more_blocks_than_one_enqueue_takes(shape, monkeypatch):
    monkeypatch.setattr(launch, "MAX_ITEMS", 256 if shape == "gpu" else 2)
    Matmul(RECIPES[0], 0, sizes=(200, 270, 20)).check("opencl", on_device)


def test_a_gpu_gets_a_long_product_in_short_launches(shape, monkeypatch):
    sizes, enqueue = [], launch.enqueue

    def counted(program, arguments, groups, size):
        sizes.append(groups)
        enqueue(program, arguments, groups, size)

    monkeypatch.setattr(launch, "enqueue", counted)
    monkeypatch.setattr(launch, "is_cpu", lambda device: False)
    monkeypatch.setattr(launch, "MAX_PRODUCTS", 64 * 64 * 20)  # one block of a GPU's
    units = launch.queue().device.max_compute_units
    a, b = quarters((200 * units, 20)), quarters((20, 50))
    assert_same_bits(tb.matmul(a, b, backend="opencl"), a @ b)
    assert max(sizes) == units < sum(sizes)


def test_an_empty_batch_of_any_length_needs_no_table(shape):
    a, b = np.empty((2**40, 2, 0), "f4"), np.empty((2**40, 0, 3), "f4")
    assert not np.asarray(tb.brgemm(a, b, backend="opencl")).any()


def declined(primitive, *inputs, **options):
    """Why the tiles would not take a problem, which the general path has got right."""
    plan = tb.plan(primitive, *inputs, **options, backend="opencl")
    assert_same_bits(plan.run(), primitive(*inputs, **options, backend="reference"))
    assert plan.impl == "opencl:general"
    return dict(plan.declined)["opencl:tiles"]


def test_the_tiles_say_why_they_decline(shape, monkeypatch):
    x, w = quarters((1, 6, 70)), quarters((6, 6, 65), 1) // 8
    assert "one output channel" in declined(tb.conv, x, w[:, :1, :3], groups=6)
    assert "61 taps" in declined(tb.conv, x, w, padding=1)
    by_width, by_channel = (
        tb.reorder(x, tag, backend="reference") for tag in ("aCb4c", "aBc4b")
    )
    assert "cut across" in declined(tb.conv, by_width, w[..., :3])
    assert "cut across" in declined(tb.conv, by_channel, w[:, :3], groups=2)
    monkeypatch.setattr(strips, "SMALL_TABLES", 0)
    assert "larger than the tensors" in declined(tb.matmul, x[0, 0], x[0, 1])


def test_the_most_taps_that_have_a_bit_each(shape):
    x, w = quarters((1, 2, 70)), quarters((3, 2, 61), 1)
    plan = tb.plan(tb.conv, x, w, padding=60, backend="opencl")
    assert plan.impl == "opencl:tiles"
    assert_same_bits(plan.run(), tb.conv(x, w, padding=60, backend="reference"))


def test_one_program_serves_every_shape_layout_and_primitive(shape):
    x, w = quarters((2, 5, 9, 8)), quarters((7, 5, 3, 3))
    plans = [
        tb.plan(tb.matmul, x, x.mT, backend="opencl"),
        tb.plan(tb.matmul, w[0, :, 0].T, x[0, :, 0], backend="opencl"),
        tb.plan(tb.brgemm, x[0], x[1].mT, backend="opencl"),
        tb.plan(tb.conv, x, w, stride=2, padding=1, backend="opencl"),
    ]
    assert len({plan.source for plan in plans}) == 1
    assert WORDS[shape] in plans[0].inner_loop


def test_a_chain_of_products_neither_copies_nor_waits(shape, monkeypatch):
    def network(x, w):
        w = tb.pack_weights(w, "conv", backend=backend)
        y = tb.conv(x, w, padding=1, layout="aBc8b", backend=backend)
        z = tb.matmul(y, x.transpose(0, 2, 1), backend=backend)
        return tb.brgemm([z[0], z[1]], [x[0], x[1]], backend=backend)

    def forbidden(*arguments, **options):
        raise AssertionError("the host copied or waited")

    x, w = (tb.asarray(quarters(size) // 16) for size in ((2, 5, 9), (7, 5, 3)))
    backend = "reference"
    expected, backend = network(x, w), None
    x, w = x.to("opencl"), w.to("opencl")
    with monkeypatch.context() as patch:
        patch.setattr(cl, "enqueue_copy", forbidden)
        patch.setattr(cl.CommandQueue, "finish", forbidden)
        patch.setattr(cl.Event, "wait", forbidden)
        result = network(x, w)
    assert result.device == "opencl"
    assert_same_bits(result.to("cpu"), expected)
