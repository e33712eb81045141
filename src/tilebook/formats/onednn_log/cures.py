"""What to do about each cause of waste, for each runner that needs its own words."""

from tilebook.formats.onednn_log.kernels import CPU, GPU, TILEBOOK

_CONVERT = "In PyTorch, convert both the model and its input with"
_CHANNELS_LAST = f"{_CONVERT} .to(memory_format=torch.{{format}})."
_FREEZE = (
    "In PyTorch, set TORCHINDUCTOR_FREEZING=1, and call torch.compile(model.eval()) "
    "under torch.no_grad()."
)
_ASK_FOR_ANY = (
    "create the primitive with format_tag::any for its weights, reorder them once, and "
    "keep the result."
)

_CURES = {
    CPU: {
        "channels_last": "Keep them channels-last, which oneDNN can use as it is. "
        + _CHANNELS_LAST,
        "layout": "Let neighbouring layers share one layout. In PyTorch, look for a "
        "permute, or a to_mkldnn and to_dense, between them. With oneDNN's own API, "
        "give each primitive the layout that the one before it wrote.",
        "type": "Look for layers that run in another type than their neighbours, and "
        "give them one. With oneDNN's own API, let a primitive write the type that "
        "the next one reads.",
        "copy": "PyTorch makes such a copy after a channels-first convolution, which "
        "channels-last avoids, and in each to_mkldnn and to_dense. With oneDNN's own "
        "API, reorder only if the descriptors differ.",
        "weights": f"Pack them once, or spread the cost over a larger batch. {_FREEZE}",
        "plain_weights": f"If they are constant, pack them once. {_FREEZE} With "
        f"oneDNN's own API, {_ASK_FOR_ANY}",
        "fallback": "It runs when every fast kernel declines. Try one layout for its "
        "inputs and its result, or fewer post-ops.",
        "fallback_type": "Many CPUs have no fast kernels for bf16, f16 or f8. Try f32: "
        "in PyTorch, model.float() and no autocast.",
        "general_layout": "It runs when faster kernels decline, which they seldom do "
        f"for channels-last tensors. {_CHANNELS_LAST}",
        "general": "It takes the problems that faster kernels decline. If the model "
        "can change, try this layer without dilation or unusual padding, and with a "
        "multiple of 16 channels in each group.",
        "padding": "Choose numbers of channels that fill the blocks. If the padded "
        "tensor is an activation, channels-last has no blocks to fill.",
        "creation": "If it goes on, pad the inputs to a few fixed shapes, or raise "
        "ONEDNN_PRIMITIVE_CACHE_CAPACITY above its default of 1024.",
    },
    GPU: {
        "copy": "Reorder only if the descriptors differ.",
        "device": "Keep tensors on one device from layer to layer: in PyTorch, look "
        "for .cpu(), .item() and .to(device) inside the loop.",
        "weights": f"Pack them once: {_ASK_FOR_ANY}",
        "fallback": "On a GPU, this means that no fast kernel takes this mix of types, "
        "layouts and attributes on this device. Try the newest oneDNN, and then change "
        "one of the three at a time.",
        "general": "It takes the problems that faster kernels decline. Try the newest "
        "oneDNN, or channels-last.",
    },
    TILEBOOK: {
        "channels_last": 'Keep the tensors between layers in "nhwc".',
        "layout": "Most primitives read any layout, and write the one that you ask for "
        "with out= or layout=, so the reorder may not be needed.",
        "type": "Let the primitive before it write that type, with dtype= or quant=.",
        "copy": "Let the primitive before it write to that place, with out=.",
        "weights": "Call tb.pack_weights once, and keep the result.",
        "plain_weights": "If they are constant, call tb.pack_weights once.",
        "fallback": 'It is written to be read, not to be fast. Pass backend="numba".',
        "general": "It takes what faster kernels decline, and TILEBOOK_VERBOSE=2 "
        "logs their reasons.",
        "padding": "Choose sizes that fill the blocks, or a layout without blocks.",
        "creation": "Kernels are kept on disk, so the next run pays far less.",
    },
}
_CURES[CPU]["device"] = _CURES[GPU]["device"]


def cure(key: str, runner: str) -> str:
    return _CURES[runner].get(key) or _CURES[CPU][key]
