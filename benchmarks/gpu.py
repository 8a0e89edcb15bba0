"""Decodes one sequence on random weights in the shape of DeepSeek-R1-Distill-Qwen-7B.

    python benchmarks/gpu.py

The Triton backend runs beside transformers in bfloat16 with a compiled static cache. With no GPU,
`TRITON_INTERPRET=1 python benchmarks/gpu.py --tiny` checks the script itself, and its figures mean nothing.
"""

import argparse
import time
from statistics import median

import numpy as np
import torch
from transformers import AutoModelForCausalLM, Qwen2Config

from telemath.backends.base import Run
from telemath.backends.hf.nested import nested_ladder
from telemath.quant.architecture import architecture_of
from telemath.quant.checkpoint import Block, Vector, Weights
from telemath.quant.format import GROUP, HEAD, HEAD_PLANES, LAYER, PLANES, TILE, UNIT
from telemath.quant.planes import Matrix, uniform_level

FIELDS = "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads vocab_size".split()  # noqa: SIM905
SEVEN_B, TINY = (3584, 18944, 28, 28, 4, 152064), (64, 64, 1, 2, 1, 64)
WIDTHS = (3, 4, 8)


def random_weights(config):
    shape, rng = architecture_of(config, 1.0), np.random.default_rng(0)

    def matrix(name):
        outputs, inputs = shape.shape(name)
        planes = rng.integers(1 << 63, size=(PLANES, outputs // TILE, inputs // UNIT, 8)).view(np.uint8)
        scales = np.full((outputs // TILE, inputs // GROUP, TILE), inputs**-0.5, np.float16)
        levels = {width: uniform_level(max(width, HEAD_PLANES * (name == "head"))) for width in WIDTHS}
        return Matrix(planes, scales, levels, bias=np.zeros(outputs, np.float32) if name in "qkv" else None)

    def block(layout):
        sizes = {source: shape.shape(names[0])[1] for source, names in layout.items()}
        inputs = {s: Vector(GROUP, int(np.gcd(n, 512)), np.ones(n, np.float32), None, None) for s, n in sizes.items()}
        return Block(inputs, {name: matrix(name) for names in layout.values() for name in names}, None)

    embeddings = rng.integers(-127, 128, (shape.vocab_size, shape.hidden_size // GROUP, GROUP), np.int8)
    scales, layers = np.full(embeddings.shape[:2], 0.01, np.float32), [block(LAYER) for _ in range(shape.layers)]
    return Weights(shape, WIDTHS, layers, block(HEAD), embeddings, scales, np.zeros(shape.head_size // 2, np.float32))


def rate(generate, tokens, repeats):
    """Tokens a second after the first, for each repeat. The first two runs compile, and are not counted."""

    def seconds(count):
        start = time.perf_counter()
        generate(count)
        return time.perf_counter() - start

    return [tokens / (seconds(tokens + 1) - seconds(1)) for _ in range(repeats + 2)][2:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true")
    tiny = parser.parse_args().tiny
    sizes, device, prompt, tokens, repeats = (
        (TINY, "cpu", [1] * 2, 2, 1) if tiny else (SEVEN_B, "cuda", [1] * 128, 256, 5)
    )
    config = Qwen2Config(**dict(zip(FIELDS, sizes, strict=True)), tie_word_embeddings=False)

    with torch.device(device):
        peer = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()

    def with_transformers(count):
        inputs = torch.tensor([prompt], device=device)
        peer.generate(inputs, max_new_tokens=count, min_new_tokens=count, cache_implementation="static").cpu()

    rates = {"transformers, bfloat16": rate(with_transformers, tokens, repeats)}
    backend = nested_ladder(random_weights(config), config, device)
    for width in WIDTHS:

        def with_ours(count, width=width):
            cache, waiting = backend.new_cache(), prompt
            for _ in range(count):
                waiting = [int(backend.forward([Run(cache, waiting, [width] * len(waiting))])[0].argmax())]

        rates[f"telemath, {width} bits"] = rate(with_ours, tokens, repeats)

    for name, found in rates.items():
        ratio = median(found) / median(rates["transformers, bfloat16"])
        print(f"{name}: {median(found):.1f} tokens/s ({min(found):.1f} to {max(found):.1f}, n={repeats}), {ratio:.2f}x")


if __name__ == "__main__":
    main()
