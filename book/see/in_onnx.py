"""The same weights as an ONNX graph. It shares no code with `network`: the batch norms
are not folded, and pooling is ONNX's own."""

from typing import Any

from onnx import ModelProto, TensorProto, helper, numpy_helper

from .network import Weights


def graph(weights: Weights, shape: tuple[int, ...]) -> ModelProto:
    """It takes `images` of this shape, and gives their logits."""
    nodes: list[Any] = []
    constants: list[Any] = []

    def node(op: str, *inputs: str, learned: tuple[str, ...] = (), **how: Any) -> str:
        constants.extend(numpy_helper.from_array(weights[n], n) for n in learned)
        nodes.append(helper.make_node(op, inputs + learned, [f"t{len(nodes)}"], **how))
        return str(nodes[-1].output[0])

    def layer(x: str, conv: str, norm: str, stride: int, pad: int) -> str:
        how = {"strides": [stride] * 2, "pads": [pad] * 4}
        x = node("Conv", x, learned=(f"{conv}.weight",), **how)
        parts = "weight", "bias", "running_mean", "running_var"
        return node(
            "BatchNormalization", x, learned=tuple(f"{norm}.{p}" for p in parts)
        )

    x = node("Relu", layer("images", "conv1", "bn1", 2, 3))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for number, stride in enumerate((1, 1, 2, 1, 2, 1, 2, 1)):
        name = f"layer{1 + number // 2}.{number % 2}"
        y = node("Relu", layer(x, f"{name}.conv1", f"{name}.bn1", stride, 1))
        y = layer(y, f"{name}.conv2", f"{name}.bn2", 1, 1)
        if stride == 2:
            x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", 2, 0)
        x = node("Relu", node("Add", y, x))
    x = node("Flatten", node("GlobalAveragePool", x))
    x = node("Gemm", x, learned=("fc.weight", "fc.bias"), transB=1)

    classes = len(weights["fc.bias"])
    images = helper.make_tensor_value_info("images", TensorProto.FLOAT, shape)
    logits = helper.make_tensor_value_info(x, TensorProto.FLOAT, (shape[0], classes))
    return helper.make_model_gen_version(
        helper.make_graph(nodes, "resnet18", [images], [logits], constants),
        opset_imports=[helper.make_opsetid("", 17)],
    )
