"""Lays a GPTQ checkpoint's own codes out as bit-planes, for the CPU kernels. Nothing in a layer is quantized again."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from telemath.errors import UnsupportedError
from telemath.quant.autogptq import GptqMatrix, read_matrix
from telemath.quant.convert import File, as_array, ends
from telemath.quant.format import ENDS, LAYER, PLANES, TILE, Input, Level, Part, layer_file, padded
from telemath.quant.planes import pack, tiled, uniform_level
from telemath.quant.reference import LINEAR, Reference

_NORMS = {"attention": "input_layernorm", "mlp": "post_attention_layernorm"}
_GROUPS = (256, 128, 64, 32)


@torch.inference_mode()
def repack(
    reference: Reference, settings: dict[str, Any], folder: Path, track: Callable[[range], Iterable[int]] = iter
) -> dict[str, Part]:
    """Write the weight files. GPTQ leaves the head and the embeddings unquantized, and they are rounded to 8 bits."""
    shape = reference.architecture
    parts = {
        layer_file(index): _layer(reference, settings, f"model.layers.{index}").write(folder / layer_file(index))
        for index in track(range(shape.layers))
    }
    return parts | {ENDS: ends(reference, [torch.ones(2, shape.hidden_size)], PLANES).write(folder / ENDS)}


def _layer(reference: Reference, settings: dict[str, Any], prefix: str) -> File:
    file, shape = File(), reference.architecture
    for source, names in LAYER.items():
        paths = {name: f"{prefix}.{LINEAR[name]}" for name in names}
        matrices = {name: read_matrix(reference.stored, paths[name], shape.shape(name), settings) for name in names}
        groups = matrices[names[0]].groups
        if not all(np.array_equal(matrix.groups, groups) for matrix in matrices.values()):
            raise UnsupportedError(
                f"The CPU backend needs one order of inputs for {', '.join(paths.values())}, and this checkpoint has "
                'several. Use backend="transformers".'
            )
        group, order = _arrange(groups)
        file.inputs[source] = Input(group=group, rotation=1, size=len(order))
        file.arrays[f"{source}.scales"] = (order < len(groups)).astype(np.float32)
        if (np.diff(order) != 1).any():
            file.arrays[f"{source}.permutation"] = order
        if source in _NORMS:
            norm = reference.read(f"{prefix}.{_NORMS[source]}.weight", (shape.hidden_size,))
            file.arrays[f"{source}.norm"] = as_array(norm, len(order))
        for name, matrix in matrices.items():
            _add_matrix(file, name, matrix, group, order)
            if reference.stored(f"{paths[name]}.bias") is not None:
                file.arrays[f"{name}.bias"] = as_array(
                    reference.read(f"{paths[name]}.bias", shape.shape(name)[:1]), TILE
                )
    if reference.stored(f"{prefix}.self_attn.q_norm.weight") is not None:
        norms = [reference.read(f"{prefix}.self_attn.{name}_norm.weight", (shape.head_size,)) for name in "qk"]
        file.arrays["head_norms"] = as_array(torch.stack(norms))
    return file


def _arrange(groups: NDArray[np.int32]) -> tuple[int, NDArray[np.int32]]:
    """A size of our groups, and an order of the inputs in which none of ours straddles two of the checkpoint's.

    Each of those is filled up with channels from past the input's end, which are zero.
    """
    counts = np.bincount(groups)
    group = min(_GROUPS, key=lambda size: padded(int((counts + -counts % size).sum())))
    fillers = np.repeat(np.arange(len(counts)), -counts % group)
    tail = np.full(-(len(groups) + len(fillers)) % 64, len(counts))
    return group, np.argsort(np.concatenate([groups, fillers, tail]), kind="stable").astype(np.int32)


def _add_matrix(file: File, name: str, matrix: GptqMatrix, group: int, order: NDArray[np.int32]) -> None:
    def rows(table: NDArray[Any]) -> NDArray[Any]:
        return np.pad(table.T, [(0, -table.shape[1] % TILE), (0, 0)])

    inputs = np.minimum(order, len(matrix.groups) - 1)  # a filler's code meets a zero, so any will do
    owners, center = matrix.groups[inputs[::group]], 1 << matrix.bits - 1
    step = float(2 ** np.ceil(np.log2(max(np.abs(matrix.scales).max(), 1e-20))) / 1024)  # which keeps scales exact
    file.arrays[f"{name}.planes"] = pack(rows(matrix.codes[inputs] << PLANES - matrix.bits))[: matrix.bits]
    file.arrays[f"{name}.scales"] = tiled(rows(matrix.scales[owners] / step))
    if (matrix.zeros != center).any():
        file.arrays[f"{name}.offsets"] = tiled(rows((matrix.scales * (center - matrix.zeros.astype(int)))[owners]))
    radix = uniform_level(matrix.bits).radix
    file.levels[name] = {matrix.bits: Level(planes=matrix.bits, radix=radix, step=step, center=center)}
