"""A live early exit, on a model that does not think by itself and is shown how to think aloud.

    python evals/tsar/live.py MODEL DATA OUT.jsonl [COUNT]

Decoding is greedy and probes leave no mark, so a problem is run again without the exit only if it had one.
"""

import json
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Any

from telemath import grade
from telemath.calibrate.paired import Paired
from telemath.evaluation import Problem, read_problems
from telemath.langchain import ChatTSAR

SYSTEM = (
    "Think aloud between <think> and </think>. Doubt your result, and check it in several ways. "
    'Then write "Answer:" and the final answer in \\boxed{}.'
)
DEMOS = {
    "A jacket costs $80 and is 25% off. Omar also buys 3 shirts at $15 each. How much does he pay?": """<think>
The jacket costs $80 and is 25% off, so the discount is 80 * 0.25 = 20 dollars. The jacket then costs 80 - 20 = 60 \
dollars. Each shirt costs $15, so 3 shirts cost 3 * 15 = 45 dollars. In all he pays 60 + 45 = 105 dollars. So the \
answer is 105.

Wait, let me read the problem again. Only the jacket is on sale, and the shirts are at full price. The jacket is 60 \
dollars and the shirts are 45 dollars, which makes 105 dollars. So the answer is 105.

Alternatively, I can start from the full price. That is 80 + 3 * 15 = 125 dollars. The discount takes off 20 dollars, \
which leaves 125 - 20 = 105 dollars. So the answer is 105.

Wait, let me check by working backwards. If he pays 105 dollars and the shirts are 45, the jacket is 105 - 45 = 60 \
dollars, and 60 / 80 = 0.75, which is 25% off. So the answer is 105.

Hmm, did I miss anything? The problem mentions no tax and no other item. So the answer is 105.

Wait, let me go over the arithmetic once more. 80 * 0.25 = 20, 80 - 20 = 60, 3 * 15 = 45 and 60 + 45 = 105. So the \
answer is 105.
</think>

Answer: \\boxed{105}""",
    "14 hens lay 3 eggs a day each. The farmer keeps 6 a day and sells the rest. How many are sold in a week?": """\
<think>
There are 14 hens and each lays 3 eggs, so they lay 14 * 3 = 42 eggs a day. The farmer keeps 6, which leaves 42 - 6 = \
36 eggs to sell each day. A week has 7 days, so he sells 36 * 7 = 252 eggs. So the answer is 252.

Wait, let me read the problem again. He keeps 6 eggs each day, and not 6 in the whole week. He sells 36 eggs on each \
of 7 days, which makes 252 eggs. So the answer is 252.

Alternatively, I can count by the week. The hens lay 42 * 7 = 294 eggs, and he keeps 6 * 7 = 42 of them, which leaves \
294 - 42 = 252 eggs. So the answer is 252.

Wait, let me check by working backwards. If he sells 252 eggs in a week, that is 252 / 7 = 36 a day, and 36 + 6 = 42 \
eggs is 3 for each of 14 hens. So the answer is 252.

Hmm, did I miss anything? The question asks for eggs, and not for dozens or money. So the answer is 252.

Wait, let me go over the arithmetic once more. 14 * 3 = 42, 42 - 6 = 36 and 36 * 7 = 252. So the answer is 252.
</think>

Answer: \\boxed{252}""",
}


def ask(model: str, problem: Problem, early_exit: str | None) -> dict[str, Any]:
    turns = [turn for question, reply in DEMOS.items() for turn in (("user", question), ("assistant", reply))]
    llm = ChatTSAR(model=model, precision=8, early_exit=early_exit, max_tokens=1024)
    reply = llm.invoke([("system", SYSTEM), *turns, ("user", problem.question)])
    finished = reply.response_metadata["finish_reason"] == "stop"
    right = finished and bool(grade(reply.text, problem.answer))
    tokens = reply.usage_metadata["output_tokens"]
    return {"content": reply.text, "right": right, "tokens": tokens, **reply.response_metadata["tsar"]}


def main(model: str, data: str, out: str, count: str = "40") -> None:
    def both(problem: Problem) -> dict[str, Any]:
        auto = ask(model, problem, "auto")
        return {"question": problem.question, "auto": auto, "none": ask(model, problem, None) if auto["exit"] else auto}

    with ThreadPoolExecutor(48) as pool:
        rows = list(pool.map(both, read_problems(data, int(count))))
    Path(out).write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")

    print(f"exits: {dict(Counter(row['auto']['exit'] for row in rows))}")
    for name, chosen in (("all", rows), ("ended by a probe", [row for row in rows if row["auto"]["exit"] == "probe"])):
        if chosen:
            none, auto = ([row[arm] for row in chosen] for arm in ("none", "auto"))
            paired = Paired.of((each["right"] for each in none), (each["right"] for each in auto))
            print(
                f"{name}: {fmean(each['tokens'] for each in none):.0f} tokens without the exit, and "
                f"{fmean(each['tokens'] for each in auto):.0f} + {fmean(each['probe_tokens'] for each in auto):.0f} "
                f"for probes with it; {sum(each['right'] for each in auto)} right with it; {paired}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
