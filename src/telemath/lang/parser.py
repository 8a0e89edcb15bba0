"""Cuts a trace into steps, reading it as models really write it."""

import re
from dataclasses import dataclass

from telemath.lang.keywords import KEYWORDS, split_label

_DECORATION = re.compile(r"(?:```|~~~)[\w-]*|[-*_=]{3,}")
_DISPLAY_MARK = re.compile(r"\\\\|\\\[|\\\]|\$\$|\\begin\{|\\end\{")
_MATHS_LINE = re.compile(r"\\\[|\\\(|\$|\\begin\{|(?:\*\*)?\\boxed|&?[=≈⇒]")


@dataclass(frozen=True, slots=True)
class Step:
    """A keyword line, with any lines of maths that continue it."""

    line: int
    keyword: str
    text: str


@dataclass(slots=True)
class Block:
    """A step, or else a line that is not one. `lines` holds each physical line's number and its text."""

    label: str | None
    lines: list[tuple[int, str]]

    @property
    def line(self) -> int:
        return self.lines[0][0]

    @property
    def text(self) -> str:
        lines = self.lines
        return lines[0][1] if len(lines) == 1 else "\n".join(text for _, text in lines).strip()


def parse(visible: str) -> list[Block]:
    """The blocks of a reply's visible text. Blank lines, rules and code fences are skipped."""
    blocks: list[Block] = []
    depth = 0  # of open display maths
    for number, line in enumerate(visible.split("\n"), 1):
        line = line.strip()
        if not line or _DECORATION.fullmatch(line):
            continue
        label, text = split_label(line)
        if label in KEYWORDS:
            depth = 0
            blocks.append(Block(label, [(number, text)]))
        elif blocks and blocks[-1].label in KEYWORDS and (depth or _continues(blocks[-1], line)):
            blocks[-1].lines.append((number, line))
        else:
            blocks.append(Block(label, [(number, line)]))
        for mark in _DISPLAY_MARK.findall(line):
            if mark != "\\\\":
                closes = mark in (r"\]", r"\end{") or (mark == "$$" and depth > 0)
                depth = max(depth - 1, 0) if closes else depth + 1
    return blocks


def _continues(step: Block, line: str) -> bool:
    """Whether `line` is maths on a line of its own, or the body of a keyword that stands alone."""
    if step.lines[0][1]:
        return _MATHS_LINE.match(line) is not None
    return len(step.lines) == 1 or line.startswith(("- ", "* ", "• ")) or _MATHS_LINE.match(line) is not None
