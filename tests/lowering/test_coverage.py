"""The lowering, run by NumPy instead of a kernel: every offset that it would touch.

Kernels follow these tables without checking bounds, so this is their safety proof. It
compiles nothing, and so can afford many more examples than the kernels' tests.
"""

from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tilebook as tb
from tests.cases import concats, reorders, shuffles
from tests.support import Memory
from tilebook.core.spec import Spec
from tilebook.lowering import Declined
from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.nest import panels
from tilebook.lowering.nest.gather import gathered_panels
from tilebook.lowering.nest.loops import Loop, Nest, nests, simplify
from tilebook.lowering.nest.moves import concat_moves, elementwise_moves, shuffle_moves
from tilebook.lowering.nest.tiles import grid
from tilebook.problems import concat
from tilebook.problems.reorder import Reorder
from tilebook.problems.shuffle import Shuffle
from tilebook.testing._strategies import Blocked
from tilebook_reference import shuffle

UNTOUCHED, PADDING = -2, -1
many = settings(max_examples=max(300, 5 * settings().max_examples))


def spec_and_places(operand):
    memory = Memory(operand)
    return memory.tensor._kind.spec, memory.places - memory.places.min(initial=10**9)


def as_trains_visit(tiles):
    steps, firsts, lengths = panels.trains(tiles)
    each = zip(firsts, lengths, strict=True)
    return np.vstack([first + np.outer(range(n), steps) for first, n in each])


def traced(found, span):
    """For each offset of the destination: where it is copied from, and how often."""
    sources, visits = np.full(span, UNTOUCHED), np.zeros(span, int)
    for (tile, lines, _), tiles, nest in found:
        tiles = as_trains_visit(tiles)
        starts = grid((loop, range(loop.extent)) for loop in nest.loops) + nest.origins
        starts = (starts[:, None] + tiles).reshape(-1, len(lines))
        dst = starts[:, :1, None] + lines[0][:, None] + np.arange(len(tile.real))
        src = np.full(dst.shape, PADDING)
        for fetch in tile.fetches:
            loaded = lines[1][:, None] + np.arange(fetch.length)
            rows = (
                loaded.T if fetch.picks is None else loaded.ravel()[list(fetch.picks)]
            )
            assert set(rows.ravel()) == set(loaded.ravel()), "a load is not needed"
            src[..., np.array(tile.real)] = starts[:, 1:, None] + rows
        assert dst.min() >= 0
        sources[dst] = src
        np.add.at(visits, dst, 1)
    return sources, visits


def cut(moves, **options):
    try:
        found = [(m, nest) for m in moves for nest in nests(m)]
    except Declined:
        assume(False)
    return [
        p for move, nest in found for p in panels.panels(nest, move.epilogue, **options)
    ]


def wanted(dst, spec, places, sources):
    blank = PADDING if isinstance(dst.format, Blocked) else UNTOUCHED
    expected = np.full(spec.layout.span, blank)
    expected[places] = sources
    return expected


@pytest.fixture(params=[4, panels.PANEL_TILES], autouse=True, scope="module")
def _panel_size(request):
    """With small panels, small tensors have outer loops and leftovers too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(panels, "PANEL_TILES", request.param)
        yield


@many
@given(
    reorders("f32", "f32") | reorders("u8", "u8") | reorders("u8", "f32"),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
def test_reorder(case, once, large, wide):
    (src, reads), (dst, writes) = map(spec_and_places, (case.src, case.dst))
    moves = elementwise_moves(Reorder((src,), dst))
    with mock.patch("tilebook.lowering.nest.tiles.SPILLING", 0):
        found = cut(moves, once=once, large=large, wide=wide)
    sources, visits = traced(found, dst.layout.span)
    np.testing.assert_array_equal(sources, wanted(case.dst, dst, writes, reads))
    assert not once or visits.max(initial=0) <= 1


@many
@given(concats(["f32"], "f32"))
def test_concat(case):
    srcs, reads = zip(*map(spec_and_places, case.srcs), strict=True)
    dst, writes = spec_and_places(case.dst)
    problem = concat.describe(srcs, dst, case.axis, None, None)
    sources, _ = traced(cut(concat_moves(problem)), dst.layout.span)
    expected = wanted(case.dst, dst, writes, np.concatenate(reads, case.axis))
    np.testing.assert_array_equal(sources, expected)


@many
@given(shuffles("f32"))
def test_shuffle(case):
    (src, reads), (dst, writes) = map(spec_and_places, (case.src, case.dst))
    moves = shuffle_moves(Shuffle((src,), dst, case.axis, case.groups))
    try:
        found = [each for move in moves for each in gathered_panels(move)]
    except Declined:
        found = cut(moves)
    expected = wanted(case.dst, dst, writes, shuffle(reads, case.groups, case.axis))
    np.testing.assert_array_equal(traced(found, dst.layout.span)[0], expected)


def nests_of(shape, src, dst):
    specs = [Spec(tb.Layout(shape, tag), np.dtype("f4")) for tag in (src, dst)]
    (move,) = elementwise_moves(Reorder((specs[0],), specs[1]))
    return nests(move)


def large_sum(*loops):
    """The panels of a nest with two sources, which does not fit the cache."""
    epilogue = Epilogue("f32", ("f32", "f32"))
    return list(panels.panels(Nest((0, 0, 0), loops), epilogue, large=True))


def test_large_short_rows_take_a_tile_that_divides_them():
    found, *_ = large_sum(Loop(4096, (56, 56, 0)), Loop(56, (1, 1, 1)))
    assert len(found.tiling.tile.real) == 8
    assert (np.diff(found.tiles[:, 0]) == 8).all()


@pytest.mark.parametrize(("length", "is_reused"), [(1 << 16, True), (1 << 14, False)])
def test_panels_that_share_a_piece_of_a_long_source_are_neighbours(length, is_reused):
    found, *_ = large_sum(Loop(64, (length, length, 0)), Loop(length, (1, 1, 1)))
    assert (found.nest.loops[-1].strides[2] == 0) == is_reused


def test_equal_layouts_are_one_loop():
    assert nests_of((2, 32, 5, 4), "nChw16c", "nChw16c") == [
        Nest((0, 0), (Loop(1280, (1, 1)),))
    ]


def test_a_tail_takes_its_padding_along():
    whole, tail = nests_of((1, 17, 5, 4), "nhwc", "nChw16c")
    assert whole == Nest((0, 0), (Loop(20, (16, 17)), Loop(16, (1, 1))))
    assert (tail.origins, tail.size, tail.zeros) == ((320, 16), 20, 15)


def test_a_backward_destination_is_walked_forward():
    assert simplify(Nest((4, 0), (Loop(5, (-1, 2)),))) == Nest(
        (0, 8), (Loop(5, (1, -2)),)
    )


def test_blocks_that_never_line_up_are_declined():
    with pytest.raises(Declined, match="pieces"):
        nests_of((77, 77, 77), "ABC7a7b7c", "ABC11a11b11c")
