"""What a kernel takes and promises: the arguments of `check_gemm`, checked."""

from dataclasses import dataclass
from typing import Any

from tilebook.core import dtypes
from tilebook.core.dtypes import DType
from tilebook.core.granularity import Block
from tilebook.testing.calls import options
from tilebook.testing.gemm.probes import Shape
from tilebook.testing.gemm_types import GemmTypes, gemm_types, is_integer

SCALES = ("a_scale", "b_scale", "c_scale")
ZERO_POINTS = ("a_zero_point", "b_zero_point", "c_zero_point")
_MATRICES = ("a", "b", "c", *SCALES[:2], *ZERO_POINTS[:2])
_NAMES = (
    *("a", "b", "c", "m", "n", "k", "lda", "ldb", "ldc", "alpha", "beta"),
    *("trans_a", "trans_b", *SCALES, *ZERO_POINTS),
)


@dataclass(frozen=True)
class Contract:
    """`arguments` are in the kernel's order, and those in `transposed` lie in memory
    column by column. `blocks` has "a" or "b" if its scales are a table."""

    types: GemmTypes
    arguments: tuple[str, ...]
    transposed: frozenset[str]
    multiples: Shape
    blocks: dict[str, Block]
    scale_dtype: DType
    accumulates: bool
    align: int

    @property
    def takes_c(self) -> bool:
        """Whether the kernel is handed its result, and does not return it."""
        return "c" in self.arguments

    @property
    def takes_floats(self) -> bool:
        """Whether a float multiplies its sums, which may then pass through f32."""
        return bool({"alpha", "beta", *SCALES} & set(self.arguments))

    def dtype_of(self, matrix: str) -> DType:
        return self.types["abc".index(matrix)]


def checked_contract(
    arguments: Any,
    types: tuple[Any, Any, Any],
    multiples: Any,
    blocks: dict[str, Any],
    scale_dtype: Any,
    accumulates: bool,
    align: Any,
) -> Contract:
    words = options.names(arguments, _NAMES, transposable=_MATRICES)
    names = tuple(word.removesuffix(".T") for word in words)
    src, wei, dst = types
    if dst is None and set(names) & set(SCALES):
        dst = "f32"
    m, n, k = options.multiples(multiples, "MNK")
    contract = Contract(
        gemm_types(src, wei, dst),
        names,
        frozenset(word[:-2] for word in words if word.endswith(".T")),
        (m, n, k),
        {
            matrix: options.block(block, f"{matrix}_block")
            for matrix, block in blocks.items()
            if block is not None
        },
        options.scale_dtype(scale_dtype),
        accumulates,
        options.alignment(align),
    )
    if complaint := _missing(contract) or _contradiction(contract):
        raise ValueError(f"arguments={arguments!r} {complaint}")
    return contract


def _missing(contract: Contract) -> str | None:
    names = set(contract.arguments)
    for matrix in "ab":
        tables = {f"{matrix}_scale", f"{matrix}_zero_point"}
        if matrix not in names:
            return f"lacks {matrix}. Name every argument of the kernel, in its order."
        if matrix in contract.blocks and not names & tables:
            return f"lacks {matrix}_scale, which {matrix}_block is for. Add it."
    for name in ("ldc", "beta"):
        if name in names and not contract.takes_c:
            return f"has {name} but lacks c. Add c, or leave {name} out."
    if contract.accumulates and not contract.takes_c:
        return "lacks c, which accumulates=True adds to. Add c."
    return None


def _contradiction(contract: Contract) -> str | None:
    names = set(contract.arguments)
    if contract.accumulates and "beta" in names:
        return "has beta, but accumulates=True fixes it at 1. Leave one of them out."
    reads_c = contract.accumulates or "beta" in names
    if reads_c and names & {"c_scale", "c_zero_point"}:
        return (
            "quantizes a c that is also added to, which libraries do in different "
            "ways. Fix beta at 0 in a lambda, or leave out c_scale and c_zero_point."
        )
    for name in names & set(ZERO_POINTS):
        if not is_integer(dtype := contract.dtype_of(name[0])):
            return (
                f"has {name}, but {name[0]} is {dtypes.name(dtype)}, which takes no "
                "zero point. Pass an integer type as src, wei or dst."
            )
    return None
