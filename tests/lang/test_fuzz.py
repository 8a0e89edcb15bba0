"""Random text made of the pieces that the readers look for."""

from hypothesis import given, settings
from hypothesis import strategies as st

from telemath import Verdict, grade, validate
from telemath.answers import canonical, extract_answer
from telemath.lang.arithmetic import evaluate, result_after

PIECES = [
    *r"""0 1 2 12 007 1,200 .5 2.50 1e9 + - * / ÷ ^ ! % = == ≈ < ≥ ( ) [ ] { } \{ \} , ; : . ... $ ** ` & _ ² ½ ٣ °
    \ \\ \frac \sqrt \binom \boxed{ \text{ \overline{ \pm \cup \infty \pi \[ \] \begin{pmatrix} \end{pmatrix}
    x A (B) of or and is the So, cm million percent two Then: Let: Answer: #### <think> </think>""".split(),  # noqa: SIM905
    *[" "] * 12,
    "\n",
    "\r\n",
    "answer is ",
]
texts = st.lists(st.sampled_from(PIECES), max_size=20).map("".join) | st.text(max_size=40)
fuzz = settings(derandomize=True, deadline=None, max_examples=300)


@fuzz
@given(texts)
def test_problems_lie_on_real_lines(text):
    report = validate(f"Then: {text}")
    lines = 1 + text.count("\n") + text.count("\r")
    assert all(1 <= item.line <= lines for item in (*report.problems, *report.steps))
    assert report.answer is not None or not report.valid


@fuzz
@given(texts)
def test_a_supplied_result_is_never_called_false(text):
    line = "Then: " + " ".join(text.split()) + " ="
    if (result := result_after(line)) is not None:
        assert evaluate(result) is not None
        assert f"not {result}." not in str(validate(f"{line} {result}").problems)


@fuzz
@given(texts)
def test_a_closing_answer_line_wins_over_any_thinking(text):
    assert extract_answer(f"<think>{text}</think>\nAnswer: \\boxed{{42}}") == "42"


@fuzz
@given(texts)
def test_any_reply_gets_a_verdict_and_a_key(text):
    answer = extract_answer(f"Answer: {text}")
    assert (grade(f"Answer: {text}", "2") is Verdict.NO_ANSWER) == (answer is None)
    assert len({canonical(text), canonical(text)}) == 1
