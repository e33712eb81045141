"""The Numba back end: vectorized, threaded kernels for the host's CPU."""

from tilebook.core import building

DEVICE = "cpu"
SETTING = None


def describe() -> list[str]:
    import numba

    from tilebook.backends.numba.product.levels import level
    from tilebook.simd._emit import isa

    return [
        f"Numba {numba.__version__}",
        f"instruction set: {isa.NAME}",
        f"products: {level().name}",
    ]


def weight_blocks(
    stored: str, source: str | None, depthwise: bool, grouped: bool
) -> tuple[int, int]:
    with building.uninterrupted():
        from tilebook.backends.numba.product import weights

    return weights.weight_blocks(stored, source, depthwise, grouped)
