"""A case computes what oneDNN says it does, on data that lets a wrong kernel show."""

import shlex

import numpy as np
import pytest

import tilebook as tb
from tilebook.formats.benchdnn import bounds, check
from tilebook.formats.benchdnn.cases import Batch
from tilebook.formats.benchdnn.data import GUARD, fill, planned
from tilebook.formats.benchdnn.drivers import describe


def job_of(line):
    (case,) = Batch(shlex.split(line))
    return describe(case)


def stored(x):
    return np.asarray(x.tensor).astype(float)


def computed(line):
    """The case's data, its sources' stored numbers, and its result."""
    data = fill(job_of(line))
    result = planned(data, data.dst.copy(), "reference").run()
    return data, *map(stored, data.srcs), np.asarray(result).astype(float)


def assert_equal(actual, expected):
    assert len(np.unique(actual)) > 2
    np.testing.assert_array_equal(actual, expected)


def test_reorder_applies_scales_zero_points_and_sum():
    data, x, y = computed(
        "--reorder --sdt=s8 --ddt=u8 --attr-scales=src:per_dim_1+dst:common:2 "
        "--attr-zero-points=src:common:-1+dst:common:9 --attr-post-ops=sum:0.5 4x6x3"
    )
    scale = data.srcs[0].quant.scale.reshape(1, 6, 1)
    assert len(np.unique(scale)) == 3
    value = scale * (x + 1) + 0.5 * stored(data.dst)
    assert_equal(y, np.rint(value / 2 + 9).clip(0, 255))


def test_concat_scales_each_source():
    _, a, b, y = computed("--concat --sdt=s8 --attr-scales=msrc1:common:1.5 2x3:2x4")
    assert_equal(y, np.hstack([a, 1.5 * b]))


@pytest.mark.parametrize(
    ("direction", "order"),
    [("FWD_D", [0, 2, 4, 1, 3, 5]), ("BWD_D", [0, 3, 1, 4, 2, 5])],
)
def test_shuffle_takes_the_size_of_a_group(direction, order):
    _, x, y = computed(f"--shuffle --dir={direction} --group=2 3x6")
    assert_equal(y, x[:, order])


def test_binary_aligns_at_the_left_and_works_in_place():
    _, a, b, y = computed(
        "--binary --alg=SUB --sdt=s8:u8 --ddt=s8 --inplace=true "
        "--attr-scales=src:common:0.5+src1:common:2 4x4:4"
    )
    assert b.shape == (4, 1)
    assert_equal(y, np.rint(0.5 * a - 2 * b))


def test_matmul_adds_a_zero_point_even_to_floats():
    data, a, b, y = computed(
        "--matmul --dt=u8:s8:f32 --bia_dt=s8 --bia_mask=2 "
        "--attr-post-ops=add:s8:per_oc --attr-scales=wei:per_oc+dst:common:2 "
        "--attr-zero-points=src:common:-3+wei:common:1+dst:common:5 2x3x8:1x8x4"
    )
    scale, (_, rhs) = data.srcs[1].quant.scale, data.post_ops[0]
    assert scale.shape == (1, 1, 4)
    assert data.bias.operand.shape == rhs.operand.shape == (1, 3, 1)
    value = (a + 3) @ (b - 1) * scale + stored(data.bias) + stored(rhs)
    assert_equal(y, value / 2 + 5)


def test_matmul_groups_scales_and_zero_points_apart():
    data, a, b, y = computed(
        "--matmul --dt=f32:u4:f32 --attr-scales=wei:per_ocic:bf16:2x1 "
        "--attr-zero-points=wei:per_ocic:u4:4x1 3x8:8x5"
    )
    quant = data.srcs[1].quant
    scale, point = (x.astype(float) for x in (quant.scale, quant.zero_point))
    assert_equal(y, a @ ((b - point.repeat(4, 0)) * scale.repeat(2, 0)))


def test_a_sum_of_another_type_reads_that_type():
    data, a, b, y = computed("--matmul --attr-post-ops=sum:0.5:3:s32 3x1:1x5")
    ((_, old),) = data.post_ops
    assert old.tensor.dtype == np.int32
    assert_equal(y, (a @ b + 0.5 * (stored(old) - 3)).astype("f4"))


