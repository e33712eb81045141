"""The shape for a CPU: a tile's loads, shuffles and stores, as text for tiles.cl.

OpenCL C names the lanes of a shuffle in the source, as in `v.s0213`. They differ with
the tile, so these few statements are generated, and `Plan.source` shows them.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np

from tilebook.backends.opencl.launch import Job, Launch
from tilebook.backends.opencl.program import compiled
from tilebook.core.storage import CACHE_LINE
from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.nest.panels import Panels
from tilebook.lowering.nest.tiles import Fetch, TileShape

LANES = 16  # the widest vector of OpenCL C
MAX_UNROLLED = 64  # vectors times stages; a larger epilogue stays a loop
_WIDTHS = (16, 8, 4, 2, 1)  # not 3, which takes the room of 4
_INTEGERS = {4: "char", 8: "char", 16: "short", 32: "int", 64: "long"}


class Lane(NamedTuple):
    """Where an element is held. A scalar's number is None."""

    vector: str
    number: int | None = None


def tile_job(
    panels: Panels, epilogue: Epilogue, buffers: tuple[int, ...], far: bool = False
) -> Job:
    """A `far` result is too large for the cache, and is not read."""
    (tile, lines, _), tiles, nest = panels
    if not tile.fetches:  # padding
        epilogue, buffers = Epilogue(epilogue.dst), buffers[:1]
    stream = far and _stores_whole_lines(panels, epilogue)
    program = compiled("tiles", epilogue, _definitions(tile, epilogue, stream), LANES)
    return Job(
        Launch(program, epilogue, buffers, group_size=1, whole_bytes=True),
        nest,
        1,
        [len(tiles), *np.concatenate([*lines, tiles.ravel()]).tolist()],
        nest.size * len(tiles) * tile.rows * len(tile.real),
        str(tile),
    )


def on_whole_bytes(panels: Panels, epilogue: Epilogue) -> bool:
    """Whether each line of four-bit elements starts and ends where a byte does."""
    (tile, lines, _), tiles, nest = panels
    lengths = len(tile.real), *(fetch.length for fetch in tile.fetches)
    for k, (length, bits) in enumerate(zip(lengths, epilogue.bits, strict=False)):
        if bits == 4 and (k == 0 or length > 1):
            steps = [length, nest.origins[k], *(loop.strides[k] for loop in nest.loops)]
            if (np.concatenate([steps, lines[k], tiles[:, k]]) % 2).any():
                return False
    return True


def _stores_whole_lines(panels: Panels, epilogue: Epilogue) -> bool:
    """Whether each vector fills a cache line, if the result starts on one."""
    (tile, lines, _), tiles, nest = panels
    steps = [len(tile.real), nest.origins[0], *(x.strides[0] for x in nest.loops)]
    ragged = np.concatenate([steps, lines[0], tiles[:, 0]]) % LANES
    return epilogue.bits[0] * LANES == 8 * CACHE_LINE and not ragged.any()


