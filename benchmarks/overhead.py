"""What going through LangChain or DSPy costs over the bare generation loop.

    python benchmarks/overhead.py [--model M] [--bits 4] [--tokens 64] [--rounds 12]

Each round asks for the same greedy reply by every route, in a shuffled order, with the prompt in the prefix cache and
speculation off. The bare loop is handed tokens and runs no policy, so the overhead includes the chat template, the
tokenizer and TSAR. It is the median over rounds of a route's time against the bare loop's in that round.
"""

import argparse
import asyncio
import json
import random
import time
from collections.abc import Callable

import dspy
import numpy as np

from telemath.dspy import local_lm
from telemath.engine import DEFAULT_MODEL, chat
from telemath.engine.job import Job
from telemath.lang.styles import messages
from telemath.langchain import ChatTSAR

PROMPT = "\n\n".join(turn["content"] for turn in messages("Now write a long story about a lighthouse keeper."))
"""As long as TeleMathLang's own prompt."""


def routes(name: str, width: int, tokens: int) -> dict[str, Callable[[], str]]:
    model = chat.load(name)
    settings = {"max_tokens": tokens, "precision": width, "speculate": False}
    llm, lm = ChatTSAR(model=name, **settings), local_lm(name, cache=False, **settings)
    prompt = model.template.prompt(chat.Request([chat.Message("user", PROMPT)])).tokens
    streamed_lm, loop = dspy.streamify(lambda: dspy.Prediction(text=lm(PROMPT)[0])), asyncio.new_event_loop()

    def bare() -> str:
        outcome = model.runner.submit(Job(prompt, width, tokens, speculate=False)).result()
        if len(outcome.tokens) < tokens:
            raise SystemExit(f"The reply ends after {len(outcome.tokens)} tokens. Pass that as --tokens.")
        return model.runner.vocabulary.tokenizer.decode(outcome.tokens, skip_special_tokens=True)

    async def dspy_stream() -> str:
        *chunks, prediction = [item async for item in streamed_lm()]
        assert chunks
        return prediction.text

    return {
        "bare": bare,
        "bare again": bare,  # shows the noise
        "langchain": lambda: llm.invoke(PROMPT).text,
        "langchain, streamed": lambda: "".join(chunk.text for chunk in llm.stream(PROMPT)),
        "dspy": lambda: lm(PROMPT)[0],
        "dspy, streamed": lambda: loop.run_until_complete(dspy_stream()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--bits", type=int, default=4)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=12)
    arguments = parser.parse_args()
    dspy.disable_logging()

    calls = routes(arguments.model, arguments.bits, arguments.tokens)
    if len({call() for call in calls.values()}) != 1:
        raise SystemExit("The routes gave different replies, so their times cannot be compared.")
    seconds: dict[str, list[float]] = {route: [] for route in calls}
    order = random.Random(0)
    for _ in range(arguments.rounds):
        for route in order.sample(list(calls), len(calls)):
            start = time.perf_counter()
            calls[route]()
            seconds[route].append(time.perf_counter() - start)

    bare = np.array(seconds.pop("bare"))
    print(json.dumps({"route": "bare", "median_ms": round(1000 * np.median(bare))}))
    for route, times in seconds.items():
        percent = 100 * (np.array(times) / bare - 1)
        medians = np.median(np.random.default_rng(0).choice(percent, (2000, len(percent))), axis=1)
        interval = np.percentile(medians, [2.5, 97.5]).round(1).tolist()
        print(json.dumps({"route": route, "overhead_percent": round(np.median(percent), 1), "95%": interval}))


if __name__ == "__main__":
    main()
