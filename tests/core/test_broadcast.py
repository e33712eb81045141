"""Broadcast strategies, against oneDNN's own answers and the reference."""

import dataclasses
import itertools
from itertools import permutations, product

import pytest

import tilebook_reference as ref
from tilebook.core.broadcast import Strategy, classify_broadcast, explain_broadcast
from tilebook.core.layout import Layout

NCHW, NHWC, BLOCKED = (Layout((2, 3, 4, 5), t) for t in ("nchw", "nhwc", "nChw16c"))


def by_reference(dst, rhs_shape, supported=None):
    blocked = bool(dst.inner_blocks)
    return ref.classify_broadcast(dst.shape, dst.strides, rhs_shape, blocked, supported)


both = pytest.mark.parametrize("classify", [classify_broadcast, by_reference])


@both
def test_every_answer_of_onednn(golden, classify):
    lines = golden("broadcast.jsonl")
    assert {line["strategy"] for line in lines} == set(Strategy)
    for line in lines:
        dst = Layout(line["dst_shape"], line["dst_tag"])
        answer = classify(dst, line["rhs_shape"], line["supported"])
        assert answer == line["strategy"], line


@both
@pytest.mark.parametrize(
    ("dst", "rhs_shape", "supported", "expected"),
    [
        (NCHW, (), None, "scalar"),
        (NCHW, (2, 3, 4, 5), None, "no_broadcast"),
        (NCHW, (2, 1, 1, 5), None, "per_mb_w"),
        (NHWC, (3, 1, 1), None, "per_oc"),
        (BLOCKED, (3, 1, 1), None, "per_oc"),
        (NCHW, (3, 1, 1), None, "per_oc_spatial"),
        (NCHW, (5,), None, "per_w"),
        (NCHW, (2, 1, 4, 5), None, "per_mb_spatial"),
        (NCHW, (2, 1, 1, 1), None, "per_mb"),
        (NCHW, (3, 4, 5), None, "batch"),
        (NCHW, (2, 3, 1, 1), None, "spatial"),
        (NCHW, (3, 4, 1), None, "per_oc_d"),
        (NCHW, (4, 5), None, "shared_axes"),
        (BLOCKED, (2, 1, 1, 1), None, "shared_axes"),
        (NCHW, (3,), None, "unsupported"),
        (NCHW, (1, 2, 3, 4, 5), None, "unsupported"),
        (NCHW, (), [], "unsupported"),
        (NCHW, (3, 1, 1), ["per_oc"], "per_oc"),
        (NHWC, (3, 1, 1), ["per_oc_spatial"], "per_oc"),
        (Layout((7,)), (1,), ["per_oc"], "per_oc"),
        (Layout(()), (), None, "scalar"),
        (Layout((0, 3)), (0, 1), None, "per_mb_spatial"),
    ],
)
def test_examples(classify, dst, rhs_shape, supported, expected):
    assert classify(dst, rhs_shape, supported) == expected


@pytest.mark.parametrize("rank", range(5))
def test_the_explanation_leads_to_the_answer_of_the_reference(rank):
    tags = ["".join(tag) for tag in permutations("abcd"[:rank])][::5]
    tags = [*tags, "aBx4b"] if rank > 1 else [None]
    sets = [None, *([strategy] for strategy in list(Strategy)[:-1])]
    sizes = product([(1, 1), (3, 1), (3, 3)], repeat=rank)
    for pairs, tag, supported in product(sizes, tags, sets):
        dst, rhs = Layout([d for d, _ in pairs], tag), [r for _, r in pairs]
        why = explain_broadcast(dst, rhs, supported)
        assert why.strategy == by_reference(dst, rhs, supported)
        tried, matched, _ = zip(*why.rules, strict=True)
        assert tried == tuple(Strategy)[: len(tried)]
        assert tried[matched.index(True) :] == (why.strategy,)


def test_a_set_bit_of_the_mask_means_broadcast():
    assert explain_broadcast(NCHW, (3, 1, 1)).mask == 0b1101
    assert explain_broadcast(Layout((1, 3)), (1, 3)).mask == 0b01


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        ((NCHW, (3,)), "axis 3 has size 3 in the operand, but 5"),
        ((NCHW, (1,) * 5), "has 5 axes, and the destination only 4"),
        ((NCHW, (), ["batch"]), "is not among the supported"),
        ((NCHW, (3, 1, 1)), "no  per_oc          leaves channels that are planes"),
        ((BLOCKED, (3, 4, 5)), "needs a destination without blocks"),
        ((NHWC, (3, 1, 1), ["per_oc_spatial"]), "to include per_oc"),
    ],
)
def test_the_explanation_says_why(arguments, line):
    assert line in repr(explain_broadcast(*arguments))


def test_an_explanation_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        explain_broadcast(NCHW, ()).mask = 0


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (((2, 3), (3,)), TypeError, r"dst_layout must be a Layout.*tb\.Layout"),
        ((NCHW, (1.5,)), TypeError, "rhs_shape must be a sequence of integers"),
        ((NCHW, (-1,)), ValueError, r"rhs_shape \(-1,\) has a negative size"),
        ((NCHW, (), "scalar"), TypeError, "supported must be a collection"),
        ((NCHW, (), 3), TypeError, "supported must be a collection"),
        ((NCHW, (), [3]), TypeError, "supported holds 3"),
        ((NCHW, (), ["per_hw"]), ValueError, "'per_hw'.*Choose from scalar"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        classify_broadcast(*arguments)


def test_an_endless_list_of_strategies_is_refused():
    with pytest.raises(ValueError, match="supported has over"):
        classify_broadcast(Layout((2, 3)), (3,), itertools.repeat("scalar"))
