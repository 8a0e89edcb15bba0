"""What the tuned instruction sets share: fused multiply-add, and 16-bit floats in hardware."""

from telemath.backends.cpu.isa.portable import Portable
from telemath.backends.cpu.vector import F16, F32, Value


class Fused(Portable):
    def fma(self, a: Value, b: Value | float, c: Value | float) -> Value:
        kind = f"v{a.lanes}f32" if a.lanes > 1 else "f32"
        return self.call(f"llvm.fma.{kind}", a.raw.type, a, a.like(b), a.like(c))

    def widen(self, halves: Value) -> Value:
        return halves.view(F16).to(F32)
