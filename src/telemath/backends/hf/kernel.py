"""The nested matrix product in Triton. A width reads only its own planes."""
# mypy: disable-error-code="no-untyped-def"

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from telemath.quant.format import BASE, TILE, UNIT, Level

_BASE, _TILE, _UNIT = tl.constexpr(BASE), tl.constexpr(TILE), tl.constexpr(UNIT)


@triton.jit
def nested_product(
    x, planes, scales, offsets, bias, y, rows, outputs, step, center,
    INPUTS: tl.constexpr, GROUP: tl.constexpr, PLANES: tl.constexpr, RADIX: tl.constexpr,
    ROWS: tl.constexpr, UNITS: tl.constexpr,
):  # fmt: skip
    """y[rows, outputs] = x[rows, INPUTS] @ weights.T + bias, for one tile and ROWS rows, UNITS of inputs at a time.

    As 32-bit words a plane is [tile, unit, output], and bit 8i + j of a word belongs to input 4j + i of the unit.
    """
    tile, lane = tl.program_id(0).to(tl.int64), tl.arange(0, _TILE)
    row = tl.program_id(1) * ROWS + tl.arange(0, ROWS)
    plane_words = tl.num_programs(0).to(tl.int64) * (INPUTS // _UNIT * _TILE)
    j, i = tl.arange(0, 8)[None, None, :], tl.arange(0, 4)[None, None, None, :]
    total = tl.full((_TILE, ROWS), 0, tl.float32)
    for start in range(0, INPUTS // _UNIT, UNITS):
        unit = (start + tl.arange(0, UNITS))[None, :]
        inside = unit < INPUTS // _UNIT
        words = planes + (tile * (INPUTS // _UNIT) + unit) * _TILE + lane[:, None]  # [output, unit]

        # Four codes are built at once, a byte each. None can overflow into the next.
        high, low = tl.full((_TILE, UNITS, 8), 0, tl.int32), tl.full((_TILE, UNITS, 8), 0, tl.int32)
        for plane in tl.static_range(PLANES):
            bits = tl.load(words + plane * plane_words, inside, 0)[:, :, None] >> j & 0x01010101
            if plane < _BASE:
                high = high * 2 + bits
            else:
                low = low * 2 + bits
        codes = (high * RADIX + low)[:, :, :, None] >> 8 * i & 255  # [output, unit, j, i]

        table = (tile * (INPUTS // GROUP) + unit // (GROUP // _UNIT)) * _TILE + lane[:, None]
        scale = tl.load(scales + table, inside, 0).to(tl.float32) * step
        offset = -scale * center
        if offsets is not None:
            offset += tl.load(offsets + table, inside, 0).to(tl.float32)
        weights = codes.to(tl.float32) * scale[:, :, None, None] + offset[:, :, None, None]

        column = (tl.arange(0, UNITS * _UNIT) + start * _UNIT)[:, None]
        inputs = tl.load(x + row[None, :] * INPUTS + column, (row[None, :] < rows) & (column < INPUTS), 0)
        total = tl.dot(tl.reshape(weights, (_TILE, UNITS * _UNIT)).to(inputs.dtype), inputs, total)

    output = (tile * _TILE + lane)[:, None]
    if bias is not None:
        total += tl.load(bias + output)
    wanted = (row[None, :] < rows) & (output < outputs)
    tl.store(y + row[None, :] * outputs + output, total.to(y.dtype.element_ty), wanted)


def multiply(x: Tensor, arrays: dict[str, Any], level: Level, outputs: int) -> Tensor:
    """`arrays` are a `Matrix`'s, on the device, with the planes as int32."""
    (rows, inputs), (tiles, groups, _) = x.shape, arrays["scales"].shape
    y, block = x.new_empty(rows, outputs), blocking(rows)
    nested_product[tiles, triton.cdiv(rows, block["ROWS"])](
        x.contiguous(), arrays["planes"], arrays["scales"], arrays["offsets"], arrays["bias"], y,
        rows, outputs, level.step, level.center,
        INPUTS=inputs, GROUP=inputs // groups, PLANES=level.planes, RADIX=level.radix, **block,
    )  # fmt: skip
    return y


def blocking(rows: int) -> dict[str, int]:
    """Decoding waits for memory, so it takes long runs of inputs. A prompt shares each unpacking among more rows."""
    return {"ROWS": 16, "UNITS": 16} if rows <= 16 else {"ROWS": 64, "UNITS": 4}
