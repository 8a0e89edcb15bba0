"""AVX-512 with VNNI: Intel servers since Cascade Lake, AMD since Zen 4."""

from typing import ClassVar

from telemath.backends.cpu.isa.fused import Fused
from telemath.backends.cpu.vector import I32, VOID, Value


class Avx512Vnni(Fused):
    needs: ClassVar[set[str]] = {"avx512f", "avx512bw", "avx512vnni"}
    lanes = 16
    accumulators = 16

    def accumulate(self, partial: Value | None, codes: Value, inputs: Value) -> Value:
        partial = partial or self.constant(I32, [0] * self.lanes)
        return self.call("llvm.x86.avx512.vpdpbusd.512", partial.raw.type, partial, codes, inputs)

    def pause(self) -> None:
        self.call("llvm.x86.sse2.pause", VOID)
