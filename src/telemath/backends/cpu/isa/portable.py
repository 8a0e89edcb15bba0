"""Any processor: plain vector arithmetic, which LLVM lowers to whatever there is."""

from collections.abc import Sequence
from typing import ClassVar

from telemath.backends.cpu.vector import F32, I8, I16, I32, Emitter, Value


class Portable(Emitter):
    needs: ClassVar[set[str]] = set()
    lanes = 4
    """32-bit lanes in a register."""
    accumulators = 8
    """Registers that a kernel may fill with running sums."""
    code_bits = 8
    """The widest code that `dot` takes."""

    def dot(self, codes: Sequence[Value], inputs: Sequence[Value], bits: int) -> Value:
        """For each 32-bit lane, the exact sum of its unsigned `bits`-bit codes times its signed input bytes."""
        total = self.constant(I32, [0] * self.lanes)
        for code, x in zip(codes, inputs, strict=True):
            products = (code.view(I8).to(I16, signed=False) * x.view(I8).to(I16)).to(I32)
            for byte in range(4):
                total += products.shuffle(range(byte, 4 * self.lanes, 4))
        return total

    def fma(self, a: Value, b: Value | float, c: Value | float) -> Value:
        """a * b + c"""
        return a * b + c

    def widen(self, halves: Value) -> Value:
        """Finite 16-bit floats, given as their bits, as 32-bit floats."""
        bits = halves.to(I32, signed=False)
        return ((bits & 0x8000) << 16 | (bits & 0x7FFF) << 13).view(F32) * 2.0**112

    def pause(self) -> None:
        """Tell the processor that this thread is waiting on another."""
