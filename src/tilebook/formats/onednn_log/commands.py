"""From a line of a log to the ``tilebook benchdnn`` command that repeats its call."""

import re
import shlex
from collections.abc import Callable
from typing import NamedTuple

from tilebook.formats.benchdnn.cases import Batch
from tilebook.formats.benchdnn.drivers import describe
from tilebook.formats.benchdnn.options import DRIVERS
from tilebook.formats.onednn_log.calls import Call
from tilebook.formats.onednn_log.operands import Operand
from tilebook.formats.onednn_log.policies import attribute_options
from tilebook.verbose.tensors import by

Options = dict[str, str]

_DIRECTIONS = {"forward_training": "FWD_D", "forward_inference": "FWD_I"}
_POOLINGS = {
    "pooling_max": "max",
    "pooling_avg_include_padding": "avg_p",
    "pooling_avg_exclude_padding": "avg_np",
}
_AUXILIARY = ("alg", "alpha", "beta", "axis", "group", "p", "eps", "flags", "bs")
_PROBLEM = re.compile(r"\w[\w:]*", re.ASCII)  # so that no text of a log is an option


class Repeat(NamedTuple):
    command: str | None
    why_not: str | None = None


class _Driver(NamedTuple):
    name: str
    options: Callable[[Call], Options]


def repeat(call: Call) -> Repeat:
    """Only a command that benchdnn's own parser takes, and would not skip, is given."""
    driver = _DRIVERS.get(call.case.primitive.removesuffix("_v2"))
    if not driver or driver.name not in DRIVERS:
        return Repeat(None, f"not supported: {call.case.primitive}")
    try:
        words = _words(call, driver)
        job = describe(next(iter(Batch(words))))
    except ValueError as error:
        return Repeat(None, str(error).partition("\n")[0])
    if isinstance(job, str):
        return Repeat(None, job)
    if call.case.implementation.startswith("reference:"):
        words.insert(0, "--backend=reference")
    return Repeat(shlex.join(["tilebook", "benchdnn", *words]))


def _words(call: Call, driver: _Driver) -> list[str]:
    options = {"mode": "P", "engine": "gpu" if "gpu" in call.case.engine else ""}
    if call.case.direction.startswith("backward") and driver.name != "shuffle":
        raise ValueError(f"not supported: backward {call.case.primitive}")
    options |= driver.options(call) | attribute_options(call)
    if any(o.strides for o in call.operands) and not {"strides", "ld"} & options.keys():
        raise ValueError(f"not supported: a tensor with gaps in --{driver.name}")
    given = [f"--{name}={value}" for name, value in options.items() if value]
    return [f"--{driver.name}", *given, _problem(call)]


def _problem(call: Call) -> str:
    """Early versions name a matmul's sizes, and add the shapes of results."""
    problem = call.case.problem.partition(" ")[0]
    if call.case.primitive in ("matmul", "gemm_api", "brgemm"):
        axes = slice(-2 if call.case.primitive == "brgemm" else None, None)
        shapes = (o.shape or () for o in _named(call, "src", "wei"))
        problem = ":".join(by(shape[axes]) for shape in shapes)
    if not _PROBLEM.fullmatch(problem):
        raise ValueError("the line does not give its sizes")
    return problem


def _named(call: Call, *names: str) -> list[Operand]:
    """Where the source and the result are alike, a line gives one tensor: data."""
    found = [call.operand(name) or call.operand("data") for name in names]
    if None in found:
        raise ValueError(f"the line does not describe its {names[found.index(None)]}")
    return [operand for operand in found if operand]


def _sources(call: Call) -> list[Operand]:
    return [o for o in call.operands if o.name.startswith("src")] or _named(call, "src")


def _auxiliary(call: Call) -> Options:
    given = dict(re.findall(r"(\w+):(\S*)", call.case.auxiliary))
    return {name: value for name, value in given.items() if name in _AUXILIARY}


def _direction(call: Call) -> str:
    return _DIRECTIONS.get(call.case.direction, "")


def _tag(operand: Operand) -> str:
    # Packed weights are private to the library that chose them.
    if operand.is_weights and operand.chosen:
        return "any"
    return "" if operand.strides else operand.tag


def _strides(*operands: Operand) -> Options:
    if any(o.strides and not o.tag.islower() for o in operands):
        raise ValueError("not supported: a blocked tensor with gaps")
    texts = [operand.strides for operand in operands]
    return {"strides": ":".join(texts)} if any(texts) else {}


def _ends(call: Call) -> Options:
    """The types and tags of a primitive that takes only sources and a result."""
    sources, (dst,) = _sources(call), _named(call, "dst")
    return {
        "sdt": ":".join(source.dtype for source in sources),
        "ddt": dst.dtype,
        "stag": ":".join(map(_tag, sources)),
        "dtag": _tag(dst),
    }


