"""The nested matrix product: int8 activations times the first few bit-planes of a matrix.

Each 32-bit lane is one output, so nothing is summed across lanes. A block of codes is unpacked once and stays in
registers while every row passes by, and each row's blocks are added in order: its result is the same in any batch.
"""

from functools import cache
from typing import Any

import numpy as np

from telemath.backends.cpu.isa import Portable
from telemath.backends.cpu.jit import by_address, emitted
from telemath.backends.cpu.vector import F32, I8, I16, I32, I64, Pointer, Value, Variable
from telemath.quant.format import BASE, TILE, UNIT, Level
from telemath.quant.planes import Matrix

MAX_BLOCK = 64
"""Activations share a scale in blocks of this many, or of the matrix's group if that is smaller."""
RECORD = MAX_BLOCK + 8
"""Bytes for one row's block: its int8 values, then their scale and their scaled sum as float32."""
_LINE = 64
_AHEAD = 512  # bytes of each plane that are fetched before they are needed

_INTEGERS = ("kernel", "planes", "plane_bytes", "blocks", "group_shift", "scales", "offsets", "radix")
_FLOATS = ("step", "center")
OPERAND = np.dtype([(name, np.int64) for name in _INTEGERS] + [(name, np.float32) for name in _FLOATS])
"""A matrix at one level, as compiled code sees it."""


def operand(matrix: Matrix, level: Level) -> tuple[float, ...]:
    """An `OPERAND`. It holds addresses, so keep `matrix` alive."""
    inputs = matrix.planes.shape[2] * UNIT
    group = inputs // matrix.scales.shape[1]
    block = min(group, MAX_BLOCK)
    return (
        kernel(level.planes, block).address,
        matrix.planes.ctypes.data,
        matrix.planes.strides[0],
        inputs // block,
        (group // block).bit_length() - 1,
        matrix.scales.ctypes.data,
        0 if matrix.offsets is None else matrix.offsets.ctypes.data,
        level.radix,
        level.step,
        level.center,
    )


@cache
def kernel(planes: int, block: int) -> Any:
    """The compiled `emit_tile` for one count of planes and one block size."""

    def tile_kernel(operand: int, tile: int, records: int, stride: int, rows: int, totals: int) -> None:
        _tile(planes, block, operand, tile, records, stride, rows, totals)

    return by_address(tile_kernel, f"tile_{planes}_{block}")


def emit_tile(
    e: Portable,
    planes: int,
    block: int,
    operand: Value,
    tile: Value,
    records: Value,
    stride: Value,
    rows: Value,
    totals: Value,
) -> None:
    """totals[rows, 16] += records[blocks, rows] x one tile of the operand. `stride` is the bytes between blocks."""
    w = {name: (Pointer(operand, I64) + index).load() for index, name in enumerate(_INTEGERS)}
    step, center = ((Pointer(operand + OPERAND[0].itemsize * len(w), F32) + index).load() for index in range(2))
    block_bytes = block // UNIT * _LINE

    with e.loop(0, w["blocks"]) as index:
        position = tile * w["blocks"] + index
        stored = [Pointer(w["planes"] + w["plane_bytes"] * p, I8) + position * block_bytes for p in range(planes)]
        group = (position >> w["group_shift"]) * TILE
        for plane in stored:
            for line in range(0, block_bytes, _LINE):
                (plane + (_AHEAD + line)).prefetch()
        (Pointer(w["scales"], I16) + group + _AHEAD // 4).prefetch()

        with e.loop(0, TILE, e.lanes) as lane:
            digits = _unpack(e, [plane + lane * 4 for plane in stored], block // UNIT, w["radix"])
            scale = e.widen((Pointer(w["scales"], I16) + group + lane).load(e.lanes)) * step
            offset = _offsets(e, w["offsets"], group + lane) - scale * center

            with e.loop(0, rows) as row:
                record = Pointer(records + stride * index + row * RECORD, I32)
                inputs = [(record + four).load().broadcast(e.lanes) for four in range(block // 4)]
                dots = [e.dot(codes, inputs, planes if len(digits) == 1 else BASE) for codes in digits]
                dot = dots[0] if len(dots) == 1 else dots[0] * w["radix"] + dots[1]
                input_scale, input_sum = ((record.view(F32) + (MAX_BLOCK // 4 + i)).load() for i in range(2))
                total = Pointer(totals, F32) + row * TILE + lane
                total.store(e.fma(dot.to(F32), scale * input_scale, e.fma(offset, input_sum, total.load(e.lanes))))


_tile = emitted(constants=2)(emit_tile)


def _offsets(e: Portable, address: Value, index: Value) -> Value:
    offsets = Variable(e.constant(F32, [0] * e.lanes))
    with e.when(address.like(0) < address):
        offsets.value = e.widen((Pointer(address, I16) + index).load(e.lanes))
    return offsets.value


def _unpack(e: Portable, planes: list[Pointer], units: int, radix: Value) -> list[list[Value]]:
    """A block's codes, a byte each and four inputs to a lane: whole, or as two digits if `e.dot` needs that."""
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
