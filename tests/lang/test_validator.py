import json
import subprocess
import sys
from pathlib import Path

import pytest

from telemath import Step, validate
from telemath.errors import InputError, LimitError
from telemath.lang.keywords import KEYWORDS, keyword_of
from telemath.lang.reply import MAX_CHARACTERS

CASES = [json.loads(line) for line in Path(__file__).with_name("traces.jsonl").read_text("utf-8").splitlines()]


def wrong_lines(text):
    return [problem.line for problem in validate(text).problems if problem.code == "arithmetic"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_cases(case):
    report = validate(case["text"])
    assert (report.valid, report.answer) == (case["valid"], case["answer"])
    assert wrong_lines(case["text"]) == case["wrong_lines"]


@pytest.mark.parametrize(
    "shape",
    ["{}: x", "**{}:** x", "**{}**: x", "**{}: x**", " 12) _{}_ : x", "> - {}：x", "### {}: x", r"\text{{{}:}} x"],
)
def test_every_keyword_in_every_dress(shape):
    assert len(KEYWORDS) == 16
    for keyword in KEYWORDS:
        assert validate(shape.format(keyword.upper())).steps == (Step(1, keyword, "x"),)


@pytest.mark.parametrize(
    ("line", "keyword"),
    [
        ("Case 2: n is odd", "Case"),
        ("Case 2 (n odd): no solution", "Case"),
        ("Final answer: 4", "Answer"),
        ("1.Given: 4", "Given"),
        ("✅ Answer: 4", "Answer"),
        ("$\\text{So: } x$", "So"),
        ("Then:", "Then"),
        ("Then", None),
        ("So the total is: 4", None),
        ("Letter: a", None),
    ],
)
def test_keyword_of(line, keyword):
    assert keyword_of(line) == keyword


@pytest.mark.parametrize(
    ("text", "problems"),
    [
        ("Hello there\nAnswer: 1", [(1, "no_keyword")]),
        ("Compute: 1\nAnswer: 1", [(1, "unknown_keyword")]),
        ("Then:\nAnswer: 1", [(1, "empty_step")]),
        ("Given: 1\n\nThen: 2", [(3, "no_answer")]),
        ("Answer: \\boxed{1", [(1, "empty_answer")]),
        ("Answer: 1\nCheck: fine", [(2, "after_answer")]),
        ("Given:\n- 3 cats\n- 2 dogs\nAnswer:\n5", []),
        ("Then: so\n$$\nx + 1\n$$\nThat is all\nAnswer: 1", [(5, "no_keyword")]),
        ("Then: $$x$$\nThat is all\nAnswer: 1", [(2, "no_keyword")]),
        ("\ufeffGiven: 1\rAnswer: 1", []),
    ],
)
def test_syntax_problems(text, problems):
    assert [(problem.line, problem.code) for problem in validate(text).problems] == problems


def test_a_missing_colon_is_named():
    assert 'as in "Let:"' in validate("Let x = 3\nAnswer: 3").problems[0].message


def test_a_message_gives_the_right_value():
    (problem,) = validate("Then: cost = 3 × $1,200 = $3,800\nAnswer: 3800").problems
    assert str(problem) == "Line 1: 3 * 1,200 is 3600, not 3,800. Correct this and every step that uses it."


FALSE = r"""
12 * 4 = 46 buns
12 buns + 4 buns = 18 buns
she earns 12 * $4 = $46.
total cost: 12 x 4 = 46
46 = 12 * 4
area = 12 * 4 = 46 cm
area = 12 * 4 = 46 m
area = 12 * 4 = 46 cm^2
12 * 4 = 46 (cost of buns)
12 * 4 = **46**
12 * 4 = \boxed{46}
2 * (3 + 4) = 15
(3 + 4) * 2 = 15
$\frac{1}{2} + \frac{1}{3} = \frac{2}{5}$
\(12 \times 4 = 46 \text{ buns}\)
20% of 50 = 15
80 * 25% = 25
2^10 = 1000
5! = 100
\sqrt{144} = 14
5 - 12 = 7
0.1 + 0.2 = 0.4
10 / 3 = 3.5
12 / 3 * 2 = 2
2 + 3 = 5, 5 * 4 = 25
2 + 3 = 5 and 5 * 4 = 25
2 + 5 * 3 = 2 + 16 = 18
n = 12, total = n * 4 = 46
9007199254740992 + 1 = 9007199254740992
10 kg - 4 kg = 5 kg
no. of pens = 3 * 4 = 13
round trip = 2 * 15 = 35
50 - 80 = 20
19.99 * 3 = 59.96
3.14 * 100 = 324
12345 * 6789 = 8.5e7
75 + 50 = 1.25
350 + 20 = 10
"""
TRUE_OR_UNSURE = r"""
20 / 3 = 6.67
20 / 3 = 6.66
20 / 3 = \boxed{6.67}
20 / 3 = 6.666...
20 / 3 ≈ 7
20 / 3 = 7 buses
10/3 + 1 = 3.33 + 1
1.414 * 100 = 141.42
1/3 = 33.3%
15 / 60 * 100 = 25%
200 + 10% = 220
25 + 10 + 1 = 3 coins
45/300 = 15% of 300
48 = 100% + 20%
3/4 = 18
25% = 10
3 + 4 = 7 * 2 = 14
4 * 9 * 5 = 4 * 9 = 36 * 5 = 180
9 * 8 * 7 / 3 * 2 * 1 = 84
1.5 + 0.5 = 120 minutes
0.25 * 3 = 75 cents
2 hours * 3 = 360 minutes
2 dozen + 1 dozen = 36
100 + 50 = 2 hours 30 minutes
500,000 * 4 = 2 million
500 * 4 = 2k
11 + 3 = 2 pm
9:30 + 45 = 10:15
0900 - 0130 = 0730
50 - 80 = 30 short
23 / 5 = 4 R3
23 // 5 = 4
23 % 5 = 3
3 * 5 = 1 (mod 7)
101_2 + 1 = 110
in base 8, 7 + 1 = 10
3,5 + 1,5 = 5
1 000 + 500 = 1 500
5^2 = 15 + 2ab
2 + 3 = 5x - 5
x - 2 + 4 = 9
x^2 + 3 = 7
f(2) + 1 = 9
log 100 + 1 = 3
gcd(12, 3 * 6) = 6
gcd of 12 and 3 * 6 = 6
last digit of 7^4 = 1
half of 10 + 2 = 7
twice 3 + 4 = 10
day 1 = 3 * 4
|3 - 5| = 2
\lfloor 7 / 2 \rfloor + 1 = 4
6 * 4 = 24!
2 + 2 = 5 is false
2 * 3 + 1 = 8? No
2 * 3 + 1 = 8 ✗
if 2 + 2 = 5, anything follows
1 = 2
12345 * 6789 = 8.38e7
1/3000 = 3.3 \times 10^{-4}
2 * 3.14 * 5 = 31.42
0.33 * 300 = 100
pages 10-20 = 11 pages
350° + 20° = 10°
1.000 + 500 = 1.500
75 + 50 = $1.25
5 * 3 = $15,000
49 * 2 = ~100
"""


@pytest.mark.parametrize("claim", FALSE.strip().splitlines())
def test_false_arithmetic_is_found(claim):
    assert wrong_lines(f"Given: a start\nThen: {claim}\nAnswer: 1") == [2]


@pytest.mark.parametrize("claim", TRUE_OR_UNSURE.strip().splitlines())
def test_no_false_alarm(claim):
    assert wrong_lines(f"Then: {claim}\nAnswer: 1") == []


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("Assume: 2 + 2 = 5", []),
        ("Then: 2 + 2 = 5\nContradiction: it is 4", []),
        ("Approach: work mod 7\nThen: 3 * 5 = 1", []),
        ("Given: the operation a * b = a + 2b\nThen: 3 * 5 = 13", []),
        ("Given: a triangle of base 6 and height 4\nThen: 6 * 4 / 2 = 14", [2]),
        ("Let: a = 9, b = 12\nThen: a + b = 20", []),
        ("Then:\n\\[\n1 + 2 +\n3 + 4 = 10\n\\]", []),
        ("Then:\n\\begin{align*}\ny &= 3 * 6 \\\\\n&= 19\n\\end{align*}", [4]),
        ("- 3 + 4 = 7", []),
    ],
)
def test_lines_are_read_in_context(text, lines):
    assert wrong_lines(text) == lines


def test_refusals():
    assert not validate("a" * MAX_CHARACTERS).valid
    with pytest.raises(LimitError, match="2,000,000"):
        validate("a" * (MAX_CHARACTERS + 1))
    with pytest.raises(InputError, match="NoneType"):
        validate(None)


def test_the_package_imports_nothing_heavy():
    code = "import sys, telemath; telemath.grade('Answer: 1/2', '0.5'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "telemath" in modules
    assert not {"torch", "numba", "dspy", "langchain_core", "sympy", "pydantic"} & set(modules)
