"""Compiles each kernel that the Triton backend launches, with no GPU: python -m tests.backends.cubins 80"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

from telemath.backends.base import Run
from telemath.backends.gpu.decoder import GpuDecoder
from tests.backends.synthetic import random_shape, random_weights


def compile_instead(kernel, *arguments, grid, warmup, num_warps=4, **constants):
    """Of each kernel, only the first launch."""
    if kernel.__name__ not in compiled:
        given = dict(zip(kernel.arg_names, arguments, strict=False))
        constants |= {name: None for name, value in given.items() if value is None}
        types = {name: "constexpr" if name in constants else mangle_type(given[name]) for name in kernel.arg_names}
        source, target = ASTSource(kernel, types, constants), GPUTarget("cuda", int(sys.argv[1]), 32)
        compiled[kernel.__name__] = triton.compile(source, target, {"num_warps": num_warps}).asm["cubin"]


if __name__ == "__main__":
    compiled, rng, JITFunction.run = {}, np.random.default_rng(0), compile_instead
    with tempfile.TemporaryDirectory() as folder:
        weights = random_weights(Path(folder), rng, random_shape(rng, layers=1), [64], True, (6,))
        decoder = GpuDecoder(weights, torch.device("cpu"))
        for rows in (2, 20):
            decoder.forward([Run(decoder.new_cache(), [1] * rows, [6] * rows)])
    print(*sorted(name for name, cubin in compiled.items() if cubin.startswith(b"\x7fELF")))
