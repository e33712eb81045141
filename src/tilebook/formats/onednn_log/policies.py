"""A line's attributes as benchdnn's options, which name a mask by a *policy*."""

from tilebook.formats.onednn_log.attributes import (
    Quantization,
    attributes,
    quantization,
)
from tilebook.formats.onednn_log.calls import Call

_AS_THEY_ARE = ("fpmath", "acc-mode", "rounding-mode", "deterministic")
_WITHOUT_EFFECT = ("scratchpad", "lda", "ldb")  # the last two become strides
_POLICIES = {0: "common", 1: "per_dim_0", 2: "per_oc", 3: "per_dim_01"}
_POLICIES |= {4: "per_dim_2", 8: "per_dim_3"}
_MATRICES = ("matmul", "gemm_api")
# A log seldom shows the value. Any will do but the one that changes nothing.
_STAND_INS = {"scales": "0.5", "zero-points": "1"}


def attribute_options(call: Call) -> dict[str, str]:
    """What has no option raises ValueError."""
    options: dict[str, list[str]] = {}
    for _, name, value, items in attributes(call.case.attributes):
        if name == "oscale":  # before 3.0, one scale for the sum of products
            name, items = "scales", [_output_scale(call, value)]
        if name in _STAND_INS:
            items = [_item(call, quantization(item), name) for item in items]
        elif name == "post-ops":
            items = [item.replace("_use_dst_for_bwd", "_dst") for item in items]
        elif name in _WITHOUT_EFFECT:
            continue
        elif name not in _AS_THEY_ARE:
            raise ValueError(f"not supported: the attribute {name}")
        options.setdefault(f"attr-{name}", []).extend(items)
    return {name: "+".join(items) for name, items in options.items()}


def _output_scale(call: Call, value: str) -> str:
    if not call.uses_weights:
        return f"src:{value}"
    # The outputs are axis 1 of a convolution's result, but axis 0 of its weights.
    is_by_channel = value == "2" and call.case.primitive not in _MATRICES
    return "wei:1" if is_by_channel else f"wei:{value}"


def _item(call: Call, given: Quantization, kind: str) -> str:
    if given.mode:
        raise ValueError(f"not supported: {given.mode} {kind}")
    argument = "src" if given.argument == "src0" else given.argument
    policy = _policy(call, argument, given.mask)
    value = (given.value or _STAND_INS[kind]) if policy == "common" else ""
    return ":".join(filter(None, (argument, policy, value, given.dtype, given.groups)))


def _policy(call: Call, argument: str, mask: str) -> str:
    shape = next((o.shape for o in call.operands if o.shape), None) or (1,)
    every_axis, last = (1 << len(shape)) - 1, 1 << len(shape) - 1
    policies = {every_axis: "per_tensor"} | _POLICIES
    if call.case.primitive in _MATRICES:
        policies.pop(2)
        policies |= {last: "per_oc", last | last >> 1: "per_ocic"}
    elif argument == "wei" and call.case.primitive != "brgemm":
        # The outputs are axis 0, or with groups axes 0 and 1.
        outputs = 3 if call.case.problem.startswith("g") else 1
        policies = {0: "common", outputs: "per_oc"}
    by_text = {str(number): name for number, name in policies.items()}
    if mask not in by_text:
        raise ValueError(f"not supported: the mask {mask} for {argument}")
    return by_text[mask]
