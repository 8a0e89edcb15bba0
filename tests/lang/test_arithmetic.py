from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from telemath.lang.arithmetic import evaluate, result_after
from telemath.lang.expression import MAX_DEPTH, MAX_DIGITS


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("2 + 5 * 3", 17),
        ("0.1 + 0.2", "3/10"),
        ("-2^2", -4),
        ("2^3^2", 512),
        ("2**-2", "1/4"),
        ("8^(2/3)", 4),
        ("3² + 4²", 25),
        ("12 / 3 * 2", 8),
        ("6 / 1/2", 12),
        ("1/2 ÷ 1/4", 2),
        ("3 x 4", 12),
        ("2(3 + 4)", 14),
        ("[1 + 2] × (3 − 5)", -6),
        ("2 1/2", "5/2"),
        ("-2½", "-5/2"),
        (r"3\frac14", "13/4"),
        (r"\dfrac{1}{2} + \tfrac{1}{3}", "5/6"),
        (r"\left(\frac{2}{3}\right)^{2} \cdot 9", 4),
        (r"\sqrt{\frac{9}{4}} + \sqrt[3]{27}", "9/2"),
        (r"\binom{5}{2} + 4!", 34),
        (r"0.1\overline{6}", "1/6"),
        (r"0.\bar3", "1/3"),
        (r"\sqrt[3]{-8}", -2),
        ("20% of $1,200", 240),
        (r"15\% \times \$1{,}200", 180),
        ("€1,234,567.50 * 2", 2469135),
        ("1.5e3", 1500),
        ("１２＋３", 15),
    ],
)
def test_evaluate_is_exact(expression, value):
    result = evaluate(expression)
    assert result == Fraction(value)
    assert isinstance(result, Fraction)


NOT_ARITHMETIC = ["", "x + 1", "2x", "3 +", "(1 + 2", "1 + 2)", "1 2", "3,5 + 1", "3:30", "7 % 3", "0x10", "__import__"]
NO_RATIONAL_VALUE = ["1/0", "0^0", "0^-1", r"\sqrt{2}", "(-8)^(1/2)", "(-1)!", "2.5!", "0.333..."]
AMBIGUOUS = ["6 ÷ 2(1 + 2)", "1/2(4)", "8/4/2", "2 1/2^2", "2 5/2", "5!!"]
TOO_LARGE = ["9^9^9^9", "1e999999999", "1e-999999999", "99999999!", r"\binom{10^9}{10^8}", "2^(1/10^900)"]


@pytest.mark.parametrize("expression", NOT_ARITHMETIC + NO_RATIONAL_VALUE + AMBIGUOUS + TOO_LARGE)
def test_evaluate_declines(expression):
    assert evaluate(expression) is None


def test_limits_of_size_and_nesting():
    assert evaluate("9" * MAX_DIGITS) == 10**MAX_DIGITS - 1
    assert evaluate("9" * (MAX_DIGITS + 1)) is None
    assert evaluate("10^600 * 10^600") is None
    assert evaluate("(" * MAX_DEPTH + "1" + ")" * MAX_DEPTH) == 1
    assert evaluate("(" * (MAX_DEPTH + 1) + "1" + ")" * (MAX_DEPTH + 1)) is None
    assert evaluate("-" * 10_000 + "1") is None
    assert evaluate("+".join(["1"] * 10_000)) == 10_000


def _combine(parts):
    (left, a), operator, (right, b) = parts
    if operator in "+-" or b == 0:
        return (f"({left} - {right})", a - b) if operator == "-" else (f"({left} + {right})", a + b)
    if operator in ("*", r"\times"):
        return f"({left} {operator} {right})", a * b
    return (rf"(\frac{{{left}}}{{{right}}})" if operator == "frac" else f"({left} / {right})"), a / b


numbers = st.integers(0, 10**6).flatmap(
    lambda n: st.sampled_from([(f"{n:,}", Fraction(n)), (f"${n // 100}.{n % 100:02}", Fraction(n, 100))])
)
operators = st.sampled_from(["+", "-", "*", r"\times", "/", "frac"])
expressions = st.recursive(numbers, lambda inner: st.tuples(inner, operators, inner).map(_combine), max_leaves=8)


@settings(derandomize=True, deadline=None)
@given(expressions)
def test_a_printed_expression_evaluates_to_its_value(expression):
    text, value = expression
    assert evaluate(text) == value
    result = result_after(f"Then: y = {text} =")
    assert result is None or evaluate(result) == value


