import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from telemath.lang.solution import read_solution


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Then: 5 * 25 = 125\nAnswer: 125", "125"),
        ("<think>Answer: 3</think>\nAnswer: \\boxed{4}", "4"),
        ("125", "125"),
        ("5 * 25 = 125\nSo the total is \\(125\\).", "125"),
        ("There are 5 bags.\nSo I am stuck.", ""),
        ("I have no idea.", ""),
        ("Then: 5 * 25 = 125", ""),
        ("<think>\nAnswer: \\boxed{3}", ""),
        ("", ""),
    ],
)
def test_answers_are_found_and_never_guessed(reply, answer):
    assert read_solution(reply).answer == answer


@pytest.mark.parametrize("ending", ["Answer: 125\n", "Answer: \\boxed{125}", "Answer: \\boxed{\\frac{250}{2}}\nDone"])
def test_a_reply_cut_off_anywhere_has_its_whole_answer_or_none(ending):
    reply = f"Then: side = \\boxed{{5}}\nThen: 5 * 25 = 125\n{ending}"
    answers = {read_solution(reply[:end], cut_off=True).answer for end in range(len(reply) + 1)}
    assert answers == {"", read_solution(reply).answer}


_PIECES = ["Answer:", "Then:", "\\boxed{", "}", "(", "\n", " ", "12", "=", "*", "<think>", "</think>", "B", "so"]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(_PIECES), max_size=30).map("".join), st.booleans())
def test_any_reply_has_an_answer_or_a_fault_to_report(reply, cut_off):
    solution = read_solution(reply, cut_off)
    assert solution.answer or solution.faults
    assert "think>" not in solution.reasoning
