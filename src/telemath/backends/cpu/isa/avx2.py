"""AVX2: Intel since Haswell, AMD since Zen."""

from typing import ClassVar

from llvmlite import ir

from telemath.backends.cpu.isa.fused import Fused
from telemath.backends.cpu.vector import I16, I32, VOID, Value


class Avx2(Fused):
    needs: ClassVar[set[str]] = {"avx2", "fma", "f16c"}
    lanes = 8
    code_bits = 7  # vpmaddubsw saturates on 8

    def accumulate(self, partial: Value | None, codes: Value, inputs: Value) -> Value:
        pairs = self.call("llvm.x86.avx2.pmadd.ub.sw", ir.VectorType(I16, 16), codes, inputs)
        return pairs if partial is None else partial + pairs

    def depth(self, bits: int) -> int:
        return min(1 << (self.code_bits - bits), 8)  # partial sums have 16 bits

    def complete(self, partial: Value) -> Value:
        return self.call("llvm.x86.avx2.pmadd.wd", ir.VectorType(I32, 8), partial, partial.like(1))

    def pause(self) -> None:
        self.call("llvm.x86.sse2.pause", VOID)
