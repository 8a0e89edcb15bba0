"""Decodes each rung of a GPTQ ladder on our CPU kernels and on gptqmodel's default ones, through `ChatTSAR`.

python benchmarks/gptq.py LADDER
"""

import sys
import time
from statistics import median

from telemath.backends.rungs import find_rungs
from telemath.langchain import ChatTSAR

PROMPT, TOKENS, REPEATS = "Write a very long story about a fox.", 12, 3


def rate(llm):
    """Tokens a second after the first, on a cached prompt."""
    times = []
    for count in (1, 1 + TOKENS):
        start = time.perf_counter()
        written = llm.invoke(PROMPT, max_tokens=count).usage_metadata["output_tokens"]
        times.append(time.perf_counter() - start)
    return (written - 1) / (times[1] - times[0])


def main(ladder):
    for width in find_rungs(ladder):
        llms = [
            ChatTSAR(model=ladder, backend=backend, device="cpu", precision=width, speculate=False)
            for backend in ("cpu", "transformers")
        ]
        for llm in llms:
            llm.invoke(PROMPT, max_tokens=3)
        ours, theirs = zip(*[list(map(rate, llms)) for _ in range(REPEATS)], strict=True)
        ratios = [first / second for first, second in zip(ours, theirs, strict=True)]
        print(
            f"{width} bits: {median(ours):.1f} against {median(theirs):.1f} tokens/s, {median(ratios):.1f}x "
            f"({min(ratios):.1f} to {max(ratios):.1f}, n={REPEATS})"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
