"""Tries a quantizer whose recipe is known on zeros, odd shapes and guard pages.

An edge is judged by the quantizer's own recipe, faults and all. So what goes wrong
there is a further fault, and the edge is its cause.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Literal

import numpy as np
from numpy.random import Generator

from tilebook.testing.calls.buffers import Buffer
from tilebook.testing.calls.deaths import at_fence
from tilebook.testing.difference import mismatches
from tilebook.testing.quantizer import data
from tilebook.testing.quantizer.recipes import Recipe
from tilebook.testing.quantizer.sample import Finding, Quantizer, Sample
from tilebook.testing.quantizer.scales import wrong_scales, wrong_zero_points
from tilebook.testing.quantizer.scheme import Matrix

_SIDES: tuple[Literal["end", "start"], ...] = ("end", "start")


def edge_faults(
    quantizer: Quantizer, fitting: Sequence[Recipe], random: Generator
) -> Iterator[Finding]:
    if quantizer.scheme.finds_scales and (found := _zeros(quantizer, fitting, random)):
        yield found
    if found := _ragged(quantizer, fitting, random) or _fences(quantizer, random):
        yield found


def _zeros(
    quantizer: Quantizer, fitting: Sequence[Recipe], random: Generator
) -> Finding | None:
    """Any finite scale will do for zeros, if they are stored as zeros."""
    scheme, nibbles = quantizer.scheme, fitting[0].nibbles

    def wanted(sample: Sample) -> Matrix:
        assert sample.stored is not None
        zeros = scheme.spread(sample.tables.zero_point, sample.x.shape)
        is_zero = sample.x == 0
        if nibbles:
            zeros = nibbles.step(zeros)
            is_zero = nibbles.step(is_zero * 1.0) != nibbles.step(is_zero * 0.0)
        return np.where(is_zero, zeros, sample.stored)

    def fails(sample: Sample) -> bool:
        if sample.stored is None or not np.isfinite(sample.tables.scale[0, 0]):
            return True
        return bool(mismatches(wanted(sample), sample.stored).any())

    sample = quantizer.run(*data.with_zeros(scheme, random))
    if not fails(sample):
        return None
    sample = quantizer.one_block(sample, (0, 0), fails)
    cause, scale = "block of zeros", sample.tables.scale[0, 0]
    if sample.breach:
        return Finding(cause, sample.breach.sentence, sample)
    advice = "It must get a finite scale, and be stored as the zero point."
    if scale == 0:
        advice = "Its scale comes out as 0, and 0 / 0 is NaN. Give it the scale 1."
    return Finding(
        cause, advice, sample, wanted(sample) if np.isfinite(scale) else None
    )


def _ragged(
    quantizer: Quantizer, fitting: Sequence[Recipe], random: Generator
) -> Finding | None:
    scheme = quantizer.scheme
    for shape in data.ragged_shapes(scheme):
        sample = quantizer.run(*data.ordinary(scheme, shape, random))
        if any(n % (size or n) for n, size in zip(shape, scheme.block, strict=True)):
            cause = "short last group"
            advice = "It is right on whole groups, and not when the last one is short."
        else:
            cause = "tail"
            advice = f"It is right on shape {data.even_shape(scheme)}, but not {shape}."
        advice += " If it need not be, pass multiples."
        if sample.breach:
            return Finding(cause, f"{advice} {sample.breach.sentence}", sample)
        if scheme.finds_scales and (
            wrong_scales(scheme, sample).any()
            or wrong_zero_points(scheme, sample).any()
        ):
            return Finding(cause, advice, sample)
        # Misplaced nibbles have no one place in a row that ends within their run.
        if not fitting[0].nibbles and all(
            recipe.misses(scheme, sample).any() for recipe in fitting
        ):
            return Finding(cause, advice, sample, fitting[0].stored(scheme, sample))
    return None


def _fences(quantizer: Quantizer, random: Generator) -> Finding | None:
    """Each buffer in turn against memory that it may not touch."""
    scheme = quantizer.scheme
    for shape in data.ragged_shapes(scheme) if quantizer.caller.is_isolated else ():
        given = data.ordinary(scheme, shape, random)
        arguments = quantizer.arguments(*given)
        buffers = [name for name, x in arguments.items() if isinstance(x, Buffer)]
        for fence in product(buffers, _SIDES):
            fenced = replace(quantizer, fence=fence)
            if (sample := fenced.run(*given)).breach:
                unguarded = replace(fenced, guarded=False).run(*given)
                return Finding(*at_fence(*fence, unguarded.breach), sample)
    return None
