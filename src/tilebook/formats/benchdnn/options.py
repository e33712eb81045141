"""Every option that is understood: how to read a value, and the default."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tilebook.formats.benchdnn import attributes
from tilebook.formats.benchdnn.values import (
    data_type,
    dims,
    joined,
    natural,
    one_of,
    optional_type,
    positive,
    real,
    tag,
    truth,
    whole,
)
from tilebook.problems.reduce import OPERATIONS as REDUCTIONS


class Option(NamedTuple):
    read: Callable[[str], Any]
    default: str = ""


def _leading(text: str) -> int:
    return natural(text or "0")


def _flags(text: str) -> str:
    flags = text.lower().replace("s", "ch")  # S was the scale and the shift together
    if not set(flags) <= set("gchm"):
        raise ValueError(
            f"{text!r} is not made of G (given statistics), C (scale), H (shift) and "
            "M (RMS norm)."
        )
    return flags


_TYPE, _TYPES = Option(data_type, "f32"), Option(joined(data_type, 1, 3), "f32")
_PLAIN, _ANY = Option(tag, "abx"), Option(tag, "any")
_BIAS, _STRIDES = Option(optional_type, "undef"), Option(joined(dims, 3), "::")
_IN_PLACE, _IMAGES = Option(truth, "false"), Option(natural, "0")
_REAL = Option(real, "0")
_DIRECTIONS = one_of("fwd_b fwd_d fwd_i bwd_d bwd_w bwd_wb bwd_dw")
_FORWARD, _WITH_BIAS = Option(_DIRECTIONS, "FWD_D"), Option(_DIRECTIONS, "FWD_B")
_TWO_TYPES = Option(joined(data_type, 1, 2), "f32")
_SOFTMAXES = one_of(
    "softmax logsoftmax softmax_inf_as_zero",
    softmax_accurate="softmax",
    softmax_log="logsoftmax",
    softmax_accurate_inf_as_zero="softmax_inf_as_zero",
)
_POOLINGS = one_of(
    "max avg_np avg_p",
    "pooling_",
    avg_exclude_padding="avg_np",
    avg_include_padding="avg_p",
)

_ATTRIBUTES = {
    "attr-scales": Option(attributes.scales),
    "attr-zero-points": Option(attributes.zero_points),
    "attr-post-ops": Option(attributes.post_ops),
    "attr-acc-mode": Option(one_of("strict relaxed any f32 s32 f16"), "strict"),
    "attr-rounding-mode": Option(attributes.is_stochastic),
    "attr-dropout": Option(attributes.dropout),
    # No result depends on the rest. Fpmath only allows a loss of precision, and the
    # precomputed sums of a source are those that a kernel would find for itself.
    "attr-precomputed-reductions": Option(attributes.zero_points),
    "attr-fpmath": Option(attributes.fpmath, "strict"),
    "attr-scratchpad": Option(one_of("library user"), "library"),
    "attr-deterministic": Option(truth, "false"),
}

_OWN = {
    "reorder": {
        "sdt": _TYPE,
        "ddt": _TYPE,
        "stag": _PLAIN,
        "dtag": _PLAIN,
        "strides": Option(joined(dims, 2), ":"),
        "oflag": Option(str),
        "cross-engine": Option(one_of("none cpu2gpu gpu2cpu"), "none"),
        "runtime-dim-mask": Option(natural, "0"),  # sizes are always run-time data
    },
    "concat": {
        "sdt": _TYPE,
        "ddt": _TYPE,
        "stag": Option(joined(tag), "abx"),
        "dtag": Option(tag, "undef"),
        "axis": Option(whole, "1"),
    },
    "shuffle": {
        "dir": Option(one_of("fwd_d fwd_i bwd_d"), "FWD_D"),
        "dt": _TYPE,
        "tag": _PLAIN,
        "group": Option(positive, "1"),
        "axis": Option(whole, "1"),
    },
    "binary": {
        "sdt": Option(joined(data_type, 1, 2), "f32:f32"),
        "ddt": _TYPE,
        "stag": Option(joined(tag, 1, 2), "abx:any"),
        "dtag": _ANY,
        "strides": _STRIDES,
        "alg": Option(
            one_of("add sub mul div min max ge gt le lt eq ne select", "binary_"), "ADD"
        ),
        "inplace": _IN_PLACE,
    },
    "eltwise": {
        "dir": _FORWARD,
        "dt": _TYPE,
        "tag": _PLAIN,
        "alg": Option(attributes.algorithm, "relu"),
        "alpha": _REAL,
        "beta": _REAL,
        "mb": _IMAGES,
        "inplace": _IN_PLACE,
    },
    "matmul": {
        "dt": _TYPES,
        "stag": _ANY,
        "wtag": _ANY,
        "dtag": _ANY,
        "strides": _STRIDES,
        "bia_dt": _BIAS,
        "bia_mask": Option(natural, "2"),
        "runtime_dims_masks": Option(joined(_leading, 1, 2), "0:0"),
        "encoding": Option(attributes.is_sparse),
        "grouped": Option(str),
    },
    "brgemm": {
        "dt": _TYPES,
        "bia_dt": _BIAS,
        "wtag": _PLAIN,
        "strides": _STRIDES,
        "ld": Option(joined(_leading, 3), "::"),
        "alpha": Option(real, "1"),
        "beta": _REAL,
        "bs": Option(positive, "1"),
        "brgemm-attr": Option(attributes.brgemm_settings),
        "batch-kind": Option(one_of("addr offs"), "addr"),
    },
    "conv": {
        "dir": _WITH_BIAS,
        "dt": _TYPES,
        "bia_dt": _BIAS,
        "stag": _ANY,
        "wtag": _ANY,
        "dtag": _ANY,
        "strides": _STRIDES,
        "alg": Option(
            one_of("direct auto wino", "convolution_", winograd="wino"), "direct"
        ),
        "mb": _IMAGES,
    },
    "ip": {
        "dir": _WITH_BIAS,
        "dt": _TYPES,
        "bia_dt": _BIAS,
        "stag": _ANY,
        "wtag": _ANY,
        "dtag": _ANY,
        "mb": _IMAGES,
    },
    "softmax": {
        "dir": _FORWARD,
        "sdt": _TYPE,
        "ddt": _TYPE,
        "stag": _PLAIN,
        "dtag": _ANY,
        "alg": Option(_SOFTMAXES, "SOFTMAX"),
        "axis": Option(whole, "1"),
        "mb": _IMAGES,
        "inplace": _IN_PLACE,
    },
    "lnorm": {
        "dir": _FORWARD,
        "dt": _TWO_TYPES,
        "tag": Option(joined(tag, 1, 2), "abx:any"),
        "stat_tag": _ANY,  # no mean or variance is stored
        "ss_dt": _TYPE,
        "flags": Option(_flags),
        "inplace": _IN_PLACE,
    },
    "pool": {
        "dir": _FORWARD,
        "dt": _TWO_TYPES,
        "tag": _PLAIN,
        "alg": Option(_POOLINGS, "max"),
        "mb": _IMAGES,
    },
    "reduction": {
        "sdt": _TYPE,
        "ddt": _TYPE,
        "stag": _PLAIN,
        "dtag": _ANY,
        "alg": Option(one_of(" ".join(REDUCTIONS), "reduction_"), "sum"),
        "p": Option(real, "1"),
        "eps": _REAL,
    },
}

# Each takes a list, and the last one changes fastest.
DRIVERS = {driver: own | _ATTRIBUTES for driver, own in _OWN.items()}

# Their options are not read, and their cases are skipped.
OTHER_DRIVERS = (
    *("bnorm", "deconv", "gnorm", "graph", "lrn", "prelu", "resampling", "rnn"),
    *("sdpa", "sum", "zeropad"),
)

# Each takes one value, which outlasts --reset.
COMMON = {
    # B asks for the same bits twice, S for one run, and O for a GPU's own clock.
    "mode": Option(one_of("c p cp pc f r i l", b="c", s="r", po="p", cpo="cp"), "C"),
    "backend": Option(one_of("default numba opencl reference"), "default"),
    "engine": Option(one_of("cpu gpu cpu:0 gpu:0"), "cpu"),
    "start": Option(natural, "0"),
    "repeats-per-prb": Option(positive, "1"),
    "verbose": Option(natural, "0"),
}

# They steer oneDNN's dispatch, or benchdnn's own data, timer and report.
NO_EFFECT = (
    *("impl", "skip-impl", "global-impl", "global-skip-impl", "check-ref-impl"),
    *("attr-same-pd-check", "cpu-isa-hints", "ctx-init", "ctx-exe", "fast-ref"),
    *("memory-kind", "stream-kind", "num-streams", "mem-check", "mode-modifier"),
    *("allow-enum-tags-only", "canonical", "summary", "perf-template", "cold-cache"),
    *("fix-times-per-prb", "max-ms-per-prb", "fast-ref-gpu", "execution-mode"),
    *("buffer-prefix", "def-scales"),
)
