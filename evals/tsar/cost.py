"""The processor time that the policies take, without a model.

    python evals/tsar/cost.py TRACES

TRACES is as for phases.py. Log-probabilities are computed, whenever a policy asks, from a row of random logits of the
vocabulary's size, so their cost is included. Forward passes for probes are not, and no probe ends the thinking.
"""

import json
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from huggingface_hub import hf_hub_download

from telemath.backends.measure import log_softmax
from telemath.card import ErrorCard, WidthError
from telemath.engine.vocabulary import Vocabulary
from telemath.policy import Token
from telemath.tsar import Tsar
from telemath.tsar.checked import Checked
from telemath.tsar.masks import masks_for

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CARD = ErrorCard(tokens=1, widths={4: WidthError(kl=0.1, top1=0.9), 6: WidthError(kl=0.01, top1=1)})


def microseconds(vocabulary: Vocabulary, replies: Sequence[str], *, thinking: bool) -> tuple[list[float], int]:
    """For each token, in five runs of TSAR's defaults together with checked decoding; and the number of tokens."""
    logprobs = partial(log_softmax, np.random.default_rng(0).standard_normal(vocabulary.size, dtype=np.float32))
    scripts = [[Token(i, vocabulary.pieces[i], 4, logprobs) for i in vocabulary.encode(reply)] for reply in replies]
    count, runs = sum(map(len, scripts)), []
    for _ in range(5):
        start = time.process_time()
        for script in scripts:
            tsar = Tsar("auto", "auto", card=CARD, vocabulary=vocabulary, thinking=thinking, max_tokens=1 << 20)
            policies = tsar, Checked(vocabulary, thinking=thinking, max_tokens=1 << 20, free_after_answer=False)
            for token in script:
                for policy in policies:
                    policy.allowed()
                    policy.accept(token)
            tsar.report()
        runs.append((time.process_time() - start) / count * 1e6)
    return runs, count


def trace(lines: int) -> str:
    steps = (f"Then: total after day {n} = {7 * n} + 7 = {7 * n + 7}\n" for n in range(lines))
    return "".join(steps) + f"Answer: \\boxed{{{7 * lines}}}"


def main(folder: Path) -> None:
    vocabulary = Vocabulary(Path(hf_hub_download(MODEL, "tokenizer.json")).parent)
    start = time.process_time()
    masks_for(vocabulary)
    print(f"pieces and masks, once for {vocabulary.size} tokens: {time.process_time() - start:.2f} s")

    rows = (folder / "reasoning-math.jsonl").read_bytes().splitlines()[::30]
    thinking = [json.loads(row)["response"].removeprefix("<think>").partition("</think>")[0] for row in rows]
    for name, replies in (("think blocks", thinking), ("6 lines", [trace(6)] * 20), ("99 lines", [trace(99)])):
        runs, count = microseconds(vocabulary, replies, thinking=replies is thinking)
        print(f"{name}: {median(runs):.0f} us a token ({min(runs):.0f}-{max(runs):.0f}), {count} tokens")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
