"""Make the logs that the appendix reads. This needs PyTorch; the book does not.

    python resnet_log.py nchw 16 > logs/nchw-16.txt

The arguments are the layout, nchw or channels_last, and the number of images. The
network is a ResNet-18 with random weights. It runs on one thread: twice to warm up,
then once with the log on.
"""

import sys

import torch
from torch import nn
from torch.backends import mkldnn


def conv(inputs, outputs, kernel, stride):
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        first, second = conv(inputs, outputs, 3, stride), conv(outputs, outputs, 3, 1)
        self.main = nn.Sequential(first, nn.ReLU(), second)
        self.skip = conv(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return torch.relu(self.main(x) + self.skip(x))


widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
stem = conv(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
model = nn.Sequential(*stem, *map(Block, widths, widths[1:]), *head).eval()

layout, batch = sys.argv[1], int(sys.argv[2])
formats = {"nchw": torch.contiguous_format, "channels_last": torch.channels_last}
model = model.to(memory_format=formats[layout])
images = torch.rand(batch, 3, 224, 224).to(memory_format=formats[layout])

torch.set_num_threads(1)
print(f"PyTorch {torch.__version__}, {layout}, batch of {batch}", flush=True)
with torch.no_grad():
    for _ in range(2):
        model(images)
    with mkldnn.verbose(mkldnn.VERBOSE_ON):
        model(images)
