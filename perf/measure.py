"""Run one case: check that all rivals write the same bytes, then time them in turns."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from perf import onednn  # before NumPy

# isort: split
import numpy as np

import tilebook as tb
from perf import arithmetic, numpy_peer, plain_copy
from perf.cases import ARITHMETIC, GROUPS, SUITES, Case
from perf.contest import PERIOD, Contest, Mismatch, fastest, timed
from perf.numpy_peer import Ways
from tilebook.testing import bench, race
from tilebook.viz.results import Result

_TINY = (1, 8, 2, 2)


def measure(case: Case, threads: int, rounds: int, with_onednn: bool) -> Result:
    ready = contest(case, threads, with_onednn)
    seconds, impls = timed(ready.rivals, rounds, ready.alone)
    head = case.primitive, case.name, threads, ready.bytes
    return Result(*head, seconds, impls, ready.fallback)


def contest(case: Case, threads: int, with_onednn: bool) -> Contest:
    """The rivals of a case, checked. They share their input and output buffers."""
    srcs, dst = operands(case)
    note = ""
    if with_onednn and case.primitive == "binary":
        onednn.set_threads(threads)
        tag, srcs[1] = _best_operand(case, srcs, dst)
        note = f", b in {tag}"
    total = sum(tensor.data.nbytes for tensor in (*srcs, dst))
    tb.set_num_threads(threads)
    impl, call, _ = tilebook_call(case, srcs, dst)
    rivals: dict[str, Ways] = {"tilebook": {impl: call}}
    fallback, alone = False, {}
    if with_onednn:
        if threads > 1:
            onednn.set_threads(1)
            alone["oneDNN"] = bench(_onednn(case, srcs, dst).run, rounds=1).seconds
        onednn.set_threads(threads)
        primitive = _onednn(case, srcs, dst)
        rivals["oneDNN"] = {primitive.impl + note: primitive.run}
        fallback = onednn.is_fallback(case.primitive, primitive.impl)
    if case.primitive not in ("reorder", "eltwise") or not with_onednn:
        rivals["NumPy"] = _numpy(case, srcs, dst)
    if case.primitive == "eltwise":
        _check_bounds(case, rivals, srcs[0], dst)
    else:
        _check(case, rivals, dst)

    rivals["copy"] = plain_copy.ways(total, threads)
    return Contest(rivals, total, fallback=fallback, alone=alone)


def overhead(primitives: Sequence[str], rounds: int) -> dict[str, float]:
    """The seconds of a repeated call on a tensor so small that the work is nothing."""
    x, y = np.ones(_TINY, np.float32), np.empty(_TINY, np.float32)
    rivals: Ways = {"np.add": lambda: np.add(x, x, out=y)}
    for name in primitives:
        shapes = (_TINY,) * (2 if name == "concat" else 1)
        case = Case(name, shapes, "nchw", "nhwc" if name == "reorder" else "nchw")
        if name in ARITHMETIC:
            first = SUITES[name][0]
            case = replace(first, shapes=(_TINY,) * len(first.shapes))
        _, rivals[f"{name} call"], rivals[f"{name} plan.run()"] = tilebook_call(
            case, *operands(case)
        )
    return {name: t.seconds for name, t in race(rivals, rounds=rounds).items()}


def operands(case: Case) -> tuple[list[tb.Tensor], tb.Tensor]:
    rng = np.random.default_rng(0)
    tags = [case.src_tag] * len(case.shapes)
    if case.primitive in ("binary", "chain"):
        tags[1:] = (
            arithmetic.operand_tags(s, case.src_tag)[0] for s in case.shapes[1:]
        )
    layouts = map(tb.Layout, case.shapes, tags)
    srcs = [tb.empty(layout, case.src_type) for layout in layouts]
    for src in srcs:
        # Quarters hit the ties of rounding, and the range saturates a byte.
        numbers = rng.integers(-600, 1200, PERIOD)
        values = numbers if src.dtype.kind in "iu" else numbers / 4
        if case.primitive == "eltwise":  # where activations bend
            values = numbers / 150
        elif case.primitive == "chain" and src is srcs[2]:  # scales are positive
            values = (numbers % 16 + 1) / 16
        src.data[:] = np.resize(values.astype(src.dtype), src.data.size)
        _zero_padding(src)
    return srcs, tb.empty(tb.Layout(case.dst_shape, case.dst_tag), case.dst_type)


def _best_operand(
    case: Case, srcs: list[tb.Tensor], dst: tb.Tensor
) -> tuple[str, tb.Tensor]:
    """The second operand in the layout that oneDNN is fastest with, and its tag."""
    a, b = srcs
    tags = arithmetic.operand_tags(b.shape, case.src_tag)
    choices, taken = {tag: tb.reorder(b, tag) for tag in tags}, {}
    for tag, operand in choices.items():
        with suppress(onednn.Unimplemented):
            taken[tag] = _onednn(case, [a, operand], dst)
    tuned = {t: p for t, p in taken.items() if not onednn.is_fallback("binary", p.impl)}
    best = fastest({tag: primitive.run for tag, primitive in (tuned or taken).items()})
    return best, choices[best]


def _zero_padding(tensor: tb.Tensor) -> None:
    """tilebook never trusts padding, but its rivals do."""
    if tensor.layout.padded_shape != tensor.shape:
        is_padding = np.ones(tensor.layout.padded_shape, bool)
        is_padding[tuple(map(slice, tensor.shape))] = False
        view = numpy_peer.digits(tensor.layout, tensor.data)
        np.copyto(view, 0, where=is_padding.reshape(view.shape))


def tilebook_call(
    case: Case, srcs: list[tb.Tensor], dst: tb.Tensor
) -> tuple[str, Callable[[], object], Callable[[], object]]:
    """The implementation's name, the public call, and the run of its plan."""
    if case.primitive in ARITHMETIC:
        call = arithmetic.ours(case, srcs, dst)
    elif case.primitive == "reorder":
        call = partial(tb.reorder, srcs[0], out=dst)
    elif case.primitive == "concat":
        call = partial(tb.concat, srcs, axis=1, out=dst)
    else:
        call = partial(tb.shuffle, srcs[0], groups=GROUPS, out=dst)
    plan = tb.plan(call.func, *call.args, **call.keywords)
    return plan.impl, call, plan.run


