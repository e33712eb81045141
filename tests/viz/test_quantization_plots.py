"""The plots of quantization draw the right numbers, for any weights."""

from functools import partial

import ml_dtypes
import numpy as np
import pytest

import tilebook as tb
from tilebook import viz

error_plot = partial(viz.error_plot, backend="reference")
grid_plot = partial(viz.grid_plot, backend="reference")
WEIGHTS = np.random.default_rng(0).standard_t(3, (6, 80)).astype("f4")


def s4_error(blocks):
    """In percent, with a scale for each row."""
    scale = abs(blocks).max(axis=1, keepdims=True) / 7
    lost = np.rint(blocks / scale) * scale - blocks
    return 100 * np.linalg.norm(lost) / np.linalg.norm(blocks)


def labels(axes):
    return [label.get_text() for label in axes.get_xticklabels()]


def test_errors_and_sizes_by_granularity():
    conv = WEIGHTS.reshape(6, 5, 4, 4)
    by_block, by_bits = error_plot(conv, ["s4", "u4"], scale_dtype="f16").axes
    assert labels(by_block) == ["tensor", "row", "64", "32", "16"]
    wanted = [s4_error(WEIGHTS.reshape(-1, n)) for n in (480, 80, 16)]
    assert by_block.lines[0].get_ydata()[[0, 1, 4]] == pytest.approx(wanted, rel=1e-2)
    counts = np.array([1, 6, 12, 18, 30])
    for line, bits in zip(by_bits.lines, (16, 16 + 4), strict=True):
        assert line.get_xdata() == pytest.approx(4 + bits * counts / 480)


def test_errors_for_given_blocks():
    axes = error_plot(WEIGHTS, ml_dtypes.int4, blocks=[(None, 1), (2, None)]).axes[0]
    assert labels(axes) == ["6x1", "2x80"]
    wanted = s4_error(WEIGHTS.T), s4_error(WEIGHTS.reshape(3, -1))
    assert axes.lines[0].get_ydata() == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize("factor", [2.0**100, 2.0**-100])
def test_the_error_does_not_depend_on_the_unit(factor):
    line = error_plot(WEIGHTS * np.float32(factor), "s4").axes[0].lines[0]
    assert line.get_ydata()[1] == pytest.approx(s4_error(WEIGHTS), rel=1e-5)


def grid_of(axes):
    return [segment[0, 0] for segment in axes.collections[0].get_segments()]


def test_a_grid_lies_over_the_histogram():
    weights = np.array([-3, -0.0, 0, 0.25, 12], "f4")
    u4, f4 = grid_plot(weights, ["u4", "f4_e2m1"]).axes
    assert grid_of(u4) == list(range(-3, 13))
    assert grid_of(f4)[7:] == [0, 1, 2, 3, 4, 6, 8, 12]
    assert f4.get_title("left") == "f4_e2m1: 3 of 15 values used, error 2.0%"
    counts, edges, _ = u4.patches[0].get_data()
    assert (counts.sum(), edges[0], edges[-1]) == (5, -3, 12)


def test_a_grid_for_a_given_scale_and_quantized_weights():
    weights = tb.asarray(np.array([1, 2], "i1"), tb.Quant(10))
    (axes,) = grid_plot(weights, "s4", quant=tb.Quant(2, 1)).axes
    assert grid_of(axes) == list(range(-18, 14, 2))
    assert axes.patches[0].get_data()[1][-1] == 20
    (axes,) = grid_plot(weights, "u4", quant=tb.Quant(2, offset=0.5)).axes
    assert grid_of(axes) == [0.5 + 2 * q for q in range(16)]


def test_a_map_numbers_each_element_with_its_scale():
    axes = viz.scale_plot(tb.Granularity((2, 2, 3), block=(1, None, 2))).axes[0]
    assert "".join(text.get_text() for text in axes.texts) == "001001223223"
    assert axes.images[0].get_array().tolist() == [
        [0, 0, 1, 0, 0, 1],
        [2, 2, 3, 2, 2, 3],
    ]


def test_a_map_of_a_tensor_shows_its_scales_and_follows_a_view():
    t = tb.asarray(np.ones((2, 3), "i1"), tb.Quant([1, -2, 3, 4], block=(1, 2)))
    drawn = viz.scale_plot(t.T).axes[0].images[0].get_array()
    assert drawn.tolist() == [[1, 3], [1, 3], [2, 4]]


def test_a_map_of_a_huge_tensor_is_sampled():
    figure = viz.scale_plot(tb.Granularity((2**20, 2**30), block=(None, 2**29)))
    drawn = figure.axes[0].images[0].get_array()
    assert drawn.shape == (1024, 1024)
    assert drawn[-1].tolist() == [0] * 512 + [1] * 512


@pytest.mark.parametrize("weights", [np.zeros((2, 40), "f2"), np.float32(3)])
def test_flat_weights_draw_and_a_title_stays_text(weights):
    t, title = tb.quantize(weights, "s8", backend="reference"), r"$\no{$"
    for plot, x in (error_plot, weights), (grid_plot, weights), (viz.scale_plot, t):
        plot(x, title=title).draw_without_rendering()


@pytest.mark.parametrize(
    ("plot", "x", "options", "error", "message"),
    [
        (error_plot, [[1, np.nan]], {}, ValueError, r"weights at \(0, 1\) is nan"),
        (grid_plot, np.ones((0, 3)), {}, ValueError, "at least one"),
        (error_plot, "w.npy", {}, TypeError, "not a tensor"),
        (error_plot, WEIGHTS, {"dtypes": []}, ValueError, "dtypes is empty"),
        (error_plot, WEIGHTS, {"blocks": []}, ValueError, "names none"),
        (error_plot, WEIGHTS, {"blocks": (1, 32)}, TypeError, "each axis"),
        (grid_plot, WEIGHTS, {"dtypes": "f16"}, ValueError, "4 or 8 bits"),
        (grid_plot, [1, 2], {"quant": tb.Quant([1, 2], axis=0)}, ValueError, "one"),
        (viz.scale_plot, WEIGHTS, {}, TypeError, "no scales"),
        (viz.scale_plot, tb.Granularity((0, 2)), {}, ValueError, "with elements"),
    ],
)
def test_bad_arguments(plot, x, options, error, message):
    with pytest.raises(error, match=message):
        plot(x, **options)
