"""The options of a multiple-choice row, in the forms that data sets keep them in."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from telemath.errors import InputError

LETTERS = "ABCDEFGHIJ"

_OWN_COLUMN = re.compile(r"(?:option|choice) ?([a-j]|\d)")
_LETTER = re.compile(r"\(?([A-Ja-j])[.)]?")
_LETTERED = re.compile(r"\(?([A-Ja-j]) ?[.):] +(.+)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Choices:
    texts: tuple[str, ...]
    readings: Mapping[str, int]
    """For each way in which the row's answer can be read, the option that it then names."""

    def right(self, fits_every_row: Callable[[], set[str]]) -> int:
        """An answer such as 1 can name three options. Only a reading that suits the whole file can be meant."""
        readings = dict(self.readings)
        if len(set(readings.values())) > 1 and (shared := fits_every_row()):
            readings = {way: readings[way] for way in ({"a letter"} & shared or shared)}
        if not readings:
            raise InputError("the answer names none of the choices")
        if len(set(readings.values())) > 1:
            raise InputError(f"the answer could be {' or '.join(sorted(readings))}. Give the option's letter.")
        return next(iter(readings.values()))


def choices_of(cells: Mapping[str, Any], question: str, answer: str) -> Choices | None:
    """`cells` are by their normalised column names."""
    wrong = [cells[name] for name in sorted(cells) if name.startswith("incorrect answer") and cells[name]]
    if wrong and "answer" not in cells:
        # GPQA keeps the right option apart. Its place must depend on nothing but the row.
        texts = sorted([answer, *map(_text, wrong)], key=lambda text: sha256(ascii([question, text]).encode()).digest())
        return Choices(_counted(texts), {"the option's text": texts.index(answer)})
    labels, texts = _listed(cells.get("choices") or cells.get("options")) or _in_columns(cells, answer)
    if not texts:
        return None
    if answer in labels:
        return Choices(_counted(texts), {"a label": labels.index(answer)})
    letter, number = _LETTER.fullmatch(answer), int(answer[0]) if re.fullmatch(r"\d(\.0)?", answer) else -1
    readings = {
        "a letter": LETTERS.index(letter[1].upper()) if letter else -1,
        "the option's text": texts.index(answer) if answer in texts else -1,
        "a position from 0": number,
        "a position from 1": 9 if answer == "10" else number - 1,
    }
    return Choices(_counted(texts), {way: index for way, index in readings.items() if 0 <= index < len(texts)})


def _listed(value: Any) -> tuple[list[str], list[str]] | None:
    """The labels, if the options have their own, and the texts."""
    if isinstance(value, str) and value.strip():
        try:
            value = json.loads(value, parse_int=str, parse_float=str)
        except (ValueError, RecursionError):
            value = 0
    match value:
        case None | "" | str() | []:
            return None
        case {"label": list(labels), "text": list(texts)} if len(labels) == len(texts):
            return [*map(_text, labels)], [*map(_text, texts)]
        case dict():
            return [*map(_text, value)], [*map(_text, value.values())]
        case list():
            texts = [*map(_text, value)]
            lettered = [found for text in texts if (found := _LETTERED.fullmatch(text))]
            if "".join(found[1].upper() for found in lettered) == LETTERS[: len(texts)]:
                return [], [found[2] for found in lettered]
            return [], texts
    raise InputError('the choices must be a JSON list, as in ["red", "blue"], or stand in the columns A, B and so on')


def _in_columns(cells: Mapping[str, Any], answer: str) -> tuple[list[str], list[str]]:
    """Columns such as "option a". Plain A, B and so on may be a problem's numbers, unless the answer names one."""
    columns = {found[1]: value for name, value in cells.items() if (found := _OWN_COLUMN.fullmatch(name))}
    if not columns and {"a", "b"} <= cells.keys():
        plain = {name: cells[name] for name in LETTERS.lower() if name in cells}
        if (letter := _LETTER.fullmatch(answer)) and letter[1].lower() in plain:
            columns = plain
        elif len(plain) > 3 and answer in [*"01234", *map(str, plain.values())]:
            raise InputError("the columns A to D may be choices. Give the answer's letter if so, or else rename them.")
    options = [(name.upper(), _text(columns[name])) for name in sorted(columns)]
    return [label for label, text in options if text], [text for _, text in options if text]


def _text(value: Any) -> str:
    if isinstance(value, list | dict | bytes):
        raise InputError("each choice must be text or a number")
    return "" if value is None else str(value).strip()


def _counted(texts: list[str]) -> tuple[str, ...]:
    if not 2 <= len(texts) <= len(LETTERS):
        raise InputError(f"there must be 2 to {len(LETTERS)} choices, not {len(texts)}")
    return tuple(texts)
