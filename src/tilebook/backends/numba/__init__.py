"""The Numba back end: vectorized, threaded kernels for the host's CPU."""

DEVICE = "cpu"


def describe() -> list[str]:
    import numba

    from tilebook.backends.numba.product.levels import level
    from tilebook.simd._emit import isa

    return [
        f"Numba {numba.__version__}",
        f"instruction set: {isa.NAME}",
        f"products: {level().name}",
    ]
