"""Read problems from a CSV or JSON Lines file."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from telemath.errors import InputError
from telemath.json_rows import Row, json_rows

_SEPARATORS = ",;\t|"
_MAX_TITLE_ROWS = 20
_QUESTION_COLUMNS = ("question", "problem")
_NEEDED = "the columns 'question' (or 'problem') and 'answer'"
_REGIONAL_NUMBER = re.compile(r"-?\d[\d.]*,\d+|-?[1-9]\d{0,2}(\.\d{3})+")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Problem:
    row: int
    """Where the problem is in its file, from 1, as an editor or a spreadsheet numbers it."""
    question: str
    answer: str
    solution: str = field(default="", compare=False)
    """The worked solution before the answer, where the label has one, as in GSM8K."""


def read_problems(path: str | Path, limit: int | None = None) -> list[Problem]:
    """The first `limit` problems of a file. A row that cannot be used is an `InputError` that gives its number."""
    path = Path(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
        is_json = path.suffix.lower() in (".json", ".jsonl") or text.lstrip().startswith(("{", "["))
        rows = json_rows(text) if is_json else _table_rows(text)
        problems = [_problem(number, cells) for number, cells in islice(rows, limit)]
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV or JSON Lines, in UTF-8.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if not problems:
        raise InputError(f"{path} holds no problems")
    return problems


def gold_answer(label: str) -> str:
    """The answer in a label, which in GSM8K's form is a worked solution that ends in `#### 18`."""
    return label.rpartition("####")[2].strip()


def _problem(number: int, cells: list[tuple[str, Any]]) -> Problem:
    def column(*names: str) -> str:
        for name in names:
            values = [value for key, value in cells if _column_name(key) == name]
            if len(values) > 1:
                raise InputError(f"row {number} has {len(values)} columns named {name!r}")
            if values and isinstance(values[0], list | dict):
                raise InputError(f"row {number}: the {name} must be text or a number, not a list or an object")
            if values and values[0] is not None:
                return str(values[0]).strip()
        return ""

    if any(_column_name(key) in ("choices", "options") and value for key, value in cells):
        raise InputError(
            f"row {number} keeps its choices in a column of their own, which the model would not see. "
            "Write them into the question, and give the right letter as the answer."
        )
    question, label = column(*_QUESTION_COLUMNS), column("answer")
    problem = Problem(number, question, gold_answer(label), label.rpartition("####")[0].strip())
    if not problem.question or not problem.answer:
        raise InputError(f"row {number} has no {'answer' if problem.question else 'question'}. Rows need {_NEEDED}.")
    if _SURROGATE.search(problem.question):
        raise InputError(f"row {number}: the question holds half of a Unicode surrogate pair")
    return problem


def _column_name(cell: str) -> str:
    return cell.strip().casefold()


def _table_rows(text: str) -> Iterator[Row]:
    separator, header_row, header = _find_header(text)
    names = [_column_name(cell) for cell in header]
    width = max(index for index, name in enumerate(names, 1) if name)
    body = islice(io.StringIO(text), header_row, None)
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    number = header_row
    try:
        for number, cells in enumerate(reader, header_row + 1):
            if not "".join(cells).strip() or cells == header:
                continue
            if "".join(cells[width:]).strip():
                raise InputError(f"row {number} has more cells than the header. Quote text that holds {separator!r}.")
            row = list(zip(names, cells, strict=False))
            answer = dict(row).get("answer", "").strip()
            if separator == ";" and _REGIONAL_NUMBER.fullmatch(answer):
                raise InputError(
                    f"row {number}: in a file with semicolons, the answer {answer!r} can be read in two ways. "
                    "Save the file with commas between cells and with decimal points."
                )
            yield number, row
    except csv.Error as error:
        raise InputError(f"row {number + 1} is not valid CSV: {error}") from error


def _find_header(text: str) -> tuple[str, int, list[str]]:
    """The separator, and the number and cells of the row that names the columns."""
    for number, line in enumerate(islice(io.StringIO(text), _MAX_TITLE_ROWS + 1), 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
            names = {_column_name(cell) for cell in cells}
            if "answer" in names and not names.isdisjoint(_QUESTION_COLUMNS):
                return separator, number, cells
    raise InputError(f"found no header row with {_NEEDED}")
