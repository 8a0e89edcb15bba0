"""One forward pass of a Llama-style decoder, as stages of tasks that threads claim."""

import numpy as np
from numpy.typing import NDArray

from telemath.backends.cpu import threads
from telemath.backends.cpu.attention import MAX_QUERIES, attend
from telemath.backends.cpu.elementwise import copy, fetch, hadamard, narrow, quantize, sum_of_squares, swiglu
from telemath.backends.cpu.jit import compiled, entry_point
from telemath.backends.cpu.layout import (
    ACTIVATED,
    ATTENDED,
    ATTENTION,
    DOWN,
    GATE,
    MLP,
    OUT,
    UP,
    Batch,
    K,
    Model,
    Q,
    Space,
    V,
)
from telemath.backends.cpu.matmul import fill_tile, store_tile
from telemath.backends.paged import PAGE
from telemath.quant.format import TILE

_PREPARE, _MULTIPLY, _REMEMBER, _ATTEND = range(4)
_STAGES = (
    (_PREPARE, ATTENTION),
    (_MULTIPLY, ATTENTION),
    (_REMEMBER, ATTENTION),
    (_ATTEND, ATTENDED),
    (_PREPARE, ATTENDED),
    (_MULTIPLY, ATTENDED),
    (_PREPARE, MLP),
    (_MULTIPLY, MLP),
    (_PREPARE, ACTIVATED),
    (_MULTIPLY, ACTIVATED),
)


