"""ONNX's own node cases. Its integer arithmetic truncates and wraps; ours does not."""

from importlib import import_module

import pytest
from onnx.backend.test.case import node

import tilebook as tb
from tests.support import assert_same_bits


def node_cases(operator):
    """The attributes, inputs and output of each case of an operator."""
    # Importing a module registers its cases. The public collector imports them all,
    # which takes far longer than these tests do.
    import_module(f"{node.__name__}.{operator.lower()}")
    return [
        ({a.name: a.i for a in case.model.graph.node[0].attribute}, inputs, output)
        for case in node._NodeTestCases
        if [n.op_type for n in case.model.graph.node] == [operator]
        for inputs, (output,) in case.data_sets
    ]


def test_concat(backend):
    cases = node_cases("Concat")
    assert len(cases) >= 12
    for attributes, inputs, output in cases:
        assert_same_bits(tb.concat(inputs, attributes["axis"], backend=backend), output)


@pytest.mark.parametrize("operator", ["Add", "Sub", "Mul", "Div"])
def test_float_arithmetic(backend, operator):
    cases = [case for case in node_cases(operator) if case[2].dtype.kind == "f"]
    assert len(cases) >= 2
    for _, inputs, output in cases:
        assert_same_bits(tb.binary(operator.lower(), *inputs, backend=backend), output)
