"""A trained model as a GGUF file holds it: named settings, and tensors of blocks."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray

import tilebook as tb

Bytes = NDArray[np.uint8]
Shape = tuple[int, ...]
ALL = slice(None)

# Settings that may be given, with the only value that the model can follow.
_FIXED = {
    "llama.expert_count": 0,
    "llama.expert_used_count": 0,
    "llama.attention.causal": True,
    "llama.rope.scaling.type": "none",
}
_HARMLESS = {"llama.vocab_size", "llama.context_length"}
_SIZES = {
    "layers": "llama.block_count",
    "width": "llama.embedding_length",
    "hidden": "llama.feed_forward_length",
    "heads": "llama.attention.head_count",
    "shared": "llama.attention.head_count_kv",
    "features": "llama.attention.key_length",
    "turned": "llama.rope.dimension_count",
    "base": "llama.rope.freq_base",
    "eps": "llama.attention.layer_norm_rms_epsilon",
}


class Sizes(NamedTuple):
    layers: int
    width: int  # of a token's row
    hidden: int  # the width inside a layer's small network
    heads: int  # of queries
    shared: int  # heads of keys and values
    features: int  # of a head
    turned: int  # how many of those features a position turns
    base: float  # of the angles by which it turns them
    eps: float  # of the norms


class Stored(NamedTuple):
    """A tensor that has not been read yet. A matrix has a row for each output."""

    kind: str  # such as "Q4_0"
    shape: Shape
    read: Callable[[slice], Bytes]  # some of its rows; the last axis counts bytes

    def decode(self) -> tb.Tensor:
        return tb.gguf.decode(self.read(ALL), self.shape, self.kind)

    def look_up(self, rows: Sequence[int]) -> NDArray[np.float32]:
        blocks = np.concatenate([self.read(slice(row, row + 1)) for row in rows])
        return gguf.dequantize(blocks, gguf.GGMLQuantizationType[self.kind])


class Checkpoint:
    """Settings and tensors, by GGUF's names. It refuses what `Llama` cannot run."""

    def __init__(self, settings: Mapping[str, Any], tensors: Mapping[str, Stored]):
        self.settings, self.tensors = settings, tensors
        self.sizes = _sizes(settings)
        _check_tensors(tensors, self.sizes)

    @property
    def is_quantized(self) -> bool:
        """Whether every matrix that a product reads holds integers."""
        lookup = "token_embd.weight" if "output" in self else None
        matrices = (
            w for x, w in self.tensors.items() if len(w.shape) > 1 and x != lookup
        )
        return all(w.kind.startswith("Q") for w in matrices)

    def __getitem__(self, name: str) -> Stored:
        return self.tensors[f"{name}.weight"]

    def __contains__(self, name: str) -> bool:
        return f"{name}.weight" in self.tensors


def stacked(matrices: Sequence[Stored]) -> Stored:
    """One on top of another. They are of one kind, and no block spans two rows."""
    shape = sum(w.shape[0] for w in matrices), matrices[0].shape[1]

    def read(rows: slice) -> Bytes:
        return np.concatenate([w.read(ALL) for w in matrices])[rows]

    return Stored(matrices[0].kind, shape, read)