@pytest.mark.parametrize("kind", ["addr", "offs"])
def test_brgemm_scales_the_partial_sum_too(kind):
    data, a, b, y = computed(
        f"--brgemm --dt=u8:s8:f32 --bs=3 --alpha=2 --beta=4 --batch-kind={kind} "
        "--ld=20:32:7 --attr-scales=src:common:0.5+wei:per_oc "
        "--attr-zero-points=src:common:300 2x4:4x5"
    )
    strides = [x.operand.layout.strides for x in (*data.srcs, data.dst)]
    assert strides == [(4, 20, 1), (128, 32, 1), (7, 1)]
    total = 2 * ((a - 300) @ b).sum(0) + 4 * stored(data.partial)
    assert_equal(y, total * 0.5 * data.srcs[1].quant.scale.reshape(5))


def test_brgemm_accumulates_in_its_destination():
    data, a, b, y = computed("--brgemm --beta=1 2x4:4x5")
    assert_equal(y, a[0] @ b[0] + stored(data.dst))


@pytest.mark.parametrize(
    ("keys", "before"), [("ow3pw1", 1), ("ow2", -2), ("ow7pw0", 0)]
)
def test_conv_pads_or_cuts_each_side(keys, before):
    data, x, w, y = computed(
        f"--conv --dt=s8:s8:s32 --attr-zero-points=src:common:1 --mb=3 --wtag=wigo "
        f"g2ic4oc2_iw9kw2sw2dw1{keys}"
    )
    x = np.pad(x - 1, [(0, 0), (0, 0), (9, 9)]).reshape(3, 2, 2, -1)
    starts = 9 - before + 2 * np.arange(int(keys[2]))
    taps = x[..., starts[:, None] + [0, 2]]
    assert_equal(y, np.einsum("ngcot,gct->ngo", taps, w) + stored(data.bias)[:, None])


@pytest.mark.parametrize(
    ("tags", "primitive"),
    [
        ("", "matmul"),
        ("--stag=axb", "matmul"),
        ("--stag=axb --wtag=abx", "conv"),
        ("--stag=aBx4b --dtag=ba", "conv"),
    ],
)
def test_an_inner_product_sums_over_a_whole_image(tags, primitive):
    data, x, w, y = computed(
        f"--ip --dt=u8:s8:f32 {tags} --attr-scales=wei:per_oc --mb=4 "
        "--attr-post-ops=add:f32:per_dim_0 ic5ih2iw3_oc6"
    )
    assert data.job.primitive == primitive
    x, w = x.reshape(4, 30), w if primitive == "matmul" else w.reshape(6, 30).T
    scale, (_, rhs) = data.srcs[1].quant.scale.reshape(6), data.post_ops[0]
    wanted = x @ w * scale + stored(data.bias) + stored(rhs).reshape(4, 1)
    assert_equal(y.reshape(4, 6), wanted.astype("f4"))


def test_eltwise_comes_before_the_post_ops():
    _, x, y = computed(
        "--eltwise --dt=s8 --alg=relu --alpha=-2 --attr-post-ops=linear:1:-9 --mb=7 "
        "--inplace=true --tag=axb 2x5x3"
    )
    assert x.shape == (7, 5, 3)
    assert_equal(y, (np.where(x > 0, x, -2 * x) - 9).clip(-128, 127))


def assert_close(actual, expected):
    assert len(np.unique(actual)) > 2
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


def test_softmax_scales_its_result_and_not_its_source():
    _, x, y = computed(
        "--softmax --sdt=s8 --attr-scales=src:common:64+dst:common:0.5 2x5x3"
    )
    assert_close(y, 128 * np.exp(x) / np.exp(x).sum(1, keepdims=True))


@pytest.mark.parametrize("flags", ["CH", "CHM"])
def test_lnorm_scales_after_its_shift_and_has_its_channels_last(flags):
    data, x, w, y = computed(
        f"--lnorm --flags={flags} --attr-scales=src:common:4 "
        "--attr-post-ops=add:f32:per_oc 2x3x5"
    )
    shift, rhs = map(stored, data.inputs[2:])
    x = x if "M" in flags else x - x.mean(-1, keepdims=True)
    normal = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1 / 16)
    assert rhs.shape == (1, 1, 5)
    assert_close(y, 4 * (normal * w + shift) + rhs)


@pytest.mark.parametrize(("keys", "before"), [("ow5pw1", 1), ("ow2", -2)])
@pytest.mark.parametrize("alg", ["max", "avg_np", "avg_p"])
def test_pool_pads_or_cuts_each_side(alg, keys, before):
    _, x, y = computed(f"--pool --alg={alg} ic3_iw9kw2sw2dw1{keys}")
    x = np.pad(x, [(0, 0), (0, 0), (9, 9)], constant_values=np.nan)
    taps = x[..., 9 - before + 2 * np.arange(int(keys[2]))[:, None] + [0, 2]]
    combine = {"max": np.nanmax, "avg_np": np.nanmean, "avg_p": np.nansum}[alg]
    assert_close(y, combine(taps, axis=-1) / (2 if alg == "avg_p" else 1))


