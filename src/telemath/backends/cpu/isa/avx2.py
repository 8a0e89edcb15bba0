"""AVX2: Intel since Haswell, AMD since Zen."""

from collections.abc import Sequence
from typing import ClassVar

from llvmlite import ir

from telemath.backends.cpu.isa.fused import Fused
from telemath.backends.cpu.vector import I8, I16, I32, VOID, Value


class Avx2(Fused):
    needs: ClassVar[set[str]] = {"avx2", "fma", "f16c"}
    lanes = 8
    code_bits = 7  # vpmaddubsw saturates on 8

    def dot(self, codes: Sequence[Value], inputs: Sequence[Value], bits: int) -> Value:
        pairs = [
            self.call("llvm.x86.avx2.pmadd.ub.sw", ir.VectorType(I16, 16), code.view(I8), x.view(I8))
            for code, x in zip(codes, inputs, strict=True)
        ]
        depth = 1 << (self.code_bits - bits)  # this many pairs of products fit in 16 bits
        ones, total = self.constant(I16, [1] * 16), self.constant(I32, [0] * 8)
        for start in range(0, len(pairs), depth):
            narrow = sum(pairs[start + 1 : start + depth], pairs[start])
            total += self.call("llvm.x86.avx2.pmadd.wd", total.raw.type, narrow, ones)
        return total

    def pause(self) -> None:
        self.call("llvm.x86.sse2.pause", VOID)
