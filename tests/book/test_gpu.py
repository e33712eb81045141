"""A launch on the device is marked as an array, and scored against the device."""

import numpy as np
import pytest

from tilebook.testing import check

SOURCE = """
kernel void planes(global const float *src, global float *dst, int count, int step) {
    int i = get_global_id(0);
    if (i < count)
        for (int c = 0; c < 3; c++) dst[c * count + i] = src[i * step + c];
}"""


@pytest.fixture(scope="module")
def attempt(opencl):
    from book import gpu

    kernel = gpu.build(SOURCE)["planes"]

    def with_step(step):
        def planes_on_device(pixels):
            arrays = pixels, np.full(pixels.shape[::-1], np.nan, "f4")
            return gpu.Launch(kernel, [len(pixels)], [16], arrays, [len(pixels), step])

        return planes_on_device

    return with_step


def test_a_right_launch_is_scored_against_the_device(attempt):
    report = check(attempt(3), strict=True)
    assert "of the device's own copy" in report.diagnosis
    assert report.score > 0


def test_a_wrong_launch_shows_its_result(attempt):
    report = check(attempt(2))
    assert report.diagnosis == "Element [0, 1] should hold 3.0 but holds 2.0."
    assert report.score is None
    assert "actual" in str(report)
    assert 'aria-label="actual' in report._repr_html_()
