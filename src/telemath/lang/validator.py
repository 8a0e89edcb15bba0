"""Checks a TeleMathLang trace: its syntax, its answer and its arithmetic."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from telemath.answers.extraction import stated_answer
from telemath.lang.arithmetic import false_equations, split_line
from telemath.lang.equations import Scope
from telemath.lang.keywords import KEYWORDS
from telemath.lang.parser import Block, Step, parse
from telemath.lang.reply import visible_text

_USE_A_KEYWORD = f"Begin the line with one of {', '.join(KEYWORDS)} and a colon, or remove it."
_END_WITH_ANSWER = r"End with one line of the form Answer: \boxed{result}"
_RUNS_ON = re.compile(r"(?:[-+/=×÷(]| \*|\\times|\\cdot)[ \\]{0,4}$")
_CARRIES_ON = re.compile(r"[& ]*(?:[-+*/=×÷)]|\\times|\\cdot)")


@dataclass(frozen=True, slots=True)
class Problem:
    """A fault on a physical line, counted from 1. `message` tells the model what to change."""

    line: int
    code: str
    message: str

    def __str__(self) -> str:
        return f"Line {self.line}: {self.message}"


@dataclass(frozen=True, slots=True)
class Report:
    """The steps of a trace, its answer if it states one, and its problems in line order."""

    answer: str | None
    steps: tuple[Step, ...]
    problems: tuple[Problem, ...]

    @property
    def valid(self) -> bool:
        """Whether the syntax is right. False arithmetic is a problem, but not one of syntax."""
        return all(problem.code == "arithmetic" for problem in self.problems)


def validate(text: str) -> Report:
    """Check a model's reply. Thinking blocks are skipped.

    >>> report = validate("Then: 12 * 4 = 46\\nAnswer: 46")
    >>> report.valid, report.answer, report.problems[0].code
    (True, '46', 'arithmetic')
    """
    visible = visible_text(text)
    blocks = parse(visible)
    answer = stated_answer(visible)
    steps = tuple(Step(block.line, block.label, block.text) for block in blocks if block.label in KEYWORDS)
    problems = [*_line_problems(blocks), *_answer_problems(blocks, answer), *_arithmetic_problems(blocks)]
    return Report(answer, steps, tuple(sorted(problems, key=lambda problem: problem.line)))


def _line_problems(blocks: list[Block]) -> Iterator[Problem]:
    last_answer = max((block.line for block in blocks if block.label == "Answer"), default=None)
    for block in blocks:
        if last_answer is not None and block.line > last_answer:
            yield Problem(block.line, "after_answer", "Nothing may follow the Answer line. Move this up or remove it.")
        elif block.label is None and (word := block.text.partition(" ")[0]) in KEYWORDS:
            yield Problem(block.line, "no_keyword", f'Put a colon after the keyword, as in "{word}:".')
        elif block.label is None:
            yield Problem(block.line, "no_keyword", f"This line has no keyword. {_USE_A_KEYWORD}")
        elif block.label not in KEYWORDS:
            yield Problem(block.line, "unknown_keyword", f'"{block.label[:40]}" is not a keyword. {_USE_A_KEYWORD}')
        elif block.label != "Answer" and not block.text:
            yield Problem(block.line, "empty_step", f"Write the step after {block.label}:, or remove the line.")


def _answer_problems(blocks: list[Block], answer: str | None) -> Iterator[Problem]:
    lines = [block.line for block in blocks if block.label == "Answer"]
    if not lines:
        last_line = blocks[-1].lines[-1][0] if blocks else 1
        yield Problem(last_line, "no_answer", f"There is no Answer line. {_END_WITH_ANSWER}")
    elif answer is None:
        yield Problem(lines[-1], "empty_answer", f"The Answer line gives no complete result. {_END_WITH_ANSWER}")


def _arithmetic_problems(blocks: list[Block]) -> Iterator[Problem]:
    scope = Scope()
    for previous, block, following in zip([None, *blocks], blocks, [*blocks[1:], None], strict=False):
        if previous and block.label is None and _RUNS_ON.search(previous.lines[-1][1]):
            continue  # the tail of a calculation
        # The step before a Contradiction is false on purpose.
        keyword = "Contradiction" if following and following.label == "Contradiction" else block.label
        for number, text in _statements(block):
            if faults := " ".join(false_equations(scope, keyword, text)):
                yield Problem(number, "arithmetic", f"{faults} Correct this and every step that uses it.")


def _statements(block: Block) -> list[tuple[int, str]]:
    """The block's lines. A calculation that is broken over several is joined, under the number of the last."""
    if block.label not in KEYWORDS:
        return [(block.line, split_line(block.text)[1])]
    if len(block.lines) == 1:
        return block.lines
    statements: list[tuple[int, list[str]]] = []
    for number, text in block.lines:
        joins = statements and (_RUNS_ON.search(statements[-1][1][-1]) or _CARRIES_ON.match(text))
        parts = statements.pop()[1] if joins else []
        parts.append(text)
        statements.append((number, parts))
    return [(number, " ".join(part.rstrip("\\ ") for part in parts)) for number, parts in statements]
