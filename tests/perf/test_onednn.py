"""The binding asks oneDNN the question that it says it does."""

import numpy as np
import pytest


@pytest.fixture
def six(onednn):
    return onednn.Memory((1, 6), "u8", "ab", np.arange(6, dtype=np.uint8))


def test_reorder_blocks_and_converts(onednn):
    src = onednn.Memory((2, 3), "f32", (1, 2), np.array([1, 4, 2, 5, 3, 300], "f4"))
    dst = onednn.reorder(src, onednn.Memory((2, 3), "u8", "aB4b")).run()
    assert dst.data.tolist() == [1, 2, 3, 0, 4, 5, 255, 0]


def test_concat_can_choose_the_layout(onednn, six):
    dst = onednn.concat([six, six], 1).run()
    assert (dst.shape, dst.strides) == ((1, 12), (12, 1))
    assert dst.data.tolist() == [*range(6), *range(6)]


@pytest.mark.parametrize(
    ("backward", "expected"), [(False, [0, 3, 1, 4, 2, 5]), (True, [0, 2, 4, 1, 3, 5])]
)
def test_shuffle_takes_the_size_of_a_group(onednn, six, backward, expected):
    dst = onednn.Memory((1, 6), "u8", "ab")
    assert onednn.shuffle(six, dst, 1, 3, backward).run().data.tolist() == expected


def test_what_would_crash_the_library_is_refused(onednn):
    with pytest.raises(ValueError, match="no letter tag"):
        onednn.Memory((2, 3), "u8", "abc")
    with pytest.raises(ValueError, match="buffer of 6 bytes"):
        onednn.Memory((2, 3), "u8", "ab", np.zeros(5, np.uint8))
