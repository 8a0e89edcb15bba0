"""The five phases of reasoning, and how a thought is put in one (Eq. 4)."""

import re
from collections import Counter
from typing import Literal

Phase = Literal["PD", "PF", "SC", "SV", "CF"]

NAMES: dict[Phase, str] = {
    "PD": "problem definition",
    "PF": "problem formulation",
    "SC": "solution computation",
    "SV": "solution verification",
    "CF": "conclusion formation",
}

_STATED: dict[Phase, str] = {
    "PD": "Given",
    "PF": "Let Approach Assume Case",
    "SC": "Then So Insight Lemma Induction Generalize",
    "SV": "Check Verify Contradiction",
    "CF": "Therefore Answer",
}
PHASE_OF_KEYWORD: dict[str, Phase] = {keyword: phase for phase, row in _STATED.items() for keyword in row.split()}
"""A TeleMathLang line states its phase."""

# The rows for PF, SC and SV are the paper's. It has none for PD and CF.
_CUES: dict[Phase, str] = {
    "PD": "problem, question, asks, asking, given, need to find, understand, figure out",
    "PF": "recall, define, since, condition, theorem, inequality",
    "SC": r"compute, calculate, formula, integral, \int, =, +, -, *, /, \sqrt, sin, cos, [",
    "SV": "check, verify, inconsistent, actually, hold on, error, doubt, ?, how, whether, confirm, correct",
    "CF": r"answer, final, conclude, conclusion, confident, \boxed",
}
_PHASE_OF_CUE: dict[str, Phase] = {cue: phase for phase, row in _CUES.items() for cue in row.split(", ")}
_CUE = re.compile(
    "|".join(rf"\b{cue}\b" if cue[0].isalpha() else re.escape(cue) for cue in _PHASE_OF_CUE),
)


def classify(text: str, default: Phase) -> Phase:
    """Eq. 4: the phase with the most cues in `text`, the later one in a tie, or `default` if there is no cue."""
    counts = Counter(_PHASE_OF_CUE[cue] for cue in _CUE.findall(text.lower()))
    return max(reversed(NAMES), key=counts.__getitem__) if counts else default