@pytest.mark.parametrize(
    ("line", "result"),
    [
        ("Then: total = 12 * 4 =", "48"),
        ("- **Then:** 3 × $1,200 = ", "3600"),
        ("Then: she earns 12 * 4 =", "48"),
        ("Then: A pen costs $3, so 5 pens cost 5 * $3 =", "15"),
        ("So: In 2 days they pick 45 + 27 =", "72"),
        ("Then: Twice his age is 35 * 2 =", "70"),
        ("Then: In 2 days he has a total of 45 + 27 =", "72"),
        ("Then: He is left with 20 - 5 =", "15"),
        ("Then: With 3 guests she has to give 3 * 4 =", "12"),
        ("Then: total = (12 + 3) * 4 =", "60"),
        ("Then: total = 2 * (12 + 3) =", "30"),
        ("Then: 2n = 17 - 3 =", "14"),
        ("Then: 2 + 3 = 5, 5 * 4 =", "20"),
        ("Then: a = 5, a * 4 =", "20"),
        ("So: 5 - 12 =", "-7"),
        ("So: 7 / 2 =", "3.5"),
        ("So: 0.1 + 0.2 =", "0.3"),
        ("So: 1/2 + 1/3 =", "5/6"),
        (r"So: $\frac{1}{3} - \frac{1}{2} =", r"-\frac{1}{6}"),
        ("So: 20% * 50 =", "10"),
        ("12*4=", "48"),
    ],
)
def test_result_after(line, result):
    assert result_after(line) == result


@pytest.mark.parametrize(
    "line",
    [
        "Then: 12 * 4",
        "=",
        "Then: 12 * 4 >=",
        "Then: 12 * 4 !=",
        "Then: total =",
        "Then: 12 =",
        "Then: x * 3 + 4 =",
        "Then: x - 2 + 4 =",
        "Then: half of 10 + 2 =",
        "Then: day 1 + 2 =",
        "Then: add 5 to 3 * 4 =",
        "Then: add it to 3 * 4 =",
        "Then: twice the cost for 3 + 4 =",
        "Then: half the total of 10 + 2 =",
        "Then: 20% of the cost of 10 + 2 =",
        "Then: 3 times a total of 10 + 2 =",
        "Then: he wants to double 10 + 2 =",
        "Then: 5 pens cost half of 10 + 2 =",
        "Then: on day 2 they double 10 + 2 =",
        "Then: on day 2 she has x + 10 + 2 =",
        "Then: on day 2 multiply it by 10 + 2 =",
        "Then: sin(30) + 1 =",
        "Then: 20 / 3 =",
        "Then: 3/4 =",
        "Then: 3 inches is 3 / 24 =",
        "Then: 23 mod 5 =",
        "Then: mod 7, 3 * 5 =",
        "Then: in base 8, 7 + 1 =",
        "Then: with remainder, 23 / 5 =",
        "Then: rounding up, 7 / 2 =",
        "Assume: 2 + 2 =",
        "Then: if 2 + 2 =",
        "Then: 1 km + 500 m =",
        "Then: 2 hours * 3 =",
        "Then: 200 + 10% =",
        "Then: 20% + 30% =",
        "Then: 1/4 * 100% =",
        "Then: 1 + 2 + ... + 6 =",
        "Then: 9^999 =",
    ],
)
def test_result_after_declines(line):
    assert result_after(line) is None


@pytest.mark.parametrize(
    ("earlier", "result"),
    [
        (["Let: n = 12"], "48"),
        (["Given: 3 crates", "Then: n = 3 * 4 = 12"], "48"),
        (["Let: k = 2, n = 2.5"], "10"),
        (["Let: n = 12", "Then: n = 13"], None),
        (["Let: n = 12", "Then: n = n + 1"], None),
        (["Then: n = 12 or n = 13"], None),
        (["Then: n = 12, 13"], None),
        (["Assume: n = 12"], None),
        (["Case: n = 12"], None),
        (["Then: 2 n = 12"], None),
        (["Then: n = 10/3 = 3.33"], None),
        (["Let: n = 30 minutes"], None),
        (["Approach: work modulo 5", "Let: n = 12"], None),
    ],
)
def test_result_after_uses_names_only_when_sure(earlier, result):
    assert result_after("Then: n * 4 =", earlier) == result


def test_names_of_several_words():
    assert result_after("Then: share = total cost / people =", ["Let: total cost = $48", "Let: people = 4"]) == "12"


def test_a_division_is_left_alone_once_remainders_matter():
    assert result_after("Then: 23 / 5 =", ["Approach: divide with remainder"]) is None
    assert result_after("Then: 4 * 5 =", ["Approach: divide with remainder"]) == "20"
