"""TeleMathLangSolve, as shipped, against chain of thought with no demos and with the same demo problems.

    python evals/lang/gsm8k.py MODEL GSM8K_TEST OUT [COUNT]

Replies are saved in the folder OUT, as by `telemath eval`. Run it again to resume.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean, median

import dspy
import numpy as np
from scipy.stats import bootstrap

from telemath.dspy import TeleMathLangSolve, local_lm
from telemath.errors import NoAnswerError
from telemath.evaluation import Problem, Result, Row, evaluate, read_problems
from telemath.evaluation.paired import Paired
from telemath.evaluation.results import judge
from telemath.evaluation.store import Reply, Store
from telemath.lang.styles import DEFAULT_SHOTS, messages

SETTINGS, AT_ONCE = {"precision": 8, "max_tokens": 1024}, 48


def shipped(model: str, problems: list[Problem], out: Path) -> Result:
    """With checked decoding and repair. The tokens of a repair count."""
    lm, solve = local_lm(model, cache=False, **SETTINGS), TeleMathLangSolve()
    store = Store(out, {"model": model, **SETTINGS, "prompt": messages("")})

    def ask(problem: Problem) -> Row:
        key = problem.question, 0
        if key not in store.replies:
            with dspy.context(lm=lm), dspy.track_usage() as tracker:
                try:
                    text = solve(question=problem.question).reasoning
                except NoAnswerError:
                    text = ""
            (usage,) = tracker.get_total_tokens().values()
            store.add(key, Reply(text, not text, usage["completion_tokens"], usage["prompt_tokens"], None))
        return judge(problem, store.replies[key])

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return Result(list(pool.map(ask, problems)), 0, store.path)


def right(result: Result) -> list[bool]:
    return [row.outcome == "right" for row in result.rows]


def tokens(result: Result) -> list[int]:
    return [row.reply.tokens for row in result.rows]


def fewer(ours: np.ndarray, theirs: np.ndarray, axis: int = -1) -> np.ndarray:
    return 1 - np.sum(ours, axis) / np.sum(theirs, axis)


def main(model: str, data: str, out: str, count: str = "500") -> None:
    ours = shipped(model, read_problems(data, int(count)), Path(out))
    cot = {
        f"CoT, {shots} demos": evaluate(
            data, model, "cot", shots, limit=int(count), concurrency=AT_ONCE, out=out, early_exit="none", **SETTINGS
        )
        for shots in (DEFAULT_SHOTS, 0)
    }
    for name, result in {"TeleMathLang": ours, **cot}.items():
        low, high = result.interval
        print(
            f"{name}: {result.accuracy:.1%} ({low:.1%} to {high:.1%}), {fmean(tokens(result)):.1f} tokens (median "
            f"{median(tokens(result)):g}), {result.mean_prompt_tokens:.0f} prompt tokens; {dict(result.counts)}"
        )
    for name, theirs in cot.items():
        paired, counts = Paired.of(right(theirs), right(ours)), (tokens(ours), tokens(theirs))
        low, high = paired.interval()
        least, most = bootstrap(counts, fewer, paired=True, rng=0).confidence_interval
        finished = np.array(counts)[:, [row.outcome != "cut_off" for row in theirs.rows]]
        print(
            f"Against {name}: {paired.gain:+.1%} ({low:+.1%} to {high:+.1%}; {paired.fixed} won, {paired.broken} "
            f"lost), {fewer(*counts):.1%} fewer tokens ({least:.1%} to {most:.1%}; {fewer(*finished):.1%} where CoT "
            "finished)"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
