"""One request as a job for the generation loop, and the job's outcome as a reply."""

from __future__ import annotations

from collections.abc import Callable
from threading import TIMEOUT_MAX
from time import monotonic
from typing import TYPE_CHECKING, Literal

import numpy as np

from telemath.engine.chat.grammar import Constraint
from telemath.engine.chat.messages import ContextError, Delta, Logprob, Reply, Request, ToolCall, Usage
from telemath.engine.chat.reader import Reader
from telemath.engine.job import Job, Outcome
from telemath.errors import TelemathError
from telemath.policy import Policy, Token
from telemath.tsar import Tsar
from telemath.tsar.checked import Checked

if TYPE_CHECKING:
    from telemath.engine.chat.model import Model

_CHARACTERS_PER_TOKEN = 100  # more than any real text has, so that a huge prompt is refused before it is tokenized


class Generation:
    """`emit` is called with each piece of the reply, on the loop's thread."""

    def __init__(self, model: Model, request: Request, emit: Callable[[Delta | ToolCall], None] | None = None) -> None:
        settings, backend, vocabulary = request.settings, model.runner.backend, model.runner.vocabulary
        if sum(len(message.content) for message in request.messages) > model.context * _CHARACTERS_PER_TOKEN:
            raise ContextError(f"The prompt is far longer than the context of {model.context} tokens.")
        prompt = model.template.prompt(request)
        room = model.context - len(prompt.tokens)
        if room < 1:
            raise ContextError(f"The prompt has {len(prompt.tokens)} tokens, and the context holds {model.context}.")
        max_tokens = min(settings.max_tokens or room, room)

        self._settings, self._vocabulary, self._emit, self._backend = settings, vocabulary, emit, backend.name
        self._unsent: list[Delta | ToolCall] = []
        self._logprobs: list[Logprob] | None = [] if settings.logprobs or settings.top_logprobs else None
        self._reader = Reader(request, thinking=prompt.thinking, emit=self._unsent.append)
        # Some templates cannot turn thinking off, so a block that the model opens all the same is closed at once.
        skip_thinking = not settings.think and settings.early_exit in ("auto", None)
        self._tsar = Tsar(
            settings.precision,
            "nothinking" if skip_thinking else settings.early_exit,
            card=backend.card,
            vocabulary=vocabulary,
            thinking=prompt.thinking,
            max_tokens=max_tokens,
        )
        self._checked = None
        if settings.checked:
            free = settings.checked == "reasoning"
            self._checked = Checked(vocabulary, thinking=prompt.thinking, max_tokens=max_tokens, free_after_answer=free)
        constrained = request.tools or request.schema is not None
        constraint = Constraint(request, self._reader, model.lexicon) if constrained else None
        policies: list[Policy | None] = [self._reader, constraint, self._checked, self._tsar]
        self.job = Job(
            prompt.tokens,
            self._tsar.prompt_width,
            max_tokens,
            sampling=settings,
            policies=[policy for policy in policies if policy],
            speculate=settings.speculate,
            built_in=model.template.built_in(request, prompt),
            on_token=self._on_token,
        )
        self._start = monotonic()

    def time_left(self) -> float | None:
        timeout = self._settings.timeout
        return None if timeout is None else min(max(timeout - (monotonic() - self._start), 0), TIMEOUT_MAX)

    def finish(self, outcome: Outcome) -> tuple[list[Delta | ToolCall], Reply]:
        """The pieces that were held back to the end, and the whole reply."""
        if outcome.reason == "cancelled":
            raise TelemathError("The request was cancelled, or its model released, before the reply was finished.")
        reader = self._reader
        reader.finish()
        reason: Literal["stop", "length", "tool_calls"] = "tool_calls" if reader.tool_calls else "stop"
        report = self._tsar.report()
        if self._checked:
            report["exit"] = report["exit"] or self._checked.cut
        return self._unsent, Reply(
            content=reader.content,
            reasoning=reader.reasoning,
            tool_calls=reader.tool_calls,
            finish_reason="length" if outcome.reason == "length" else reason,
            usage=Usage(len(self.job.prompt), len(outcome.tokens), outcome.cached_tokens, reader.reasoning_tokens),
            logprobs=self._logprobs,
            tsar=report,
            backend=self._backend,
        )

    def _on_token(self, token: Token) -> None:
        if self.time_left() == 0:  # whether or not the caller is waiting just now
            raise TimeoutError
        if self._logprobs is not None and token.id not in self._vocabulary.eos:
            self._logprobs.append(self._logprob(token))
        if self._emit:
            for piece in self._unsent:
                if isinstance(piece, Delta):
                    piece = Delta(piece.part, piece.text, self._tsar.phase, token.width)
                self._emit(piece)
        self._unsent.clear()

    def _logprob(self, token: Token) -> Logprob:
        if token.logprobs is None:
            return Logprob(token.text, 0.0)
        pieces, logprobs, count = self._vocabulary.pieces, token.logprobs(), self._settings.top_logprobs
        best = np.argpartition(-logprobs[: len(pieces)], count)[:count] if count else ()
        top = sorted((Logprob(pieces[id], float(logprobs[id])) for id in best), key=lambda other: -other.logprob)
        return Logprob(token.text, float(logprobs[token.id]), tuple(top))
