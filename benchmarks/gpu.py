"""Times the GPU on random weights in the shape of DeepSeek-R1-Distill-Qwen-7B.

    python benchmarks/gpu.py

Our loop on the Triton backend, with no drafts, runs beside `generate` in bfloat16 with a compiled static cache.
With no GPU, `TRITON_INTERPRET=1 python benchmarks/gpu.py --tiny` checks the script itself. Its figures mean nothing.
"""

import argparse
import time
from functools import cache, partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, Qwen2Config

from telemath.backends.gpu.backend import nested_ladder
from telemath.engine.job import Job
from telemath.engine.runner import Runner
from telemath.engine.vocabulary import Vocabulary
from telemath.quant.architecture import architecture_of
from telemath.quant.checkpoint import Block, Vector, Weights
from telemath.quant.format import GROUP, HEAD, HEAD_PLANES, LAYER, PLANES, TILE, UNIT
from telemath.quant.planes import Matrix, uniform_level

FIELDS = "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads vocab_size".split()  # noqa: SIM905
SEVEN_B, TINY = (3584, 18944, 28, 28, 4, 152064), (64, 64, 1, 2, 1, 64)
PEER = "transformers, bfloat16"
WIDTHS = (3, 4, 8)
CASES = {"One reply": (1, 128, 256), "A prompt": (1, 1024, 0), "16 replies": (16, 8, 128)}
"""Sequences, and each one's tokens of prompt and of reply."""


def random_weights(config):
    shape, rng = architecture_of(config, 1.0), np.random.default_rng(0)

    @cache  # layers repeat the same numbers, but each has its own copy on the device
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


def engine(config, device):
    """Its tokenizer has no token that ends a reply."""
    with TemporaryDirectory() as folder:
        words = WordLevel({f"w{token}": token for token in range(config.vocab_size)}, "w0")
        PreTrainedTokenizerFast(tokenizer_object=Tokenizer(words)).save_pretrained(folder)
        return Runner(nested_ladder(random_weights(config), device), Vocabulary(Path(folder)), memory=4 << 30)


def measure(generate, vocabulary, sequences, prompt, tokens, repeats):
    """Tokens a second after the first, or with no `tokens` those of the prompt. Two runs come first, to compile."""
    rng = np.random.default_rng()  # no prompt may be cached

    def seconds(count):
        prompts, start = rng.integers(vocabulary, size=(sequences, prompt)).tolist(), time.perf_counter()
        generate(prompts, count)
        return time.perf_counter() - start

    def rate():
        return sequences * tokens / (seconds(tokens + 1) - seconds(1)) if tokens else prompt / seconds(1)

    return [rate() for _ in range(repeats + 2)][2:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true")
    tiny = parser.parse_args().tiny
    sizes, device, cases, repeats = (TINY, "cpu", {"Tiny": (1, 2, 1)}, 1) if tiny else (SEVEN_B, "cuda", CASES, 5)
    config = Qwen2Config(**dict(zip(FIELDS, sizes, strict=True)), tie_word_embeddings=False)
    runner = engine(config, device)
    with torch.device(device):
        peer = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()

    def with_transformers(prompts, count):
        inputs = torch.tensor(prompts, device=device)
        peer.generate(inputs, max_new_tokens=count, min_new_tokens=count, cache_implementation="static").cpu()

    def with_ours(prompts, count, width):
        replies = [runner.submit(Job(prompt, width, count, speculate=False)) for prompt in prompts]
        assert all(len(reply.result().tokens) == count for reply in replies)

    engines = {PEER: with_transformers}
    engines |= {f"telemath, {width} bits": partial(with_ours, width=width) for width in WIDTHS}
    for case, lengths in cases.items():
        rates = {name: measure(each, config.vocab_size, *lengths, repeats) for name, each in engines.items()}
        for name, found in rates.items():
            ratio, spread = (
                median(found) / median(rates[PEER]),
                f"{min(found):.0f}-{max(found):.0f}",
            )
            print(f"{case}; {name}: {median(found):.0f} tokens/s ({spread}, n={repeats}), {ratio:.2f}x")


if __name__ == "__main__":
    main()