def test_reduction_takes_its_axes_from_the_second_shape():
    _, x, y = computed("--reduction --alg=norm_lp_sum --p=2 --eps=0.5 3x4x5:1x4")
    assert_close(y, np.sqrt((x * x).sum((0, 2), keepdims=True) + 0.5))


TYPES = "f32,bf16,f16,f8_e5m2,f8_e4m3,f4_e2m1,u8:s8:s8,s8:u8:u8,u8:u8:s8,bf16:s4:bf16"


@pytest.mark.parametrize(
    "line",
    [
        f"--matmul --dt={TYPES} --bia_dt=,f32 16x1:1x16 16x2000:2000x16",
        "--matmul --dt=u8:s8:s8,s8:s8:bf16 --attr-scales=src:common:0.25+wei:per_oc "
        "--attr-zero-points=src:common:-2,src:common:128,wei:per_ocic 16x999:999x16",
        "--matmul --attr-post-ops=tanh,exp,clip:0:6,ge:f32 16x99:99x16",
        "--reorder --sdt=f32,s32,u8,u4 --ddt=f16,f8_e4m3,s8,u8,s4,f4_e2m1 16x16",
        "--binary --sdt=u8 --ddt=u8 --alg=SUB,MUL,DIV,MAX,GE,EQ 16x16:1 16x1:1x16",
        "--reduction --alg=sum,mul,max,min,mean 32x999:32 --sdt=u8 --ddt=u8 32x999:32",
    ],
)
def test_results_are_varied(line):
    for case in Batch(shlex.split(line)):
        *_, y = computed(case.text)
        assert np.unique(y, return_counts=True)[1].max() < 0.9 * y.size, case.text


def test_float_sums_are_exact_in_any_order():
    data = fill(
        job_of(
            "--matmul --dt=f32:s8:f32 --attr-scales=src:per_ocic+wei:per_ocic "
            "--attr-zero-points=wei:per_ocic 8x3000:3000x8"
        )
    )
    a, b = (np.asarray(tb.dequantize(x.tensor, backend="reference")) for x in data.srcs)
    steps = 4 * np.abs(a).astype(float) @ np.abs(b)
    assert 2**16 < steps.max() <= 2**24
    assert (2 * np.concatenate([a, b.T]) % 1 == 0).all()


@pytest.fixture
def broken(monkeypatch):
    """Run a case on a back end that is the reference, but for a fault."""
    real = tb.plan

    def run(line, fault):
        class Plan:
            impl = "broken"

            def __init__(self, primitive, *inputs, backend, **options):
                self.call = primitive, inputs, options

            def run(self):
                primitive, inputs, options = self.call

                def kernel(*inputs, **changes):
                    return primitive(*inputs, **options | changes, backend="reference")

                fault(kernel, *inputs, **options)

        def plan(*arguments, **options):
            chosen = real if options["backend"] == "reference" else Plan
            return chosen(*arguments, **options)

        monkeypatch.setattr(tb, "plan", plan)
        return check.run(job_of(line), "numba")

    return run


def plain(x):
    return x._with(None)


def only_scale(x):
    return tb.asarray(plain(x), tb.Quant(x.quant.scale))


def nudged(factor):
    def fault(kernel, *inputs, post_ops, **_):
        first, *rest = post_ops
        kernel(*inputs, post_ops=[first, tb.Binary("mul", factor), *rest])

    return fault


def drops_the_last_term(kernel, a, b, **_):
    kernel(a[..., :-1], b[:-1])


def ties_away(kernel, x, out):
    values = np.asarray(x)
    kernel(np.trunc(values + np.copysign(np.float32(0.5), values)))


def wraps(kernel, x, out):
    np.asarray(out)[...] = np.rint(x).astype(np.int64).astype(out.dtype)


def dirties(offset):
    def fault(kernel, x, out):
        kernel(x)
        memory = out.data
        np.lib.stride_tricks.as_strided(memory, (memory.size + GUARD,))[offset] = 1

    return fault


def changes_its_input(kernel, x, out):
    kernel(x)
    x.data[0] += 1


def in_f32_one_by_one(kernel, a, b, out):
    a, b = (np.asarray(tb.dequantize(x, backend="reference")) for x in (a, b))
    np.asarray(out)[...] = np.cumsum(a[:, :, None] * b, axis=1, dtype="f4")[:, -1]


def drops_the_tail(kernel, op, x, **_):
    kernel(op, x[:, :-1])


