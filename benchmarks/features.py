"""Times each feature through each interface: from a new process, and again; on a usual input, and on ten times that.

    python -m benchmarks.features [PART OF A ROW'S NAME]

The local model is the small one, so that the interfaces' own time shows. The hosted one answers at once.
A peer's row is the same job on the same kind of input, without telemath. math-verify's needs it installed.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from random import Random
from statistics import median
from time import monotonic

MODEL, TOKENS, RUNS = "HuggingFaceTB/SmolLM2-135M-Instruct", 96, 3
LOCAL = ("--model", MODEL, "--max-tokens", str(TOKENS))
LONG = 10
"""Seconds, past which a job is not repeated."""
COMMAND = str(Path(sys.executable).with_name("telemath"))
REPLY = "Then: 2 + 3 = 5\nAnswer: \\boxed{5}"
FIELDS = f"<plan>\n{REPLY}\n</plan>\n\n<answer>\n5\n</answer>"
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
    Path(path := new_path(name)).write_text(text)
    return path


def problems(size):
    return saved("question,answer\n" + "".join(f"{question(1)},5\n" for _ in range(100 * size)), ".csv")


def sums(count):
    """Easy enough for the small model to get some right, with solutions in GSM8K's form."""
    pairs = [(random.randint(2, 12), random.randint(2, 9)) for _ in range(count)]
    rows = (
        {"question": f"What is {a} + {b}?", "answer": f"It is {a} + {b} = <<{a}+{b}={a + b}>>{a + b}.\n#### {a + b}"}
        for a, b in pairs
    )
    return saved("\n".join(map(json.dumps, rows)), ".jsonl")


def new_path(suffix=""):
    return str(Path(os.environ["SCRATCH"], f"{random.random()}{suffix}"))


def hosted_lm():
    import dspy

    return dspy.LM("openai/test", "chat", api_base=os.environ["SERVER"], api_key="none", cache=False)


def hosted_chat():
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="test", base_url=os.environ["SERVER"], api_key="none")


def validating():
    from telemath import validate

    return trace, validate


def grading():
    from telemath import grade

    return trace, lambda text: grade(text, "5")


def grading_by_math_verify():
    from math_verify import parse, verify

    return trace, lambda text: verify(parse("5"), parse(text))


def solving_in_dspy(hosted=False, sampled=False):
    import dspy

    from telemath.dspy import SelfConsistent, TeleMathLangSolve, local_lm

    dspy.configure(lm=hosted_lm() if hosted else local_lm(MODEL, cache=False, max_tokens=TOKENS))
    solve = TeleMathLangSolve(repair=False)
    solve = SelfConsistent(solve) if sampled else solve
    return question, lambda text: solve(question=text)


def solving_by_dspy():
    import dspy

    solve = dspy.ChainOfThought("question -> answer")
    dspy.configure(lm=hosted_lm())
    return question, lambda text: solve(question=text)


def solving_in_langchain(hosted=False, sampled=False):
    from telemath.langchain import ChatTSAR, entropy_runnable, telemathlang_chain

    chain = telemathlang_chain(hosted_chat() if hosted else ChatTSAR(model=MODEL, max_tokens=TOKENS), repair=False)
    return question, (entropy_runnable(chain) if sampled else chain).invoke


def solving_by_langchain():
    from langchain_core.output_parsers import StrOutputParser
    from langchain_core.prompts import ChatPromptTemplate

    return question, (ChatPromptTemplate(["{question}"]) | hosted_chat() | StrOutputParser()).invoke


def solving_by_transformers():
    """Unquantized, on our prompt, which its pipeline reads anew on every call."""
    from transformers import pipeline

    from telemath.lang.styles import messages

    chat = pipeline("text-generation", MODEL, device="cpu", dtype="float32")
    return question, lambda text: chat(messages(text), max_new_tokens=TOKENS, do_sample=False)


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


def evaluating_by_dspy():
    import csv

    import dspy

    solve = dspy.ChainOfThought("question -> answer")
    dspy.configure(lm=hosted_lm())

    def run(path):
        examples = [
            dspy.Example(row).with_inputs("question") for row in csv.DictReader(Path(path).read_text().splitlines())
        ]
        dspy.Evaluate(devset=examples, metric=dspy.evaluate.answer_exact_match, num_threads=16)(solve)

    return problems, run


