"""Solutions to train on: a teacher's, or those of GSM8K's kind converted. Only right and valid ones are kept."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from telemath.answers import grade
from telemath.errors import InputError
from telemath.evaluation import Problem, evaluate
from telemath.lang.solution import trace_of
from telemath.lang.styles import answer_line
from telemath.lang.validator import validate

_CALCULATION = re.compile(r"<<([^<>=]+)=([^<>=]+)>>")
_MEANING = re.compile(r"[$\d.,/]*(%?(?: [A-Za-z][A-Za-z'’-]*){0,4})")  # the result again, and the words that follow it
_OPERATOR = re.compile(r"(?<=[\d)]) *([-+*/]) *")
_LOOSE_END = re.compile(r"(?: (?:a|an|and|at|by|for|from|her|his|in|of|on|so|that|the|their|to|with))+$")


class Example(NamedTuple):
    question: str
    style: str
    solution: str


def converted(problems: Sequence[Problem], styles: Sequence[str]) -> list[Example]:
    """Every style gets the same problems."""
    if not any(_CALCULATION.search(problem.solution) for problem in problems):
        raise InputError(
            "With no teacher, the answers must be worked solutions in GSM8K's form, with <<48/2=24>> and #### 24. "
            "Name a teacher to have it write them."
        )
    examples = []
    for problem in problems:
        lines, ending = (
            [line.strip() for line in problem.solution.split("\n") if line.strip()],
            answer_line(problem.answer),
        )
        solutions = {
            "cot": "\n".join([*(_CALCULATION.sub("", line) for line in lines), ending]),
            "telemathlang": "\n".join([*(step for line in lines for step in _steps(line)), ending]),
        }
        if lines and _is_usable(solutions["telemathlang"], "telemathlang", problem):
            examples += [Example(problem.question, style, solutions[style]) for style in styles]
    return examples


def taught(data: Any, teacher: str, styles: Sequence[str], **options: Any) -> list[Example]:
    """`options` go to `evaluate`, which saves each reply as it arrives."""
    examples = []
    for style in styles:
        rows = evaluate(data, teacher, style, **options).rows
        if failed := [row for row in rows if row.outcome == "failed"]:
            raise InputError(
                f"{len(failed)} calls to {teacher} failed; run it again to retry. First: {failed[0].error!r}"
            )
        solutions = [(row.problem, trace_of(row.reply.text)) for row in rows if row.outcome == "right" and row.reply]
        examples += [Example(each.question, style, text) for each, text in solutions if _is_usable(text, style, each)]
    return examples


def _steps(line: str) -> Iterator[str]:
    """Each calculation, with the few words that say what its result is. A line with none stays whole."""
    calculations = list(_CALCULATION.finditer(line))
    if not calculations:
        yield f"Let: {line[4:]}" if line.startswith("Let ") else f"So: {line}"
    for found in calculations:
        meaning = _MEANING.match(line, found.end())
        words = _LOOSE_END.sub("", meaning[1]) if meaning else ""
        expression = _OPERATOR.sub(r" \1 ", found[1].strip())
        yield f"Then: {expression} = {found[2].strip()}{words}"


def _is_usable(solution: str, style: str, problem: Problem) -> bool:
    return bool(grade(solution, problem.answer)) and (style == "cot" or not validate(solution).problems)
