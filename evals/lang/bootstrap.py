"""Has DSPy's BootstrapFewShot choose four demos from GSM8K's training split, and prints them as JSON.

python evals/lang/bootstrap.py MODEL GSM8K_TRAIN
"""

import json
import sys

import dspy

from telemath.dspy import TeleMathLangSolve, local_lm, telemathlang_metric
from telemath.evaluation import read_problems


def main(model: str, data: str) -> None:
    dspy.configure(lm=local_lm(model, precision=8, max_tokens=320))
    problems = [problem for problem in read_problems(data, 200) if len(problem.question) > 200]  # several steps each
    train = [dspy.Example(question=each.question, answer=each.answer).with_inputs("question") for each in problems]
    optimizer = dspy.BootstrapFewShot(metric=telemathlang_metric, max_bootstrapped_demos=4, max_labeled_demos=0)
    solve = optimizer.compile(TeleMathLangSolve(), trainset=train)
    print(json.dumps([{key: demo[key] for key in ("question", "reasoning", "answer")} for demo in solve.predict.demos]))


if __name__ == "__main__":
    main(*sys.argv[1:])
