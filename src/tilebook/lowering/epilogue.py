"""The epilogue: what happens to a value between its load and its store."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tilebook.core import dtypes
from tilebook.core.chain import Chain
from tilebook.core.dtypes import DType
from tilebook.lowering.operand import Operand
from tilebook.problems import Problem

# From a stored number to its value: what is done with each table, in order.
DEQUANTIZE = {"zero_point": "sub", "scale": "mul", "offset": "add"}


class Stage(NamedTuple):
    """One step on a value in a register. A conversion is named after its result:

    widen    any type to f32; an integer or f32 to f64
    round    f32 or f64 to an integer; f32 to a narrower float; f64 to f32
    clamp    integer to integer, saturating
    nonzero  an integer, f32 or f64 to bool

    The steps of a chain are in f32, and widen what they read. "tensor" has one more
    name, mul_inverse, which is v * (1 / source). There are three other kinds:

    rint      to the nearest whole number, still in f32
    saturate  clamp to the largest finite value of the named type; NaN stays
    wrapping  "add" or "sub" a source, both as 32-bit integers, and wrap
    """

    kind: str
    name: str
    source: int = 0  # the one that it reads
    parameter: int = 0  # the first of those it takes
    swapped: bool = False
    # If the source is quantized, the sources that hold its tables; else 0.
    scale: int = 0
    zero_point: int = 0
    offset: int = 0


class Epilogue(NamedTuple):
    """The value starts as that of the first source. Types go by name, so that this is
    plain data that can key a kernel on disk."""

    dst: str
    sources: tuple[str, ...] = ()  # none if only padding is written
    stages: tuple[Stage, ...] = ()
    parameters: int = 0

    @property
    def bits(self) -> tuple[int, ...]:
        """The width of each operand: the destination, then the sources."""
        return tuple(dtypes.BITS[x] for x in (self.dst, *self.sources))

    @property
    def inverted(self) -> int:
        """The operand that holds the result's scales, if they are inverted; else 0."""
        return next((1 + x.source for x in self.stages if x.name == "mul_inverse"), 0)


def copy(dtype: DType) -> Epilogue:
    """No stage runs: elements move as unsigned words."""
    bits = dtypes.bits(dtype)
    word = f"u{min(bits & -bits, 64)}"
    return Epilogue(word, (word,))


def elementwise_epilogue(
    problem: Problem, inputs: Sequence[int]
) -> tuple[Epilogue, list[Operand]]:
    """From the first of some inputs, through the chain, to the destination."""
    src, dst = problem.srcs[inputs[0]], problem.dst
    line = Assembly(problem, Operand.of(problem, 0), Operand.of(problem, 1 + inputs[0]))
    if problem.chain or src.scaling or dst.scaling:
        line.dequantize()
        line.run(problem.chain, (1 + k for k in inputs[1:]))
        line.quantize()
    elif src.dtype == dst.dtype:
        return copy(dst.dtype), line.operands
    return line.finish(), line.operands


class Assembly:
    """An epilogue under construction, and the operands that its stages read."""

    def __init__(self, problem: Problem, dst: Operand, first: Operand) -> None:
        self.problem, self.operands = problem, [dst, first]
        self.stages: list[Stage] = []
        self.current, self.parameters = first.type, 0

    def source(self, operand: Operand) -> int:
        """An operand's number among the sources, which it joins if it is new."""
        if operand not in self.operands[2:]:
            self.operands.append(operand)
        return self.operands.index(operand, 2) - 1

    def convert(self, to: str) -> None:
        if self.current != to:
            self.stages += conversion(self.current, to)
        self.current = to

    def apply(self, name: str, operand: Operand) -> None:
        self.convert("f32")
        self.stages.append(Stage("tensor", name, self.source(operand)))

    def dequantize(self) -> None:
        """From the first source's stored number to its value."""
        self.convert("f32")
        tables = Operand.tables(self.problem, self.operands[1].owner)
        for role, name in DEQUANTIZE.items():
            for table in tables:
                if table.role == role:
                    self.apply(name, table)

    def run(self, chain: Chain, inputs: Iterator[int]) -> None:
        """`inputs` gives the buffer of each tensor that the steps take."""
        for step in chain:
            self.convert("f32")
            source = 0
            tables: dict[Any, Any] = {}  # the source for each role
            if step.kind in ("tensor", "partial", "sum"):
                k = 0 if step.kind == "sum" else next(inputs)
                source = self.source(Operand.of(self.problem, k))
                own = Operand.tables(self.problem, k) * (step.name != "stored")
                tables = {x.role: self.source(x) for x in own}
            stage = Stage(step.kind, step.name, source, self.parameters, step.swapped)
            self.stages.append(stage._replace(**tables))
            self.parameters += step.parameters

    def quantize(self) -> None:
        """From a value to the number that the result stores, still to be rounded."""
        scaling, target = self.problem.dst.scaling, self.operands[0].type
        if scaling is None:
            return
        tables = {x.role: x for x in Operand.tables(self.problem, 0)}
        onnx = scaling.convention == "onnx"
        if "offset" in tables:
            self.apply("sub", tables["offset"])
        self.apply("div" if onnx else "mul_inverse", tables["scale"])
        if "zero_point" in tables:
            self.stages += [Stage("rint", "")] * onnx
            self.apply("add", tables["zero_point"])
        # Integers and f4_e2m1 saturate anyway, and f64 holds every f32.
        if scaling.saturate and target in ("f32", "f16", "bf16", "f8_e4m3", "f8_e5m2"):
            self.stages.append(Stage("saturate", target))

    def finish(self) -> Epilogue:
        dst, *sources = (operand.type for operand in self.operands)
        self.convert(dst)
        return Epilogue(dst, tuple(sources), tuple(self.stages), self.parameters)


def conversion(src: str, dst: str) -> tuple[Stage, ...]:
    from_integer, to_integer = dtypes.integer_range(src), dtypes.integer_range(dst)
    if from_integer and to_integer:
        return (Stage("nonzero" if dst == "bool" else "clamp", dst),)
    stages = []
    if src not in ("f32", "f64") and not (from_integer and dst == "f64"):
        stages.append(Stage("widen", "f32"))
    if src == "f64" and not to_integer:
        stages.append(Stage("round", "f32"))
    if dst == "f64":
        stages.append(Stage("widen", "f64"))
    elif dst != "f32":
        stages.append(Stage("nonzero" if dst == "bool" else "round", dst))
    return tuple(stages)
