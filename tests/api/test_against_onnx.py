"""ONNX's own node cases. Its integer arithmetic truncates and wraps; ours does not."""

import pytest

import tilebook as tb
from tests.onnx_cases import node_cases
from tests.support import assert_same_bits


def test_concat(backend):
    for attributes, inputs, (output,) in node_cases("Concat", at_least=12):
        assert_same_bits(tb.concat(inputs, attributes["axis"], backend=backend), output)


@pytest.mark.parametrize("operator", ["Add", "Sub", "Mul", "Div"])
def test_float_arithmetic(backend, operator):
    cases = [case for case in node_cases(operator, 2) if case[2][0].dtype.kind == "f"]
    assert len(cases) >= 2
    for _, inputs, (output,) in cases:
        assert_same_bits(tb.binary(operator.lower(), *inputs, backend=backend), output)
