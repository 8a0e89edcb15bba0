"""Precision schedules: the width for each thought."""

from collections.abc import Iterable

from telemath.card import ErrorCard
from telemath.errors import InputError
from telemath.tsar.progress import Progress
from telemath.tsar.settings import AutoPrecision, PaperPrecision, PhasePrecision, PmpdPrecision, PrecisionSettings


def nearest(bits: float, widths: Iterable[int]) -> int:
    """The stored width nearest to `bits`; the wider of two that are equally near."""
    return min(widths, key=lambda width: (abs(width - bits), -width))


def target(base: float, alpha: float, beta: float, progress: float, confidence: float) -> float:
    """Eq. 5 before its floor. Appendix B derives the plus sign, which Algorithm 1 prints as a minus."""
    return base - alpha * progress + beta * (1 - confidence)


class Schedule:
    """One width throughout. The other schedules change `width` in the hooks; it starts as the prompt's."""

    def __init__(self, width: int) -> None:
        self.width = width

    def thought(self, progress: Progress) -> None:
        """A thought has opened."""

    def leave(self) -> None:
        """The text is no longer reasoning."""

    def token(self, progress: Progress) -> None:
        """A token has been accepted."""


class Auto(Schedule):
    def __init__(self, settings: AutoPrecision, card: ErrorCard) -> None:
        super().__init__(card.safe if settings.safe_kl is None else card.narrowest(settings.safe_kl))
        self._settings = settings
        self._safe = self.width
        self._floor = min(card.floor if settings.floor_kl is None else card.narrowest(settings.floor_kl), self._safe)
        self._widths = [width for width in card.widths if self._floor <= width <= self._safe]

    def thought(self, progress: Progress) -> None:
        s = self._settings
        if progress.phase is None:  # the first thought of a think block sets the whole problem up
            self.width = self._safe
            return
        done = min(progress.t / s.expected_thoughts, 1)  # capped, so that low confidence can always raise the width
        level = target(s.base[progress.phase], s.alpha, s.beta, done, progress.confidence(s.confidence))
        self.width = nearest(self._floor + level * (self._safe - self._floor), self._widths)

    def leave(self) -> None:
        self.width = self._safe


class Paper(Schedule):
    def __init__(self, settings: PaperPrecision, card: ErrorCard) -> None:
        self._settings = settings
        self._widths = [width for width in card.widths if width >= settings.floor] or [max(card.widths)]
        super().__init__(nearest(settings.start, self._widths))

    def thought(self, progress: Progress) -> None:
        s = self._settings
        confidence = progress.confidence(s.confidence)
        if progress.phase is None or confidence < s.tau_p:
            return
        usage = progress.finished[progress.phase] / max(progress.t, 1)
        bits = target(s.base[progress.phase], s.alpha, s.beta, progress.t / s.expected_thoughts, confidence)
        self.width = min(self.width, nearest(bits - s.gamma * usage, self._widths))


class Pmpd(Schedule):
    def __init__(self, settings: PmpdPrecision, card: ErrorCard) -> None:
        super().__init__(nearest(settings.high, card.widths))
        self._low = nearest(settings.low, card.widths)
        self._switch_after = settings.switch_after

    def token(self, progress: Progress) -> None:
        if progress.tokens >= self._switch_after:
            self.width = self._low


class ByPhase(Schedule):
    def __init__(self, settings: PhasePrecision, card: ErrorCard) -> None:
        self._other = nearest(settings.other, card.widths)
        self._widths = {phase: nearest(bits, card.widths) for phase, bits in settings.widths.items()}
        super().__init__(self._other)

    def thought(self, progress: Progress) -> None:
        self.width = self._widths.get(progress.phase or "PD", self._other)

    def leave(self) -> None:
        self.width = self._other


def schedule(precision: int | PrecisionSettings, card: ErrorCard) -> Schedule:
    match precision:
        case AutoPrecision():
            return Auto(precision, card)
        case PaperPrecision():
            return Paper(precision, card)
        case PmpdPrecision():
            return Pmpd(precision, card)
        case PhasePrecision():
            return ByPhase(precision, card)
    if precision not in card.widths:
        stored = ", ".join(map(str, sorted(card.widths)))
        raise InputError(f"This checkpoint has no width of {precision} bits. It stores: {stored}.")
    return Schedule(precision)
