"""The Triton backend: on CUDA if there is a GPU, and otherwise on fewer cases in Triton's interpreter."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from telemath import backends
from telemath.backends.base import Run
from telemath.backends.gpu.backend import nested_ladder
from telemath.backends.gpu.plan import upload
from telemath.backends.measure import divergence
from telemath.langchain import ChatTSAR
from telemath.quant.checkpoint import open_checkpoint
from tests.backends.running import random_tokens
from tests.backends.synthetic import WIDTHS, plain_logits, random_shape, random_weights

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
pytestmark = pytest.mark.skipif(not find_spec("triton"), reason="Triton is not built for this platform.")
on_cuda = pytest.mark.skipif(DEVICE != "cuda", reason="It needs a GPU.")


def assert_close(found, expected):
    """Right but for the rounding of activations."""
    errors = np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert errors.mean() < 0.02 and errors.max() < 0.05, f"mean {errors.mean()}, largest {errors.max()}"


@pytest.mark.parametrize(("group", "offsets", "rows"), [(32, True, 1), (64, False, 2), (128, True, 40)])
def test_the_product_matches_the_reference_and_reads_only_its_planes(tmp_path, monkeypatch, group, offsets, rows):
    from telemath.backends.gpu import product

    monkeypatch.setattr(product, "_EXPANDED_WEIGHTS", 2 * 16 * 640)
    rng = np.random.default_rng(group)
    shape = random_shape(rng, layers=1, hidden_size=600).model_copy(update={"heads": 1, "kv_heads": 1, "head_size": 10})
    block = random_weights(tmp_path, rng, shape, [group], offsets, exact=True).layers[0]
    stack = upload(block, shape, torch.device(DEVICE)).stacks["attention"]
    x = rng.integers(-127, 128, (rows, 600)).astype(np.float32)
    x[:, ::32] = -127  # so that rounding to int8 loses nothing
    for width in WIDTHS:
        flipped = replace(stack, planes=torch.cat([stack.planes[:width], ~stack.planes[width:]]))
        found = product.multiply(torch.tensor(x, device=DEVICE), flipped, width, "plain", 0).cpu()
        matrices = [block.matrices[name] for name in "qkv"]
        expected = [x @ each.weights(width)[:, :600].T + (0 if each.bias is None else each.bias) for each in matrices]
        in_bfloat16 = DEVICE == "cuda" and rows > product.FEW_ROWS
        np.testing.assert_allclose(found, np.hstack(expected), atol=0.5 if in_bfloat16 else 1e-3)


@pytest.mark.parametrize("architecture", ["80", "90"])
def test_the_kernels_compile_for_ampere_and_hopper(tmp_path, architecture):
    environment = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.backends.cubins", architecture]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.stdout.split() == ["_attend", "_combine", "_expand", "_prepare", "_product", "_rotate"], result.stderr


def test_attention_reads_its_own_pages_and_no_stale_token(monkeypatch):
    from telemath.backends.gpu import attention

    monkeypatch.setattr(attention, "_MOST_SPLITS", 2)
    rng, length = np.random.default_rng(0), 200
    shape = random_shape(rng).model_copy(update={"heads": 3, "kv_heads": 1, "head_size": 10})
    stored = rng.normal(size=(2, 256, 10)).astype(np.float16)
    stored[:, length:] = np.nan
    pages = torch.full((4, 2, 2, 64, 10), torch.nan, dtype=torch.float16, device=DEVICE)
    pages[:, 1] = torch.tensor(stored).view(2, 4, 64, 10).transpose(0, 1).flip(0)
    table = torch.tensor([page.data_ptr() for page in pages][::-1], device=DEVICE)
    qkv = rng.normal(size=(2, 64)).astype(np.float32)
    rope = torch.tensor([[1.0] * 5 + [0.0] * 5] * 2, device=DEVICE)
    places = torch.tensor([[length, table.data_ptr()], [-1, -1]], device=DEVICE)
    found = attention.attend(torch.tensor(qkv, device=DEVICE), rope, places, None, shape, 1).cpu().numpy()

    keys, values = np.vstack([stored[0, :length], qkv[0, 32:42]]), np.vstack([stored[1, :length], qkv[0, 48:58]])
    shares = np.exp(qkv[0, :30].reshape(3, 10) @ keys.T / np.sqrt(10))
    np.testing.assert_allclose(found[0], (shares @ values / shares.sum(1, keepdims=True)).ravel(), atol=1e-3)
    assert not found[1].any()


@pytest.mark.parametrize("seed", range(8) if DEVICE == "cuda" else [1])
def test_a_pass_follows_all_of_the_format(tmp_path, seed):
    rng, on_cpu = np.random.default_rng(seed), DEVICE == "cpu"
    small = {"layers": 1, "heads": 2, "kv_heads": 1, "head_size": 10, "mlp_size": 40, "hidden_size": 70}
    shape = random_shape(rng).model_copy(update=small if on_cpu else {})
    weights = random_weights(tmp_path, rng, shape, [32, 64, 128], offsets=seed % 2, widths=(3, 7))
    sizes = [3] if on_cpu else [600, 1, 1, 2, 3, 3, 5, 8, 9, 16, 17, 17, 70, 70, 1]
    widths = [width for size in sizes for width in [3 if size % 2 else 7] * size]
    tokens, backend = rng.integers(2, 70, size=sum(sizes)).tolist(), nested_ladder(weights, DEVICE)
    expected, cache = plain_logits(weights, tokens, widths), backend.new_cache()
    for size in sizes:
        span = slice(len(cache), len(cache) + size)
        assert_close(backend.forward([Run(cache, tokens[span], widths[span], size)])[0], expected[span])


def test_a_checkpoint_runs_through_drafts_forks_and_batches(tiny_checkpoint):
    backend, tokens = backends.load({"model": tiny_checkpoint, "backend": "triton"}), random_tokens(5)
    widths = [4, 4, 4, 3, 3]
    expected, cache = plain_logits(open_checkpoint(tiny_checkpoint).weights, tokens, widths), backend.new_cache()
    backend.forward([Run(cache, [*tokens[:2], 9], widths[:3], 0)])
    cache.trim(2)
    fork = cache.fork()
    fork.trim(1)
    found, _ = backend.forward([Run(cache, tokens[2:], widths[2:], 3), Run(fork, [9], [4])])
    assert divergence(expected[2:], found).max() < 0.005


@on_cuda
def test_two_models_record_and_decode_at_once(tmp_path):
    rng = np.random.default_rng(0)
    weights, tokens = random_weights(tmp_path, rng, random_shape(rng), [64], False), random_tokens(70)
    tokens, widths = [token % 70 for token in tokens], [*WIDTHS] * 10

    def decode(_):
        backend = nested_ladder(weights, DEVICE)
        cache = backend.new_cache()
        steps = zip(tokens, widths, strict=True)
        return np.concatenate([backend.forward([Run(cache, [token], [width])])[0] for token, width in steps])

    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(decode, range(4)):
            assert_close(found, plain_logits(weights, tokens, widths))


@on_cuda
def test_a_chat_on_cuda_runs_a_nested_checkpoint(tiny_checkpoint):
    llm = ChatTSAR(model=tiny_checkpoint, backend="triton", max_tokens=1, precision=8)
    prompts = [f"What is {number} + {number * 7}?" for number in range(20)]
    replies = llm.batch(prompts)
    assert {reply.response_metadata["backend"] for reply in replies} == {"triton"}
    on_cpu = ChatTSAR(model=tiny_checkpoint, max_tokens=1, precision=8).batch(prompts)
    assert sum(ours.text == theirs.text for ours, theirs in zip(replies, on_cpu, strict=True)) >= 17  # near ties
    assert llm.invoke(prompts[0], max_tokens=100, precision=4).usage_metadata["output_tokens"] > 1
    llm.release()
