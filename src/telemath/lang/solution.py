"""A model's reply as DSPy and LangChain hand it on, and the rules for asking the model to repair it."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from telemath.answers.extraction import extract_answer
from telemath.answers.prose import is_sentence, result_of
from telemath.answers.reading import read
from telemath.answers.values import Choice, Number, result_in
from telemath.errors import LimitError
from telemath.lang.reply import visible_text
from telemath.lang.styles import ENDING
from telemath.lang.validator import Problem, validate

logger = logging.getLogger(__name__)

CUT_OFF = "The reply was cut off before its end. Be shorter."
_MAX_FAULTS_QUOTED = 5
_CLOSED_ANSWER = re.compile(r"^Answer: \\boxed\{.*\}\Z", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Solution:
    reasoning: str
    """The trace with its Answer line, and without any thinking block."""
    answer: str = ""
    """Empty until `finished`."""
    problems: tuple[Problem, ...] = ()
    """What the validator found in `reasoning`."""
    cut_off: bool = False
    """Whether the reply ran into the token limit."""
    finished: bool = True
    """False for every item of a stream but the last."""

    @property
    def false_arithmetic(self) -> list[str]:
        return [str(problem) for problem in self.problems if problem.code == "arithmetic"]

    @property
    def faults(self) -> list[str]:
        """What is worth another call to mend, worded for the model. A slip of style is not."""
        if self.answer:
            return self.false_arithmetic
        cause = CUT_OFF if self.cut_off else "The reply has no answer."
        return [f"{cause} {ENDING}", *self.false_arithmetic]

    def or_better(self, repaired: "Solution") -> "Solution":
        better = repaired.answer and (not self.answer or len(repaired.faults) < len(self.faults))
        return repaired if better else self


def read_solution(reply: str, cut_off: bool = False) -> Solution:
    """Read a whole reply. `answer` is empty if it has none, and the caller must then raise or ask again."""
    reasoning = trace_of(reply)
    if cut_off and not reply.endswith("\n") and not _CLOSED_ANSWER.search(reasoning):
        reasoning = whole_lines(reasoning)  # "Answer: 12" may have been on its way to 125.
    report = validate(reasoning)
    if cut_off:  # A box along the way is not the answer that the model was heading for.
        answer = (report.answer or "") if any(step.keyword == "Answer" for step in report.steps) else ""
    else:
        answer = report.answer or _unmarked_answer(reasoning)
    return Solution(reasoning, answer, report.problems, cut_off)


def trace_of(reply: str) -> str:
    return visible_text(reply).strip()


def whole_lines(unfinished: str) -> str:
    """All but the last line of a reply that has not ended."""
    return unfinished.rpartition("\n")[0]


def repair_request(faults: list[str]) -> str:
    """The message that follows a faulty reply."""
    return "\n".join([*faults[:_MAX_FAULTS_QUOTED], "Write the whole solution again, corrected."])


@contextmanager
def keeping_the_first_reply(call_error: type[Exception]) -> Iterator[None]:
    """Wraps a repair call, whose failure must not cost an answer that is already in hand."""
    try:
        yield
    except call_error as error:
        logger.warning("The repair call failed, so the first reply stands: %r", error)


def _unmarked_answer(reasoning: str) -> str:
    """A reply that concludes with a number or a choice has answered. One that ends on other words may not have."""
    answer = extract_answer(reasoning) or ""
    with suppress(LimitError):
        if is_sentence(answer):
            answer = extract_answer(result_of(answer) or "") or ""
        if answer and isinstance(result_in(read(answer)), Number | Choice):
            return answer
    return ""
