"""Any processor: plain vector arithmetic, which LLVM lowers to whatever there is."""

from typing import ClassVar

from telemath.backends.cpu.vector import F32, I16, I32, Emitter, Value


class Portable(Emitter):
    needs: ClassVar[set[str]] = set()
    lanes = 4
    """32-bit lanes in a register."""
    accumulators = 8
    """Registers that a kernel may fill with running sums."""
    code_bits = 8
    """The widest code that `accumulate` takes."""

    def accumulate(self, partial: Value | None, codes: Value, inputs: Value) -> Value:
        """Add, to each 32-bit lane of a partial sum, its four unsigned codes times its four signed inputs."""
        products = (codes.to(I16, signed=False) * inputs.to(I16)).to(I32)
        a, b, c, d = (products.shuffle(range(byte, 4 * self.lanes, 4)) for byte in range(4))
        return a + b + c + d if partial is None else a + b + c + d + partial

    def depth(self, bits: int) -> int:
        """How many times one partial sum may `accumulate` codes of this width."""
        return 8

    def complete(self, partial: Value) -> Value:
        """A partial sum as 32-bit integers."""
        return partial

    def fma(self, a: Value, b: Value | float, c: Value | float) -> Value:
        """a * b + c"""
        return a * b + c

    def widen(self, halves: Value) -> Value:
        """Finite 16-bit floats, given as their bits, as 32-bit floats."""
        bits = halves.to(I32, signed=False)
        return ((bits & 0x8000) << 16 | (bits & 0x7FFF) << 13).view(F32) * 2.0**112

    def pause(self) -> None:
        """Tell the processor that this thread is waiting on another."""
