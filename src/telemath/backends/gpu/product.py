"""The nested matrix product. A width reads only its own planes.

A few rows wait for memory, so they are multiplied by the codes as these are read, four bytes to an instruction. Many
rows wait for arithmetic, so the weights are written out for the tensor cores.
"""
# mypy: disable-error-code="no-untyped-def, assignment, misc"

import torch
import triton
import triton.language as tl
from torch import Tensor

from telemath.backends.gpu.plan import Stack
from telemath.backends.gpu.prepare import Kind, prepare
from telemath.quant.format import BASE, TILE, UNIT

FEW_ROWS = 16
_ROWS_AT_ONCE = 8
_EXPANDED_WEIGHTS = 1 << 27  # at a time

_BASE, _TILE, _UNIT = tl.constexpr(BASE), tl.constexpr(TILE), tl.constexpr(UNIT)
_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


def multiply(x: Tensor, stack: Stack, width: int, kind: Kind, epsilon: float, onto: Tensor | None = None) -> Tensor:
    """Prepares `x` and multiplies it. The result is added to `onto`, if that is given."""
    y = x.new_empty(len(x), stack.outputs) if onto is None else onto
    tables = stack.planes, stack.scales, stack.offsets, stack.levels[width]
    tiles, units = stack.planes.shape[1:3]
    layout = {"TILES": tiles, "UNITS": units, "GROUP": stack.group, "LOW": width in stack.with_low_digit}
    if len(x) <= FEW_ROWS:
        codes, steps = prepare(x, stack, kind, epsilon, torch.int8)
        rows = min(len(x) & -len(x), _ROWS_AT_ONCE)
        warps = warps_for(tiles, units, rows)
        _product[len(x) // rows, tiles](
            codes.view(torch.int32), steps, *tables, stack.bias, y,
            STRIDE=y.stride(0), ADD=onto is not None, ROWS=rows, SPAN=8 * warps, num_warps=warps, **layout,
        )  # fmt: skip
        return y

    prepared, _ = prepare(x, stack, kind, epsilon, torch.bfloat16 if x.is_cuda else torch.float32)
    most = max(_EXPANDED_WEIGHTS // (units * UNIT * TILE), 1)
    for first in range(0, tiles, most):
        outputs = min(most, tiles - first) * TILE
        weights, part = prepared.new_empty(units * UNIT, outputs), y[:, first * TILE :][:, :outputs]
        _expand[triton.cdiv(outputs, 128), triton.cdiv(units, 4)](*tables, weights, first, outputs, **layout)
        product = torch.mm(prepared, weights, out_dtype=torch.float32) if x.is_cuda else prepared @ weights
        part.copy_(product) if onto is None else part.add_(product)
    if stack.bias is not None:
        y[:, : stack.outputs] += stack.bias.flatten()
    return y


def warps_for(tiles: int, units: int, rows: int) -> int:
    """A warp reads 8 units at a time. The fewer the tiles, the more warps each needs to keep the memory busy."""
    return min(triton.next_power_of_2(triton.cdiv(units, 8)), 4 if tiles > 1024 else 16 if rows < 4 else 8)


@triton.jit
def _product(
    x, steps, planes, scales, offsets, levels, bias, y,
    TILES: tl.constexpr, UNITS: tl.constexpr, GROUP: tl.constexpr, LOW: tl.constexpr,
    STRIDE: tl.constexpr, ADD: tl.constexpr, ROWS: tl.constexpr, SPAN: tl.constexpr,
):  # fmt: skip
    """One tile by ROWS rows, SPAN units at a time."""
    first, tile, lane = tl.program_id(0) * ROWS, tl.program_id(1), tl.arange(0, _TILE)
    level = _level(levels, tile)
    totals = (tl.full((SPAN, _TILE), 0, tl.float32),) * ROWS
    for start in range(0, UNITS, SPAN):
        unit, updated = start + tl.arange(0, SPAN), ()
        codes, scale, offset = _read(planes, scales, offsets, level, tile, unit[:, None], TILES, UNITS, GROUP, LOW)
        for row in tl.static_range(ROWS):
            dots = tl.full((SPAN, _TILE), 0, tl.int32)
            for j in tl.static_range(8):
                dots = _dot4(codes[j], _column(x, (first + row) * 8 + j, unit, UNITS), dots)
            step = _column(steps, 2 * (first + row), unit, UNITS)
            summed = _column(steps, 2 * (first + row) + 1, unit, UNITS)
            updated += (totals[row] + (dots.to(tl.float32) * scale + summed * offset) * step,)
        totals = updated

    for row in tl.static_range(ROWS):
        total, place = tl.sum(totals[row], 0), y + (first + row) * STRIDE + tile * _TILE + lane
        if bias is not None:
            total += tl.load(bias + tile * _TILE + lane)
        tl.store(place, total + tl.load(place) if ADD else total)


@triton.jit(do_not_specialize=["first"])
def _expand(
    planes, scales, offsets, levels, weights, first, outputs,
    TILES: tl.constexpr, UNITS: tl.constexpr, GROUP: tl.constexpr, LOW: tl.constexpr,
):  # fmt: skip
    """weights[input, output], from the tile `first` on: 4 units by 8 tiles."""
    unit = tl.program_id(1) * 4 + tl.arange(0, 4)[:, None, None]
    index = tl.program_id(0) * 8 + tl.arange(0, 8)[None, :, None]
    tile = tl.minimum(first + index, TILES - 1)
    codes, scale, offset = _read(planes, scales, offsets, _level(levels, tile), tile, unit, TILES, UNITS, GROUP, LOW)
    for place in tl.static_range(_UNIT):
        weight = (codes[place // 4] >> 8 * (place % 4) & 255).to(tl.float32) * scale + offset
        where = weights + (unit * _UNIT + place) * outputs + index * _TILE + tl.arange(0, _TILE)
        tl.store(where, weight, (unit < UNITS) & (index * _TILE < outputs))


@triton.jit
def _column(table, line, unit, UNITS: tl.constexpr):
    return tl.load(table + line * UNITS + unit, unit < UNITS, 0)[:, None]


@triton.jit
def _level(levels, tile):
    row = levels + 4 * tile
    return tl.load(row).to(tl.int32), tl.load(row + 1).to(tl.int32), tl.load(row + 2), tl.load(row + 3)


@triton.jit
def _read(
    planes, scales, offsets, level, tile, unit,
    TILES: tl.constexpr, UNITS: tl.constexpr, GROUP: tl.constexpr, LOW: tl.constexpr,
):  # fmt: skip
    """Eight words of codes, with input 4j + i in byte i of word j. A weight is code * scale + offset."""
    count, radix, step, center = level
    lane = tl.arange(0, _TILE)
    inside, words = unit < UNITS, planes + (tile * UNITS + unit) * _TILE + lane
    codes = _digit(words, inside, 0, tl.minimum(count, _BASE), TILES * UNITS * _TILE)
    if LOW:
        high, low, codes = codes, _digit(words, inside, _BASE, count, TILES * UNITS * _TILE), ()
        for j in tl.static_range(8):
            codes += (high[j] * radix + low[j],)  # no byte can overflow into the next

    entry = (tile * (UNITS * _UNIT // GROUP) + unit // (GROUP // _UNIT)) * _TILE + lane
    scale = tl.load(scales + entry, inside, 0).to(tl.float32) * step
    offset = -scale * center
    if offsets is not None:
        offset += tl.load(offsets + entry, inside, 0).to(tl.float32)
    return codes, scale, offset


@triton.jit
def _digit(words, inside, start, stop, PLANE: tl.constexpr):
    """Transposes the bits of up to four planes, `start` to `stop`, into eight words of four digits each."""
    bits = ()
    for place in tl.static_range(_BASE):
        plane = stop - 1 - place
        bits += (tl.load(words + plane.to(tl.int64) * PLANE, tl.where(inside, plane, -1) >= start, 0),)
    low_even, low_odd = _interleave(bits[0], bits[1], 1, 0x55555555)
    high_even, high_odd = _interleave(bits[2], bits[3], 1, 0x55555555)
    a, c = _interleave(low_even, high_even, 2, 0x33333333)
    b, d = _interleave(low_odd, high_odd, 2, 0x33333333)
    pairs, digits = (a, b, c, d), ()
    for j in tl.static_range(8):
        digits += (pairs[j % 4] >> j // 4 * 4 & 0x0F0F0F0F,)
    return digits


@triton.jit
def _interleave(low, high, BITS: tl.constexpr, EVEN: tl.constexpr):
    """Joins each field of `low` to its like in `high`: the even fields in one word, and the odd in another."""
    return low & EVEN | high << BITS & ~EVEN, low >> BITS & EVEN | high & ~EVEN


@triton.jit
def _dot4(codes, inputs, total):
    """`total`, plus the dot product of four unsigned bytes and four signed ones."""
    if _INTERPRETED:
        shift = 8 * tl.arange(0, 4)[None, None, :]
        return total + tl.sum((codes[:, :, None] >> shift & 255) * (inputs[:, :, None] << 24 - shift >> 24), 2)
    else:
        return tl.inline_asm_elementwise(
            "dp4a.u32.s32 $0, $1, $2, $3;", "=r,r,r,r", [codes, inputs, total], tl.int32, is_pure=True, pack=1
        )
