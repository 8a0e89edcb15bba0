"""Tokens a second, timed from outside so that every engine is measured in the same way."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from telemath.bench.engines import Messages
from telemath.bench.worker import Worker
from telemath.errors import TelemathError
from telemath.quant import texts

DECODED = 32
"""Tokens of each reply that a decoding rate is timed on."""


@dataclass(frozen=True)
class Rate:
    context: int
    copies: int = 1
    prefill: bool = False

    def prompt(self, tokenizer: Any, repeat: int) -> Messages:
        """Exactly `context` tokens that ask for a long reply. Those for prefill differ from their first word on."""
        words = " ".join(texts.shipped("prompts")["openings"]).split()
        choose = random.Random(f"{self.context} {self.prefill and repeat + 1}").choices
        filler = tokenizer.encode(" ".join(choose(words, k=self.context)), add_special_tokens=False)

        def cut(length: int) -> Messages:
            ask = "Write a very long story about a fox."
            return [{"role": "system", "content": tokenizer.decode(filler[:length])}, {"role": "user", "content": ask}]

        return cut(max(self.context - len(texts.tokenize(tokenizer, cut(1))) + 1, 1))

    def measure(self, worker: Worker, prompt: Messages) -> float:
        cold, _ = worker.chat(prompt, 1)
        if self.prefill:
            return self.context / cold
        first, _ = worker.chat(prompt, 1, self.copies)
        whole, replies = worker.chat(prompt, 1 + DECODED, self.copies)
        if (tokens := sum(reply.tokens - 1 for reply in replies)) < self.copies * DECODED / 4:
            raise TelemathError("The model's replies are too short to time")
        return tokens / (whole - first)


RATES = {
    "prefill": Rate(512, prefill=True),
    **{f"decode-{context}": Rate(context) for context in (64, 512, 4096)},
    **{f"batch-{copies}": Rate(512, copies) for copies in (4, 16, 64)},
}


def bandwidth(threads: int) -> float:
    """The most bytes a second that `threads` read from memory, in a few tries."""
    shares, best = np.array_split(np.ones(1 << 27, np.int64), threads), 0.0
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(8):
            start = time.perf_counter()
            list(pool.map(np.max, shares))
            best = max(best, sum(share.nbytes for share in shares) / (time.perf_counter() - start))
    return best
