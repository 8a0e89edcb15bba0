"""ARM NEON with the dot-product extension: Apple silicon, Graviton 2, Raspberry Pi 5 and later."""

from typing import ClassVar

from telemath.backends.cpu.isa.fused import Fused
from telemath.backends.cpu.vector import I32, VOID, Value


class Neon(Fused):
    needs: ClassVar[set[str]] = {"dotprod"}
    accumulators = 16
    code_bits = 7  # sdot reads codes as signed

    def accumulate(self, partial: Value | None, codes: Value, inputs: Value) -> Value:
        partial = partial or self.constant(I32, [0] * self.lanes)
        return self.call("llvm.aarch64.neon.sdot.v4i32.v16i8", partial.raw.type, partial, codes, inputs)

    def pause(self) -> None:
        self.call("llvm.aarch64.isb", VOID, self.constant(I32, 15))
