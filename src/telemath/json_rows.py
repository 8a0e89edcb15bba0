"""Reads JSON Lines or a JSON array, and names a bad row by its number."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from telemath.errors import InputError

Row = tuple[int, list[tuple[str, Any]]]
"""A row's number in its file, and its (column, value) pairs."""


def json_rows(text: str) -> Iterator[Row]:
    """One object a line, or one array of objects."""
    for number, item in json_items(text):
        if not isinstance(item, dict):
            raise InputError(f"row {number} is not a JSON object")
        yield number, list(item.items())


def json_items(text: str) -> Iterable[tuple[int, Any]]:
    """The values of an array, or one a line, each with its number."""
    if text.lstrip().startswith("["):
        return enumerate(_json(text, first_line=1), 1)
    # Not splitlines(), which also splits at separators that JSON strings may hold.
    return ((number, _json(line, number)) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def _json(text: str, first_line: int) -> Any:
    """Numbers stay as they were written, and NaN is a missing value."""
    try:
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=lambda name: None)
    except json.JSONDecodeError as error:
        raise InputError(f"row {first_line + error.lineno - 1} is not valid JSON: {error.msg}") from error
    except RecursionError as error:
        raise InputError(f"row {first_line} is nested too deeply") from error
