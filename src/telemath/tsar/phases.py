"""The five phases of reasoning, and how a thought is put in one (Eq. 4)."""

import re
from collections import Counter
from collections.abc import Mapping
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


class Classifier:
    """Eq. 4 over a table of cues, which are words, phrases or symbols, separated by commas."""

    def __init__(self, cues: Mapping[Phase, str], *, repeats: bool) -> None:
        self._phase_of = {cue: phase for phase, row in cues.items() for cue in row.split(", ")}
        self._repeats = repeats
        words = "|".join(cue for cue in self._phase_of if cue[0].isalpha())
        symbols = "|".join(re.escape(cue) for cue in self._phase_of if not cue[0].isalpha())
        self._pattern = re.compile(rf"\b(?:{words})\b|{symbols}")

    def __call__(self, text: str, default: Phase) -> Phase:
        """The phase with the most cues in `text`, the later one in a tie, or `default` if there is no cue."""
        found = self._pattern.findall(text.lower())
        counts = Counter(self._phase_of[cue] for cue in (found if self._repeats else set(found)))
        return max(reversed(NAMES), key=counts.__getitem__) if counts else default


# The rows for PF, SC and SV are the paper's. It has none for PD and CF.
_CUES: dict[Phase, str] = {
    "PD": "problem, question, asks, asking, given, need to find, understand, figure out",
    "PF": "recall, define, since, condition, theorem, inequality",
    "SC": r"compute, calculate, formula, integral, \int, =, +, -, *, /, \sqrt, sin, cos, [",
    "SV": "check, verify, inconsistent, actually, hold on, error, doubt, ?, how, whether, confirm, correct",
    "CF": r"answer, final, conclude, conclusion, confident, \boxed",
}
_MORE_CUES: dict[Phase, str] = {
    "PF": _CUES["PF"] + ", remember, approach, denote",
    "SV": _CUES["SV"] + ", wait, make sure, mistake, another way, again, matches, consistent, indeed, earlier",
}

PAPER = Classifier(_CUES, repeats=True)
DEFAULT = Classifier(_CUES | _MORE_CUES, repeats=False)
"""Counts each cue once. Counted every time, the operators of a check outvote its words and it passes for SC."""