def evaluating_by_command(size):
    place = ["--api-base", os.environ["SERVER"], "--out", os.environ["SCRATCH"]]
    return ["eval", "--data", problems(size), "--model", "test", *place]


CALLS = {
    "Validate 20 lines | Python": validating,
    "Grade 20 lines | Python": grading,
    **({"Grade 20 lines | Peer: math-verify": grading_by_math_verify} if find_spec("math_verify") else {}),
    "Solve, hosted | DSPy": partial(solving_in_dspy, hosted=True),
    "Solve, hosted | LangChain": partial(solving_in_langchain, hosted=True),
    "Solve, hosted | Peer: dspy.ChainOfThought": solving_by_dspy,
    "Solve, hosted | Peer: a plain chain": solving_by_langchain,
    "Solve, local | Peer: transformers": solving_by_transformers,
    "Entropy of 10 samples, local | DSPy": partial(solving_in_dspy, sampled=True),
    "Entropy of 10 samples, local | LangChain": partial(solving_in_langchain, sampled=True),
    "Eval of 100 problems, hosted | Peer: dspy.Evaluate": evaluating_by_dspy,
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
    "Solve, local | Command": lambda size: ["solve", question(size), *LOCAL],
    "Entropy of 10 samples, local | Command": lambda size: ["entropy", "--question", question(size), *LOCAL],
    "Calibrate on 8 problems | Command": lambda size: [
        *("calibrate", "--data", sums(8 * size), "--out", new_path(".json"), "--replies", new_path(), *LOCAL)
    ],
    "Fine-tune on 2 problems | Command": lambda size: [
        *("finetune", MODEL, "--data", sums(2 * size), "--epochs", "1", "--out", new_path())
    ],
    "Entropy of 10 traces | Command": lambda size: ["entropy", saved(json.dumps(responses(size)), ".json")],
    "Eval of 100 problems, hosted | Command": evaluating_by_command,
}


def typical(seconds):
    """The median of a few runs."""
    times = [seconds()]
    while len(times) < RUNS and sum(times) < LONG:
        times.append(seconds())
    return median(times)


def child(name):
    """Prints when its first call ended, and the medians of later calls at each size. No input is used twice."""
    make, call = CALLS[name]()

    def seconds(size):
        given, start = make(size), monotonic()
        call(given)
        return monotonic() - start

    seconds(1)
    print(json.dumps([monotonic(), *(typical(partial(seconds, size)) for size in (1, 10))]))


def measure(name):
    """Seconds from a new process, and later: each for the usual input and for ten times that."""

    def run(*command):
        start = monotonic()
        output = subprocess.run(command, capture_output=True, check=True).stdout
        return start, monotonic() - start, output

    def command(size):
        return run(COMMAND, *COMMANDS[name](size))[1]

    if name in COMMANDS:
        return *(typical(partial(command, size)) for size in (1, 10)), None, None
    start, _, output = run(sys.executable, "-m", "benchmarks.features", "--child", name)
    first, *later = json.loads(output)
    return first - start, None, *later


def cell(seconds):
    if seconds is None:
        return ""
    value, unit = (seconds, "s") if seconds >= 0.1 else (seconds * 1000, "ms")
    return f"{float(f'{value:.2g}'):g} {unit}"


def main(part=""):
    from tests.hosts.server import Server

    print("| Work | Through | New process | 10x input | Later call | 10x input |\n|---|---|---|---|---|---|")
    with Server() as server, tempfile.TemporaryDirectory() as scratch:
        server.respond = lambda messages: FIELDS if "<plan>" in messages[0]["content"] else REPLY
        os.environ.update(SERVER=server.url, SCRATCH=scratch, LITELLM_LOCAL_MODEL_COST_MAP="true")
        for name in sorted(name for name in CALLS | COMMANDS if part in name):
            print(f"| {name} | {' | '.join(map(cell, measure(name)))} |", flush=True)


if __name__ == "__main__":
    child(sys.argv[2]) if "--child" in sys.argv else main(*sys.argv[1:])
