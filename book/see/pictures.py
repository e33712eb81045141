"""Photographs that come with scikit-image, prepared as the network was trained."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from skimage import data

from .network import Floats

Pixels = NDArray[np.uint8]
SIDE = 224
SHAPE = 1, 3, SIDE, SIDE
# From the model's config.json.
_KEPT = 0.95
_MEAN = np.array([0.485, 0.456, 0.406], "f4").reshape(3, 1, 1)
_DEVIATION = np.array([0.229, 0.224, 0.225], "f4").reshape(3, 1, 1)


def crop(photograph: Pixels, kept: float = _KEPT, across: float = 0.5) -> Pixels:
    """A square of `kept` times the shorter side, scaled to `SHAPE`."""
    image = Image.fromarray(photograph).convert("RGB")
    side = kept * min(image.size)
    left, top = (image.width - side) * across, (image.height - side) / 2
    box = left, top, left + side, top + side
    square = image.resize((SIDE, SIDE), Image.Resampling.BICUBIC, box)
    return np.asarray(square)[np.newaxis].transpose(0, 3, 1, 2)


def normalized(pixels: Pixels) -> Floats:
    return np.ascontiguousarray((pixels / np.float32(255) - _MEAN) / _DEVIATION)


def photographs() -> dict[str, Pixels]:
    return {
        "cat": data.chelsea(),
        "coffee": data.coffee(),
        "motorcycle": data.stereo_motorcycle()[0],
        "rocket": data.rocket(),
    }


def views(photograph: Pixels) -> list[Floats]:
    """Four crops, and their mirror images."""
    crops = (_KEPT, 0.5), (0.7, 0.5), (0.85, 0.1), (0.85, 0.9)
    sides = photograph, photograph[:, ::-1]
    return [normalized(crop(side, *where)) for side in sides for where in crops]


def for_calibration() -> list[Floats]:
    """Other subjects than those of `photographs`, so that the test is fair."""
    others = data.astronaut(), data.camera(), data.brick()
    return [view for photograph in others for view in views(photograph)[:2]]
