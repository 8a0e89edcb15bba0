"""Reads the checkpoints of AutoGPTQ and of its successor, gptqmodel."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from telemath.errors import ModelError

BITS = (2, 3, 4, 8)


def quantization_of(folder: Path) -> dict[str, Any]:
    """The model's quantization settings; none if it is not quantized. AutoGPTQ kept them in a file of their own."""
    path = folder / "config.json"
    try:
        fields = dict(json.loads(path.read_bytes()).get("quantization_config") or {})
        if not fields and (path := folder / "quantize_config.json").is_file():
            fields = {"quant_method": "gptq", **json.loads(path.read_bytes())}
    except (ValueError, TypeError, AttributeError) as error:
        raise ModelError(f"{path} cannot be read: {error}") from None
    return fields


def format_of(settings: dict[str, Any]) -> str:
    """Version 1, named gptq, stores each zero point less one. gptq_v2 stores it as it is."""
    return str(settings.get("checkpoint_format") or settings.get("format") or "gptq").lower()


@dataclass(frozen=True, slots=True)
class GptqMatrix:
    bits: int
    codes: NDArray[np.uint8]
    """[inputs, outputs]"""
    scales: NDArray[np.float32]
    """[groups, outputs]"""
    zeros: NDArray[np.uint8]
    """[groups, outputs]"""
    groups: NDArray[np.int32]
    """[inputs]: each one's group. With act-order they are shuffled."""

    def weights(self) -> NDArray[np.float32]:
        """[outputs, inputs]"""
        return (self.scales[self.groups] * (self.codes.astype(np.float32) - self.zeros[self.groups])).T


def read_matrix(
    stored: Callable[[str], NDArray[Any] | None], name: str, shape: tuple[int, int], settings: dict[str, Any]
) -> GptqMatrix:
    """`stored` gives a tensor by its name, or None. `shape` is the outputs and inputs that the model expects."""
    (outputs, inputs), bits, size = shape, settings["bits"], settings.get("group_size", -1)
    size = inputs if size == -1 else size
    if type(size) is not int or size < 1:
        raise ModelError(f"The model's group_size is {size!r}")
    count = -(-inputs // size)

    def array(part: str, kind: type, *expected: int) -> NDArray[Any]:
        found = stored(f"{name}.{part}")
        if found is None and part == "g_idx":
            return np.arange(inputs, dtype=np.int32) // size
        if found is None:
            raise ModelError(f"The model's files have no tensor {name}.{part}")
        if found.dtype != kind or found.shape != expected:
            raise ModelError(f"{name}.{part} is {found.dtype} {found.shape}, but the settings imply {expected}")
        return found

    words = array("qweight", np.int32, -(-inputs * bits // 32), outputs).view(np.uint32)
    zeros = array("qzeros", np.int32, count, -(-outputs * bits // 32)).view(np.uint32).T
    scales, groups = array("scales", np.float32, count, outputs), array("g_idx", np.int32, inputs)
    if not np.isfinite(scales).all() or not 0 <= groups.min() <= groups.max() < count:
        raise ModelError(f"The model's {name} has a scale that is not finite, or a group that does not exist")

    if format_of(settings) == "gptq_v2":
        points = _fields(zeros, bits)
    elif bits == 3:
        points = (_fields(zeros, bits) + 1 & 7).astype(np.uint8)
    else:  # the ones were taken off whole words, so a zero point of 0 has borrowed from its neighbour
        points = _fields(zeros + np.uint32(0xFFFFFFFF // ((1 << bits) - 1)), bits)
    return GptqMatrix(bits, _fields(words, bits)[:inputs], scales, points[:outputs].T, groups)


def _fields(words: NDArray[np.uint32], bits: int) -> NDArray[np.uint8]:
    """Each column is one stream of bits, the lowest first. Every `bits` words hold 32 fields."""
    blocks = np.pad(words, [(0, -len(words) % bits), (0, 0)]).reshape(-1, bits, words.shape[1])
    fields = np.empty((len(blocks), 32, words.shape[1]), np.uint8)
    for index in range(32):
        word, shift = divmod(index * bits, 32)
        value = blocks[:, word] >> shift
        if shift + bits > 32:
            value |= blocks[:, word + 1] << (32 - shift)
        fields[:, index] = value & (1 << bits) - 1
    return fields.reshape(-1, words.shape[1])
