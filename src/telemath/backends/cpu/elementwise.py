"""Kernels over one row of activations. Sizes are multiples of 32."""

import math
from operator import add

import numpy as np
from numba import types

from telemath.backends.cpu.isa import Portable
from telemath.backends.cpu.jit import emitted
from telemath.backends.cpu.matmul import MAX_BLOCK
from telemath.backends.cpu.vector import F32, I8, I16, I32, Pointer, Value, Variable

_SPAN = 32
_ROUND = 1.5 * 2**23  # adding it to a float leaves the nearest integer in the low bits


def exp(e: Portable, x: Value) -> Value:
    """e^x to about 1e-6, as 2^n times a Taylor polynomial on the remainder."""
    x = x.max(-80.0).min(80.0)
    shifted = e.fma(x, 1 / math.log(2), _ROUND)
    remainder = e.fma(shifted - _ROUND, -math.log(2), x)
    series = x.like(1 / math.factorial(6))
    for power in reversed(range(6)):
        series = e.fma(series, remainder, 1 / math.factorial(power))
    return (series.view(I32) + (shifted.view(I32) << 23)).view(F32)


@emitted(types.float32)
def sum_of_squares(e: Portable, x: Pointer, size: Value) -> Value:
    total = Variable(e.constant(F32, [0] * _SPAN))
    for i in e.range(0, size, _SPAN):
        values = (x + i).load(_SPAN)
        total.value = e.fma(values, values, total.value)
    return total.value.reduce(add)


@emitted()
def swiglu(e: Portable, gate: Pointer, up: Pointer, size: Value) -> None:
    """gate = silu(gate) * up"""
    for i in e.range(0, size, _SPAN):
        x = (gate + i).load(_SPAN)
        (gate + i).store(x * (up + i).load(_SPAN) / (exp(e, x * -1.0) + 1.0))


@emitted()
def hadamard(e: Portable, x: Pointer, size: Value, block: Value) -> None:
    """The Walsh-Hadamard transform of each `block` of `x`, in place and not normalized."""
    for i in e.range(0, size, _SPAN):
        values = (x + i).load(_SPAN)
        for bit in (1, 2, 4, 8, 16):
            signs = e.constant(F32, [-1 if lane & bit else 1 for lane in range(_SPAN)])
            values = e.fma(values, signs, values.shuffle(lane ^ bit for lane in range(_SPAN)))
        (x + i).store(values)
    for stage in e.range(0, 32):
        span = stage.like(_SPAN) << stage
        with e.when(span < block):
            for start in e.range(0, size, span * 2):
                for i in e.range(start, start + span, _SPAN):
                    first, second = (x + i).load(_SPAN), (x + i + span).load(_SPAN)
                    (x + i).store(first + second)
                    (x + i + span).store(first - second)


@emitted()
def quantize(e: Portable, x: Pointer, size: Value, center: Value, record: Pointer) -> None:
    """Write one block of activations as a `matmul.RECORD`. A NaN or an infinity reaches the scale."""
    peak = Variable(e.constant(I32, [0] * _SPAN))
    for i in e.range(0, size, _SPAN):
        peak.value = peak.value.max((x + i).load(_SPAN).abs().view(I32))  # as integers, so that NaN is largest
    scale = peak.value.reduce(Value.max).view(F32) / 127.0
    inverse = scale.like(1.0) / scale.max(float(np.finfo(np.float32).tiny))

    total = Variable(e.constant(I32, [0] * _SPAN))
    for i in e.range(0, size, _SPAN):
        rounded = (x + i).load(_SPAN) * inverse + _ROUND
        integers = rounded.view(I32) - rounded.like(_ROUND).view(I32)
        (record + i).store(integers.to(I8))
        total.value += integers
    tail = (record + MAX_BLOCK).view(F32)
    tail.store(scale)
    summed = total.value.reduce(add).to(F32)
    (tail + 1).store(scale * summed)
    (tail + 2).store(center * summed)


@emitted()
def narrow(e: Portable, x: Pointer, size: Value, halves: Pointer) -> None:
    """Round to the bits of the nearest finite 16-bit float, so that masked cache entries can never spread a NaN."""
    for i in e.range(0, size, _SPAN):
        values = (x + i).load(_SPAN)
        bits = (values.abs().min(65504.0) * 2.0**-112).view(I32)
        rounded = (bits + 0xFFF + (bits >> 13 & 1)) >> 13
        (halves + i).store((rounded | values.view(I32) >> 16 & 0x8000).to(I16))


@emitted()
def fetch(e: Portable, x: Pointer, size: Value) -> None:
    """Start to bring `x` into the processor's cache."""
    for i in e.range(0, size, 16):
        (x + i).prefetch()


@emitted()
def copy(e: Portable, x: Pointer, size: Value, address: Value, stride: Value) -> None:
    """Copy `x` to every `stride`-th element from `address` on."""
    for i in e.range(0, size):
        (Pointer(address, x.element) + i * stride).store((x + i).load())
