"""Cuts a reply into thoughts as it is written: at split words in a think block (Eq. 3), and at lines in a trace."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from telemath.lang.keywords import keyword_of
from telemath.tsar.phases import DEFAULT, PHASE_OF_KEYWORD, Classifier, Phase
from telemath.tsar.text import END_THINK, ThinkBlock

SPLIT_WORDS = ("Wait", "Alternatively", "Hmm", "But", "However", "Actually", "Hold")
"""The first two are the paper's."""

_SPLIT_WORDS = {word.lower(): word for word in SPLIT_WORDS}
_FENCE = "```"
_LONGEST_HEAD = 48  # characters up to the colon of a line such as "12. **Case 2 (n is odd):**"


@dataclass(slots=True)
class Thought:
    start: int
    """Offsets into the reply, in characters."""
    end: int | None
    """None while the thought is being written."""
    phase: Phase
    """In a think block, the phase of the thought before until this one ends."""
    opener: str
    """Its split word or keyword; empty for the first thought of a think block."""


class Event(Enum):
    SENTENCE = auto()
    """The first letter of a sentence or line: the place where the model chose for or against a transition word."""
    OPEN = auto()
    """The last thought has just been recognised."""
    CLOSE = auto()
    """The last thought has just ended, and reasoning goes on."""
    LEAVE = auto()
    """The text is no longer reasoning. A thought that was open has ended."""


class Segmenter:
    """Reads a reply in pieces of any size. Its state matches each event at the time that event is yielded.

    A trace starts with a keyword on the reply's first line, or with a `Given:` line anywhere, and runs to its
    `Answer:` line. Code fences hold no transitions, and nothing after a think block is reasoning.
    """

    def __init__(self, thinking: bool, classify: Classifier = DEFAULT) -> None:
        self.block = ThinkBlock(thinking)
        self.thoughts: list[Thought] = []
        self.phase: Phase | None = None
        """Of the current line of a trace, or of the last whole sentence of a think block; None outside reasoning."""
        self.next_opener = ""
        """The split word that ended the last thought of a think block."""
        self.has_code = False
        self._classify = classify
        self._chars: list[str] = []
        self._finished = False
        self._fenced = False
        self._line = 0  # where the current line starts
        self._first_line = True
        self._sentence = 0  # where the current sentence starts
        self._word: str | None = ""  # its first word, while that is being read
        self._prose = False  # whether the current line is known to have no keyword
        if thinking:
            self._open(0, "PD", "")

    def __len__(self) -> int:
        return len(self._chars)

    def text(self, start: int, end: int | None = None) -> str:
        return "".join(self._chars[start:end])

    def final_phase(self, thought: Thought) -> Phase:
        """The phase that `thought` has, or would have if the reply ended here."""
        if thought.end is None and self.block.inside:
            return self._classify(self.text(thought.start), thought.phase)
        return thought.phase

    def feed(self, text: str) -> Iterator[Event]:
        for char in text:
            self._chars.append(char)
            if self._finished:
                continue
            if self.block.feed(char):
                yield self._tag()
                continue
            yield from self._think(char) if self.block.inside else self._trace(char)
            if char == "\n":
                self._end_line()

    def _tag(self) -> Event:
        if self.block.inside:
            self._line = self._sentence = len(self)
            self._word = ""
            self._open(len(self), "PD", "")
            return Event.OPEN
        self._close_free_text(len(self) - len(END_THINK))
        self._finished, self.phase = True, None
        return Event.LEAVE

    def _think(self, char: str) -> Iterator[Event]:
        if self._word is not None and char.isalpha():
            self._word += char
            if len(self._word) == 1:
                self._sentence = len(self) - 1
                yield Event.SENTENCE
            elif len(self._word) > _LONGEST_HEAD:
                self._word = None
        elif self._word:
            word, self._word = _SPLIT_WORDS.get(self._word.lower()), None
            if word and not self._fenced and self._says_something():
                self.next_opener = word
                self._close_free_text(self._sentence)
                yield Event.CLOSE
                self._open(self._sentence, self.thoughts[-1].phase, word)
                yield Event.OPEN
        elif not char.isspace() and char != "*":
            self._word = None
        if self._word is None and (char == "\n" or (char.isspace() and self._chars[-2] in ".?!")):
            self.phase = self._classify(self.text(self._sentence), self.phase or "PD")
            self._sentence, self._word = len(self), ""

    def _says_something(self) -> bool:
        """Whether the open thought is more than a split word, as "Hmm." in "Hmm. Wait, ..." is not."""
        thought = self.thoughts[-1]
        rest = range(thought.start + len(thought.opener), self._sentence)
        return any(self._chars[index].isalnum() for index in rest)

    def _trace(self, char: str) -> Iterator[Event]:
        in_step = bool(self.thoughts) and self.thoughts[-1].end is None
        if in_step and char == "\n":
            self.thoughts[-1].end = len(self)
            self._finished = self.thoughts[-1].opener == "Answer"
            if self._finished:
                self.phase = None
            yield Event.LEAVE if self._finished else Event.CLOSE
        elif not (in_step or self._prose or self._fenced):
            yield from self._head(char)

    def _head(self, char: str) -> Iterator[Event]:
        """Reads a line up to the point where it is known to be a step or not."""
        if char.isalpha() and self._word == "" and not self.block.in_tag:
            self._word = None
            yield Event.SENTENCE
        if char in ":：\n" or len(self) - self._line > _LONGEST_HEAD:
            head = self.text(self._line)
            if char == "\n" and not head.strip():
                return
            keyword = keyword_of(head)
            if keyword and (self.thoughts or keyword == "Given" or (self._first_line and keyword != "Answer")):
                self._open(self._line, PHASE_OF_KEYWORD[keyword], keyword)
                yield Event.OPEN
            else:
                self._prose, self.phase = True, None
                yield Event.LEAVE

    def _end_line(self) -> None:
        line = self.text(self._line).strip()
        if line.startswith(_FENCE) and line.count(_FENCE) == 1:
            self._fenced, self.has_code = not self._fenced, True
        self._first_line = self._first_line and not line
        self._line, self._word, self._prose = len(self), "", False

    def _open(self, start: int, phase: Phase, opener: str) -> None:
        self.thoughts.append(Thought(start, None, phase, opener))
        self.phase = phase

    def _close_free_text(self, end: int) -> None:
        thought = self.thoughts[-1]
        thought.end, thought.phase = end, self._classify(self.text(thought.start, end), thought.phase)


def segment(reply: str, *, thinking: bool = False, classify: Classifier = DEFAULT) -> list[tuple[Phase, str]]:
    """The phase and text of each thought in a finished reply."""
    segmenter = Segmenter(thinking, classify)
    for _ in segmenter.feed(reply):
        pass
    texts = ((thought, segmenter.text(thought.start, thought.end).strip()) for thought in segmenter.thoughts)
    return [(segmenter.final_phase(thought), text) for thought, text in texts if text]
