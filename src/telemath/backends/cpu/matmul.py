"""The nested matrix product: int8 activations times the first few bit-planes of a matrix.

Each 32-bit lane is one output, so nothing is summed across lanes. A block of codes is unpacked once and stays in
registers while every row passes by, and each row's blocks are added in order: its result is the same in any batch.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial, reduce
from itertools import product
from operator import add
from typing import Any

import numpy as np

from telemath.backends.cpu.isa import Portable
from telemath.backends.cpu.jit import by_address, emitted
from telemath.backends.cpu.vector import F32, I8, I16, I32, I64, Pointer, Value
from telemath.quant.format import BASE, TILE, UNIT, Level
from telemath.quant.planes import Matrix

MAX_BLOCK = 64
"""Activations share a scale in blocks of this many, or of the matrix's group if that is smaller."""
RECORD = MAX_BLOCK + 12
"""Bytes for one row's block: its int8 values; then, as float32, their scale, their scaled sum, and their sum times
the codes' center. Working the last out once spares a multiplication for each tile."""
_LINE = 64
_AHEAD = 2048  # bytes of each plane that are fetched before they are needed

_INTEGERS = ("kernel", "planes", "plane_bytes", "blocks", "group_shift", "scales", "offsets", "radix")
_TABLES = ("scales", "offsets")
_FLOATS = ("step", "excess")  # how far the center lies beyond the one that the records allow for
OPERAND = np.dtype([(name, np.int64) for name in _INTEGERS] + [(name, np.float32) for name in _FLOATS])
"""A matrix at one level, as compiled code sees it."""


