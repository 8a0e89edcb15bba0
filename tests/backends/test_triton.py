"""The Triton kernel and its backend: on CUDA if there is a GPU, and otherwise in Triton's interpreter."""

import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from telemath import backends
from telemath.backends.base import Run
from telemath.backends.measure import divergence
from telemath.quant.checkpoint import open_checkpoint
from tests.backends.running import random_tokens
from tests.backends.synthetic import WIDTHS, plain_logits, random_shape, random_weights

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
pytestmark = pytest.mark.skipif(not find_spec("triton"), reason="Triton is not built for this platform.")

COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from telemath.backends.hf.kernel import blocking, nested_product

for architecture, rows, planes, radix in [(80, 1, 3, 1), (80, 64, 8, 10), (90, 1, 4, 1), (90, 64, 6, 3)]:
    constants = {"INPUTS": 3584, "GROUP": 64, "PLANES": planes, "RADIX": radix, "offsets": None, **blocking(rows)}
    types = {"x": "*bf16", "planes": "*i32", "scales": "*fp16", "bias": "*fp32", "y": "*bf16", "rows": "i32"}
    types |= {"outputs": "i32", "step": "fp32", "center": "fp32"}
    signature = {name: types.get(name, "constexpr") for name in nested_product.arg_names}
    source = ASTSource(nested_product, signature, constants)
    print(triton.compile(source, target=GPUTarget("cuda", architecture, 32)).asm["cubin"][1:4].decode())
"""


@pytest.fixture(autouse=True)
def interpreter(monkeypatch):
    if DEVICE == "cpu":
        monkeypatch.setenv("TRITON_INTERPRET", "1")


@pytest.mark.parametrize(("group", "offsets", "rows"), [(32, True, 1), (64, False, 5), (128, True, 70)])
def test_the_kernel_matches_the_reference_and_reads_only_its_planes(tmp_path, group, offsets, rows):
    from telemath.backends.hf.kernel import multiply

    rng = np.random.default_rng(group)
    shape = random_shape(rng, layers=1, hidden_size=600).model_copy(update={"kv_heads": 1, "head_size": 20})
    matrix = random_weights(tmp_path, rng, shape, [group], offsets).layers[0].matrices["k"]
    x = torch.tensor(rng.normal(size=(rows, 640)), dtype=torch.float16, device=DEVICE)
    for width in WIDTHS:
        stored = {"scales": matrix.scales, "offsets": matrix.offsets, "bias": matrix.bias}
        stored["planes"] = np.concatenate([matrix.planes[:width], ~matrix.planes[width:]]).view(np.int32)
        arrays = {name: None if each is None else torch.tensor(each, device=DEVICE) for name, each in stored.items()}
        expected = x.cpu().numpy() @ matrix.weights(width).T + (0 if matrix.bias is None else matrix.bias)
        np.testing.assert_allclose(multiply(x, arrays, matrix.levels[width], 20).cpu(), expected[:, :20], atol=0.005)


def test_the_kernel_compiles_for_ampere_and_hopper(tmp_path):
    environment = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", COMPILE], env=environment, capture_output=True, text=True)
    assert result.stdout.split() == ["ELF"] * 4, result.stderr


def test_the_backend_follows_the_format_through_steps_drafts_and_forks(tiny_checkpoint):
    backend, tokens = backends.load({"model": tiny_checkpoint, "backend": "triton"}), random_tokens(10)
    widths = [4] * 6 + [3] * 4
    expected = plain_logits(open_checkpoint(tiny_checkpoint).weights, tokens, widths)

    def check(cache, stop, junk=()):
        span = slice(len(cache), stop)
        run = Run(cache, [*tokens[span], *junk], [*widths[span], *[3] * len(junk)], stop - len(cache) + len(junk))
        assert divergence(expected[span], backend.forward([run])[0][: stop - span.start]).max() < 0.005
        cache.trim(stop)

    cache = backend.new_cache()
    check(cache, 6)
    check(cache, 7, junk=[1, 2])
    fork = cache.fork()
    fork.trim(5)
    backend.forward([Run(fork, [9, 9, 9], [3] * 3)])  # takes the static buffers, and writes over them
    check(cache, 10)
