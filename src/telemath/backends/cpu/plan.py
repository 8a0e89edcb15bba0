"""Lays a checkpoint's weights out as the tables that compiled code reads."""

import numpy as np
from numpy.typing import NDArray

from telemath.backends.cpu import matmul
from telemath.backends.cpu.attention import Queries
from telemath.backends.cpu.layout import INPUT, MAX_ROWS, Model, Space
from telemath.backends.paged import PAGE
from telemath.quant.checkpoint import Weights
from telemath.quant.format import HEAD, LAYER, TILE, Architecture, padded

_MATRICES = [name for names in LAYER.values() for name in names]
_SOURCES = [source for source, names in enumerate(LAYER.values()) for _ in names]
_SMALLEST_SHARE = 1 << 17  # weights; a smaller task would cost more to claim and to start than it evens out


def aligned_zeros(size: int) -> NDArray[np.uint8]:
    """`size` bytes that start on a cache line."""
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size]


def plan_model(weights: Weights, threads: int) -> tuple[Model, int]:
    """The model, and the size of a row of `Batch.state`. The model holds addresses, so keep `weights` alive."""
    shape, parts = weights.architecture, [*weights.layers, weights.ends]
    channels = max(len(vector.scales) for part in parts for vector in part.inputs.values())
    inputs = np.zeros((len(parts), len(LAYER)), INPUT)
    permutations = np.zeros((*inputs.shape, channels), np.int32)
    channel_scales = np.zeros((*inputs.shape, channels), np.float32)
    operands = np.zeros((len(parts), len(_MATRICES), max(weights.widths) + 1), matmul.OPERAND)
    centers = np.zeros((*inputs.shape, operands.shape[2]), np.float32)
    biased = any(matrix.bias is not None for part in weights.layers for matrix in part.matrices.values())
    biases = np.zeros((*operands.shape[:2], channels if biased else TILE), np.float32)

    for layer, part in enumerate(parts):
        for index, vector in enumerate(part.inputs.values()):
            size, order = len(vector.scales), vector.permutation
            inputs[layer, index] = (size, min(vector.group, matmul.MAX_BLOCK), vector.rotation, order is not None)
            if order is not None:
                permutations[layer, index, :size] = order
            channel_scales[layer, index, :size] = vector.factors()
        for index, matrix in enumerate(part.matrices.values()):
            for width in weights.widths:
                level, place = matrix.levels[width], (layer, _SOURCES[index], width)
                centers[place] = centers[place] or level.center  # that of the input's first matrix
                operands[layer, index, width] = matmul.operand(matrix, level, float(centers[place]))
            if matrix.bias is not None:
                biases[layer, index, : len(matrix.bias)] = matrix.bias

    # A row of the state: the residual stream, which "o" and "down" add to; "q", "k", "v", "gate", "up"; attention.
    room = inputs["size"].max(axis=0)
    keys = padded(shape.kv_heads * shape.head_size)
    hidden, q, k, v, gate, up, attended, end = np.cumsum(
        [0, max(room[0], room[2]), room[1], keys, keys, room[3], room[3], room[1]]
    )
    shares = [_shares(shape, names, threads) for names in (*LAYER.values(), *HEAD.values())]
    norms = [part.head_norms for part in weights.layers if part.head_norms is not None]
    model = Model(
        inputs=inputs,
        permutations=permutations,
        channel_scales=channel_scales,
        centers=centers,
        operands=operands,
        biases=biases,
        head_norms=np.array(norms, np.float32).reshape(-1, 2, shape.head_size),
        shares=np.concatenate(shares, dtype=np.int64),
        first_shares=np.cumsum([0, *map(len, shares)], dtype=np.int64),
        columns=np.array([q, k, v, hidden, gate, up, hidden], np.int64),
        attended=int(attended),
        hidden_size=shape.hidden_size,
        heads=shape.heads,
        kv_heads=shape.kv_heads,
        head_size=shape.head_size,
        epsilon=shape.norm_epsilon,
        threads=threads,
    )
    return model, int(end) + TILE  # an odd number of cache lines, so that rows fall into different cache sets


def plan_space(model: Model) -> Space:
    head_size = padded(model.head_size, PAGE)
    return Space(
        values=aligned_zeros(4 * max(model.channel_scales.shape[2], head_size)).view(np.float32),
        halves=np.zeros(head_size, np.uint16),
        totals=aligned_zeros(4 * MAX_ROWS * TILE).view(np.float32).reshape(MAX_ROWS, TILE),
        queries=Queries.allocate(head_size),
    )


def _shares(shape: Architecture, names: tuple[str, ...], threads: int) -> list[tuple[int, int, int]]:
    """Tasks that start long, so that memory streams, and end short, so that threads finish together."""
    tiles = [padded(shape.shape(name)[0], TILE) // TILE for name in names]
    smallest = max(1, _SMALLEST_SHARE // (TILE * shape.shape(names[0])[1]))
    remaining, shares = sum(tiles), []
    for name, count in zip(names, tiles, strict=True):
        start = 0
        while start < count:
            stop = min(count, start + max(smallest, remaining // (2 * threads)))
            shares.append((_MATRICES.index(name) if name in _MATRICES else 0, start, stop))
            remaining -= stop - start
            start = stop
    return shares
