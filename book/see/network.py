"""ResNet-18 as a list of plans, which are made once and run for each image."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

import tilebook as tb

Floats = NDArray[np.float32]
RELU = tb.Eltwise("relu")


class Weights(Protocol):
    def __getitem__(self, name: str, /) -> Floats: ...


@dataclass(frozen=True)
class Recipe:
    layout: str = "nhwc"  # of the tensors between layers
    packed: bool = True  # or else each run reorders the weights
    fused: bool = True  # or else add and relu are passes of their own
    quants: Mapping[str, tb.Quant] | None = None  # by tensor; with them, int8


class Step(NamedTuple):
    kind: str
    plan: tb.Plan


class ResNet:
    """Plans for f32 images of one shape, (n, 3, height, width)."""

    def __init__(
        self,
        weights: Weights,
        shape: tuple[int, ...],
        recipe: Recipe,
        backend: str | None = None,
    ) -> None:
        self.weights, self.recipe, self.backend = weights, recipe, backend
        self.steps: list[Step] = []
        self.tensors: dict[str, tb.Tensor] = {}
        self.shape = shape

        x = self.tensor(np.zeros(shape, "f4"))
        x = self.plan("reorder", tb.reorder, x, "nhwc", **self.stored("images"))
        self.tensors["images"] = x
        x = self.conv(x, "conv1", "bn1", stride=2)
        x = self.plan("pooling", tb.pool, "max", x, 3, stride=2, padding=1)
        for stage in (1, 2, 3, 4):
            x = self.block(x, f"layer{stage}.0", stride=1 if stage == 1 else 2)
            x = self.block(x, f"layer{stage}.1", stride=1)
        self.logits = self.classifier(x)

    def __call__(self, images: Floats) -> Floats:
        if images.shape != self.shape:
            raise ValueError(
                f"images has shape {images.shape}, but the plans were made for "
                f"{self.shape}. Make another ResNet."
            )
        first, *others = self.steps
        first.plan.run(self.tensor(np.ascontiguousarray(images, "f4")))
        for step in others:
            step.plan.run()
        return np.array(self.logits.to("cpu"))

    def block(self, x: tb.Tensor, name: str, stride: int) -> tb.Tensor:
        y = self.conv(x, f"{name}.conv1", f"{name}.bn1", stride)
        if stride > 1:  # the shortcut has to shrink too
            shortcut = f"{name}.downsample.0", f"{name}.downsample.1"
            x = self.conv(x, *shortcut, stride, relu=False)
        return self.conv(y, f"{name}.conv2", f"{name}.bn2", add=x)

    def conv(
        self,
        x: tb.Tensor,
        name: str,
        norm: str,
        stride: int = 1,
        add: tb.Tensor | None = None,
        relu: bool = True,
    ) -> tb.Tensor:
        recipe, backend = self.recipe, self.backend
        w, bias = map(self.tensor, folded(self.weights, name, norm))
        if recipe.quants:
            w = tb.quantize(w, "s8", axis=0, backend=backend)
        packed = tb.pack_weights(w, "conv", src_dtype=x.dtype, backend=backend)
        if not recipe.packed:
            self.plan("weight reorder", tb.reorder, w, out=packed)

        after: list[Any] = [] if add is None else [tb.Binary("add", add)]
        after += [RELU] if relu else []
        how = {"bias": bias, "stride": stride, "padding": w.shape[-1] // 2}
        how |= {"post_ops": after if recipe.fused else [], **self.stored(name)}
        if recipe.fused and add is not None and not recipe.quants:
            # Nothing else needs the shortcut, so add to it where it lies.
            how |= {"post_ops": [tb.Sum(), *after[1:]], "out": add}
        y = self.plan("conv", tb.conv, self.reorder(x, "nhwc"), packed, **how)
        y = self.tensors[name] = self.reorder(y, recipe.layout)
        if not recipe.fused and add is not None:
            self.plan("add, relu", tb.binary, "add", y, add, out=y)
        if not recipe.fused and relu:
            self.plan("add, relu", tb.reorder, y, post_ops=[RELU], out=y)
        return y

    def classifier(self, x: tb.Tensor) -> tb.Tensor:
        means = self.plan("pooling", tb.reduce, "mean", x, (2, 3))
        w, bias = map(
            self.tensor, (self.weights["fc.weight"].T, self.weights["fc.bias"])
        )
        w = tb.pack_weights(w, backend=self.backend)
        return self.plan("matmul", tb.matmul, means, w, bias=bias)

    def tensor(self, array: Floats) -> tb.Tensor:
        """Put it where the back end works. Results are made where their inputs are."""
        return tb.asarray(array).to("opencl" if self.backend == "opencl" else "cpu")

    def reorder(self, x: tb.Tensor, layout: str) -> tb.Tensor:
        if x.layout.same_memory(tb.Layout(x.shape, layout)):
            return x
        return self.plan("reorder", tb.reorder, x, layout)

    def stored(self, name: str) -> dict[str, Any]:
        quants = self.recipe.quants
        return {"dtype": "u8", "quant": quants[name]} if quants else {}

    def plan(self, kind: str, primitive: Any, *args: Any, **options: Any) -> tb.Tensor:
        plan = tb.plan(primitive, *args, **options, backend=self.backend)
        self.steps.append(Step(kind, plan))
        return plan.out


def folded(weights: Weights, conv: str, norm: str) -> tuple[Floats, Floats]:
    """The filters and the bias that do a convolution and its batch norm at once."""
    scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
    bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
    return weights[f"{conv}.weight"] * scale[:, None, None, None], bias


def calibrate(
    weights: Weights, batches: list[Floats], backend: str | None = None
) -> dict[str, tb.Quant]:
    """Run the f32 network, and fit u8 to the range that each of its tensors took."""
    # Without fusion, no layer writes over the result of another.
    net = ResNet(weights, batches[0].shape, Recipe(fused=False), backend)
    seen: dict[str, list[float]] = {name: [] for name in net.tensors}
    for images in batches:
        net(images)
        for name, tensor in net.tensors.items():
            values = np.asarray(tensor.to("cpu"))
            seen[name] += values.min(), values.max()
    return {k: tb.Quant.from_range(min(v), max(v), "u8") for k, v in seen.items()}
