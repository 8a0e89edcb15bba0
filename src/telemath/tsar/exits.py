"""Exit rules: when reasoning is ended for the model, and with what words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from telemath.policy import Token
from telemath.tsar.confidence import certainty, stable
from telemath.tsar.progress import Progress
from telemath.tsar.report import ExitReason
from telemath.tsar.settings import AutoExit, DeerExit, ExitSettings, NoThinkingExit, PaperExit, S1Exit
from telemath.tsar.text import ANSWER_LINE, CLOSE, Box, Loop
from telemath.tsar.thoughts import Segmenter

FINISHED = "Okay, I think I have finished thinking."
FINISH = f"\n\n{FINISHED}{CLOSE}"
FINAL_ANSWER = "**Final Answer**\n"
ANSWER_PROBE = f"\n\n{FINAL_ANSWER}\\boxed"


@dataclass(frozen=True, slots=True)
class Exit:
    """End the reasoning by appending `text`."""

    reason: ExitReason
    text: str


@dataclass(frozen=True, slots=True)
class AskAnswer:
    """Probe for the answer that the model would give now."""

    max_tokens: int


class Rule:
    """Never exits. The other rules override the hooks that they need."""

    needs_answer = False
    """After an exit, the reply may not end before it has some text. A model cut short may otherwise say nothing."""

    def transition(self, progress: Progress, reply: Segmenter) -> Exit | AskAnswer | None:
        """A thought has ended, and the model means to go on."""
        return None

    def thinking(self, progress: Progress, text: str) -> Exit | None:
        """`text` was added, and the think block is still open. Also called, with no text, if the prompt opened it."""
        return None

    def probed(self, tokens: Sequence[Token]) -> Exit | None:
        return None


def probed_answer(tokens: Sequence[Token]) -> tuple[str, float]:
    """The boxed answer of a probe and its mean probability, or ("", 0) if the probe did not close a box.

    Only tokens with a letter or digit count: braces are near certain, and would flatter a short answer.
    """
    box = Box("".join(token.text for token in tokens))
    probabilities = [
        math.exp(token.logprobs()[token.id]) for token in tokens if token.logprobs and any(map(str.isalnum, token.text))
    ]
    return (box.content, fmean(probabilities)) if box.closed and box.content and probabilities else ("", 0.0)


def thinking_loop() -> Loop:
    return Loop(repeats=4, span=600)


def complete(progress: Progress, reply: Segmenter) -> bool:
    """Algorithm 1's PC: something was computed, and the thought that has just ended rounds it off.

    In a think block its last sentence must conclude, since there an SV sentence is as often a doubt as a result.
    """
    return bool(progress.finished["SC"]) and reply.phase in (("CF",) if reply.block.inside else ("SV", "CF"))


class Auto(Rule):
    needs_answer = True

    def __init__(self, settings: AutoExit, max_tokens: int) -> None:
        self._settings = settings
        self._deadline = max_tokens - min(settings.reserve, max_tokens // 3) if settings.reserve else math.inf
        self._loop = thinking_loop()
        self._last_probe = 0
        self._answers: list[str] = []

    def transition(self, progress: Progress, reply: Segmenter) -> AskAnswer | None:
        s = self._settings
        if not reply.block.inside or reply.has_code:  # a boxed answer cannot stand for a program
            return None
        if progress.tokens - self._last_probe < s.gap or progress.confidence(s.confidence) < s.tau_probe:
            return None
        self._last_probe = progress.tokens
        return AskAnswer(s.probe_tokens)

    def thinking(self, progress: Progress, text: str) -> Exit | None:
        self._loop.feed(text)
        if progress.tokens >= self._deadline:
            return Exit("budget", CLOSE)
        return Exit("loop", FINISH) if self._loop.found else None

    def probed(self, tokens: Sequence[Token]) -> Exit | None:
        answer, probability = probed_answer(tokens)
        self._answers.append(answer)
        agreed = self._answers[-self._settings.agreement :].count(answer) == self._settings.agreement
        return Exit("probe", FINISH) if agreed and probability > self._settings.threshold else None


class Paper(Rule):
    def __init__(self, settings: PaperExit) -> None:
        self._settings = settings

    def transition(self, progress: Progress, reply: Segmenter) -> Exit | None:
        s = self._settings
        certainties = [certainty(s.confidence, reading) for reading in progress.readings[-s.window :]]
        if not (
            progress.confidence(s.confidence) >= s.tau_e
            and progress.t - 1 >= s.t_min  # Algorithm 1 counts the thought that just ended only after this test
            and stable(certainties, s.window, s.spread)
            and complete(progress, reply)
        ):
            return None
        if not reply.block.inside:
            return Exit("confidence", ANSWER_LINE)
        return Exit("confidence", FINISH if s.phrase == "finished" else f"\n\n{FINAL_ANSWER}")


class Deer(Rule):
    def __init__(self, settings: DeerExit) -> None:
        self._settings = settings

    def transition(self, progress: Progress, reply: Segmenter) -> AskAnswer | None:
        return AskAnswer(self._settings.probe_tokens) if reply.next_opener == "Wait" else None

    def probed(self, tokens: Sequence[Token]) -> Exit | None:
        _, probability = probed_answer(tokens)
        return Exit("probe", CLOSE) if probability > self._settings.threshold else None


class S1(Rule):
    def __init__(self, settings: S1Exit) -> None:
        self._budget = settings.budget

    def thinking(self, progress: Progress, text: str) -> Exit | None:
        return Exit("budget", CLOSE) if progress.tokens >= self._budget else None


class NoThinking(Rule):
    def thinking(self, progress: Progress, text: str) -> Exit:
        return Exit("skipped", ("\n" if text.endswith(">") else "") + FINISHED + CLOSE)


def rule(settings: ExitSettings | None, max_tokens: int) -> Rule:
    match settings:
        case AutoExit():
            return Auto(settings, max_tokens)
        case PaperExit():
            return Paper(settings)
        case DeerExit():
            return Deer(settings)
        case S1Exit():
            return S1(settings)
        case NoThinkingExit():
            return NoThinking()
    return Rule()
