"""Attention over a paged 16-bit cache.

For each layer and head, a page holds keys [head size, PAGE], then values [PAGE, head size].

A query visits its pages in order and keeps a running softmax, so its result does not depend on its neighbours.
Neighbours that share a page, such as a prompt's tokens or sequences with one prefix, read it together.
"""

from operator import add
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from telemath.backends.cpu.elementwise import exp
from telemath.backends.cpu.isa import Portable
from telemath.backends.cpu.jit import compiled, emitted
from telemath.backends.cpu.vector import I16, I32, Pointer, Value, Variable
from telemath.backends.paged import PAGE

MAX_QUERIES = 32
"""The most queries in one call of `attend`."""


class Queries(NamedTuple):
    """One thread's working space. The head size is padded to a multiple of PAGE."""

    vectors: NDArray[np.float32]  # [query, head size], already divided by sqrt(head size)
    positions: NDArray[np.int64]
    sequences: NDArray[np.int64]
    results: NDArray[np.float32]  # [query, head size]
    scores: NDArray[np.float32]  # [query, PAGE]
    softmax: NDArray[np.float32]  # [query, 2]: the largest score so far, and the sum of weights relative to it

    @classmethod
    def allocate(cls, head_size: int) -> "Queries":
        vectors, results, scores, softmax = (
            np.zeros((MAX_QUERIES, size), np.float32) for size in (head_size, head_size, PAGE, 2)
        )
        return cls(vectors, np.zeros(MAX_QUERIES, np.int64), np.zeros(MAX_QUERIES, np.int64), results, scores, softmax)


@compiled
def attend(q: Queries, count: int, pages: NDArray[np.int64], offset: int, next_offset: int) -> None:
    """Fill `q.results[:count]`. `pages` [sequence, page] holds addresses, and the head starts `offset` bytes in.

    Each page is fetched while the one before it is read, and last the first page of the head at `next_offset`.
    """
    size = q.vectors.shape[1]
    last = 0
    for i in range(count):
        q.results[i] = 0
        q.softmax[i, 0], q.softmax[i, 1] = -np.inf, 0
        last = max(last, q.positions[i])

    for page in range(last // PAGE + 1):
        start = 0
        while start < count:
            address, stop, visible = pages[q.sequences[start], page], start, 0
            while stop < count and q.positions[stop] >= page * PAGE and pages[q.sequences[stop], page] == address:
                visible = max(visible, min(q.positions[stop] + 1 - page * PAGE, PAGE))
                q.scores[stop] = 0
                stop += 1
            keys = address + offset
            values = keys + 2 * PAGE * size
            following = pages[q.sequences[stop], page] if stop < count else pages[q.sequences[0], page + 1]
            upcoming = following + offset if following else pages[q.sequences[0], 0] + next_offset
            _mix(q.scores[start:stop], q.vectors[start:stop], size, keys, upcoming)
            for i in range(start, stop):
                _weigh(q.scores[i], q.positions[i] + 1 - page * PAGE, q.softmax[i], q.results[i], size)
            _mix(q.results[start:stop], q.scores[start:stop], visible, values, upcoming + 2 * PAGE * size)
            start = max(stop, start + 1)

    for i in range(count):
        inverse = np.float32(1) / q.softmax[i, 1]
        for d in range(size):
            q.results[i, d] *= inverse


@compiled
def _mix(out: NDArray[np.float32], weights: NDArray[np.float32], terms: int, halves: int, upcoming: int) -> None:
    """out += weights[:, :terms] @ halves, while fetching as many bytes from `upcoming`."""
    row, columns, stride = 0, out.shape[1], weights.shape[1]
    while row + 4 <= len(out):
        _mix_rows(4, out[row], columns, weights[row], stride, terms, halves, upcoming)
        row += 4
    if row + 2 <= len(out):
        _mix_rows(2, out[row], columns, weights[row], stride, terms, halves, upcoming)
        row += 2
    if row < len(out):
        _mix_rows(1, out[row], columns, weights[row], stride, terms, halves, upcoming)


@emitted(constants=1)
def _mix_rows(
    e: Portable,
    rows: int,
    out: Pointer,
    columns: Value,
    weights: Pointer,
    stride: Value,
    terms: Value,
    halves: Value,
    upcoming: Value,
) -> None:
    strip = min(PAGE, e.accumulators // rows * e.lanes)
    for column in e.range(0, columns, strip):
        targets = [out + columns * row + column for row in range(rows)]
        sums = [Variable(target.load(strip)) for target in targets]
        for term in e.range(0, terms):
            for line in range(0, strip, 32):
                (Pointer(upcoming, I16) + column * terms + term * strip + line).prefetch()
            values = e.widen((Pointer(halves, I16) + term * columns + column).load(strip))
            for row, total in enumerate(sums):
                total.value = e.fma(values, (weights + stride * row + term).load(), total.value)
        for target, total in zip(targets, sums, strict=True):
            target.store(total.value)


@emitted()
def _weigh(e: Portable, scores: Pointer, visible: Value, softmax: Pointer, result: Pointer, size: Value) -> None:
    """Turn a page's scores into weights, and rescale the query's earlier pages to match."""
    seen = e.constant(I32, list(range(PAGE))) < visible
    values, previous = scores.load(PAGE).where(seen, -np.inf), softmax.load()
    peak = values.reduce(Value.max).max(previous)
    weights, fade = exp(e, values - peak).where(seen, 0.0), exp(e, previous - peak)
    scores.store(weights)
    softmax.store(peak)
    (softmax + 1).store(e.fma((softmax + 1).load(), fade, weights.reduce(add)))
    for d in e.range(0, size, PAGE):
        (result + d).store((result + d).load(PAGE) * fade)
