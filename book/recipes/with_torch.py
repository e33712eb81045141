"""A PyTorch layer computed by tilebook, with no copy on the way in or out."""

import torch

import tilebook as tb


def conv_relu(layer: torch.nn.Conv2d, x: torch.Tensor) -> torch.Tensor:
    """`relu(layer(x))` in one pass, for a layer that pads with zeros."""
    y = tb.conv(
        x.detach(),
        layer.weight.detach(),
        bias=None if layer.bias is None else layer.bias.detach(),
        stride=layer.stride,
        padding=layer.padding,
        dilation=layer.dilation,
        groups=layer.groups,
        post_ops=[tb.Eltwise("relu")],
    )
    return torch.from_dlpack(y)  # of the type of x, and channels-last if x is
