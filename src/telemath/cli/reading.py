"""Reads the text that a command is given."""

import sys

from telemath.errors import InputError
from telemath.lang.reply import MAX_CHARACTERS


def read_text(path: str) -> str:
    """The file, or standard input for "-", up to one character past the longest text that anything accepts."""
    try:
        with open(sys.stdin.fileno() if path == "-" else path, encoding="utf-8-sig", closefd=path != "-") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError("This is not UTF-8 text. Save it as UTF-8.")
    return text
