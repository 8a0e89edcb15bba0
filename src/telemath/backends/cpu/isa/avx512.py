"""AVX-512 with VNNI: Intel servers since Cascade Lake, AMD since Zen 4."""

from collections.abc import Sequence
from typing import ClassVar

from telemath.backends.cpu.isa.avx2 import Avx2
from telemath.backends.cpu.vector import I8, I32, Value


class Avx512Vnni(Avx2):
    needs: ClassVar[set[str]] = Avx2.needs | {"avx512f", "avx512bw", "avx512vnni"}
    lanes = 16
    accumulators = 16
    code_bits = 8

    def dot(self, codes: Sequence[Value], inputs: Sequence[Value], bits: int) -> Value:
        sums = [self.constant(I32, [0] * 16)] * 2  # two chains hide the instruction's latency
        for index, (code, x) in enumerate(zip(codes, inputs, strict=True)):
            total = sums[index % 2]
            sums[index % 2] = self.call(
                "llvm.x86.avx512.vpdpbusd.512", total.raw.type, total, code.view(I8), x.view(I8)
            )
        return sums[0] + sums[1]
