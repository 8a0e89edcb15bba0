"""`python benchmarks/language.py` times validation, grading and the import against their targets.

`python benchmarks/language.py FILE...` counts verdicts and arithmetic alarms in JSON Lines files instead. A row has
an `answer`, and may have a `response` or `solution` to grade against it, and a label `correct`.
"""

import json
import re
import subprocess
import sys
import timeit
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

from telemath import grade, validate

RUNS = 7
PLAIN = ["Then: total = {a} * {b} = {product}"]
MIXED = [
    "Given: {a} crates of {b} jars",
    "Then: cost = {a} × ${b} = ${product}",
    "So: total = {a} * {b} + 1,000 = {product} + 1,000 = {total:,}",
    r"Check: $\frac{{{product}}}{{{b}}} = {a}$",
]
# Text that would make a careless pattern backtrack.
REPEATED = [
    "Then: 1 + 1 = 2\n",
    "1+",
    "(",
    "\\boxed{",
    "\\boxed{1} ",
    "the answer is ",
    "<think>",
    "= 1 ",
    "So a ",
    " ",
]


def trace(shapes: list[str], lines: int) -> str:
    steps = [
        shapes[a % len(shapes)].format(a=a + 7, b=12, product=(a + 7) * 12, total=(a + 7) * 12 + 1000)
        for a in range(lines - 1)
    ]
    text = "\n".join([*steps, r"Answer: \boxed{84}"])
    assert not validate(text).problems
    return text


def milliseconds(call: Callable[[], object], number: int = 1) -> float:
    return median(timeit.repeat(call, number=number, repeat=RUNS)) / number * 1000


def check(text: str) -> None:
    validate(text)
    grade(text, "1")


def growth(piece: str) -> float:
    short, long = (f"Then: {piece * (size // len(piece))}." for size in (5_000, 50_000))
    return milliseconds(partial(check, long)) / milliseconds(partial(check, short))


def survey(path: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    for row in map(json.loads, path.read_bytes().splitlines()):
        text = row.get("response") or row.get("solution") or row["answer"]
        verdict = grade(text, row["answer"])
        counts.update(["rows", verdict.value, *["agrees"] * (row.get("correct") is bool(verdict))])
        bare = re.sub(r"<<[^<>]*>>|</?think>", "", text)  # without GSM8K's calculator notes, and with any thinking
        counts["alarms"] += sum(problem.code == "arithmetic" for problem in validate(bare).problems)
    return counts


def time_all() -> int:
    mixed = [milliseconds(partial(validate, trace(MIXED, 20 * scale)), 100 // scale) for scale in (1, 10, 100)]
    numbers = count(2)
    fresh_import = partial(subprocess.run, [sys.executable, "-c", "import telemath"], check=True)
    rows = [
        ("validate 20 plain lines, ms", milliseconds(partial(validate, trace(PLAIN, 20)), 100), 1),
        ("validate 20 mixed lines, ms", mixed[0], 1),
        ("200 mixed lines against 20, ratio", mixed[1] / mixed[0], 15),
        ("2,000 mixed lines against 200, ratio", mixed[2] / mixed[1], 15),
        ("ten times the repeated text, worst ratio", max(map(growth, REPEATED)), 15),
        ("grade a plain number, ms", milliseconds(partial(grade, r"Answer: \boxed{35}", "36"), 1000), 0.1),
        (
            "grade two new polynomials, ms",
            milliseconds(lambda: grade(f"(x+{(k := next(numbers))})^2", f"x^2+{k}")),
            None,
        ),
        ("start Python and import telemath, ms", milliseconds(fresh_import), 300),
    ]
    for name, figure, target in rows:
        print(f"{name:<42}{figure:8.3f}" + (f"  {'under' if figure < target else 'OVER'} {target}" if target else ""))
    return any(target and figure >= target for _, figure, target in rows)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(name, dict(survey(Path(name))))
    sys.exit(0 if sys.argv[1:] else time_all())
