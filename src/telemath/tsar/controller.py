"""Algorithm 1 as a policy: follow the thoughts of one reply, set their widths, and end the reasoning."""

from bisect import bisect_right
from collections.abc import Sequence

from telemath.card import ErrorCard
from telemath.policy import Action, Force, Policy, Probe, Token, Vocabulary
from telemath.tsar.confidence import Reading, confidence, keywords, split_words
from telemath.tsar.exits import ANSWER_PROBE, AskAnswer, Exit, rule
from telemath.tsar.masks import Mask, masks_for
from telemath.tsar.phases import DEFAULT, PAPER, Phase
from telemath.tsar.precision import schedule
from telemath.tsar.progress import Progress
from telemath.tsar.report import ExitReason, Report, ThoughtReport
from telemath.tsar.settings import (
    Confidence,
    EarlyExit,
    PaperExit,
    PaperPrecision,
    Precision,
    resolve_early_exit,
    resolve_precision,
)
from telemath.tsar.text import Box
from telemath.tsar.thoughts import Event, Segmenter


class Tsar(Policy):
    """TSAR or one of its baselines, for one request.

    `thinking` says that the prompt left a think block open. Run the prompt at `prompt_width`.
    """

    def __init__(
        self,
        precision: Precision,
        early_exit: EarlyExit,
        *,
        card: ErrorCard,
        vocabulary: Vocabulary,
        thinking: bool,
        max_tokens: int,
    ) -> None:
        widths, exits = resolve_precision(precision), resolve_early_exit(early_exit)
        self._schedule = schedule(widths, card)
        self._rule = rule(exits, max_tokens)
        self._confidence: Confidence = getattr(widths, "confidence", getattr(exits, "confidence", Confidence()))
        self._vocabulary = vocabulary
        self.width = self.prompt_width = self._schedule.width

        as_paper = isinstance(widths, PaperPrecision) or isinstance(exits, PaperExit)
        self._reply = Segmenter(thinking, PAPER if as_paper else DEFAULT)
        self._progress = Progress()
        self._ended: list[tuple[int, Reading]] = []  # the width and reading at the end of each finished thought
        self._token_ends: list[int] = []  # in characters
        self._bits = 0
        self._probe_tokens = 0
        self._asked: tuple[ExitReason, int] | None = None  # an exit and its first token, which should come next
        self._exit: ExitReason | None = None
        self._owes_answer = self._rule.needs_answer

    @property
    def phase(self) -> Phase | None:
        """The phase of the text being written, or None outside reasoning."""
        return self._reply.phase

    def start(self) -> Force | None:
        return self._force(self._rule.thinking(self._progress, "")) if self._reply.block.inside else None

    def allowed(self) -> Mask | None:
        return masks_for(self._vocabulary).unfinished if self._exit and self._owes_answer else None

    def accept(self, token: Token) -> Action | None:
        if self._asked and token.forced and token.id == self._asked[1]:
            self._exit = self._asked[0]
        self._asked = None
        if self._exit and not token.forced and token.text.strip():
            self._owes_answer = False
        self._progress.tokens += 1
        self._bits += token.width

        decision = self._read(token)
        self._token_ends.append(len(self._reply))
        self._schedule.token(self._progress)
        self.width = self._schedule.width
        if self._reply.block.inside:
            decision = self._rule.thinking(self._progress, token.text) or decision

        # After a forced token more may be waiting, and a block that the model is closing itself needs no help.
        if self._exit or token.forced or self._reply.block.in_tag or self.phase is None:
            return None
        if token.id in self._vocabulary.eos:
            return None
        if isinstance(decision, AskAnswer):
            return Probe(self._vocabulary.encode(ANSWER_PROBE), decision.max_tokens, lambda text: Box(text).closed)
        return self._force(decision)

    def probed(self, tokens: Sequence[Token]) -> Force | None:
        self._probe_tokens += len(self._vocabulary.encode(ANSWER_PROBE)) + len(tokens)
        return self._force(self._rule.probed(tokens))

    def report(self) -> Report:
        """The reply so far."""
        thoughts = [self._describe(index) for index in range(len(self._reply.thoughts))]
        return Report(
            mean_bits=self._bits / self._progress.tokens if self._progress.tokens else float(self.prompt_width),
            exit=self._exit,
            thoughts=[thought for thought in thoughts if thought["text"]],
            probe_tokens=self._probe_tokens,
        )

    def _read(self, token: Token) -> Exit | AskAnswer | None:
        """Follows the token's text, and returns the first thing that the exit rule wants at a transition in it."""
        reply, progress, decision = self._reply, self._progress, None
        for event in reply.feed(token.text):
            if len(self._ended) < len(reply.thoughts) and reply.thoughts[len(self._ended)].end is not None:
                progress.phase = reply.thoughts[-1].phase
                progress.finished[progress.phase] += 1
                self._ended.append((self._schedule.width, progress.reading))
            match event:
                case Event.SENTENCE if token.logprobs:
                    transitions = split_words if reply.block.inside else keywords
                    progress.readings.append(transitions(self._vocabulary).read(token.logprobs()))
                case Event.OPEN:
                    if not reply.block.inside:
                        progress.phase = reply.phase
                    self._schedule.thought(progress)
                case Event.CLOSE:
                    decision = decision or self._rule.transition(progress, reply)
                case Event.LEAVE:
                    self._schedule.leave()
        return decision

    def _force(self, ending: Exit | None) -> Force | None:
        if ending is None:
            return None
        tokens = self._vocabulary.encode(ending.text)
        self._asked = ending.reason, tokens[0]
        return Force(tokens)

    def _describe(self, index: int) -> ThoughtReport:
        thought = self._reply.thoughts[index]
        phase = self._reply.final_phase(thought)
        bits, reading = (self._schedule.width, self._progress.reading) if thought.end is None else self._ended[index]
        end = len(self._reply) if thought.end is None else thought.end
        return ThoughtReport(
            phase=phase,
            bits=bits,
            confidence=round(confidence(self._confidence, phase, reading), 3),
            text=self._reply.text(thought.start, end).strip(),
            tokens=bisect_right(self._token_ends, end) - bisect_right(self._token_ends, thought.start),
        )