class _Reader(gguf.GGUFReader):
    """It makes two views of its file for each word of the vocabulary. Those of a plain
    array take half the memory of a memmap's, and a quarter of the time."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, np.asarray(value) if name == "data" else value)


def open_gguf(path: str | os.PathLike[str]) -> Checkpoint:
    """It reads the settings now, and each tensor when that is asked for."""
    try:
        reader = _Reader(path)
        settings = {name: _contents(field) for name, field in reader.fields.items()}
    except (ValueError, LookupError, OverflowError) as error:
        raise ValueError(
            f"{path} is not a whole GGUF file ({error}). Download it again."
        ) from error
    if reader.endianess != gguf.GGUFEndian.LITTLE:
        raise ValueError(f"{path} is big-endian. Name a little-endian file.")

    def stored(entry: gguf.ReaderTensor) -> Stored:
        place = os.path.abspath(path), entry.data_offset, entry.data.view("u1").shape
        shape = tuple(entry.shape[::-1].tolist())
        return Stored(entry.tensor_type.name, shape, partial(_read, *place))

    return Checkpoint(settings, {entry.name: stored(entry) for entry in reader.tensors})


def _contents(field: gguf.ReaderField) -> Any:
    """A vocabulary takes a fifth of the memory in an array that it does in a list."""
    if field.types == [gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.STRING]:
        return np.array(field.contents(), np.dtypes.StringDType())
    return field.contents()


def _read(path: str, offset: int, shape: Shape, rows: slice) -> Bytes:
    first, stop, _ = rows.indices(shape[0])
    with open(path, "rb") as file:
        file.seek(offset + first * prod(shape[1:]))
        blocks = file.read((stop - first) * prod(shape[1:]))
    return np.frombuffer(blocks, "u1").reshape(stop - first, *shape[1:])


def save_gguf(checkpoint: Checkpoint, path: str | os.PathLike[str]) -> None:
    writer, types = gguf.GGUFWriter(path, "llama"), gguf.GGUFValueType
    for name, value in checkpoint.settings.items():
        if name != "general.architecture" and not name.startswith("GGUF."):
            value = value.tolist() if isinstance(value, np.ndarray) else value
            kind = types.UINT32 if type(value) is int else types.get_type(value)
            writer.add_key_value(name, value, kind)
    for name, w in checkpoint.tensors.items():
        writer.add_tensor(
            name, w.read(ALL), raw_dtype=gguf.GGMLQuantizationType[w.kind]
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _lacking(what: str) -> ValueError:
    return ValueError(
        f"the model has {what}, which this Llama lacks. Name a plain Llama in one "
        "file, such as SmolLM2."
    )


def _sizes(settings: Mapping[str, Any]) -> Sizes:
    """A setting that we do not know might change the result, so it is refused."""
    if (design := settings.get("general.architecture")) != "llama":
        raise _lacking(f"general.architecture={design!r}")
    if settings.get("split.count", 1) > 1:
        raise _lacking(f"split.count={settings['split.count']}")

    def size(field: str, default: float | None = None) -> Any:
        value = settings.get(_SIZES[field], default)
        if type(value) is not Sizes.__annotations__[field] or not 0 < value < np.inf:
            raise ValueError(
                f"the model has {_SIZES[field]}={value!r}, where one positive number "
                "is needed. Convert it again."
            )
        return value

    width, heads = size("width"), size("heads")
    shared, features = size("shared", heads), size("features", width // heads)
    sizes = Sizes(
        *(size("layers"), width, size("hidden"), heads, shared, features),
        *(size("turned", features), size("base", 10000.0), size("eps")),
    )
    if heads % shared:
        raise _lacking(f"{_SIZES['shared']}={shared} for {heads} heads")
    if features % 2 or sizes.turned % 2 or sizes.turned > features:
        raise _lacking(f"{_SIZES['turned']}={sizes.turned} for heads of {features}")
    fixed = _FIXED | {"llama.attention.value_length": features}
    for name, value in settings.items():
        is_known = name in _HARMLESS or name in _SIZES.values()
        matters = name.startswith("llama.") and not is_known
        if matters and not np.array_equal(value, fixed.get(name)):
            raise _lacking(f"{name}={value!r}")
    return sizes


def _check_tensors(tensors: Mapping[str, Stored], s: Sizes) -> None:
    """The model's own kernels check no index, so every shape is checked here."""
    left = dict(tensors)

    def take(name: str, *shape: int) -> None:
        found = left.pop(f"{name}.weight", None)
        if found is None or found.shape != shape:
            has = f"it has the shape {found.shape}" if found else "it is missing"
            raise ValueError(
                f"the settings ask for {name}.weight of shape {shape}, but {has}. "
                "Convert the model again."
            )

    table = tensors.get("token_embd.weight")
    words = table.shape[0] if table and table.shape else 0
    take("token_embd", words, s.width)
    take("output_norm", s.width)
    if "output.weight" in left:
        take("output", words, s.width)
    if "rope_freqs.weight" in left:
        take("rope_freqs", s.turned // 2)
    for n in range(s.layers):
        take(f"blk.{n}.attn_norm", s.width)
        take(f"blk.{n}.attn_q", s.heads * s.features, s.width)
        take(f"blk.{n}.attn_k", s.shared * s.features, s.width)
        take(f"blk.{n}.attn_v", s.shared * s.features, s.width)
        take(f"blk.{n}.attn_output", s.width, s.heads * s.features)
        take(f"blk.{n}.ffn_norm", s.width)
        take(f"blk.{n}.ffn_gate", s.hidden, s.width)
        take(f"blk.{n}.ffn_up", s.hidden, s.width)
        take(f"blk.{n}.ffn_down", s.width, s.hidden)
    if left:
        raise _lacking(f"the tensor {next(iter(left))!r}")
