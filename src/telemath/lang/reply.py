"""The part of a model's reply that is addressed to the reader."""

import re

from telemath.errors import InputError, LimitError

MAX_CHARACTERS = 2_000_000

_THINK_TAG = re.compile(r"(?i:</?think(?:ing)?>)|\[/?THINK\]")


def visible_text(reply: str) -> str:
    """`reply` without its thinking, and with "\\n" line ends. Every line keeps its number.

    Chat templates often write the opening tag themselves, so all that precedes the last closing tag is thinking.
    So is all that follows a tag which never closes.
    """
    if not isinstance(reply, str):
        raise InputError(f"Expected text, not {type(reply).__name__}.")
    if len(reply) > MAX_CHARACTERS:
        raise LimitError(f"The text is longer than the limit of {MAX_CHARACTERS:,} characters.")
    text = reply.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    start, end = 0, len(text)
    for tag in _THINK_TAG.finditer(text):
        start, end = (tag.end(), len(text)) if "/" in tag[0] else (start, min(end, tag.start()))
    return "\n" * text.count("\n", 0, start) + text[start:end]
