"""Keeps what a message says from being read as the template's own markup, such as the token that opens a turn."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from functools import partial
from itertools import accumulate
from secrets import token_hex
from typing import Any

from tokenizers import Tokenizer

from telemath.errors import InputError, LimitError

MAX_DEPTH = 64


class LiteralText:
    """`protect` plants a mark inside each markup token of a message; `encode` spells out the tokens so marked.

    All other text is tokenized in one piece, exactly as the tokenizer alone would.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        tokenizer.no_truncation()  # some tokenizer.json files ask for these
        tokenizer.no_padding()
        self._tokenizer = tokenizer
        self._mark = token_hex(16)
        # Not all markup is flagged special: DeepSeek's <｜User｜> and Qwen's <think> are not.
        added = tokenizer.get_added_tokens_decoder()
        self._markup = {id for id, token in added.items() if token.special or token.content.startswith(("<", "["))}
        self._plain = Tokenizer(tokenizer.model)
        self._plain.pre_tokenizer = tokenizer.pre_tokenizer

    def protect(self, value: Any, depth: int = 0) -> Any:
        """A copy of `value` with every string in it protected."""
        if depth > MAX_DEPTH:
            raise LimitError(f"Schemas and tool arguments may be nested at most {MAX_DEPTH} levels deep.")
        inner = partial(self.protect, depth=depth + 1)
        if isinstance(value, str):
            return self._protect_text(value)
        if isinstance(value, Mapping):
            return {inner(key): inner(member) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return [inner(member) for member in value]
        if is_dataclass(value) and not isinstance(value, type):
            return replace(value, **{field.name: inner(getattr(value, field.name)) for field in fields(value)})
        return value

    def encode(self, rendered: str) -> list[int]:
        pieces = rendered.split(self._mark)
        marks = list(accumulate(map(len, pieces[:-1])))
        text = "".join(pieces)
        tokens: list[int] = []
        for token, start, end in self._spans(text):
            if token in self._markup and bisect_left(marks, start + 1) < bisect_left(marks, end):
                tokens += self._plain.encode(text[start:end]).ids
            else:
                tokens.append(token)
        return tokens

    def _protect_text(self, text: str) -> str:
        cuts = [(start + end) // 2 for token, start, end in self._spans(text) if token in self._markup]
        return self._mark.join(text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True))

    def _spans(self, text: str) -> list[tuple[int, int, int]]:
        try:
            encoding = self._tokenizer.encode(text, add_special_tokens=False)
        except (TypeError, UnicodeError) as error:
            raise InputError("A message is not valid Unicode: it holds a lone surrogate.") from error
        return [(token, start, end) for token, (start, end) in zip(encoding.ids, encoding.offsets, strict=True)]
