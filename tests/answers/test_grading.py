import json
from fractions import Fraction
from itertools import combinations
from pathlib import Path

import pytest

from telemath import Verdict, grade
from telemath.answers import canonical, extract_answer
from telemath.answers.extraction import MAX_ANSWER_CHARACTERS
from telemath.errors import InputError, LimitError
from telemath.lang.expression import MAX_DEPTH
from telemath.lang.reply import MAX_CHARACTERS

CASES = [json.loads(line) for line in Path(__file__).with_name("answers.jsonl").read_text("utf-8").splitlines()]


def rows(table):
    return [tuple(cell.strip() for cell in line.split(" ¦ ")) for line in table.strip().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_cases(case):
    assert bool(grade(case["text"], case["gold"])) == case["correct"]


def test_a_short_line_of_working_ends_in_its_conclusion():
    assert extract_answer("9 * 2 = 18. So the total is 18.") == "So the total is 18"


# Each row is one answer in several spellings. No two rows are the same answer.
CLASSES = rows(r"""
0.5 ¦ 1/2 ¦ \frac12 ¦ \dfrac{2}{4} ¦ ½ ¦ .50 ¦ 5e-1 ¦ 2^{-1} ¦ \sin(\pi/6) ¦ \frac{1}{2} \text{ or } 0.5
-0.5 ¦ -\frac{1}{2} ¦ \frac{-1}{2} ¦ −1/2 ¦ -\$0.50 ¦ \$-0.5
1200 ¦ 1,200 ¦ 1{,}200 ¦ 1 200 ¦ $1,200.00 ¦ 1.2 thousand ¦ 1.2 \times 10^3 ¦ 1200 \text{ km/h} ¦ 1200kg ¦ USD 1200
4 ¦ 04 ¦ four ¦ x = 4 ¦ 4th ¦ 4 times ¦ \sqrt{2}\sqrt{8} ¦ \log_2 16 ¦ 2 + 2 = 4 ¦ \mathbf{4} ¦ 4 m^2 ¦ She has 4 apples
0 ¦ -0 ¦ 0.00 ¦ x - x ¦ \sin^2 x + \cos^2 x - 1
3000000 ¦ 3 million ¦ \$3 \text{ million} ¦ \$3M ¦ 30 lakh
27 ¦ \boldsymbol{27} ¦ {\bf 27} ¦ \color{red}{27} ¦ twenty-seven ¦ 27~\text{cm} ¦ 27 \text{ K} ¦ US\$27 ¦ \$27/hour
28 ¦ 28 T-shirts ¦ \$28 \text{ a day} ¦ 28 (twenty-eight) ¦ Total cost: $28 ¦ Tom's age = 28 ¦ 28, since 7 * 4 = 28
2/3 ¦ two thirds ¦ 0.\bar{6}
-\sqrt[3]{2} ¦ \sqrt[3]{-2}
|x - 5| ¦ \sqrt{(5-x)^2}
5 - x
|xy|
xy
\frac{\sqrt{2}}{2} ¦ \frac{1}{\sqrt2} ¦ sqrt(2)/2 ¦ √2/2 ¦ 0.5\sqrt{2} ¦ \cos 45^\circ
12\pi ¦ 12π ¦ 12 pi ¦ 12\pi \text{ cm}^2 ¦ \pi \cdot 12
3+4i ¦ 4i + 3 ¦ (2+i)^2
x^2+x ¦ x(x+1) ¦ x² + x ¦ x**2 + x ¦ f(x) = x + x^2
x ¦ \frac{2x}{2}
|x| ¦ \sqrt{x^2}
2ab ¦ 2 ba ¦ a \cdot 2b
\frac{\sqrt{2}}{10^{30}} ¦ \sqrt{2} \times 10^{-30}
\frac{\sqrt{3}}{10^{30}}
x + 2y - 3 = 0 ¦ 2x + 4y = 6 ¦ 3 - x = 2y
x + y < 3 ¦ 6 > 2x + 2y
x + y > 3
(1, 2) ¦ \left( 1,\, 2 \right) ¦ (1.0,\frac42) ¦ \begin{pmatrix} 1 \\ 2 \end{pmatrix} ¦ 1 < x < 2 ¦ (x, y) = (1, 2)
(2, 1)
(1,200) ¦ (1, 200) ¦ (1; 200)
[1, 2) ¦ 1 \le x < 2 ¦ 2 > x >= 1 ¦ x \in [1,2)
[3, \infty) ¦ x \geq 3 ¦ [3, +∞) ¦ [3, inf) ¦ \{x \mid x \ge 3\}
(-\infty,1)\cup(4,\infty) ¦ (4, ∞) U (-∞, 1) ¦ x < 1 \text{ or } x > 4
1, 2 ¦ 2,1 ¦ \{1, 2\} ¦ 1 \text{ and } 2 ¦ x = 2 \text{ or } x = 1
1, 2, 2
\pm 6 ¦ 6, -6 ¦ x = ±6
1 \pm \sqrt{5} ¦ 1+\sqrt5, 1-\sqrt5
\begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix} ¦ \begin{bmatrix}1&2\\3&4.0\end{bmatrix}
\begin{pmatrix} 1 & 3 \\ 2 & 4 \end{pmatrix}
\emptyset ¦ \varnothing ¦ \text{no real solutions} ¦ \{\}
\infty ¦ infinity ¦ +∞
-\infty
52_8 ¦ 52_{8} ¦ 52₈
B ¦ (B) ¦ b ¦ \textbf{(B)} ¦ B) ¦ B. the moon ¦ Option B ¦ (B) 17
C ¦ C, because it is the largest ¦ c) ¦ C (18 km/h) ¦ 18 km/h (option C) ¦ So option C is correct
A, C ¦ (C) and (A)
east ¦ East ¦ \text{the east} ¦ "east"
seat
3:45 pm ¦ 3:45 \text{ P.M.}
""")


@pytest.mark.parametrize("spellings", CLASSES, ids=lambda spellings: spellings[0])
def test_spellings_of_one_answer_agree(spellings):
    for spelling in spellings:
        assert grade(rf"Answer: \boxed{{{spelling}}}", spellings[0]) is Verdict.RIGHT, spelling
        assert grade(spellings[0], spelling) is Verdict.RIGHT, spelling
        assert canonical(spelling) == canonical(spellings[0]), spelling


def test_different_answers_differ():
    for (first, *_), (second, *_) in combinations(CLASSES, 2):
        assert not grade(first, second), (first, second)
        assert canonical(first) != canonical(second), (first, second)


@pytest.mark.parametrize(
    ("answer", "gold", "verdict"),
    rows(r"""
    5 cm ¦ 5 \text{ centimetres} ¦ right
    5 cm ¦ 5 \text{ m} ¦ wrong
    5 cm ¦ 5 \text{ cm}^2 ¦ wrong
    5 cm³ ¦ 5 square centimetres ¦ wrong
    5 sq cm ¦ 5 \text{ cm}^{2} ¦ right
    5 feet cubed ¦ 5 cubic ft ¦ right
    5 red apples ¦ 5 apple ¦ right
    100% pink ¦ 100% red ¦ undecided
    True, False ¦ False, True ¦ undecided
    $1600 $1200 ¦ $0 $2800 ¦ undecided
    2(3)x ¦ 6x ¦ right
    2\frac{1}{2}x ¦ 2.5x ¦ right
    \sin(30°)x ¦ x/2 ¦ right
    D. we do not know ¦ D ¦ right
    10^{2000} ¦ 10^{2000} - 1 ¦ wrong
    100^{1000} - 1 ¦ 10^{2000} - 1 ¦ right
    x \ne 2 ¦ (-\infty,2)\cup(2,\infty) ¦ undecided
    The treaty of 1919 ¦ The war of 1919 ¦ undecided
    5 cents ¦ \$5 ¦ wrong
    3 dozen ¦ 36 ¦ right
    0.35 ¦ 35\% ¦ right
    0.35\% ¦ 35\% ¦ wrong
    0.333333 ¦ \frac13 ¦ right
    0.33 ¦ \frac13 ¦ wrong
    1.414214 ¦ \sqrt2 ¦ right
    1.41 ¦ \sqrt2 ¦ wrong
    123456.7 ¦ 123456.72 ¦ wrong
    \sqrt{2} \approx 1.41 ¦ \sqrt2 ¦ right
    52 ¦ 52_8 ¦ right
    42 ¦ 52_8 ¦ wrong
    y = 5 ¦ x = 5 ¦ wrong
    y = 2, x = 1 ¦ (1, 2) ¦ right
    x = 2, y = 1 ¦ x = 1, y = 2 ¦ wrong
    2x - y + 3 = 0 ¦ y = 2x + 3 ¦ right
    2x ¦ 2 ¦ wrong
    2 xy ¦ 2 ¦ wrong
    (C) 17 ¦ 17 ¦ right
    A or B ¦ A ¦ wrong
    5 or 6 ¦ 5 ¦ wrong
    5 apples or 6 ¦ 5 ¦ wrong
    5 squared ¦ 5 ¦ undecided
    5 and a half ¦ 5 ¦ wrong
    3 hours 20 minutes ¦ 3 ¦ undecided
    It is not 45 ¦ 45 ¦ undecided
    not 45 ¦ 45 ¦ undecided
    Sam pays **$12** for 3 pens ¦ 12 ¦ right
    Sam pays $12 for 3 pens ¦ 12 ¦ right
    Sam pays $12 for 3 pens ¦ 3 ¦ undecided
    Sam has 12 pens and 3 pads ¦ 12 ¦ undecided
    one third ¦ 1 ¦ wrong
    one hundred five ¦ 100 ¦ wrong
    A. 3, B. 4 ¦ A ¦ wrong
    It cannot be determined from the 7 boxes ¦ 7 ¦ undecided
    None of the 4 options ¦ 4 ¦ undecided
    a + b = 3 + 1 = 4 ¦ 4 ¦ right
    Sam pays $12 for 3 pens ¦ 13 ¦ wrong
    The sum of 3 and 4 is 7 ¦ 7 ¦ right
    Yes, since both are even ¦ yes ¦ right
    Apollo 11 ¦ Gemini 11 ¦ wrong
    \frac{1}{ + }) ¦ 1 ¦ undecided
    """),
)
def test_verdicts(answer, gold, verdict):
    assert grade(f"Answer: {answer}", gold) is Verdict(verdict)


@pytest.mark.parametrize(
    ("response", "answer"),
    [
        ("42", "42"),
        ("-3", "-3"),
        (r"So $x = \boxed 5$.", "5"),
        (r"\boxed{\{1, 2\}}", r"\{1, 2\}"),
        ("\boxed{7}", "7"),  # \b read as a backspace
        ("$\\boxed{2}$\nand\n$\\boxed{3}$", "2, 3"),
        (r"\boxed{4} \boxed{4}", "4"),
        ("Answer: \\boxed{42}\nCheck: 42 / 6 = \\boxed{7}", "42"),
        ("Answer: 30\nThat skips the refund.\nAnswer: 24", "24"),
        ("**Final Answer**\n\n\\[\n\\frac{1}{2}\n\\]", r"\frac{1}{2}"),
        ("Answer: 48. That took 3 steps.", "48"),
        ("The answer is $12.50. That took 3 steps.", "$12.50"),
        ("The final answer is: $x^2$. I hope it is right.", "x^2"),
        ("<think>3</think><answer>4</answer>", "4"),
        ("It is 3 * 4.\nSo Sam pays $12.", "So Sam pays $12"),
        (r"Either \boxed{5} or maybe \boxed{6}", "5, 6"),
        (r"Answer: \boxed{5} or 6", "5, 6"),
        (r"Answer: \boxed{24}, not \boxed{30}", "24"),
        (r"Answer: \boxed{24} (from \boxed{12} a shelf)", "24"),
        (r"I got \boxed{3}, but that is wrong. The final answer is 4.", "4"),
        (r"\boxed{3}. Wait, let me check. The answer is the same.", "3"),
        ("The answer is 42. I hope this answer is helpful.", "42"),
        ("Answer: St. Louis<|im_end|>", "St. Louis"),
        ('{"reasoning": "6 * 7", "answer": 42}', "42"),
        ("We divide by $8r^4$.\nThis gives us $5r^5$.", "This gives us $5r^5$"),
        (r"[THINK]so \boxed{3} but", None),
        ("Now check if the answer is 42", None),
        ("Answer: \\boxed{3}\nNo, wait.\nAnswer: \\boxed{\\frac{1}{", None),
        (r"First \boxed{3}, then \boxed{4", None),
        (r"<think>\boxed{3}</think>", None),
        (r"Answer: \boxed{answer}", None),
        (r"Answer: \boxed{\text{}}", None),
        ("Answer:", None),
        ("Given: 7 boxes.", None),
        ("There are 18 rows, so first I take 18", None),
        ("There are 18 rows.\nEach row has 4 seats.", None),
        ("I don't know.", None),
    ],
)
def test_extraction(response, answer):
    assert extract_answer(response) == answer
    assert (grade(response, "99") is Verdict.NO_ANSWER) == (answer is None)


@pytest.mark.parametrize("gold", [18, 18.0, Fraction(36, 2), "018", "9 + 9 = 18\n#### 18", r"Thus $\boxed{18}$."])
def test_forms_of_gold(gold):
    assert grade("Answer: 18", gold) is Verdict.RIGHT


@pytest.mark.parametrize("gold", ["", " ", None, float("nan"), ["1"]])
def test_a_missing_gold_answer_is_an_error(gold):
    with pytest.raises(InputError, match="gold answer"):
        grade("Answer: 1", gold)


def test_limits():
    with pytest.raises(LimitError):
        grade("1" * (MAX_CHARACTERS + 1), "1")
    long = "1" + "+0" * (MAX_ANSWER_CHARACTERS // 2)
    assert grade(f"Answer: {long[:-2]}", "1") is Verdict.RIGHT
    assert grade(f"Answer: {long}", "1") is Verdict.UNDECIDED
    assert grade("Answer: " + "(" * MAX_DEPTH + "1" + ")" * MAX_DEPTH, "1") is Verdict.RIGHT
    assert grade("Answer: " + "(" * (MAX_DEPTH + 1) + "1" + ")" * (MAX_DEPTH + 1), "1") is Verdict.UNDECIDED
    assert canonical(long) != canonical("1")


def test_an_answer_is_never_run(tmp_path):
    target = tmp_path / "ran"
    assert not grade(rf"Answer: \boxed{{open('{target}','w')+x}}", "x+1")
    assert not target.exists()
