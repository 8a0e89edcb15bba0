"""KL divergence from the unquantized model, for our checkpoints and llama.cpp's files, on the same tokens.

    python benchmarks/quality.py MODEL gsm8k-test.jsonl wikitext.jsonl CHECKPOINT:3,4,8 Q4_K_M.gguf ...

GGUF files need llama-cpp-python. The unquantized logits are kept in `--logits`, since they take the longest.
"""

import argparse
import json
import re
from pathlib import Path

import numpy as np
import torch

from telemath import backends
from telemath.backends.base import Run
from telemath.backends.cpu.threads import thread_count
from telemath.backends.measure import divergence
from telemath.quant import texts
from telemath.quant.reference import Reference
from telemath.quant.source import find_source

PROBLEMS, PASSAGES, PASSAGE_TOKENS, LEAD = 16, 6, 288, 32


def samples(tokenizer, gsm8k, wikitext):
    """(data set, tokens, how many of the last positions count): a problem's solution, or a passage past its lead."""
    for row in map(json.loads, gsm8k.read_text().splitlines()[:PROBLEMS]):
        asked = [{"role": "user", "content": row["question"]}]
        tokens = texts.tokenize(
            tokenizer, [*asked, {"role": "assistant", "content": re.sub("<<.*?>>", "", row["answer"])}]
        )
        yield "gsm8k", tokens, len(tokens) - len(texts.tokenize(tokenizer, asked)) + 1
    lines = [json.loads(line)["text"] for line in wikitext.read_text().splitlines()]
    for start in range(0, PASSAGES * 250, 250):
        yield "wikitext", tokenizer.encode("".join(lines[start : start + 30]))[:PASSAGE_TOKENS], PASSAGE_TOKENS - LEAD


@torch.inference_mode()
def unquantized(source, cases):
    reference = Reference(source)
    states = reference.embed([tokens for _, tokens, _ in cases])
    for index in range(reference.architecture.layers):
        layer = reference.layer(index)
        states = [reference.run(layer, state) for state in states]
    return reference.logits(torch.cat([state[-case[2] :] for state, case in zip(states, cases, strict=True)])).numpy()


def contenders(name):
    """(label, megabytes read for each token, a function from tokens to their last logits)"""
    if name.endswith(".gguf"):
        from llama_cpp import Llama

        threads = thread_count()
        peer = Llama(name, logits_all=True, n_threads=threads, n_threads_batch=threads, verbose=False)

        def peer_logits(tokens, count):
            peer.reset()
            peer.eval(tokens)
            return peer.scores[len(tokens) - count : len(tokens)]

        yield Path(name).stem, peer._model.size() / 1e6, peer_logits
        return
    model, _, widths = name.rpartition(":")
    backend = backends.load(model)
    for width in map(int, widths.split(",")):

        def our_logits(tokens, count, width=width):
            return backend.forward([Run(backend.new_cache(), tokens, [width] * len(tokens), count)])[0]

        yield f"{backend.folder.name} at {width}", backend.weights.bytes_read(width) / 1e6, our_logits


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("gsm8k", type=Path)
    parser.add_argument("wikitext", type=Path)
    parser.add_argument("contenders", nargs="*")
    parser.add_argument("--logits", type=Path, required=True, help="a .npy file, made if it is missing")
    arguments = parser.parse_args()

    source = find_source(arguments.model)
    cases = list(samples(texts.load_tokenizer(source), arguments.gsm8k, arguments.wikitext))
    if not arguments.logits.exists():
        np.save(arguments.logits, unquantized(source, cases))
    expected = np.split(np.load(arguments.logits, mmap_mode="r"), np.cumsum([count for *_, count in cases])[:-1])

    for name in arguments.contenders:
        for label, megabytes, logits in contenders(name):
            found = {}
            for (data, tokens, count), reference in zip(cases, expected, strict=True):
                found.setdefault(data, []).extend(divergence(reference, logits(tokens, count)))
            cells = [
                f"{data} {np.mean(kl):.4f} ± {1.96 * np.std(kl) / np.sqrt(len(kl)):.4f} ({len(kl)} tokens)"
                for data, kl in found.items()
            ]
            print(" | ".join([label, f"{megabytes:.0f} MB", *cells]), flush=True)


if __name__ == "__main__":
    main()
