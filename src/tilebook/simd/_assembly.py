"""Shows what the compiler made of a function's inner loops."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core.ccallback import CFunc
from numba.extending import is_jitted

from tilebook.core.text import Text
from tilebook.simd._instructions import Census, census
from tilebook.simd._loops import inner_loops


def assembly(function: Callable[..., Any], /, *arguments: Any) -> str:
    """The inner loops of a Numba function, in words and in instructions.

    The text starts with a line for each loop that has no other inside: is it
    vectorized, how wide, and does it spill? The loop with most vector work comes first.
    Their instructions follow, without those that only a tail with `count` runs. The
    function is not run.

    Args:
        function: From ``simd.kernel``, ``numba.njit`` or ``numba.cfunc``.
        arguments: Those of a call. Only their types matter, and a cfunc takes none.

    >>> import numpy as np
    >>> @numba.njit
    ... def halve(x):
    ...     for j in range(len(x)):
    ...         x[j] *= np.float32(0.5)
    >>> print(assembly(halve, np.ones(9, "f4")))  # doctest: +ELLIPSIS
    Loop 1: vectorized, ... No spills...
    """
    loops = inner_loops(_machine_code(function, arguments))
    loops.sort(key=lambda loop: _work(census(loop)), reverse=True)
    if not loops:
        return Text("No loop is left: there was none, or the compiler replaced it.")
    words = [f"Loop {n}: {_in_words(census(x))}" for n, x in enumerate(loops, 1)]
    listings = ["\n    ".join([f"Loop {n}", *x]) for n, x in enumerate(loops, 1)]
    return Text("\n\n".join(["\n".join(words), *listings]))


def _machine_code(function: Any, arguments: tuple[Any, ...]) -> str:
    """Code that came from Numba's disk cache has no assembly, and is compiled anew."""
    if isinstance(function, CFunc):
        return _of_cfunc(function)
    if not is_jitted(function):
        raise TypeError(
            f"simd.assembly takes a Numba function, but got {function!r}. Pass one "
            "that has @simd.kernel or @numba.njit, and then its arguments."
        )
    if function.stats.cache_path:
        options = dict(function.targetoptions)
        function = type(function)(function.py_func, function.locals, options)
    signature = _signature(function, arguments)
    function.compile(signature)
    return str(function.inspect_asm(signature))


def _of_cfunc(function: Any) -> str:
    options = function._compiler.targetoptions
    twin: Any = numba.cfunc(function._sig, **options)(function._pyfunc)
    return str(twin._library.get_asm_str())


def _signature(function: Any, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    given = tuple(map(numba.typeof, arguments))
    try:
        _, signature = function.fold_argument_types(given, {})
    except numba.TypingError as error:
        raise TypeError(
            f"simd.assembly got {len(arguments)} arguments for {function.__name__}. "
            "Pass those of a call: simd.assembly(function, x, y)."
        ) from error
    return tuple(signature)


def _work(loop: Census) -> tuple[int, ...]:
    return loop.tile, loop.vector * loop.bits, loop.scalar, loop.instructions


def _in_words(loop: Census) -> str:
    if loop.tile:
        verdict = f"on AMX tiles, with {loop.tile} tile products"
    elif not loop.vector:
        verdict = "not vectorized"
    else:
        is_whole = loop.vector >= loop.scalar and not loop.calls
        how = "vectorized" if is_whole else "partly vectorized"
        verdict = f"{how}, {loop.bits} bits wide"
    counts = {
        "on vectors": loop.vector,
        "on single floats": loop.scalar,
        "multiplying": loop.multiplies,
        "in f64": loop.double,
        "gathering or scattering": loop.gathers,
        "calling a function": loop.calls,
    }
    parts = [f"{loop.instructions} instructions"]
    parts += [f"{count} {what}" for what, count in counts.items() if count]
    spills = f"Spills: {loop.spills}." if loop.spills else "No spills."
    return f"{verdict}. {', '.join(parts)}. {spills}"
