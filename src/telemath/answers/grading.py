"""Grades a reply against the gold answer."""

from decimal import Decimal
from enum import Enum
from numbers import Number

from telemath.answers.equivalence import Comparison
from telemath.answers.extraction import extract_answer, stated_answer
from telemath.answers.reading import read
from telemath.errors import InputError, LimitError
from telemath.lang.reply import visible_text


class Verdict(Enum):
    """The outcome of grading. Only RIGHT is truthy."""

    RIGHT = "right"
    WRONG = "wrong"
    NO_ANSWER = "no_answer"
    UNDECIDED = "undecided"

    def __bool__(self) -> bool:
        return self is Verdict.RIGHT


def grade(response: str, gold: str | float) -> Verdict:
    """Compare the final answer of `response`, a whole reply or a bare answer, with `gold`.

    `gold` is a bare answer, a number, or a worked solution that ends in a box or in "#### 18".

    >>> grade("Answer: 10/16", r"\\frac{5}{8}")
    <Verdict.RIGHT: 'right'>
    """
    expected = _gold_answer(gold)
    if isinstance(response, str) and response.strip() == expected:
        return Verdict.RIGHT
    answer = extract_answer(response)
    if answer is None:
        return Verdict.NO_ANSWER
    try:
        same = answer == expected or Comparison().same(read(answer), read(expected))
    except LimitError:
        return Verdict.UNDECIDED
    return Verdict.UNDECIDED if same is None else Verdict.RIGHT if same else Verdict.WRONG


def _gold_answer(gold: object) -> str:
    if not isinstance(gold, str | Number) or (isinstance(gold, float | Decimal) and gold != gold):
        raise InputError(f"The gold answer must be text or a number, not {gold!r:.40}.")
    text = visible_text(str(gold)).strip()
    if not text:
        raise InputError("The gold answer is empty.")
    return text if text.isalnum() else stated_answer(text) or text
