"""Transition entropy (Eq. 6), confidence (Eq. 7) and stability."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from telemath.lang.keywords import KEYWORDS
from telemath.policy import Vocabulary
from telemath.tsar.cache import per_vocabulary
from telemath.tsar.phases import Phase
from telemath.tsar.settings import Confidence
from telemath.tsar.thoughts import SPLIT_WORDS


@dataclass(frozen=True, slots=True)
class Reading:
    """The transition entropy at one place, in nats."""

    entropy: float
    even: float
    """The entropy of an even choice among the same words."""


CERTAIN = Reading(0.0, 1.0)
"""Before any reading: the paper's C0 = 1."""


class Transitions:
    """The tokens that begin a set of words: V_split."""

    def __init__(self, vocabulary: Vocabulary, words: Iterable[str]) -> None:
        words = list(words)
        firsts = {vocabulary.encode(space + word)[0] for word in words for space in ("", " ")}
        self._ids = sorted(token for token in firsts if vocabulary.pieces[token].strip())
        self._even = math.log(len(words))

    def read(self, logprobs: NDArray[np.float32]) -> Reading:
        """Eq. 6. As there, probabilities are not renormalised: where no transition is likely, entropy is near 0."""
        chosen = logprobs[self._ids].astype(np.float64)
        chosen = chosen[np.isfinite(chosen)]
        return Reading(float(-(np.exp(chosen) * chosen).sum()), self._even)


@per_vocabulary
def split_words(vocabulary: Vocabulary) -> Transitions:
    return Transitions(vocabulary, SPLIT_WORDS)


@per_vocabulary
def keywords(vocabulary: Vocabulary) -> Transitions:
    return Transitions(vocabulary, KEYWORDS)


def certainty(settings: Confidence, reading: Reading) -> float:
    """The entropy term of Eq. 7, which also serves as Algorithm 1's C_base. It stops at 0."""
    return max(0.0, 1 - reading.entropy / (settings.h_base or reading.even))


def confidence(settings: Confidence, phase: Phase, reading: Reading) -> float:
    """Eq. 7."""
    return settings.omega1 * settings.quality[phase] + settings.omega2 * certainty(settings, reading)


def stable(certainties: Sequence[float], window: int, spread: float) -> bool:
    """Algorithm 1's S: the last `window` values exist, and lie within `spread` of each other."""
    recent = certainties[-window:]
    return len(recent) == window and max(recent) - min(recent) <= spread