def _definitions(tile: TileShape, epilogue: Epilogue, stream: bool) -> str:
    vectors = max(1, -(-tile.rows * sum(tile.real) // LANES))
    firsts = list(accumulate([tile.rows, *(fetch.lines for fetch in tile.fetches)]))
    fetches = [
        statement
        for k, fetch in enumerate(tile.fetches)
        for statement in _fetch(k, fetch, epilogue, firsts[k])
    ]
    unrolled = vectors * len(epilogue.stages) <= MAX_UNROLLED
    stores = [
        f"STREAM({place}, ({value}))" if stream else f"{place} = {value}"
        for place, value in _stores(tile, epilogue)
    ]
    return "\n".join(
        [
            f"#define VECTORS {vectors}",
            f"#define LINES {firsts[-1]}",
            "#define UNROLLED " + '_Pragma("unroll")' * unrolled,
            _macro("FETCH", fetches),
            _macro("STORE", stores),
        ]
    )


def _fetch(k: int, fetch: Fetch, epilogue: Epilogue, first: int) -> Iterator[str]:
    """Load source k's lines, and make the array `in<k>` of them."""
    element, packed = _c_type(epilogue.sources[k]), epilogue.bits[k + 1] == 4
    held: list[Lane] = []
    for line in range(fetch.lines):
        for start, width in _pieces(fetch.length):
            name, at = f"line{k}_{line}_{start}", f"at[{k + 1}] + lines[{first + line}]"
            at += f" + {start}" * bool(start)
            if width == 1:
                value = f"SOURCE_{k}({at})"
            elif packed:
                bytes_ = _memory(
                    "uchar", width // 2, f"src{k}", f"(src{k}_at + {at}) >> 1"
                )
                value = _zipped("uchar", width, f"{bytes_} & (uchar)15, {bytes_} >> 4")
            else:
                value = _memory(element, width, f"src{k}", f"src{k}_at + {at}")
            yield f"{_wide(element, width)} {name} = {value}"
            held += _lanes(name, width)
    by_columns = np.arange(len(held)).reshape(fetch.lines, -1).T.ravel().tolist()
    picks = np.ravel(fetch.picks).tolist() if fetch.picks else by_columns
    if (
        picks == by_columns
        and fetch.length in _WIDTHS[:-1]
        and fetch.lines.bit_count() == 1
    ):
        statements, held = _transposed(held, element, fetch.length)
        yield from statements
    else:
        held = [held[pick] for pick in picks]
    held += held[-1:] * (-len(held) % LANES)
    vectors = [
        _vector(element, held[i : i + LANES]) for i in range(0, len(held), LANES)
    ]
    yield f"{element}{LANES} in{k}[] = {{{', '.join(vectors)}}}"


def _transposed(
    held: list[Lane], element: str, length: int
) -> tuple[list[str], list[Lane]]:
    """A perfect shuffle of a deck, log2(lines) times over, is a transpose."""
    names = [lane.vector for lane in held[::length]]
    statements, half = [], len(names) // 2
    for turn in range(half.bit_length()):
        pairs = [
            f"{names[j]}.{part}, {names[j + half]}.{part}"
            for j in range(half)
            for part in ("lo", "hi")
        ]
        names = [f"{held[0].vector}_turn{turn}_{j}" for j in range(len(names))]
        statements += [
            f"{element}{length} {name} = {_zipped(element, length, pair)}"
            for name, pair in zip(names, pairs, strict=True)
        ]
    return statements, [lane for name in names for lane in _lanes(name, length)]


def _stores(tile: TileShape, epilogue: Epilogue) -> Iterator[tuple[str, str]]:
    """Each place in the result, and its value."""
    element = _c_type(epilogue.dst)
    results = (lane for v in range(2**16) for lane in _lanes(f"out[{v}]", LANES))
    for row in range(tile.rows):
        held = [next(results) if real else Lane(f"({element})0") for real in tile.real]
        for start, width in _pieces(len(held)):
            at = f"dst_at + at[0] + lines[{row}]" + f" + {start}" * bool(start)
            value = _vector(element, held[start : start + width])
            if epilogue.bits[0] == 4:  # as a ushort, two neighbours are 0x0b0a
                at, width = f"({at}) >> 1", width // 2
                pairs = f"as_{_wide('ushort', width)}({value})"
                value = f"convert_{_wide('uchar', width)}({pairs} | {pairs} >> 4)"
            yield _memory(element, width, "dst", at), value


def _memory(element: str, width: int, array: str, at: str) -> str:
    first = f"{array}[{at}]"
    return f"UNALIGNED({element}{width}, &{first})" if width > 1 else first


def _zipped(element: str, width: int, halves: str) -> str:
    order = "".join(f"{i:x}{i + width // 2:x}" for i in range(width // 2))
    return f"(({element}{width})({halves})).s{order}"


def _vector(element: str, lanes: Sequence[Lane]) -> str:
    """A literal of these lanes, with one swizzle for each stretch from one vector."""
    if len(set(lanes)) == 1:
        lanes, width = lanes[:1], len(lanes)
    else:
        width = len(lanes)
    parts = []
    for vector, stretch in groupby(lanes, lambda lane: lane.vector):
        numbers = [lane.number for lane in stretch]
        if numbers[0] is None:
            parts += [vector] * len(numbers)
            continue
        digits = "".join(f"{number:x}" for number in numbers)
        parts += [f"{vector}.s{digits[i : i + n]}" for i, n in _pieces(len(digits))]
    return f"({_wide(element, width)})({', '.join(parts)})"


def _pieces(length: int) -> Iterator[tuple[int, int]]:
    """The start and width of the fewest vectors that cover so many elements."""
    start = 0
    for width in _WIDTHS:
        while start + width <= length:
            yield start, width
            start += width


def _lanes(name: str, width: int) -> list[Lane]:
    return [Lane(name, n) for n in range(width)] if width > 1 else [Lane(name)]


def _wide(element: str, width: int) -> str:
    return f"{element}{width}" if width > 1 else element


def _c_type(name: str) -> str:
    """What types.cl stores it as."""
    if name in ("f32", "f64"):
        return "float" if name == "f32" else "double"
    signed = name.startswith("s") and name != "s4"
    return "u" * (not signed) + _INTEGERS[Epilogue(name).bits[0]]


def _macro(name: str, statements: Iterator[str] | list[str]) -> str:
    return f"#define {name} \\\n    " + "; \\\n    ".join(statements)
