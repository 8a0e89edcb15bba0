"""A small layer over LLVM's IR builder, so that vector kernels can be written as arithmetic.

Python loops in a kernel unroll as it is emitted; `Emitter.range` makes a loop that runs.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import cgutils

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F16, F32, VOID = ir.HalfType(), ir.FloatType(), ir.VoidType()


def _size(kind: ir.Type) -> int:
    if isinstance(kind, ir.VectorType):
        return kind.count * _size(kind.element)
    return kind.width // 8 if isinstance(kind, ir.IntType) else {F16: 2, F32: 4}[kind]


def _operator(on_integers: str, on_floats: str = "") -> Callable[[Value, Value | float], Value]:
    def apply(self: Value, other: Value | float) -> Value:
        name = on_floats if self.element == F32 else on_integers
        return self._new(getattr(self.e.builder, name)(self.raw, self.like(other).raw))

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """A scalar or a vector. The right operand of an operator is converted, and broadcast, to match the left."""

    e: Emitter
    raw: ir.Value

    __add__ = _operator("add", "fadd")
    __sub__ = _operator("sub", "fsub")
    __mul__ = _operator("mul", "fmul")
    __truediv__ = _operator("", "fdiv")
    __floordiv__ = _operator("udiv")
    __and__ = _operator("and_")
    __or__ = _operator("or_")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("lshr")

    def __lt__(self, other: Value | float) -> Value:
        compare = self.e.builder.fcmp_ordered if self.element == F32 else self.e.builder.icmp_signed
        return self._new(compare("<", self.raw, self.like(other).raw))

    @property
    def lanes(self) -> int:
        return getattr(self.raw.type, "count", 1)

    @property
    def element(self) -> ir.Type:
        return getattr(self.raw.type, "element", self.raw.type)

    def like(self, other: Value | float) -> Value:
        """`other`, with this value's type."""
        value = other.to(self.element) if isinstance(other, Value) else self.e.constant(self.element, other)
        return value.broadcast(self.lanes) if value.lanes < self.lanes else value

    def broadcast(self, lanes: int) -> Value:
        one = self.e.builder.insert_element(ir.VectorType(self.element, 1)(None), self.raw, I32(0))
        return self._new(one).shuffle([0] * lanes)

    def shuffle(self, order: Iterable[int]) -> Value:
        indices = list(order)
        return self._new(self.e.builder.shuffle_vector(self.raw, self.raw, ir.VectorType(I32, len(indices))(indices)))

    def view(self, element: ir.Type) -> Value:
        """The same bits, as lanes of another type."""
        return self._new(self.e.builder.bitcast(self.raw, _shaped(element, _size(self.raw.type) // _size(element))))

    def to(self, element: ir.Type, signed: bool = True) -> Value:
        """The same numbers in another type. Floats become integers by truncation."""
        if element == self.element:
            return self
        wider = _size(element) > _size(self.element)
        name = {
            (True, True): ("sext" if signed else "zext") if wider else "trunc",
            (True, False): "sitofp",
            (False, True): "fptosi",
            (False, False): "fpext" if wider else "fptrunc",
        }[isinstance(self.element, ir.IntType), isinstance(element, ir.IntType)]
        return self._new(getattr(self.e.builder, name)(self.raw, _shaped(element, self.lanes)))

    def where(self, condition: Value, otherwise: Value | float) -> Value:
        return self._new(self.e.builder.select(condition.raw, self.raw, self.like(otherwise).raw))

    def max(self, other: Value | float) -> Value:
        """The larger of the two; `other` if either is NaN."""
        return self.where(self.like(other) < self, other)

    def min(self, other: Value | float) -> Value:
        return self.where(self < other, other)

    def abs(self) -> Value:
        return (self.view(I32) & 0x7FFFFFFF).view(F32)

    def reduce(self, combine: Callable[[Value, Value], Value]) -> Value:
        """Combine the lanes by halves: one fixed order on every processor."""
        half = self.lanes // 2
        if not half:
            return self._new(self.e.builder.extract_element(self.raw, I32(0)))
        return combine(self.shuffle(range(half)), self.shuffle(range(half, 2 * half))).reduce(combine)

    def _new(self, raw: ir.Value) -> Value:
        return Value(self.e, raw)


@dataclass(frozen=True, eq=False)
class Pointer:
    """An address, and the type of the elements there."""

    address: Value
    element: ir.Type

    def __add__(self, elements: Value | int) -> Pointer:
        offset = self.address.like(elements) * _size(self.element)
        return Pointer(self.address + offset, self.element)

    def view(self, element: ir.Type) -> Pointer:
        return Pointer(self.address, element)

    def load(self, lanes: int = 1) -> Value:
        e, kind = self.address.e, _shaped(self.element, lanes)
        return Value(e, e.builder.load(self.typed(kind), align=1, typ=kind))

    def store(self, value: Value) -> None:
        value.e.builder.store(value.raw, self.typed(value.raw.type), align=1)

    def prefetch(self, write: bool = False) -> None:
        e = self.address.e
        purpose, keep, data = (e.constant(I32, flag) for flag in (int(write), 3, 1))
        e.call("llvm.prefetch.p0", VOID, Value(e, self.typed(I8)), purpose, keep, data)

    def typed(self, kind: ir.Type) -> ir.Value:
        return self.address.e.builder.inttoptr(self.address.raw, kind.as_pointer())


class Variable:
    """A value that changes from one turn of a loop to the next. It lives in a register."""

    def __init__(self, initial: Value) -> None:
        self._e = initial.e
        self._slot = cgutils.alloca_once_value(self._e.builder, initial.raw)

    @property
    def value(self) -> Value:
        return Value(self._e, self._e.builder.load(self._slot))

    @value.setter
    def value(self, value: Value) -> None:
        self._e.builder.store(value.raw, self._slot)


class Emitter:
    """Writes one function. Each instruction set subclasses it, in `isa/`."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder

    def constant(self, element: ir.Type, number: float | list[float]) -> Value:
        if isinstance(number, list):
            return Value(self, ir.VectorType(element, len(number))([self.constant(element, n).raw for n in number]))
        return Value(self, element(struct.unpack("f", struct.pack("f", number))[0] if element == F32 else number))

    def call(self, name: str, result: ir.Type, *arguments: Value) -> Value:
        kind = ir.FunctionType(result, [argument.raw.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return Value(self, self.builder.call(function, [argument.raw for argument in arguments]))

    def range(self, start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        """A loop that runs: the body of `for i in e.range(...)` is emitted once."""
        bounds = [self.constant(I64, 0).like(bound).raw for bound in (start, stop, step)]
        with cgutils.for_range_slice(self.builder, *bounds) as (index, _):
            yield Value(self, index)

    def when(self, condition: Value) -> AbstractContextManager[Any]:
        return self.builder.if_then(condition.raw)


def _shaped(element: ir.Type, lanes: int) -> ir.Type:
    return ir.VectorType(element, lanes) if lanes > 1 else element
