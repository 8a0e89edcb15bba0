"""Prepares a matrix's input in one kernel: normalized or gated, permuted, scaled, rotated and rounded."""
# mypy: disable-error-code="no-untyped-def"

from typing import Literal

import torch
import triton
import triton.language as tl
from torch import Tensor

from telemath.backends.gpu.plan import Stack
from telemath.quant.format import UNIT

Kind = Literal["plain", "normalized", "gated"]
"""What comes first. A gated row holds the gates in its first half."""

_UNIT = tl.constexpr(UNIT)
_LEAST_BLOCK = 256


def prepare(x: Tensor, stack: Stack, kind: Kind, epsilon: float, dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
    """The prepared rows, in `dtype`.

    Rows of int8 are ordered [j, unit, i] for input 4j + i of a unit, and come with [row, step or sum, unit].
    """
    rows, size, block = len(x), len(stack.factors), max(stack.rotation, _LEAST_BLOCK)
    prepared = x.new_empty((rows, size), dtype=dtype)
    steps = x.new_empty((rows, 2, size // UNIT)) if dtype == torch.int8 else None
    _prepare[triton.cdiv(size, block), rows](
        x, stack.permutation, stack.factors, prepared, steps, epsilon,
        STRIDE=x.stride(0), INPUTS=stack.inputs, SIZE=size, KIND=kind, BLOCK=block,
        WHOLE=triton.next_power_of_2(stack.inputs), STAGES=stack.rotation.bit_length() - 1,
    )  # fmt: skip
    return prepared, steps


@triton.jit
def _prepare(
    x, permutation, factors, prepared, steps, epsilon,
    STRIDE: tl.constexpr, INPUTS: tl.constexpr, SIZE: tl.constexpr, KIND: tl.constexpr, BLOCK: tl.constexpr,
    WHOLE: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    row, channel = tl.program_id(1), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x += row * STRIDE
    source = channel if permutation is None else tl.load(permutation + channel, channel < SIZE, INPUTS)
    values = tl.load(x + source, source < INPUTS, 0)
    factor = tl.load(factors + channel, channel < SIZE, 0)
    if KIND == "gated":
        values *= tl.sigmoid(values) * tl.load(x + STRIDE // 2 + source, source < INPUTS, 0)
    if KIND == "normalized":
        whole = tl.load(x + tl.arange(0, WHOLE), tl.arange(0, WHOLE) < INPUTS, 0)
        values *= tl.rsqrt(tl.sum(whole * whole) / INPUTS + epsilon)
    values *= factor

    for stage in tl.static_range(STAGES):  # Hadamard's butterflies: (a, b) becomes (a + b, a - b)
        pairs = tl.reshape(values, (BLOCK >> stage + 1, 2, 1 << stage))
        values = tl.reshape(tl.sum(pairs, 1, keep_dims=True) - 2 * tl.arange(0, 2)[None, :, None] * pairs, (BLOCK,))

    if steps is None:
        tl.store(prepared + row * SIZE + channel, values, channel < SIZE)
    else:
        units: tl.constexpr = SIZE // _UNIT
        unit = tl.program_id(0) * (BLOCK // _UNIT) + tl.arange(0, BLOCK // _UNIT)[:, None]
        place = tl.arange(0, _UNIT)[None, :]
        by_unit = tl.reshape(values, (BLOCK // _UNIT, _UNIT))
        step = tl.max(tl.abs(by_unit), 1, keep_dims=True) / 127
        codes = tl.floor(by_unit / tl.maximum(step, 1e-30) + 0.5)
        tl.store(prepared + row * SIZE + (place // 4 * units + unit) * 4 + place % 4, codes.to(tl.int8), unit < units)
        tl.store(steps + 2 * row * units + unit, step, unit < units)
        tl.store(steps + (2 * row + 1) * units + unit, tl.sum(codes, 1, keep_dims=True), unit < units)
