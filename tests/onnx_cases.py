"""The node cases that the onnx package carries."""

from importlib import import_module

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case import node
from onnx.helper import get_attribute_value


def node_cases(operator, at_least):
    """The attributes, inputs and outputs of each case of an operator."""
    # Importing a module registers its cases. The public collector imports them all,
    # which takes far longer than the tests do.
    with np.errstate(divide="ignore"):  # some make their infinities by dividing
        import_module(f"{node.__name__}.{operator.lower()}")
    found = [
        (_attributes(case), [*map(_array, inputs)], [*map(_array, outputs)])
        for case in node._NodeTestCases
        if [n.op_type for n in case.model.graph.node] == [operator]
        for inputs, outputs in case.data_sets
    ]
    assert len(found) >= at_least
    return found


def _attributes(case):
    return {a.name: get_attribute_value(a) for a in case.model.graph.node[0].attribute}


def _array(x):
    return numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x)