def _reorder(call: Call) -> Options:
    if call.change == "device":
        raise ValueError("not supported: a copy between devices")
    return _ends(call) | _strides(*_named(call, "src", "dst"))


def _concat(call: Call) -> Options:
    types = ":".join(dict.fromkeys(source.dtype for source in _sources(call)))
    return _ends(call) | {"sdt": types} | _auxiliary(call)


def _by_algorithm(call: Call) -> Options:
    """Binary and reduction."""
    given = _auxiliary(call)
    algorithm = given.pop("alg", "").partition("_")[2]
    if algorithm == "select":
        raise ValueError("not supported: the select operation")
    numbers = given if algorithm.startswith("norm") else {}
    return _ends(call) | {"alg": algorithm} | numbers


def _softmax(call: Call) -> Options:
    given = _auxiliary(call)
    is_log = "log" in given.get("alg", "") + call.case.primitive
    return _ends(call) | {
        "dir": _direction(call),
        "alg": "LOGSOFTMAX" if is_log else "SOFTMAX",
        "axis": given.get("axis", ""),
    }


def _one_layout(call: Call) -> Options:
    """For drivers whose result has the layout of the source."""
    src, dst = _named(call, "src", "dst")
    if src.tag != dst.tag:
        raise ValueError("not supported: a result in another layout than the source")
    types = ":".join(dict.fromkeys((src.dtype, dst.dtype)))
    return {"dir": _direction(call), "dt": types, "tag": src.tag}


def _shuffle(call: Call) -> Options:
    backward = call.case.direction.startswith("backward")
    direction = {"dir": "BWD_D" if backward else "FWD_D"}
    return _one_layout(call) | direction | _auxiliary(call)


def _eltwise(call: Call) -> Options:
    given = _auxiliary(call)
    algorithm = given.get("alg", "").removeprefix("eltwise_")
    algorithm = algorithm.replace("_use_dst_for_bwd", "_dst")
    return _one_layout(call) | given | {"alg": algorithm}


def _pooling(call: Call) -> Options:
    algorithm = _auxiliary(call).get("alg", "")
    return _one_layout(call) | {"alg": _POOLINGS.get(algorithm, algorithm)}


def _layer_norm(call: Call) -> Options:
    if "axes:" in call.case.auxiliary:  # in tilebook's own lines
        raise ValueError("not supported: a norm along other axes than the last")
    return _one_layout(call) | _auxiliary(call)


def _product(call: Call) -> Options:
    src, wei, dst = ends = _named(call, "src", "wei", "dst")
    bias = call.operand("bia")
    return {
        "dir": _direction(call),
        "dt": ":".join(operand.dtype for operand in ends),
        "stag": _tag(src),
        "wtag": _tag(wei),
        "dtag": _tag(dst),
        "bia-dt": bias.dtype if bias else "",
    } | _strides(*ends)


def _matmul(call: Call) -> Options:
    mask = re.search(r"_mask(\d+)", call.case.descriptors)
    return _product(call) | {"bia_mask": mask[1] if mask else ""}


def _convolution(call: Call) -> Options:
    return _product(call) | {"alg": "wino" * ("winograd" in call.case.auxiliary)}


def _brgemm(call: Call) -> Options:
    """Only the distance between rows matters here. The blocks of A lie side by side."""
    ends = _named(call, "src", "wei", "dst")
    if any(operand.tag not in ("ab", "abc") for operand in ends):
        raise ValueError("not supported: brgemm on matrices that do not lie in rows")
    given = _auxiliary(call)
    leading = [o.strides and o.strides.split("x")[-2:][0] for o in ends]
    return {
        "dt": ":".join(operand.dtype for operand in ends),
        "ld": ":".join(leading) if any(leading) else "",
        "bia-dt": bias.dtype if (bias := call.operand("bia")) else "",
    } | given


_DRIVERS = {
    "reorder": _Driver("reorder", _reorder),
    "concat": _Driver("concat", _concat),
    "shuffle": _Driver("shuffle", _shuffle),
    "binary": _Driver("binary", _by_algorithm),
    "eltwise": _Driver("eltwise", _eltwise),
    "reduction": _Driver("reduction", _by_algorithm),
    "softmax": _Driver("softmax", _softmax),
    "logsoftmax": _Driver("softmax", _softmax),
    "layer_normalization": _Driver("lnorm", _layer_norm),
    "pooling": _Driver("pool", _pooling),
    "matmul": _Driver("matmul", _matmul),
    "gemm_api": _Driver("matmul", _matmul),
    "inner_product": _Driver("ip", _product),
    "convolution": _Driver("conv", _convolution),
    "brgemm": _Driver("brgemm", _brgemm),
}