def _onednn(case: Case, srcs: list[tb.Tensor], dst: tb.Tensor) -> onednn.Primitive:
    inputs, output = list(map(onednn.wrap, srcs)), onednn.wrap(dst)
    if case.primitive in ARITHMETIC:
        return arithmetic.theirs(case, inputs, output)
    if case.primitive == "reorder":
        return onednn.reorder(inputs[0], output)
    if case.primitive == "concat":
        return onednn.concat(inputs, 1, output)
    return onednn.shuffle(inputs[0], output, 1, dst.shape[1] // GROUPS)


def _numpy(case: Case, srcs: list[tb.Tensor], dst: tb.Tensor) -> Ways:
    if case.primitive in ARITHMETIC:
        return arithmetic.numpy_ways(case, srcs, dst)
    if case.primitive == "reorder":
        return numpy_peer.reorder(srcs[0], dst)
    if case.primitive == "concat":
        return numpy_peer.concat(srcs, dst)
    return numpy_peer.shuffle(srcs[0], dst, GROUPS)


def _check(case: Case, rivals: dict[str, Ways], dst: tb.Tensor) -> None:
    output, ours = dst.data.view(np.uint8), None
    for rival, ways in rivals.items():
        for name, run in ways.items():
            output[:] = 0xA5  # so that nobody passes on the last rival's work
            run()
            if ours is None:
                ours = output.copy()
            elif not np.array_equal(ours, output):
                wrong = np.flatnonzero(ours != output)
                raise Mismatch(
                    f"{case.primitive} {case.name}: tilebook and {rival} ({name}) "
                    f"differ in {wrong.size} bytes, first at byte {wrong[0]}"
                )


def _check_bounds(
    case: Case, rivals: dict[str, Ways], src: tb.Tensor, dst: tb.Tensor
) -> None:
    for rival, ways in rivals.items():
        for name, run in ways.items():
            dst.data[:] = np.nan
            run()
            wrong = arithmetic.out_of_bounds(case, src.data[:PERIOD], dst.data, rival)
            if wrong.size:
                raise Mismatch(
                    f"{case.primitive} {case.name}: {rival} ({name}) is out of bounds "
                    f"in {wrong.size} values, first at element {wrong[0]}"
                )
