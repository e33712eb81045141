"""The photograph that the chapters share, and pictures of the memory that holds it.

It is Chelsea the cat, by Stefan van der Walt (CC0), and comes with scikit-image.
"""

import base64
import io
from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np
from IPython.display import HTML
from numpy.typing import NDArray
from PIL import Image
from skimage import data

import tilebook as tb

_PAGE = 768  # the width of the page, in pixels
_PADDING = (128, 128, 128, 70)  # translucent, to suit a light page and a dark one


def load() -> NDArray[np.uint8]:
    """The photograph as a decoder leaves it: shape (1, 3, h, w), channels last."""
    return np.asarray(data.chelsea())[np.newaxis].transpose(0, 3, 1, 2)


def thumbnail() -> NDArray[np.uint8]:
    """The face in 48 by 48 pixels: few enough to see each byte. Channels last."""
    face = Image.fromarray(data.chelsea()[12:300, 100:388]).reduce(6)
    return np.array(face)[np.newaxis].transpose(0, 3, 1, 2)


def show(images: Mapping[str, Any]) -> HTML:
    """Draw images of shape (1, 3, h, w) side by side, each above its caption."""
    pictures = {k: np.asarray(x)[0].transpose(1, 2, 0) for k, x in images.items()}
    widths = [picture.shape[1] for picture in pictures.values()]
    zoom = min(1, (_PAGE - 24 * len(widths)) / sum(widths))
    return _gallery(pictures, zoom, "A photograph")


def show_memory(tensors: Mapping[str, tb.Tensor]) -> HTML:
    """Draw the buffers of u8 images, a dot for each byte, in reading order.

    A dot has the colour of its channel and the brightness of its value. Padding is
    grey. Lines are broken where a row of the image ends.
    """
    pictures = {caption: _dots(tensor) for caption, tensor in tensors.items()}
    widest = max(picture.shape[1] for picture in pictures.values())
    zoom = max(1, min(3, _PAGE // widest))
    return _gallery(pictures, zoom, "A photograph's bytes in the order of memory")


def _dots(tensor: tb.Tensor) -> NDArray[np.uint8]:
    dots = np.full((tensor.layout.span, 4), _PADDING, np.uint8)
    for at in np.ndindex(tensor.shape):
        place = tensor.layout.offset(at)
        value = int(tensor.data[place])
        # A little white keeps blue, the darkest of the three, visible.
        dots[place] = (*[value // 3] * 3, 255)
        dots[place, at[1]] = min(255, value * 4 // 3)
    return dots.reshape(-1, tensor.layout.strides[2], 4)


def _gallery(pictures: Mapping[str, NDArray[np.uint8]], zoom: float, what: str) -> HTML:
    figures = []
    for caption, picture in pictures.items():
        png = io.BytesIO()
        Image.fromarray(picture).save(png, "png")
        source = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
        height, width = picture.shape[:2]
        # Inside an SVG, a theme's dark mode neither dims the picture nor backs it.
        figures.append(
            '<div style="max-width:100%">'
            f'<svg role="img" aria-label="{what}: {escape(caption)}" '
            f'viewBox="0 0 {width} {height}" width="{width * zoom:.0f}" '
            'style="display:block;max-width:100%">'
            f'<image href="{source}" width="{width}" height="{height}" '
            f'style="image-rendering:{"pixelated" if zoom > 1 else "auto"}"/></svg>'
            f"<small>{escape(caption)}</small></div>"
        )
    style = "display:flex;flex-wrap:wrap;align-items:flex-end;gap:12px 20px"
    return HTML(f'<div style="{style}">{"".join(figures)}</div>')
