"""Reads the rows of a CSV, JSON Lines or Parquet file."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from telemath.errors import InputError, LimitError, require_extra
from telemath.json_rows import Row, json_rows

QUESTION_COLUMNS = ("question", "problem")
ANSWER_COLUMNS = ("answer", "answerkey", "answer key", "correct answer")
NEEDED = "the columns 'question' (or 'problem') and 'answer'"
MAX_FILE_CHARACTERS = 256_000_000

_SEPARATORS = ",;\t|"
_MAX_TITLE_ROWS = 20
_REGIONAL_NUMBER = re.compile(r"-?\d[\d.]*,\d+|-?[1-9]\d{0,2}(\.\d{3})+")


def column_name(cell: str) -> str:
    return cell.replace("_", " ").strip().casefold()


def file_rows(path: Path) -> Iterator[Row]:
    if path.suffix.lower() in (".parquet", ".pq"):
        return typed_rows(_parquet_records(path))
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text. Save it as CSV or JSON Lines, in UTF-8.") from None
    if len(text) > MAX_FILE_CHARACTERS:
        raise LimitError(f"it is longer than the limit of {MAX_FILE_CHARACTERS:,} characters. Save it as Parquet.")
    is_json = path.suffix.lower() in (".json", ".jsonl") or text.lstrip().startswith(("{", "["))
    return json_rows(text) if is_json else _table_rows(text)


def typed_rows(records: Iterable[Mapping[str, Any]]) -> Iterator[Row]:
    """NaN is a missing value, and a row of nothing else is skipped."""
    for number, record in enumerate(records, 1):
        cells = [(name, value if value == value else None) for name, value in record.items()]
        if any(value not in (None, "") for _, value in cells):
            yield number, cells


def _parquet_records(path: Path) -> Iterator[dict[str, Any]]:
    require_extra("evals", "pyarrow")
    import pyarrow
    from pyarrow.parquet import ParquetFile

    with path.open("rb") as file:
        try:
            for batch in ParquetFile(file).iter_batches(256):
                yield from batch.to_pylist()
        except (pyarrow.ArrowException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"it is not a readable Parquet file: {cause}") from None


def _table_rows(text: str) -> Iterator[Row]:
    separator, header_row, header = _find_header(text)
    names = [column_name(cell) for cell in header]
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
            for answer in (cell.strip() for name, cell in row if name in ANSWER_COLUMNS):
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
            names = {column_name(cell) for cell in cells}
            if not (names.isdisjoint(ANSWER_COLUMNS) or names.isdisjoint(QUESTION_COLUMNS)):
                return separator, number, cells
    raise InputError(f"found no header row with {NEEDED}")