@entry_point
def forward(board: NDArray[np.int64], space: Space, model: Model, batch: Batch) -> None:
    """Take embeddings in `batch.state` to `batch.logits`, and write each row's keys and values to its page."""
    head = len(model.inputs) - 1
    ticket, first = threads.claim(board), np.int64(0)
    for stage in range(head * len(_STAGES) + 2):
        layer = stage // len(_STAGES)
        kind, source = _STAGES[stage % len(_STAGES)]
        # Once the last keys and values are stored, only the rows that need logits go on.
        rows = len(batch.logits) if layer == head or (layer == head - 1 and source != ATTENTION) else len(batch.state)
        if rows == 0:
            break
        shares = ACTIVATED + 1 if layer == head else source
        queries = rows * (model.heads // model.kv_heads)
        chunks = max(-(-queries // MAX_QUERIES), min(queries, -(-2 * model.threads // model.kv_heads)))
        tasks = (
            min(rows, 4 * model.threads),  # in runs of rows, since neighbouring records share cache lines
            model.first_shares[shares + 1] - model.first_shares[shares],
            model.kv_heads,
            model.kv_heads * chunks,
        )[kind]

        while ticket < first + tasks:
            threads.wait(board, first)
            task = ticket - first
            if kind == _PREPARE:
                for row in range(rows * task // tasks, rows * (task + 1) // tasks):
                    _prepare(model, batch, space, layer, source, row)
            elif kind == _MULTIPLY:
                _multiply(model, batch, space, layer, rows, model.shares[model.first_shares[shares] + task])
            elif kind == _REMEMBER:
                _remember(model, batch, space, layer, task)
            else:
                kv_head, chunk = divmod(task, chunks)
                _attend(model, batch, space, layer, kv_head, queries * chunk // chunks, queries * (chunk + 1) // chunks)
            threads.finish(board)
            ticket = threads.claim(board)
        first += tasks
    threads.wait(board, first)


@compiled
def _prepare(model: Model, batch: Batch, space: Space, layer: int, source: int, row: int) -> None:
    """Normalize or activate one row; then permute, scale, rotate and quantize it into `batch.records`."""
    spec, state, values = model.inputs[layer, source], batch.state[row], space.values
    size, gain = spec["size"], np.float32(1)
    if source == ATTENDED:
        x = state[model.attended :]
    elif source == ACTIVATED:
        x = state[model.columns[GATE] :]
        swiglu(x, state[model.columns[UP] :], size)
    else:
        x = state
        gain = np.float32(1 / np.sqrt(sum_of_squares(x, size) / model.hidden_size + model.epsilon))

    scales, order = model.channel_scales[layer, source], model.permutations[layer, source]
    if spec["permuted"]:
        for i in range(size):
            values[i] = x[order[i]] * gain * scales[i]
    else:
        for i in range(size):
            values[i] = x[i] * gain * scales[i]

    if spec["rotation"] > 1:
        hadamard(values, size, spec["rotation"])
    center = model.centers[layer, source, batch.widths[row]]
    for block in range(size // spec["block"]):
        quantize(values[block * spec["block"] :], spec["block"], center, batch.records[block, row])


@compiled
def _multiply(model: Model, batch: Batch, space: Space, layer: int, rows: int, share: NDArray[np.int64]) -> None:
    """Multiply the prepared rows by some tiles of one matrix, each row at its own width."""
    matrix, totals = share[0], space.totals
    operands = model.operands[layer, matrix]
    out, column = (batch.logits, 0) if layer == len(model.inputs) - 1 else (batch.state, model.columns[matrix])
    for tile in range(share[1], share[2]):
        first = tile * TILE
        fill_tile(totals, rows, model.biases[layer, matrix, first % model.biases.shape[2] :])
        start = 0
        while start < rows:
            width, stop = batch.widths[start], start + 1
            while stop < rows and batch.widths[stop] == width:
                stop += 1
            threads.call(
                operands[width]["kernel"],
                operands[width:].ctypes.data,
                tile,
                batch.records[0, start].ctypes.data,
                batch.records.strides[0],
                stop - start,
                totals[start].ctypes.data,
                out[start, column + first :].ctypes.data,
                out.strides[0],
            )
            start = stop
        store_tile(totals, rows, out[0, column + first :], out.shape[1], matrix in (OUT, DOWN))


@compiled
def _remember(model: Model, batch: Batch, space: Space, layer: int, kv_head: int) -> None:
    """Write one head's keys and values of every row to the cache."""
    size, padded = model.head_size, len(space.halves)
    values = space.values[:padded]
    values[:] = 0
    for row in range(len(batch.state)):
        for matrix in (K, V):
            fetch(batch.state[min(row + 4, len(batch.state) - 1), model.columns[matrix] + kv_head * size :], size)
        page, slot = divmod(batch.positions[row], PAGE)
        keys = batch.pages[batch.sequences[row], page] + _head_offset(model, space, layer, kv_head)
        _rotary(model, batch, layer, row, np.int64(K), kv_head, values)
        narrow(values, padded, space.halves)
        copy(space.halves, padded, keys + 2 * slot, PAGE)

        copy(batch.state[row, model.columns[V] + kv_head * size :], size, values.ctypes.data, 1)
        narrow(values, padded, space.halves)
        copy(space.halves, padded, keys + 2 * (PAGE + slot) * padded, 1)


@compiled
def _attend(model: Model, batch: Batch, space: Space, layer: int, kv_head: int, start: int, stop: int) -> None:
    """Attend with some of the queries that share one key/value head. They are numbered by row, then by head."""
    q, size, group = space.queries, model.head_size, model.heads // model.kv_heads
    for row in range(start // group, -(-stop // group)):
        for column in (model.columns[Q], model.attended):
            fetch(batch.state[row, column + kv_head * group * size :], group * size)
    for i in range(stop - start):
        row, member = divmod(start + i, group)
        _rotary(model, batch, layer, row, np.int64(Q), kv_head * group + member, q.vectors[i])
        q.positions[i], q.sequences[i] = batch.positions[row], batch.sequences[row]
    offset = _head_offset(model, space, layer, kv_head)
    attend(q, stop - start, batch.pages, offset, _head_offset(model, space, layer, kv_head + model.threads))
    for i in range(stop - start):
        row, member = divmod(start + i, group)
        copy(q.results[i], size, batch.state[row, model.attended + (kv_head * group + member) * size :].ctypes.data, 1)


@compiled
def _rotary(model: Model, batch: Batch, layer: int, row: int, matrix: int, head: int, out: NDArray[np.float32]) -> None:
    """Copy one query or key to `out`, whose padding is zero: normalized if the model does so, and rotated."""
    size, half = model.head_size, model.head_size // 2
    copy(batch.state[row, model.columns[matrix] + head * size :], size, out.ctypes.data, 1)
    gain = 1 / np.sqrt(size) if matrix == Q else 1.0
    if model.head_norms.size:
        gain /= np.sqrt(sum_of_squares(out, len(out)) / size + model.epsilon)
        for d in range(size):
            out[d] *= model.head_norms[layer, matrix, d]
    cos, sin, first, second = batch.rope[row, 0], batch.rope[row, 1], out[:half], out[half:]
    for d in range(half):
        a, b = first[d] * np.float32(gain), second[d] * np.float32(gain)
        first[d], second[d] = a * cos[d] - b * sin[d], b * cos[d] + a * sin[d]


@compiled
def _head_offset(model: Model, space: Space, layer: int, kv_head: int) -> int:
    """Bytes from the start of a page to one head's keys."""
    return (layer * model.kv_heads + kv_head) * 4 * PAGE * len(space.halves)
