"""What a reply says of its own reasoning: plain dicts, ready for JSON."""

from typing import Literal, TypedDict

from telemath.tsar.phases import Phase

ExitReason = Literal["confidence", "probe", "budget", "loop", "skipped"]


class ThoughtReport(TypedDict):
    phase: Phase
    bits: int
    """The width in force when the thought ended. Its opening word still ran at the width before."""
    confidence: float
    text: str
    tokens: int


class Report(TypedDict):
    mean_bits: float
    """Over every token of the reply, in reasoning or not."""
    exit: ExitReason | None
    """Why the reasoning was ended for the model; None if it was not."""
    thoughts: list[ThoughtReport]
    probe_tokens: int
    """Tokens appended to, and decoded on, forks."""
