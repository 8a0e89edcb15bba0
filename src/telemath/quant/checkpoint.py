"""Reads and writes checkpoint folders. Weights are memory-mapped, so planes that no width reads stay on disk."""

from __future__ import annotations

import json
import mmap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import xxhash
from numpy.typing import NDArray
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from telemath.errors import CheckpointError, first_problem
from telemath.quant.format import (
    ENDS,
    GROUP,
    HEAD,
    LAYER,
    MANIFEST,
    PLANES,
    TILE,
    UNIT,
    VERSION,
    Architecture,
    Manifest,
    Part,
    layer_file,
    padded,
)
from telemath.quant.planes import Matrix
from telemath.quant.store import write_atomically

_DTYPES = {"U8": np.uint8, "I8": np.int8, "I32": np.int32, "F16": np.float16, "F32": np.float32}


@dataclass(frozen=True, slots=True)
class Vector:
    """How an input is prepared: prepared = hadamard((x * norm)[permutation] * scales)."""

    group: int
    rotation: int
    scales: NDArray[np.float32]
    norm: NDArray[np.float32] | None
    permutation: NDArray[np.int32] | None

    def factors(self) -> NDArray[np.float32]:
        """All that multiplies each permuted channel, before a Hadamard matrix of ones and minus ones."""
        norm = np.ones_like(self.scales) if self.norm is None else self.norm
        norm = norm if self.permutation is None else norm[self.permutation]
        return np.asarray(norm * self.scales / np.sqrt(self.rotation), np.float32)


@dataclass(frozen=True, slots=True)
class Block:
    """A decoder layer, or the output head."""

    inputs: dict[str, Vector]
    matrices: dict[str, Matrix]
    head_norms: NDArray[np.float32] | None


@dataclass(frozen=True, slots=True)
class Weights:
    architecture: Architecture
    widths: tuple[int, ...]
    layers: list[Block]
    ends: Block
    embeddings: NDArray[np.int8]
    embedding_scales: NDArray[np.float32]
    frequencies: NDArray[np.float32]

    def bytes_read(self, width: int) -> int:
        """The weights that one pass at `width` reads."""
        return sum(matrix.bytes_read(width) for part in [*self.layers, self.ends] for matrix in part.matrices.values())

    def embed(self, tokens: NDArray[np.int64]) -> NDArray[np.float32]:
        rows = self.embeddings[tokens] * self.embedding_scales[tokens, :, None]
        return rows.reshape(len(tokens), -1)[:, : self.architecture.hidden_size]


@dataclass(frozen=True, slots=True)
class Checkpoint:
    folder: Path
    manifest: Manifest
    weights: Weights


def open_checkpoint(folder: Path) -> Checkpoint:
    """Check every file against its checksum, and map the weights."""
    manifest = read_manifest(folder)
    for name in sorted({*manifest.checksums, *manifest.parts}):
        if ".." in Path(name).parts or Path(name).is_absolute():
            raise CheckpointError(f"The checkpoint {folder} is damaged: it lists {name}, which is outside it")
        if not (folder / name).is_file():
            raise CheckpointError(f"The checkpoint {folder} is damaged: {name} is missing")
        if checksum(folder / name) != manifest.checksums.get(name):
            raise CheckpointError(f"The checkpoint {folder} is damaged: {name} was cut short or altered")
    return Checkpoint(folder, manifest, map_weights(folder, manifest.architecture, manifest.widths, manifest.parts))


