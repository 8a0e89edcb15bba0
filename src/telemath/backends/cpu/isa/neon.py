"""ARM NEON with the dot-product extension: Apple silicon, Graviton 2, Raspberry Pi 5 and later."""

from collections.abc import Sequence
from typing import ClassVar

from telemath.backends.cpu.isa.fused import Fused
from telemath.backends.cpu.vector import I8, I32, VOID, Value


class Neon(Fused):
    needs: ClassVar[set[str]] = {"dotprod"}
    accumulators = 16
    code_bits = 7  # sdot reads codes as signed

    def dot(self, codes: Sequence[Value], inputs: Sequence[Value], bits: int) -> Value:
        total = self.constant(I32, [0] * 4)
        for code, x in zip(codes, inputs, strict=True):
            total = self.call("llvm.aarch64.neon.sdot.v4i32.v16i8", total.raw.type, total, code.view(I8), x.view(I8))
        return total

    def pause(self) -> None:
        self.call("llvm.aarch64.isb", VOID, self.constant(I32, 15))
