"""What differs between instruction sets. The kernels are written once, over `Portable`'s methods."""

from telemath.backends.cpu.isa.avx2 import Avx2
from telemath.backends.cpu.isa.avx512 import Avx512Vnni
from telemath.backends.cpu.isa.neon import Neon
from telemath.backends.cpu.isa.portable import Portable


def best_for(features: str) -> type[Portable]:
    """The fastest instruction set within an LLVM feature string, such as "+avx2,-avx512f"."""
    enabled = {feature[1:] for feature in features.split(",") if feature.startswith("+")}
    return next(isa for isa in (Avx512Vnni, Avx2, Neon, Portable) if isa.needs <= enabled)
