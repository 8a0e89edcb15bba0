"""Many threads send mixed short requests through both adapters, and cancel a tenth of them.

    python benchmarks/soak.py [--model M] [--requests 2000] [--threads 32]

Every reply must equal the one that its request gets alone, and resident memory must level off. Exits with 1 if not.
"""

import argparse
import asyncio
import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from statistics import median

import dspy
import psutil

from telemath.dspy import local_lm
from telemath.langchain import ChatTSAR

DISTINCT = 96
"""Requests are drawn from this many, since each is also run alone."""
GROWTH_MB = 20
"""How far the median memory of the last quarter may exceed that of the third."""

SCHEMA = {"type": "object", "properties": {"digit": {"type": "integer", "minimum": 0, "maximum": 9}}}
SCHEMA["required"] = ["digit"]
TOOL = {"name": "pick", "description": "Pick a digit.", "parameters": SCHEMA}


class Client:
    def __init__(self, model: str) -> None:
        self.llm, self.lm = ChatTSAR(model=model), local_lm(model, cache=False)

    def ask(self, case: int) -> str:
        """The reply with its log-probabilities, which tell apart even replies with the same text."""
        prompt = f"Say something about the number {case}."
        options = {"max_tokens": 3 + case % 5, "precision": (4, 6, "auto")[case % 3], "logprobs": True}
        if case % 7 < 3:
            options |= {"temperature": 1.0, "seed": case}
        match case % 8:
            case 0:
                return repr(self.lm(prompt, **options))
            case 1:
                return repr(asyncio.run(self.lm.acall(prompt, **options)))
            case 2:
                message = asyncio.run(self.llm.ainvoke(prompt, **options))
            case 3 | 4:
                first, *rest = self.llm.stream(prompt, stop=["number"], **options)
                message = sum(rest, first)
            case 5:
                message = self.llm.invoke(prompt, response_format=SCHEMA, **options | {"max_tokens": 12})
            case 6:
                message = self.llm.bind_tools([TOOL], tool_choice="pick").invoke(prompt, **options | {"max_tokens": 40})
            case _:
                message = self.llm.invoke(prompt, **options)
        return repr([message.text, [call["args"] for call in message.tool_calls], message.response_metadata])

    def cancel(self, index: int) -> None:
        """Give up on a long reply to a prompt that is not in the prefix cache: as it waits, or as it is written."""
        prompt = f"Write a long story about the year {index}."
        if index % 3 == 0:
            for _ in self.llm.stream(prompt):
                break
            return
        with suppress(TimeoutError):
            if index % 3 == 1:
                self.llm.invoke(prompt, timeout=0.05)
            else:
                asyncio.run(asyncio.wait_for(self.llm.ainvoke(prompt), 0.3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--threads", type=int, default=32)
    arguments = parser.parse_args()
    dspy.configure(disable_history=True)  # DSPy would keep every call
    dspy.disable_logging()

    client, process = Client(arguments.model), psutil.Process()
    alone = [client.ask(case) for case in range(DISTINCT)]
    cases = random.Random(0).choices(range(DISTINCT), k=arguments.requests)
    memory: list[float] = []

    def send(index: int) -> str:
        try:
            if index % 10 == 9:
                client.cancel(index)
                return "cancelled"
            return "right" if client.ask(cases[index]) == alone[cases[index]] else "mixed_up"
        except Exception as error:
            return f"lost: {error!r}"
        finally:
            memory.append(process.memory_info().rss / 2**20)

    start, threads = time.perf_counter(), threading.active_count()
    with ThreadPoolExecutor(arguments.threads) as pool:
        counts = Counter(pool.map(send, range(arguments.requests)))
    seconds = time.perf_counter() - start
    client.ask(7)  # by the end of this one, the loop has dropped every cancelled job
    busy = process.cpu_times().user
    time.sleep(1)

    quarter = len(memory) // 4
    quarters = [round(median(memory[i * quarter : (i + 1) * quarter])) for i in range(4)]
    result = {
        **counts,
        "distinct_replies": len(set(alone)),
        "seconds": round(seconds),
        "median_mb_by_quarter": quarters,
        "threads_left": threading.active_count() - threads,
        "idle_after": process.cpu_times().user - busy < 0.5,
    }
    print(json.dumps(result))
    flat = quarters[3] - quarters[2] <= GROWTH_MB
    raise SystemExit(not (counts.keys() <= {"right", "cancelled"} and flat and result["idle_after"]))


if __name__ == "__main__":
    main()
