"""The arrays that compiled code works on: a model, a batch of rows, and one thread's working space."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from telemath.backends.cpu.attention import Queries

MAX_ROWS = 128
"""The most tokens in one pass. More would push the activations out of the processor's cache."""

ATTENTION, ATTENDED, MLP, ACTIVATED = range(4)
"""A layer's inputs, in the order of `format.LAYER`. The output head is one more layer, with the first alone."""
Q, K, V, OUT, GATE, UP, DOWN = range(7)
"""A layer's matrices. The output head is Q."""

INPUT = np.dtype([(name, np.int64) for name in ("size", "block", "rotation", "permuted")])


class Model(NamedTuple):
    inputs: NDArray[np.void]  # [layer, input] of INPUT
    permutations: NDArray[np.int32]  # [layer, input, channel]
    channel_scales: NDArray[np.float32]  # [layer, input, channel], with the norm's weights and the rotation's scale
    centers: NDArray[np.float32]  # [layer, input, width]: the center of the codes that records allow for
    operands: NDArray[np.void]  # [layer, matrix, width] of matmul.OPERAND
    biases: NDArray[np.float32]  # [layer, matrix, output]; zeros repeat to cover the outputs that have none
    head_norms: NDArray[np.float32]  # [layer, Q or K, head size]; no layers if the model has none
    shares: NDArray[np.int64]  # [task, 3]: a matrix, and the first tile and the end of the task's share of it
    first_shares: NDArray[np.int64]  # where each input's tasks start in `shares`; then the head's; then the end
    columns: NDArray[np.int64]  # where each matrix's output starts in a row of `Batch.state`
    attended: int  # where attention's output starts
    hidden_size: int
    heads: int
    kv_heads: int
    head_size: int
    epsilon: float
    threads: int


class Batch(NamedTuple):
    """One row a token. The rows that need logits come first, and equal widths stand together."""

    state: NDArray[np.float32]  # [row, column]: the residual stream, then the outputs of the other matrices
    records: NDArray[np.uint8]  # [block, row, matmul.RECORD]: the input that is being multiplied
    widths: NDArray[np.int64]
    positions: NDArray[np.int64]
    sequences: NDArray[np.int64]
    rope: NDArray[np.float32]  # [row, cos or sin, head size / 2]
    pages: NDArray[np.int64]  # [sequence, page] addresses, with a spare column
    logits: NDArray[np.float32]  # [row that needs them, token]


class Space(NamedTuple):
    values: NDArray[np.float32]  # [channel]
    halves: NDArray[np.uint16]  # [padded head size]
    totals: NDArray[np.float32]  # [row, 16]
    queries: Queries
