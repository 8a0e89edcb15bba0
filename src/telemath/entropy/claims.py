"""What each sample claims, and whether the claims can be compared exactly."""

from collections.abc import Sequence
from dataclasses import dataclass

from telemath.answers.extraction import declines, extract_answer, stated_answer
from telemath.answers.reading import read
from telemath.answers.values import Formula, Group, Named, Value, Words
from telemath.entropy.samples import Sample
from telemath.errors import LimitError
from telemath.lang.keywords import keyword_of
from telemath.lang.reply import visible_text

_VERDICTS = ("yes", "no", "true", "false")


@dataclass(frozen=True, slots=True)
class Claim:
    answer: str | None
    """The final answer."""
    statement: str | None
    """The answer where one is marked, or else all that the reader sees."""
    exact: bool
    """Whether the answer is a number, formula, choice or verdict, or was plainly meant to be."""

    @classmethod
    def of(cls, sample: Sample) -> "Claim":
        text = visible_text(sample.text if sample.answer is None else sample.answer).strip()
        marked = stated_answer(text)
        if not marked and (not text or declines(text)):
            return cls(None, None, False)
        if not marked and ("\\boxed" in text or keyword_of(text.partition("\n")[0]) in ("Given", "Answer")):
            return cls(None, None, True)  # a trace that never came to its answer
        answer = marked or extract_answer(text) or sample.answer
        return cls(answer, marked or text, answer is not None and _is_exact(answer, worked="=" in text))


def are_exact(claims: Sequence[Claim]) -> bool:
    """Whether at least half of those that say anything are exact. Cut-off working says nothing."""
    said = [claim.exact for claim in claims if claim.exact or claim.statement]
    unfinished = sum(claim.answer is None and "=" in (claim.statement or "") for claim in claims)
    return any(said) and 2 * sum(said) >= len(said) - unfinished


def _is_exact(answer: str, worked: bool) -> bool:
    """A sentence is more than its number, as in "Aldrin landed in 1969", unless it concludes a calculation."""
    try:
        value = read(answer)
    except LimitError:
        return False
    return _is_value(value) or (worked and isinstance(value, Words) and value.result is not None)


def _is_value(value: Value) -> bool:
    match value:
        case Words(text):
            return text in _VERDICTS
        case Formula(latex):
            return len(latex) == 1 or not latex.replace(".", "").replace(" ", "").isalpha()  # UK is a word
        case Group(items=items):
            return all(map(_is_value, items))
        case Named():
            return _is_value(value.value)
    return True
