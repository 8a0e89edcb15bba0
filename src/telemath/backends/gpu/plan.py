"""Lays a checkpoint's weights out on the device."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from telemath.quant.checkpoint import Block, Vector
from telemath.quant.format import BASE, HEAD, LAYER, TILE, Architecture
from telemath.quant.planes import Matrix


@dataclass(frozen=True, slots=True)
class Stack:
    """The matrices that multiply one input, as one: each one's tiles follow those of the last."""

    inputs: int
    """Before padding."""
    group: int
    rotation: int
    permutation: Tensor | None
    factors: Tensor
    planes: Tensor
    """[plane, tile, unit, output], as 32-bit words. Bit 8i + j belongs to input 4j + i of the unit."""
    scales: Tensor
    offsets: Tensor | None
    bias: Tensor | None
    levels: dict[int, Tensor]
    """By width, each tile's planes, radix, step and center."""
    with_low_digit: frozenset[int]
    """The widths at which some tile has one."""

    @property
    def outputs(self) -> int:
        return len(self.scales) * TILE


@dataclass(frozen=True, slots=True)
class Layer:
    stacks: dict[str, Stack]
    head_norms: Tensor | None


def upload(block: Block, shape: Architecture, device: torch.device) -> Layer:
    stacks = {}
    for source, vector in block.inputs.items():
        names = (LAYER | HEAD)[source]
        stacks[source] = _stack(vector, [block.matrices[name] for name in names], shape.shape(names[0])[1], device)
    return Layer(stacks, _tensor(block.head_norms, device))


def _stack(vector: Vector, matrices: list[Matrix], inputs: int, device: torch.device) -> Stack:
    tiles = [len(matrix.scales) for matrix in matrices]

    def joined(arrays: list[Any]) -> Any:
        """Zeros stand in for an array that only some of the matrices have."""
        model = next((array for array in arrays if array is not None), None)
        if model is None:
            return None
        shapes = [(count, *model.shape[1:]) for count in tiles]
        whole = [np.zeros(s, model.dtype) if a is None else a for a, s in zip(arrays, shapes, strict=True)]
        return _tensor(np.concatenate(whole), device)

    depth = max(len(matrix.planes) for matrix in matrices)
    planes = torch.zeros((depth, sum(tiles), matrices[0].planes.shape[2], TILE), dtype=torch.int32, device=device)
    for part, matrix in zip(planes.split(tiles, 1), matrices, strict=True):
        part[: len(matrix.planes)] = _tensor(matrix.planes.view(np.int32), device)
    levels = {width: [matrix.levels[width] for matrix in matrices] for width in matrices[0].levels}
    return Stack(
        inputs=inputs,
        group=vector.group,
        rotation=vector.rotation,
        permutation=_tensor(vector.permutation, device),
        factors=_tensor(vector.factors(), device),
        planes=planes,
        scales=joined([matrix.scales for matrix in matrices]),
        offsets=joined([matrix.offsets for matrix in matrices]),
        bias=joined([None if matrix.bias is None else matrix.bias.reshape(-1, TILE) for matrix in matrices]),
        levels={
            width: _tensor(np.repeat([(x.planes, x.radix, x.step, x.center) for x in each], tiles, 0), device).float()
            for width, each in levels.items()
        },
        with_low_digit=frozenset(width for width, each in levels.items() if any(x.planes > BASE for x in each)),
    )


def _tensor(array: Any, device: torch.device) -> Any:
    return None if array is None else torch.tensor(array, device=device)
