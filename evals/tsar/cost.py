"""The time that the policies take, against that of a decode step.

    python evals/tsar/cost.py MODEL TRACES

TRACES is as for phases.py. The policies read scripted tokens. Their time includes applying their masks to a row of
random logits, and computing log-probabilities from it whenever they ask. No probe is run.
"""

import json
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from telemath import backends
from telemath.backends.base import Backend, Run
from telemath.backends.measure import log_softmax
from telemath.card import ErrorCard
from telemath.engine.sampler import sample
from telemath.engine.vocabulary import Vocabulary
from telemath.lang.styles import demos
from telemath.policy import Token
from telemath.sampling import Sampling
from telemath.tsar import Tsar
from telemath.tsar.checked import Checked
from telemath.tsar.masks import masks_for

WIDTH, ROOM = 4, 1 << 20


def policy_seconds(vocabulary: Vocabulary, card: ErrorCard, replies: Sequence[str], thinking: bool) -> float:
    """For each token, under TSAR's defaults together with checked decoding."""
    logits, greedy = np.random.default_rng(0).standard_normal(vocabulary.size, np.float32), Sampling(temperature=0)
    logprobs = partial(log_softmax, logits)
    scripts = [[Token(i, vocabulary.pieces[i], WIDTH, logprobs) for i in vocabulary.encode(text)] for text in replies]
    start = time.perf_counter()
    for script in scripts:
        tsar = Tsar("auto", "auto", card=card, vocabulary=vocabulary, thinking=thinking, max_tokens=ROOM)
        policies = tsar, Checked(vocabulary, thinking=thinking, max_tokens=ROOM, free_after_answer=False)
        for token in script:
            sample(logits, greedy, 0, (), [mask for policy in policies if (mask := policy.allowed()) is not None])
            for policy in policies:
                policy.accept(token)
        tsar.report()
    return (time.perf_counter() - start) / sum(map(len, scripts))


def step_seconds(backend: Backend) -> float:
    """The fastest case: one sequence, with a short context."""
    cache, times = backend.new_cache(), []
    for token in range(100, 164):
        start = time.perf_counter()
        backend.forward([Run(cache, [token], [WIDTH])])
        times.append(time.perf_counter() - start)
    return median(times)


def trace(lines: int) -> str:
    steps = (f"Then: total after day {n} = {7 * n} + 7 = {7 * n + 7}\n" for n in range(lines))
    return "".join(steps) + f"Answer: \\boxed{{{7 * lines}}}"


def main(model: str, folder: str) -> None:
    backend = backends.load(model)
    step, vocabulary = step_seconds(backend), Vocabulary(backend.folder)
    backend.close()
    start = time.perf_counter()
    masks_for(vocabulary)
    print(f"a step at {WIDTH} bits: {step * 1e3:.1f} ms; masks, once: {time.perf_counter() - start:.2f} s")

    rows = Path(folder, "reasoning-math.jsonl").read_bytes().splitlines()[::30]
    blocks = [json.loads(row)["response"].removeprefix("<think>").partition("</think>")[0] for row in rows]
    texts = {"think blocks": blocks, "demos": [demo.reasoning for demo in demos(shots=8)], "99 lines": [trace(99)]}
    for name, replies in texts.items():
        runs = [policy_seconds(vocabulary, backend.card, replies, replies is blocks) * 1e6 for _ in range(5)]
        print(
            f"{name}, {sum(len(vocabulary.encode(reply)) for reply in replies)} tokens: {median(runs):.0f} us a token "
            f"({min(runs):.0f}-{max(runs):.0f}), {median(runs) / 1e6 / step:.2%} of a step"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
