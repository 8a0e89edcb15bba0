"""What schedules and exit rules know of the reasoning so far."""

from collections import Counter
from dataclasses import dataclass, field

from telemath.tsar.confidence import CERTAIN, Reading, confidence
from telemath.tsar.phases import Phase
from telemath.tsar.settings import Confidence


@dataclass(slots=True)
class Progress:
    phase: Phase | None = None
    """Of the line that has just opened or the thought that has just ended; None before a think block has one."""
    finished: Counter[Phase] = field(default_factory=Counter)
    """Finished thoughts, by phase."""
    readings: list[Reading] = field(default_factory=list)
    """One for each sentence or line that the model began."""
    tokens: int = 0
    """Tokens of the reply."""

    @property
    def t(self) -> int:
        return self.finished.total()

    @property
    def reading(self) -> Reading:
        return self.readings[-1] if self.readings else CERTAIN

    def confidence(self, settings: Confidence) -> float:
        return confidence(settings, self.phase, self.reading) if self.phase else 1.0