def read_manifest(folder: Path) -> Manifest:
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        version, expected = fields["version"], fields.pop("checksum", None)
        if type(version) is not int or version < 1:
            raise ValueError(f"the version is {version!r}")
    except (FileNotFoundError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise CheckpointError(f"The checkpoint {folder} is damaged: {MANIFEST} cannot be read ({error})") from None
    if version > VERSION:
        raise CheckpointError(
            f"The checkpoint {folder} has format version {version}, and this telemath reads up to {VERSION}: upgrade it"
        )
    if expected != _fields_checksum(fields):
        raise CheckpointError(f"The checkpoint {folder} is damaged: {MANIFEST} was altered")
    try:
        manifest = Manifest.model_validate(fields)
    except ValidationError as error:
        raise CheckpointError(f"The checkpoint {folder} is damaged: in {MANIFEST}, {first_problem(error)}") from None
    if set(manifest.card.widths) != set(manifest.widths):
        raise CheckpointError(f"The checkpoint {folder} is damaged: its error card is not for its widths")
    return manifest


def write_manifest(folder: Path, manifest: Manifest) -> None:
    fields = manifest.model_dump(mode="json")
    write_atomically(folder / MANIFEST, json.dumps({**fields, "checksum": _fields_checksum(fields)}).encode())


def write_arrays(path: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Planes are stored last, so padding the header until the file ends on a cache line aligns them all."""
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    size = len(safetensors.numpy.save(contiguous, {"padding": ""}))
    write_atomically(path, safetensors.numpy.save(contiguous, {"padding": " " * (-size % 64)}))


def checksum(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while chunk := file.read(1 << 18):
            digest.update(chunk)
    return digest.hexdigest()


def map_weights(folder: Path, shape: Architecture, widths: tuple[int, ...], parts: Mapping[str, Part]) -> Weights:
    """Compiled code trusts what this returns, so every shape and index is checked against the description."""
    try:
        if list(widths) != sorted(set(widths)) or not 1 <= widths[0] <= widths[-1] <= PLANES:
            raise ValueError(f"the widths {widths} do not rise from 1 to {PLANES}")
        files = {name: _Arrays(folder / name) for name in map(layer_file, range(shape.layers))}
        layers = [_block(arrays, parts[name], LAYER, shape, widths) for name, arrays in files.items()]
        if len({layer.head_norms is None for layer in layers}) > 1:
            raise ValueError("only some layers have head_norms")
        ends, groups = _Arrays(folder / ENDS), padded(shape.hidden_size) // GROUP
        weights = Weights(
            shape,
            widths,
            layers,
            _block(ends, parts[ENDS], HEAD, shape, widths),
            ends.get("embeddings", np.int8, shape.vocab_size, groups, GROUP),
            ends.get("embeddings.scales", np.float32, shape.vocab_size, groups),
            ends.get("frequencies", np.float32, shape.head_size // 2),
        )
        if unknown := [name for arrays in (*files.values(), ends) for name in sorted(arrays.unread)]:
            raise ValueError(f"the format has no array {unknown[0]}")
        return weights
    except (KeyError, FileNotFoundError) as error:
        raise CheckpointError(f"The checkpoint {folder} is damaged: it lacks {error}") from None
    except (ValueError, SafetensorError) as error:
        raise CheckpointError(f"The checkpoint {folder} is damaged: {error}") from None


class _Arrays:
    """A safetensors file as views of one mapping; the library itself hands out copies."""

    def __init__(self, path: Path) -> None:
        with safe_open(path, "numpy"), path.open("rb") as file:  # the library vouches for the header
            self._bytes = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        self._start = 8 + int(self._bytes[:8].view("<u8")[0])
        self._header = json.loads(self._bytes[8 : self._start].tobytes())
        self.unread = set(self._header) - {"__metadata__"}

    def get(self, name: str, dtype: type, *shape: int) -> NDArray[Any]:
        entry = self._header[name]
        self.unread.discard(name)
        if _DTYPES.get(entry["dtype"]) is not dtype or tuple(entry["shape"]) != shape:
            raise ValueError(f"{name} is {entry['dtype']} {entry['shape']}, not {dtype.__name__} {list(shape)}")
        start, stop = (self._start + offset for offset in entry["data_offsets"])
        return self._bytes[start:stop].view(dtype).reshape(shape)

    def optional(self, name: str, dtype: type, *shape: int) -> NDArray[Any] | None:
        return self.get(name, dtype, *shape) if name in self._header else None


def _block(
    arrays: _Arrays, part: Part, layout: Mapping[str, tuple[str, ...]], shape: Architecture, widths: tuple[int, ...]
) -> Block:
    inputs, matrices = {}, {}
    for source, names in layout.items():
        spec = part.inputs[source]
        size = padded(max(shape.shape(names[0])[1], spec.size), max(GROUP, spec.group))
        order = arrays.optional(f"{source}.permutation", np.int32, size)
        if size % spec.rotation or (order is not None and not np.array_equal(np.sort(order), np.arange(size))):
            raise ValueError(f"the rotation or permutation of {source} does not fit its {size} channels")
        scales, norm = (
            arrays.get(f"{source}.scales", np.float32, size),
            arrays.optional(f"{source}.norm", np.float32, size),
        )
        inputs[source] = Vector(spec.group, spec.rotation, scales, norm, order)
        for name in names:
            levels = {width: part.levels[name][width] for width in widths}
            tiles = padded(shape.shape(name)[0], TILE) // TILE
            planes = max(level.planes for level in levels.values())
            matrices[name] = Matrix(
                arrays.get(f"{name}.planes", np.uint8, planes, tiles, size // UNIT, 64),
                arrays.get(f"{name}.scales", np.float16, tiles, size // spec.group, TILE),
                levels,
                arrays.optional(f"{name}.offsets", np.float16, tiles, size // spec.group, TILE),
                arrays.optional(f"{name}.bias", np.float32, tiles * TILE) if layout is LAYER else None,
            )
    return Block(inputs, matrices, arrays.optional("head_norms", np.float32, 2, shape.head_size))


def _fields_checksum(fields: Mapping[str, Any]) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(fields, sort_keys=True).encode())
