"""Divides a reply into reasoning, content and tool calls while it is being written."""

import json
from collections.abc import Callable
from enum import Enum, auto

from telemath.engine.chat.latex import Backslashes, mend
from telemath.engine.chat.markup import CALL, END_CALL, Scanner
from telemath.engine.chat.messages import Delta, Request, ToolCall
from telemath.policy import Policy, Stop, Token
from telemath.tsar.text import END_THINK, THINK


class Section(Enum):
    OPENING = auto()
    """Nothing yet but what may become `<think>`."""
    REASONING = auto()
    CONTENT = auto()
    CALL = auto()
    BETWEEN_CALLS = auto()
    ENDED = auto()


class Reader(Policy):
    """Ends the reply at a stop string, and at the first thing after a tool call that is not a different call."""

    def __init__(self, request: Request, *, thinking: bool, emit: Callable[[Delta | ToolCall], None]) -> None:
        self.section = Section.REASONING if thinking else Section.OPENING
        self.tool_calls: list[ToolCall] = []
        self.reasoning_tokens = 0
        self.just_thought = False
        """Whether the last token belonged to the reasoning or its tags."""
        self.call_text = ""
        """What has been written since the last `<tool_call>`."""
        self._request = request
        self._emit = emit
        self._pieces: dict[str, list[str]] = {"reasoning": [], "content": []}
        self._opening = ""
        self._space = ""  # held back, since space next to a tag belongs to the tag
        self._after_tag = thinking
        self._backslashes = Backslashes() if request.schema is not None else None
        stops = request.settings.stop if request.schema is None and not request.must_call else ()
        self._scanners = {
            Section.REASONING: Scanner([END_THINK]),
            Section.CONTENT: Scanner([*stops, CALL] if request.tools else stops),
            Section.BETWEEN_CALLS: Scanner([CALL]),
        }

    @property
    def content(self) -> str:
        return "".join(self._pieces["content"])

    @property
    def reasoning(self) -> str:
        return "".join(self._pieces["reasoning"])

    def accept(self, token: Token) -> Stop | None:
        was_reasoning = self.section is Section.REASONING
        self.feed(token.text)
        self.just_thought = was_reasoning or self.section is Section.REASONING
        self.reasoning_tokens += self.just_thought
        return Stop() if self.section is Section.ENDED else None

    def feed(self, text: str) -> None:
        while text and self.section is not Section.ENDED:
            match self.section:
                case Section.OPENING:
                    text = self._read_opening(text)
                case Section.REASONING:
                    text = self._read_reasoning(text)
                case Section.CONTENT:
                    text = self._read_content(text)
                case Section.CALL:
                    text = self._read_call(text)
                case Section.BETWEEN_CALLS:
                    text = self._read_between_calls(text)

    def finish(self) -> None:
        """Release what was held back. A call that is cut off comes out as text, never as guessed arguments."""
        if self.section is Section.OPENING:
            self.section = Section.CONTENT
            self.feed(self._opening)
        if self.section is Section.REASONING:
            self._write(self._scanners[self.section].flush())
        elif self.section is Section.CONTENT:
            self._write(self._scanners[self.section].flush())
            self._release(self._backslashes.flush() if self._backslashes else self._space)
        elif self.section is Section.CALL and not self._take_calls(self.call_text):
            self.abandon_call()

    def abandon_call(self) -> None:
        """Treat the open `<tool_call>`, and what has followed it, as text."""
        self._release(self._space + CALL + self.call_text)
        self.section, self._space = Section.CONTENT, ""

    def _read_opening(self, text: str) -> str:
        self._opening += text
        start = self._opening.lstrip()
        if start.startswith(THINK):
            self._enter(Section.REASONING)
            return start.removeprefix(THINK)
        if THINK.startswith(start):
            return ""
        self.section = Section.CONTENT
        return self._opening

    def _read_reasoning(self, text: str) -> str:
        clear, marker, rest = self._scanners[self.section].feed(text)
        self._write(clear)
        if marker:
            self._enter(Section.CONTENT)
        return rest

    def _read_content(self, text: str) -> str:
        if self._after_tag and not (text := text.lstrip()):  # a stop string such as "\n" must not match this space
            return ""
        self._after_tag = False
        if self._backslashes and self._pieces["content"]:  # inside JSON, a tag is only text
            self._write(text)
            return ""
        clear, marker, rest = self._scanners[self.section].feed(text)
        self._write(clear)
        if marker == CALL:
            self.section, self.call_text = Section.CALL, ""
        elif marker:
            self._release(self._space)
            self.section = Section.ENDED
        return rest

    def _read_call(self, text: str) -> str:
        before = len(self.tool_calls)
        for index, character in enumerate(text):
            self.call_text += character
            # The closing tag may also stand inside an argument; the JSON before it is then incomplete.
            if self.call_text.endswith(END_CALL) and self._take_calls(self.call_text.removesuffix(END_CALL)):
                if not self.tool_calls:
                    self._enter(Section.CONTENT)
                else:
                    more = self._request.parallel_calls and len(self.tool_calls) > before
                    self._enter(Section.BETWEEN_CALLS if more else Section.ENDED)
                return text[index + 1 :]
        return ""

    def _read_between_calls(self, text: str) -> str:
        clear, marker, rest = self._scanners[self.section].feed(text)
        if clear.strip():
            self.section = Section.ENDED
        elif marker:
            self.section, self.call_text = Section.CALL, ""
        return rest

    def _take_calls(self, text: str) -> bool:
        """Record the call, or list of calls, that `text` holds. False if it is neither."""
        try:
            found = json.loads(mend(text))
            items = found if isinstance(found, list) else [found]
            calls = [ToolCall(str(item["name"]), {**item["arguments"]}) for item in items]
        except (ValueError, KeyError, TypeError, RecursionError):
            return False
        for call in calls:
            if call not in self.tool_calls:  # a small model stutters, and the tool may have side effects
                self.tool_calls.append(call)
                self._emit(call)
        return True

    def _enter(self, section: Section) -> None:
        self.section, self._space, self._after_tag = section, "", True

    def _write(self, text: str) -> None:
        if self.section is Section.REASONING and self._after_tag:
            text = text.lstrip()
            self._after_tag = not text
        if self.section is Section.CONTENT and self._backslashes:
            text = self._backslashes.feed(text)
        elif self.section is Section.REASONING or self._request.tools:
            spaced = self._space + text
            text = spaced.rstrip()
            self._space = spaced[len(text) :]
        self._release(text)

    def _release(self, text: str) -> None:
        if text:
            delta = Delta("reasoning" if self.section is Section.REASONING else "content", text)
            self._pieces[delta.part].append(text)
            self._emit(delta)
