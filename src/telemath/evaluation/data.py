"""Reads problems from a file, or from one of the papers' data sets."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from itertools import chain, islice
from pathlib import Path
from typing import Any

from telemath.errors import InputError
from telemath.evaluation.benchmarks import Source, is_sorted, sources
from telemath.evaluation.choices import LETTERS, Choices, choices_of
from telemath.evaluation.tables import ANSWER_COLUMNS, NEEDED, QUESTION_COLUMNS, column_name

_SURROGATE = re.compile("[\ud800-\udfff]")

_Cells = list[tuple[str, Any]]


@dataclass(frozen=True, slots=True)
class Problem:
    row: int
    """Where the problem is in its file, from 1, as an editor or a spreadsheet numbers it."""
    question: str
    """With its options, if it has any. `answer` is then a letter."""
    answer: str
    solution: str = field(default="", compare=False)
    """The worked solution before the answer, where the label has one, as in GSM8K."""
    options: tuple[str, ...] = field(default=(), compare=False)
    level: str = field(default="", compare=False)
    """Its difficulty, as in MATH."""


def read_problems(path: str | Path, limit: int | None = None) -> list[Problem]:
    """The first `limit` problems. A row that cannot be used is an `InputError` that gives its number.

    `path` is a file, a data set's name such as "gsm8k", or that name under a folder of data sets.
    """
    path = Path(path).expanduser()
    found: Iterator[Problem] = chain.from_iterable(map(_problems, sources(path)))
    if is_sorted(path):
        found = iter(sorted(found, key=lambda problem: sha256(problem.question.encode()).digest()))
    if not (problems := list(islice(found, limit))):
        raise InputError(f"{path} holds no problems")
    return problems


def gold_answer(label: str) -> str:
    """The answer in a label, which in GSM8K's form is a worked solution that ends in `#### 18`."""
    return label.rpartition("####")[2].strip()


def _problems(source: Source) -> Iterator[Problem]:
    @cache
    def fits_every_row() -> set[str]:
        every = (_choices(number, cells) for number, cells in source.rows())
        return set.intersection(*(set(choices.readings) for choices in every if choices and choices.readings))

    with _naming(source.name):
        for number, cells in source.rows():
            yield _problem(number, cells, fits_every_row)


def _problem(number: int, cells: _Cells, fits_every_row: Callable[[], set[str]]) -> Problem:
    question, label = _column(number, cells, *QUESTION_COLUMNS), _column(number, cells, *ANSWER_COLUMNS)
    solution, answer = label.rpartition("####")[0].strip(), gold_answer(label)
    options: tuple[str, ...] = ()
    if not question or not answer:
        raise InputError(f"row {number} has no {'answer' if question else 'question'}. Rows need {NEEDED}.")
    if choices := _choices(number, cells):
        with _naming(f"row {number}"):
            answer, options = LETTERS[choices.right(fits_every_row)], choices.texts
        question = "\n".join([question, *map("{}. {}".format, LETTERS, choices.texts)])
    if _SURROGATE.search(question):
        raise InputError(f"row {number}: the question holds half of a Unicode surrogate pair")
    level = next((str(value) for name, value in cells if column_name(name) == "level" and value is not None), "")
    return Problem(number, question, answer, solution, options, level.removeprefix("Level").strip())


def _choices(number: int, cells: _Cells) -> Choices | None:
    question, answer = _column(number, cells, *QUESTION_COLUMNS), _column(number, cells, *ANSWER_COLUMNS)
    with _naming(f"row {number}"):
        return choices_of({column_name(name): value for name, value in cells}, question, gold_answer(answer))


def _column(number: int, cells: _Cells, *names: str) -> str:
    """The text under the first of `names` that the row has."""
    for name in names:
        values = [value for key, value in cells if column_name(key) == name]
        if len(values) > 1:
            raise InputError(f"row {number} has {len(values)} columns named {name!r}")
        if values and isinstance(values[0], list | dict | bytes):
            raise InputError(f"row {number}: the {name} must be text or a number, not a list or an object")
        if values and values[0] is not None:
            return str(values[0]).strip()
    return ""


@contextmanager
def _naming(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None
