"""Checked decoding: the model can only write a TeleMathLang trace, and the engine does its arithmetic."""

from typing import Literal

from telemath.lang.arithmetic import result_after
from telemath.lang.keywords import keyword_of
from telemath.policy import Action, Force, Policy, Stop, Token, Vocabulary
from telemath.tsar.masks import Mask, masks_for
from telemath.tsar.text import ANSWER_LINE, CLOSE, Box, Loop, ThinkBlock

MAX_LINES = 100
"""A trace this long is taken to loop, even if its lines differ."""

_IN_A_NUMBER = "0123456789.,"
_LOOP_SPAN = 160  # characters
_ANSWER_TOKENS = 24  # room for the line break, `ANSWER_LINE` and the box
_LINE_TOKENS = 24  # room that a new line should have before that


class Checked(Policy):
    """After any think block, each line begins with a keyword and the last is `Answer: \\boxed{...}`.

    `thinking` says that the prompt left a think block open. After the box the reply stops, or goes on unchecked if
    `free_after_answer`.
    """

    def __init__(self, vocabulary: Vocabulary, *, thinking: bool, max_tokens: int, free_after_answer: bool) -> None:
        self.results = 0
        """How many arithmetic results the engine wrote."""
        self.cut: Literal["budget", "loop"] | None = None
        """Why the model was made to answer before it chose to."""
        self._vocabulary = vocabulary
        self._masks = masks_for(vocabulary)
        self._free_after_answer = free_after_answer
        self._left = max_tokens
        self._reserve = min(_ANSWER_TOKENS * (2 if free_after_answer else 1), max_tokens // 2)
        self._least_reserve = self._reserve - self._reserve // 4  # the rest is lent to finish a number
        self._line_room = min(_LINE_TOKENS, max_tokens // 4)
        self._trace_room = min(4 * _LINE_TOKENS, max_tokens // 4)
        self._block = ThinkBlock(thinking)
        self._loop = Loop(repeats=3, span=_LOOP_SPAN)
        self._lines: list[str] = []
        self._line = ""
        self._written = 0  # characters since the start of the reply or the end of the think block
        self._box: Box | None = None
        self._result: str | None = None  # the line as it reads with the result that was last asked for

    def allowed(self) -> Mask | None:
        masks, line = self._masks, self._line
        if self._block.inside:
            return masks.unfinished
        if self._box is not None:
            if self._box.closed:
                return None
            if not self._box.depth:
                return masks.before_box
            return masks.box if self._box.content else masks.empty_box
        if self._block.closed and not line and self._written < len("\n\n"):
            return masks.after_thinking
        if not self._written:
            return masks.first
        if line in masks.keyword:
            return masks.keyword[line]
        if self._result is not None and line.removeprefix(self._result) in ("", " ", ".", ",", "/"):
            return masks.after_result
        if self._result is not None and line.removeprefix(self._result) in ("\\", " \\"):
            return masks.after_result_and_backslash
        return masks.body if self._has_body() else masks.blank_body

    def accept(self, token: Token) -> Action | None:
        self._left -= 1
        for char in token.text:
            self._read(char)
        if self._box is not None:
            if self._box.closed:
                return None if self._free_after_answer else Stop()
            return Stop("length") if self._loop.found else None  # closing the box for the model would be a guess
        if token.forced or self._block.in_tag:  # after a forced token more may be waiting
            return None
        if self._block.inside:
            return self._cut("budget", CLOSE) if self._left <= self._reserve + self._trace_room else None
        if self._line.startswith("Answer") and ANSWER_LINE.startswith(self._line):
            return self._force(ANSWER_LINE.removeprefix(self._line))
        return self._calculate(token.text) or self._wrap_up()

    def _read(self, char: str) -> None:
        if self._box is not None:
            if not self._box.closed:
                self._box.feed(char)
                self._loop.feed(char)
            return
        if self._block.feed(char):
            self._line, self._written = "", 0
            return
        if self._block.inside:
            return
        self._written += 1
        self._loop.feed(char)
        if char == "\n":
            if self._line.strip():
                self._lines.append(self._line)
            self._line, self._result = "", None
            return
        self._line += char
        if self._line == self._result:
            self.results += 1
        if self._line.endswith("\\boxed") and keyword_of(self._line) == "Answer":
            self._box, self._loop = Box(), Loop(repeats=3, span=_LOOP_SPAN)

    def _has_body(self) -> bool:
        return bool(self._line.partition(":")[2].strip())

    def _wrap_up(self) -> Force | None:
        """Moves to the answer if the trace loops or runs out of room; between two lines where that is possible."""
        if not self._line:
            if self._loop.found or len(self._lines) >= MAX_LINES:
                return self._cut("loop", ANSWER_LINE)
            return self._cut("budget", ANSWER_LINE) if self._left <= self._reserve + self._line_room else None
        if self._loop.found and len(self._line) > _LOOP_SPAN:
            return self._cut("loop", f"\n{ANSWER_LINE}")
        least = self._least_reserve if self._line[-1] in _IN_A_NUMBER else self._reserve
        return self._cut("budget", f"\n{ANSWER_LINE}") if self._left <= least and self._has_body() else None

    def _calculate(self, text: str) -> Force | None:
        """Writes the result if the last token's `text` has an equals sign, then at most the result's start."""
        before, sign, after = self._line.rpartition("=")
        if not sign or len(after) >= len(text):
            return None
        result = result_after(before + sign, self._lines)
        begun = after.lstrip(" $")
        if result is None or not result.startswith(begun):
            return None
        rest = (" " if not after and before.endswith(" ") else "") + result.removeprefix(begun)
        tokens = self._vocabulary.encode(rest) if rest else []
        left = self._left - len(tokens)
        if left < self._least_reserve:
            return self._cut("budget", f"\n{ANSWER_LINE}")
        self._result = self._line + rest
        if left <= self._reserve:
            return self._cut("budget", f"{rest}\n{ANSWER_LINE}")
        return Force(tokens) if tokens else None

    def _cut(self, reason: Literal["budget", "loop"], text: str) -> Force:
        self.cut = reason
        return self._force(text)

    def _force(self, text: str) -> Force:
        return Force(self._vocabulary.encode(text))
