"""Readers that take a reply one character at a time, so that what they find is the same however it was tokenized."""

from collections import deque

THINK = "<think>"
END_THINK = "</think>"
CLOSE = f"\n{END_THINK}\n\n"
ANSWER_LINE = "Answer: \\boxed"
"""Forced text stops short of the brace, which tokenizers join to what follows it."""


class ThinkBlock:
    """Where a reply stands against its think block. A block opens in the prompt, or at the very start of the reply."""

    def __init__(self, inside: bool) -> None:
        self.inside = inside
        self.closed = False
        self._may_open = not inside
        self._matched = 0  # characters of the tag that comes next

    @property
    def in_tag(self) -> bool:
        """Whether the text ends in what may be the first part of a tag."""
        return self._matched > 0

    def feed(self, char: str) -> bool:
        """Whether `char` completes a tag."""
        if self.inside:
            self._matched = self._matched + 1 if char == END_THINK[self._matched] else int(char == "<")
            if self._matched == len(END_THINK):
                self.inside, self.closed, self._matched = False, True, 0
                return True
        elif self._may_open and (self._matched or not char.isspace()):
            self._may_open = char == THINK[self._matched]
            self._matched = self._matched + 1 if self._may_open else 0
            if self._matched == len(THINK):
                self.inside, self._may_open, self._matched = True, False, 0
                return True
        return False


class Box:
    """The braces of one `\\boxed{...}`, read from the opening brace on."""

    def __init__(self, text: str = "") -> None:
        self.depth = 0
        self.closed = False
        self._chars: list[str] = []
        self._escaped = False
        for char in text:
            self.feed(char)

    @property
    def content(self) -> str:
        return "".join(self._chars).strip()

    def feed(self, char: str) -> None:
        if self.closed:
            return
        was_inside = self.depth > 0
        if not self._escaped and (char == "{" or (char == "}" and was_inside)):
            self.depth += 1 if char == "{" else -1
        self._escaped = char == "\\" and not self._escaped
        self.closed = was_inside and self.depth == 0
        if was_inside and not self.closed:
            self._chars.append(char)


class Loop:
    """Finds text that has come to repeat itself exactly: `repeats` times in a row, over `span` characters or more."""

    _WINDOW = 8192
    _STRIDE = 32

    def __init__(self, repeats: int, span: int) -> None:
        self.found = False
        self._repeats, self._span = repeats, span
        self._tail: deque[str] = deque(maxlen=self._WINDOW // self._STRIDE)
        self._chunk = ""

    def feed(self, text: str) -> None:
        for char in text:
            self._chunk += char
            if len(self._chunk) == self._STRIDE:
                self._tail.append(self._chunk)
                self._chunk = ""
                self.found = self.found or self._periodic("".join(self._tail))

    def _periodic(self, text: str) -> bool:
        end = text[-(self._span // 2) :]
        earlier = text.rfind(end, 0, -1)
        if earlier < 0:
            return False
        period = len(text) - len(end) - earlier
        length = max(self._repeats * period, self._span)
        return length <= len(text) and text[-length:-period] == text[period - length :]
