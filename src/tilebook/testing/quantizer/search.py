"""Judges a quantizer's scales, finds its recipe, and then tries the edges."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from tilebook.testing.quantizer import data
from tilebook.testing.quantizer.edges import edge_faults
from tilebook.testing.quantizer.recipes import (
    CONVENTIONS,
    Recipe,
    best_fits,
    conventions_of,
    right_recipes,
)
from tilebook.testing.quantizer.sample import Finding, Quantizer, Sample
from tilebook.testing.quantizer.scales import is_usable, tables_fault


def search(
    quantizer: Quantizer, random: Generator
) -> tuple[list[Finding], list[Recipe]]:
    """Its faults, and the recipes that give all its numbers from its own scales."""
    samples = []
    for x, tables in data.whole_blocks(quantizer.scheme, random):
        samples.append(sample := quantizer.run(x, tables))
        if sample.breach:
            return [_breach(quantizer, sample)], []
    in_tables = tables_fault(quantizer, samples)
    usable = [sample for sample in samples if is_usable(sample.tables.scale).all()]
    fitting = best_fits(quantizer.scheme, usable) if usable else []
    if not fitting:
        return [in_tables or _unknown(quantizer, samples)], []
    findings = list(_recipe_faults(quantizer, usable, fitting))
    if in_tables:  # which the edges would only show again
        return [in_tables, *findings], fitting
    return [*findings, *edge_faults(quantizer, fitting, random)], fitting


def _breach(quantizer: Quantizer, sample: Sample) -> Finding:
    def alike(other: Sample) -> bool:
        return bool(other.breach and other.breach.cause == cause)

    assert sample.breach
    cause = sample.breach.cause
    block = quantizer.one_block(sample, (0, 0), alike)
    assert block.breach
    return Finding(*block.breach, block)


def _recipe_faults(
    quantizer: Quantizer, samples: Sequence[Sample], fitting: Sequence[Recipe]
) -> Iterator[Finding]:
    """Each is shown where mending it alone would change a stored number."""
    scheme, recipe = quantizer.scheme, fitting[0]
    for fault in recipe.faults:
        mended = Recipe._make(None if part is fault else part for part in recipe)
        yield _shown(quantizer, fault.cause, fault.advice, samples, mended)
    if not scheme.convention:
        return
    scaling, shift = CONVENTIONS[scheme.convention]
    mended = recipe._replace(scaling=scaling, shift=shift)
    if mended not in fitting:
        advice = (
            f"It {recipe.in_words(scheme)}. {conventions_of(fitting)} With "
            f"{scheme.convention!r}, a quantizer {mended.in_words(scheme)}."
        )
        scales_alike = any(other.scaling == scaling for other in fitting)
        cause = "order of the zero point" if scales_alike else "divide or reciprocal"
        yield _shown(quantizer, cause, advice, samples, mended)


def _unknown(quantizer: Quantizer, samples: Sequence[Sample]) -> Finding:
    def misses(recipe: Recipe) -> int:
        return sum(recipe.misses(quantizer.scheme, sample).sum() for sample in samples)

    nearest = min(right_recipes(quantizer.scheme), key=misses)
    advice = "No known way to scale, round, clamp and pack gives all its numbers."
    return _shown(quantizer, "unknown", advice, samples, nearest)


def _shown(
    quantizer: Quantizer,
    cause: str,
    advice: str,
    samples: Sequence[Sample],
    right: Recipe,
) -> Finding:
    """A finding, with one block on which the quantizer and `right` differ."""
    scheme = quantizer.scheme

    def differs(sample: Sample) -> bool:
        return not sample.breach and bool(right.misses(scheme, sample).any())

    sample = next(filter(differs, samples))
    at = np.argwhere(right.misses(scheme, sample))[0]
    block = quantizer.one_block(sample, at, differs)
    return Finding(cause, advice, block, right.stored(scheme, block))
