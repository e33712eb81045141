"""Make the appendix's logs of a grouped convolution. This needs PyTorch.

    ONEDNN_VERBOSE=1 python grouped_log.py nchw > logs/grouped-nchw.txt

The argument is the layout, nchw or channels_last. One thread runs the layer five times,
with no warming up.
"""

import sys

import torch

torch.set_num_threads(1)
formats = {"nchw": torch.contiguous_format, "channels_last": torch.channels_last}
memory_format = formats[sys.argv[1]]
layer = torch.nn.Conv2d(72, 72, 3, padding=1, groups=4).to(memory_format=memory_format)
images = torch.rand(4, 72, 56, 56).to(memory_format=memory_format)
with torch.no_grad():
    for _ in range(5):
        layer(images)
