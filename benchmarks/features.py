"""Times each feature through each interface: from a new process, and again; on a usual input, and on ten times that.

    python -m benchmarks.features [PART OF A ROW'S NAME]

The local model is the small one, so that the interfaces' own time shows. The hosted one answers at once.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random
from statistics import median
from time import monotonic

MODEL, TOKENS, RUNS = "HuggingFaceTB/SmolLM2-135M-Instruct", 96, 3
COMMAND = str(Path(sys.executable).with_name("telemath"))
random = Random()


def trace(size):
    pairs = [(random.randrange(999), random.randrange(99)) for _ in range(20 * size)]
    return "".join(f"Then: part {k} = {a} * {b} = {a * b}\n" for k, (a, b) in enumerate(pairs)) + "Answer: \\boxed{5}"


def question(size):
    shelves = " ".join(f"Shelf {k + 1} holds {random.randint(10, 99)} jars." for k in range(4 * size))
    return f"{shelves} How many jars do shelves 1 and 2 hold?"


def responses(size):
    return [f"{trace(1)[:-3]}{{{random.randrange(4)}}}" for _ in range(10 * size)]


def saved(text, name):
    (path := Path(os.environ["SCRATCH"], f"{random.random()}{name}")).write_text(text)
    return str(path)


def problems(size):
    return saved("question,answer\n" + "".join(f"{question(1)},5\n" for _ in range(100 * size)), ".csv")


def hosted_lm():
    import dspy

    return dspy.LM("openai/test", "chat", api_base=os.environ["SERVER"], api_key="none", cache=False)


def validating():
    from telemath import validate

    return trace, validate


def grading():
    from telemath import grade

    return trace, lambda text: grade(text, "5")


def solving_in_dspy(hosted=False):
    import dspy

    from telemath.dspy import TeleMathLangSolve, local_lm

    dspy.configure(lm=hosted_lm() if hosted else local_lm(MODEL, cache=False, max_tokens=TOKENS))
    solve = TeleMathLangSolve(repair=False)
    return question, lambda text: solve(question=text)


def solving_in_langchain(hosted=False):
    from telemath.langchain import ChatTSAR, telemathlang_chain

    if hosted:
        from langchain_openai import ChatOpenAI

        llm = ChatOpenAI(model="test", base_url=os.environ["SERVER"], api_key="none")
    else:
        llm = ChatTSAR(model=MODEL, max_tokens=TOKENS)
    return question, telemathlang_chain(llm, repair=False).invoke


def scoring():
    from telemath.entropy import SemanticEntropy

    return responses, SemanticEntropy().score


def scoring_in_dspy():
    import dspy

    from telemath.dspy import entropy_metric

    return responses, lambda texts: entropy_metric(dspy.Example(), dspy.Prediction.from_completions({"answer": texts}))


def scoring_in_langchain():
    from telemath.langchain import entropy_runnable

    return responses, entropy_runnable().invoke


def evaluating():
    from telemath.evaluation import evaluate

    return problems, lambda data: evaluate(data, "test", api_base=os.environ["SERVER"], out=os.environ["SCRATCH"])


def evaluating_by_command(size):
    place = ["--api-base", os.environ["SERVER"], "--out", os.environ["SCRATCH"]]
    return ["eval", "--data", problems(size), "--model", "test", *place]


CALLS = {
    "Validate 20 lines | Python": validating,
    "Grade 20 lines | Python": grading,
    "Solve, hosted | DSPy": lambda: solving_in_dspy(hosted=True),
    "Solve, hosted | LangChain": lambda: solving_in_langchain(hosted=True),
    "Solve, local | DSPy": solving_in_dspy,
    "Solve, local | LangChain": solving_in_langchain,
    "Entropy of 10 traces | Python": scoring,
    "Entropy of 10 traces | DSPy": scoring_in_dspy,
    "Entropy of 10 traces | LangChain": scoring_in_langchain,
    "Eval of 100 problems, hosted | Python": evaluating,
}
COMMANDS = {
    "Help | Command": lambda size: ["--help"],
    "Validate 20 lines | Command": lambda size: ["validate", saved(trace(size), ".txt")],
    "Solve, local | Command": lambda size: ["solve", question(size), "--model", MODEL, "--max-tokens", str(TOKENS)],
    "Entropy of 10 traces | Command": lambda size: ["entropy", saved(json.dumps(responses(size)), ".json")],
    "Eval of 100 problems, hosted | Command": evaluating_by_command,
}


def child(name):
    """Prints when its first call ended, and the medians of later calls at each size. No input is used twice."""
    make, call = CALLS[name]()

    def seconds(size):
        given, start = make(size), monotonic()
        call(given)
        return monotonic() - start

    seconds(1)
    print(json.dumps([monotonic(), *(median(seconds(size) for _ in range(RUNS)) for size in (1, 10))]))


def measure(name):
    """Seconds from a new process, and later: each for the usual input and for ten times that."""

    def run(*command):
        start = monotonic()
        output = subprocess.run(command, capture_output=True, check=True).stdout
        return start, monotonic() - start, output

    if name in COMMANDS:
        return *(median(run(COMMAND, *COMMANDS[name](size))[1] for _ in range(RUNS)) for size in (1, 10)), None, None
    start, _, output = run(sys.executable, "-m", "benchmarks.features", "--child", name)
    first, *later = json.loads(output)
    return first - start, None, *later


def main(part=""):
    from tests.hosts.server import Server

    print("| Work | Through | New process | 10x input | Later call | 10x input |\n|---|---|---|---|---|---|")
    with Server() as server, tempfile.TemporaryDirectory() as scratch:
        server.script("Then: 2 + 3 = 5\nAnswer: \\boxed{5}")
        os.environ.update(SERVER=server.url, SCRATCH=scratch, LITELLM_LOCAL_MODEL_COST_MAP="true")
        for name in sorted(name for name in CALLS | COMMANDS if part in name):
            cells = ["" if s is None else f"{s:.2g} s" if s >= 0.1 else f"{s * 1000:.2g} ms" for s in measure(name)]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    child(sys.argv[2]) if "--child" in sys.argv else main(*sys.argv[1:])