def in_bf16_first(kernel, x, **_):
    kernel(tb.reorder(x, dtype="bf16", backend="reference"))


def nearly(kernel, *inputs, **_):
    kernel(*inputs, post_ops=[tb.Binary("mul", 1 + 2**-23)])


ROUNDED = "--matmul --attr-scales=src:common:0.3+wei:common:0.7 9x300:300x9"
CURVED = "--reorder --attr-post-ops=gelu_erf+abs+sum:0.5+mul:f32:per_oc 30x30"
QUANTIZED = (
    "--matmul --dt=u8:s8:s8 --bia_dt=f32 --attr-scales=wei:per_oc "
    "--attr-zero-points=src:common:1 --attr-post-ops=sum:0.5 9x999:999x9"
)


@pytest.mark.parametrize(
    ("line", "fault", "detail"),
    [
        *[
            (f"--matmul --dt={x} 16x999:999x16", drops_the_last_term, "total:256")
            for x in TYPES.split(",")
        ],
        (ROUNDED, drops_the_last_term, "total:81"),
        *[
            (
                f"--reduction --alg={x} --sdt={y} --ddt={y} 16x999:16",
                drops_the_tail,
                "16",
            )
            for x in ("sum", "mul", "max", "min", "norm_lp_sum")
            for y in ("f32", "u8")
        ],
        ("--reduction --alg=max 4x9:4", nearly, "total:4"),
        ("--softmax 4x99", in_bf16_first, "total:396"),
        ("--lnorm 4x99", lambda run, x, **_: run(x, eps=1e-5), "total:396"),
        (
            "--pool --alg=avg_np ic2iw9kw3pw1",
            lambda run, *x, **_: run(*x, count_include_pad=True),
            "total:36",
        ),
        (QUANTIZED, lambda run, a, b, **_: run(a, plain(b)), "total"),
        (QUANTIZED, lambda run, a, b, **_: run(only_scale(a), b), "total"),
        (QUANTIZED, lambda run, a, b, **_: run(a, b, bias=None), "total"),
        (QUANTIZED, lambda run, a, b, **_: run(a, b, post_ops=()), "total"),
        (CURVED, nudged(1 + 4e-6), "total:900"),
        ("--reorder --attr-post-ops=relu 9x9", nudged(1 + 2**-23), "total:81"),
        ("--reorder --ddt=s8 20x20", ties_away, "total:400"),
        ("--reorder --ddt=s8 20x20", wraps, "total:400"),
        ("--reorder 2x3", lambda *_, **__: None, "errors:6 total:6; [0, 0] is nan"),
        ("--reorder --ddt=u8 --dtag=aB4b 1x3", dirties(3), "errors:1 in the padding"),
        ("--reorder --ddt=u8 1x3", dirties(3), "outside the destination"),
        ("--reorder 2x3", changes_its_input, "an input was changed"),
        ("--reorder 2x3", lambda *_, **__: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_wrong_kernel_fails(broken, line, fault, detail):
    outcome = broken(plain_weights(line), fault)
    assert outcome.state == "FAILED"
    assert detail in outcome.detail


def plain_weights(line):
    return line.replace("--matmul", "--matmul --wtag=ab")


@pytest.mark.parametrize(
    ("line", "kernel"),
    [
        (QUANTIZED, lambda run, a, b, **_: run(a, b)),
        (
            "--matmul --attr-scales=src:common:4+wei:per_oc 9x300:300x9",
            in_f32_one_by_one,
        ),
        (ROUNDED, in_f32_one_by_one),
        (CURVED, nudged(1 + 2**-22)),
        *[(x, nearly) for x in ("--softmax 4x9", "--lnorm --flags=CH 4x9")],
        *[(x, nearly) for x in ("--reduction 4x9:4", "--pool --alg=avg_p ic2iw9kw3")],
    ],
)
def test_another_right_kernel_passes(broken, line, kernel):
    assert broken(plain_weights(line), kernel).state == "PASSED"


def test_only_three_kinds_of_case_get_a_tolerance():
    assert not any(bounds.is_exact(job_of(line)) for line in (ROUNDED, CURVED))
    assert not bounds.is_exact(job_of("--reduction 4:1"))
    assert bounds.is_exact(job_of("--reduction --sdt=s8 4:1"))
    assert bounds.is_exact(job_of(ROUNDED.replace("--matmul", "--matmul --dt=s8")))


def test_constant_results_are_mistrusted():
    job = job_of("--reorder --attr-post-ops=linear:0:1 8x8")
    assert check.run(job, "reference").state == "MISTRUSTED"
