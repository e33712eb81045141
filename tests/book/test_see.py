"""The classifier, on tiny random weights, against ONNX's own evaluator."""

from collections import Counter
from functools import cache

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from book.see import in_onnx
from book.see.network import Recipe, ResNet, calibrate

SHAPE = 2, 3, 37, 42  # odd and even sizes on the way down
RECIPES = {
    "nchw": Recipe("nchw", packed=False, fused=False),
    "kept": Recipe(packed=False, fused=False),
    "packed": Recipe(fused=False),
    "fused": Recipe(),
}


@cache
def weights():
    random, found = np.random.default_rng(0), {}

    def layer(conv, norm, outputs, channels, taps):
        w = random.normal(size=(outputs, channels, taps, taps))
        found[f"{conv}.weight"] = w / np.sqrt(w[0].size)
        for part in "weight", "running_var":
            found[f"{norm}.{part}"] = random.uniform(0.5, 1.5, outputs)
        for part in "bias", "running_mean":
            found[f"{norm}.{part}"] = random.normal(0, 0.2, outputs)

    layer("conv1", "bn1", 8, 3, 7)
    for stage in range(1, 5):
        for name in f"layer{stage}.0", f"layer{stage}.1":
            layer(f"{name}.conv1", f"{name}.bn1", 8, 8, 3)
            layer(f"{name}.conv2", f"{name}.bn2", 8, 8, 3)
        layer(f"layer{stage}.0.downsample.0", f"layer{stage}.0.downsample.1", 8, 8, 1)
    found["fc.weight"], found["fc.bias"] = random.normal(size=(5, 8)), np.arange(5)
    return {name: w.astype("f4") for name, w in found.items()}


def images(seed, shape=SHAPE):
    return np.random.default_rng(seed).standard_normal(shape, "f4")


@cache
def by_onnx(seed, shape):
    evaluator = ReferenceEvaluator(in_onnx.graph(weights(), shape))
    return evaluator.run(None, {"images": images(seed, shape)})[0]


def error(net, seed):
    wanted = by_onnx(seed, shape := net.shape)
    return abs(net(images(seed, shape)) - wanted).max() / abs(wanted).max()


@pytest.mark.parametrize("name", RECIPES)
def test_each_recipe_gives_the_logits_of_onnx_run_after_run(name):
    net = ResNet(weights(), SHAPE, RECIPES[name], "reference")
    net(images(2, net.shape))  # must leave no trace
    assert error(net, 1) < 1e-5


def test_numba_gives_them_too():
    net = ResNet(weights(), (1, 3, 2, 2), Recipe())  # one size of tile to compile
    net(images(2, net.shape))  # must leave no trace
    assert error(net, 1) < 1e-5


def test_int8_is_near_on_images_that_it_was_not_calibrated_on():
    quants = calibrate(weights(), [images(3)], "reference")
    net = ResNet(weights(), SHAPE, Recipe(quants=quants), "reference")
    assert {t.dtype for t in net.tensors.values()} == {np.dtype("u1")}
    assert error(net, 1) < 0.03


def test_each_recipe_saves_one_kind_of_step():
    nets = (ResNet(weights(), SHAPE, r, "reference") for r in RECIPES.values())
    counts = [Counter(step.kind for step in net.steps) for net in nets]
    assert [c["reorder"] for c in counts] == [40, 1, 1, 1]
    assert [c["weight reorder"] for c in counts] == [20, 20, 0, 0]
    assert [c["add, relu"] for c in counts] == [25, 25, 25, 0]


def test_a_device_keeps_every_tensor(opencl):
    net = ResNet(weights(), SHAPE, Recipe(), "opencl")
    net(images(2))  # must leave no trace
    assert error(net, 1) < 1e-5
    assert {step.plan.out.device for step in net.steps} == {"opencl"}


def test_images_may_lie_in_any_order_and_are_left_alone():
    net, x = (
        ResNet(weights(), SHAPE, Recipe(), "reference"),
        np.asfortranarray(images(1)),
    )
    assert np.array_equal(net(x), net(images(1)))
    assert np.array_equal(x, images(1))


def test_another_shape_is_refused_and_not_broadcast():
    with pytest.raises(ValueError, match=r"shape \(1, 3, 37, 42\), but"):
        ResNet(weights(), SHAPE, Recipe(), "reference")(images(1)[:1])
