"""Make the logs of the book's own two networks, which the appendix reads.

    export TILEBOOK_VERBOSE=1 ONEDNN_VERBOSE_TIMESTAMP=1
    python network_log.py see > logs/see.txt

The argument is see or speak. Each runs on one thread. The lines of making its plans,
packing its weights and warming up are dropped, and those of two more runs are printed.
"""

import io
import sys
from collections.abc import Callable
from contextlib import redirect_stdout

import models
import numpy as np
from see import pictures
from see.network import Recipe, ResNet
from speak import hub
from speak.model import Llama

import tilebook as tb


def see() -> Callable[[], object]:
    """One image, by the chapter's first and slowest recipe."""
    weights = models.Model("timm/resnet18.a1_in1k", chapter="see")
    net = ResNet(weights, pictures.SHAPE, Recipe("nchw", packed=False, fused=False))
    image = np.ones(pictures.SHAPE, "f4")
    return lambda: net(image)


def speak() -> Callable[[], object]:
    """One token, with eight-bit weights."""
    weights = models.Model(hub.NAME, chapter="speak", files=hub.FILES)
    net = Llama(hub.from_hub(weights, "Q8_0"))
    return lambda: net.next_token([0], 36)


tb.set_num_threads(1)
with redirect_stdout(io.StringIO()) as dropped:
    run = {"see": see, "speak": speak}[sys.argv[1]]()
    run()
print(*(line for line in dropped.getvalue().splitlines() if ",info," in line), sep="\n")
run()
run()
