"""A Tensor's arithmetic operators are `tb.binary`, unless they meet NumPy."""

import operator

import numpy as np
import pytest

import tilebook as tb
from tests.support import assert_same_bits

A, B = np.array([[1, -2, 6]], "f4"), np.array([[4], [0.5]], "f4")
each_operator = pytest.mark.parametrize(
    "op", [operator.add, operator.sub, operator.mul, operator.truediv]
)


@each_operator
def test_with_a_tensor_or_a_python_number(op):
    a, b = tb.asarray(A), tb.asarray(B)
    cases = (op(a, b), op(A, B)), (op(a, 2), op(A, 2)), (op(0.5, a), op(0.5, A))
    for result, expected in cases:
        assert isinstance(result, tb.Tensor)
        assert_same_bits(result, expected)


@each_operator
@pytest.mark.parametrize("other", [B.astype("f8"), np.float64(3), np.int8(100)])
def test_with_numpy_the_result_is_numpys(op, other):
    x = np.array([[100, -7, 3]], "i1")
    t = tb.asarray(x)
    for result, expected in (op(t, other), op(x, other)), (op(other, t), op(other, x)):
        assert type(result) is np.ndarray
        assert_same_bits(result, expected)


def test_negation_keeps_the_sign_of_zero():
    x = np.array([[0.0, -0.0, 2]], "f4")
    assert_same_bits(-tb.asarray(x), -x)


def test_a_quantized_tensor_counts_by_its_values():
    t = tb.asarray(np.array([3, -4], "i1"), tb.Quant(0.5))
    assert_same_bits(t * 4, np.array([6, -8], "f4"))


def test_anything_else_is_refused():
    with pytest.raises(TypeError, match="unsupported operand"):
        tb.asarray(A) + None