def operand(matrix: Matrix, level: Level, center: float) -> tuple[float, ...]:
    """An `OPERAND` for records that allow for `center`. It holds addresses, so keep `matrix` alive."""
    inputs = matrix.planes.shape[2] * UNIT
    group = inputs // matrix.scales.shape[1]
    block = min(group, MAX_BLOCK)
    return (
        kernel(level.planes, block, matrix.offsets is not None, level.center != center).address,
        matrix.planes.ctypes.data,
        matrix.planes.strides[0],
        inputs // block,
        (group // block).bit_length() - 1,
        matrix.scales.ctypes.data,
        0 if matrix.offsets is None else matrix.offsets.ctypes.data,
        level.radix,
        level.step,
        level.center - center,
    )


@cache
def kernel(planes: int, block: int, has_offsets: bool, has_excess: bool) -> Any:
    """The compiled `emit_tile` for one kind of operand."""

    def tile_kernel(w: int, tile: int, records: int, stride: int, rows: int, totals: int, out: int, gap: int) -> None:
        _tile(planes, block, has_offsets, has_excess, w, tile, records, stride, rows, totals, out, gap)

    return by_address(tile_kernel, f"tile_{planes}_{block}_{has_offsets}_{has_excess}")


def emit_tile(e: Portable, planes: int, block: int, has_offsets: bool, has_excess: bool, *arguments: Value) -> None:
    """totals[rows, 16] += records[blocks, rows] x one tile of the operand. `stride` is the bytes between blocks.

    Meanwhile the lines that the results will go to, `gap` bytes apart from `out` on, are fetched a few at a time.
    """
    operand, tile, records, stride, rows, totals, out, gap = arguments
    w = {name: (Pointer(operand, I64) + index).load() for index, name in enumerate(_INTEGERS)}
    step, excess = ((Pointer(operand + 8 * len(w), F32) + index).load() for index in range(2))

    def multiply(lanes: Callable[[], Iterable[Value | int]], batches: Callable[[], Iterable[list[Value]]]) -> None:
        for index in e.range(0, w["blocks"]):
            position = tile * w["blocks"] + index
            start = position * (block // UNIT * _LINE)
            stored = [Pointer(w["planes"] + w["plane_bytes"] * plane + start, I8) for plane in range(planes)]
            scales, offsets = (Pointer(w[name], I16) + (position >> w["group_shift"]) * TILE for name in _TABLES)
            for plane, unit in product(stored, range(block // UNIT)):
                (plane + (_AHEAD + unit * _LINE)).prefetch()
            (scales + _AHEAD // 4).prefetch()
            for row in e.range(index, rows, w["blocks"]):
                Pointer(out + gap * row, I8).prefetch(write=True)

            for lane in lanes():
                scale = e.widen((scales + lane).load(e.lanes)) * step
                offset = e.fma(scale, excess * -1.0, e.widen((offsets + lane).load(e.lanes)) if has_offsets else -0.0)
                digits = _unpack(e, [plane + lane * 4 for plane in stored], block // UNIT, w["radix"])

                for batch in batches():
                    inputs = [Pointer(records + stride * index + row * RECORD, I32) for row in batch]
                    dots = [_dots(e, codes, inputs, planes if len(digits) == 1 else BASE) for codes in digits]
                    for row, x, high, *low in zip(batch, inputs, *dots, strict=True):
                        x_scale, x_sum, centering = ((x.view(F32) + (MAX_BLOCK // 4 + i)).load() for i in range(3))
                        dot = (high * w["radix"] + low[0] if low else high).to(F32) - centering
                        total = Pointer(totals, F32) + row * TILE + lane
                        before = total.load(e.lanes)
                        before = e.fma(offset, x_sum, before) if has_offsets or has_excess else before
                        total.store(e.fma(dot, scale * x_scale, before))

    # Decoding has a few rows. Unrolled, their products overlap with the unpacking, which saves about a sixth.
    unrolled = 0 if not e.needs else 4 if planes <= BASE else 1
    for count in range(1, unrolled + 1):
        with e.when((rows ^ count) < 1):
            multiply(partial(range, 0, TILE, e.lanes), partial(list, [[rows.like(row) for row in range(count)]]))
    with e.when(rows.like(unrolled) < rows):
        multiply(partial(e.range, 0, TILE, e.lanes), lambda: ([row] for row in e.range(0, rows)))


_tile = emitted(constants=4)(emit_tile)


@emitted()
def fill_tile(e: Portable, totals: Pointer, rows: Value, bias: Pointer) -> None:
    for row in e.range(0, rows):
        (totals + row * TILE).store(bias.load(TILE))


@emitted()
def store_tile(e: Portable, totals: Pointer, rows: Value, out: Pointer, stride: Value, residual: Value) -> None:
    """Move a tile's results to their columns, adding to what is there if that is the `residual` stream."""
    for row in e.range(0, rows):
        results, target = (totals + row * TILE).load(TILE), out + row * stride
        target.store((results + target.load(TILE)).where(residual, results))


def _dots(e: Portable, codes: list[Value], rows: list[Pointer], bits: int) -> list[Value]:
    """For each row, the exact dot product of its int8 inputs with each lane's codes."""
    sums: list[list[Value]] = [[] for _ in rows]
    for index, code in enumerate(codes):
        for partials, row in zip(sums, rows, strict=True):
            inputs = (row + index).load().broadcast(e.lanes).view(I8)
            partials.append(e.accumulate(partials.pop() if index % e.depth(bits) else None, code.view(I8), inputs))
    return [reduce(add, map(e.complete, partials)) for partials in sums]


def _unpack(e: Portable, planes: list[Pointer], units: int, radix: Value) -> list[list[Value]]:
    """A block's codes, a byte each and four inputs to a lane: whole, or as two digits if they are too wide."""
    high, low = [], []
    for unit in range(units):
        bits = [(plane + unit * _LINE).load(4 * e.lanes).view(I16) for plane in planes]
        high += _transpose(bits[:BASE])
        low += _transpose(bits[BASE:]) if bits[BASE:] else []
    if not low:
        return [high]
    if len(planes) > e.code_bits:
        return [high, low]
    return [[first * radix + second for first, second in zip(high, low, strict=True)]]


def _transpose(planes: list[Value]) -> list[Value]:
    """Byte by byte, turn 8 bits of each plane into 8 numbers: an 8 x 8 bit transpose, by swapping quadrants."""
    rows: dict[int, Value] = dict(enumerate(reversed(planes)))  # the missing rows are zero
    for shift, mask in ((1, 0x5555), (2, 0x3333), (4, 0x0F0F)):
        for index in [index for index in rows if not index & shift]:
            upper, lower = rows[index], rows.get(index + shift)
            if lower is None:
                rows[index], rows[index + shift] = upper & mask, upper >> shift & mask
            else:
                swapped = (upper >> shift ^ lower) & mask
                rows[index], rows[index + shift] = upper ^ swapped << shift, lower ^ swapped
    return [rows[index] for index in range(8)]
