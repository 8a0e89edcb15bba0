"""One job as it runs: its tokens, its cache, and the policies that steer it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from functools import cache, partial
from operator import index

import numpy as np
from numpy.typing import NDArray

from telemath.backends.base import Cache, Run
from telemath.backends.measure import log_softmax
from telemath.engine.job import Job, Outcome
from telemath.engine.sampler import sample, seeded
from telemath.engine.vocabulary import Vocabulary
from telemath.errors import InputError
from telemath.policy import Action, Force, Policy, Probe, Stop, Token


class Sequence:
    """`tokens[len(cache):]` are waiting to be run, and `widths[i]` is the width that `tokens[i]` runs at.

    A token runs at the width chosen for predicting the one after it. So the prompt's last token already runs at the
    reply's first width, and the prefix cache keeps the tokens before it.
    """

    def __init__(self, job: Job, cache: Cache, vocabulary: Vocabulary, context: int, stored: tuple[int, ...]) -> None:
        self.job, self.cache = job, cache
        self.tokens, self.widths = list(job.prompt), [job.width] * len(job.prompt)
        self.limit = context if job.max_tokens is None else min(context, len(job.prompt) + job.max_tokens)
        self.reason: str | None = None if len(self.tokens) < self.limit else "length"
        self.probe: Sequence | None = None
        """While set, it runs in this sequence's place."""
        self._vocabulary, self._context, self._stored = vocabulary, context, stored
        self._decode, self._sampling = vocabulary.decoder(), seeded(job.sampling)
        self._forced: deque[int] = deque()
        self._asked: tuple[Policy, _Recorder] | None = None
        self._cached_tokens, self._probe_tokens, self._passes = len(cache), 0, 0

    def start(self) -> None:
        openings = [opening for policy in self.job.policies if (opening := policy.start())]
        self._choose_width()
        self._forced.extend(self._known(openings[0].tokens) if openings else ())
        self._accept_forced()

    @property
    def waiting(self) -> int:
        return len(self.tokens) - len(self.cache)

    def run(self, count: int, drafts: list[int]) -> Run:
        """The next `count` waiting tokens. If those are all of them, the drafts follow, and logits are asked for."""
        span = slice(len(self.cache), len(self.cache) + count)
        if count < self.waiting:
            return Run(self.cache, self.tokens[span], self.widths[span], 0)
        widths = self.widths[span] + self.widths[-1:] * len(drafts)
        return Run(self.cache, self.tokens[span] + drafts, widths, 1 + len(drafts))

    def advance(self, logits: NDArray[np.float32], drafts: list[int]) -> None:
        """Sample from each row of logits, for as long as the row was computed from what was then accepted."""
        self._passes += 1
        start, width = len(self.tokens), self.widths[-1]
        kept = 0  # drafts that were accepted, sampled or forced, at the width that they ran at
        while not self.reason and not self.probe and start + kept == len(self.tokens):
            row = logits[kept, : self._vocabulary.size]
            masks = [mask for policy in self.job.policies if (mask := policy.allowed()) is not None]
            token = sample(row, self._sampling, len(self.tokens) - len(self.job.prompt), self.tokens, masks)
            self._accept(Token(token, self._decode(token), width, cache(partial(log_softmax, row))))
            self._accept_forced()
            for position in range(start + kept, min(len(self.tokens), start + len(drafts))):
                if (self.tokens[position], self.widths[position]) != (drafts[kept], width):
                    break
                kept += 1
        for sequence in filter(None, (self, self.probe)):  # a probe has forked the cache with the drafts in it
            sequence.cache.trim(min(start + kept, len(self.tokens) - 1))

    def finish_probe(self) -> None:
        assert self.probe and self._asked
        policy, recorder = self._asked
        self._probe_tokens += len(self.probe.tokens) - len(self.tokens)
        self.probe = self._asked = None
        self._act(policy, policy.probed(recorder.tokens))
        self._choose_width()
        self._accept_forced()

    def outcome(self) -> Outcome:
        start = len(self.job.prompt)
        reply, widths = self.tokens[start:], self.widths[start - 1 : -1]
        return Outcome(reply, widths, self.reason or "cancelled", self._cached_tokens, self._probe_tokens, self._passes)

    def _accept(self, token: Token) -> None:
        self.tokens.append(token.id)
        self.widths.append(token.width)
        actions = [(policy, action) for policy in self.job.policies if (action := policy.accept(token))]
        self.job.on_token(token)
        self._choose_width()
        stops = [action.reason for _, action in actions if isinstance(action, Stop)]
        if stops or token.id in self._vocabulary.eos:
            self.reason = stops[0] if stops else "stop"
        elif len(self.tokens) >= self.limit:
            self.reason = "length"
        elif actions:
            self._act(*actions[0])

    def _accept_forced(self) -> None:
        while self._forced and not self.reason:
            token = self._forced.popleft()
            self._accept(Token(token, self._decode(token), self.widths[-1]))

    def _choose_width(self) -> None:
        width = next((policy.width for policy in self.job.policies if policy.width is not None), self.job.width)
        if width not in self._stored:
            raise InputError(f"This checkpoint has the widths {self._stored}, not {width}")
        self.widths[-1] = width

    def _known(self, tokens: Iterable[int]) -> list[int]:
        """An id that the backend refused would fail the whole pass, and so every job in it."""
        ids = list(map(index, tokens))
        if not all(0 <= token < self._vocabulary.size for token in ids):
            raise InputError(f"A policy's token ids must be from 0 to {self._vocabulary.size - 1}, not {ids}")
        return ids

    def _act(self, policy: Policy, action: Action | None) -> None:
        match action:
            case Stop():
                self.reason = action.reason
            case Force():
                self._forced.extend(self._known(action.tokens))
            case Probe() if not self._forced:
                recorder, prompt = _Recorder(action), [*self.tokens, *self._known(action.tokens)]
                job = Job(prompt, self.widths[-1], action.max_tokens, policies=[recorder])
                self.probe = Sequence(job, self.cache.fork(), self._vocabulary, self._context, self._stored)
                self.probe.widths[: len(self.widths)] = self.widths
                self._asked = policy, recorder


class _Recorder(Policy):
    """Keeps a probe's tokens, and ends it."""

    def __init__(self, probe: Probe) -> None:
        self.tokens: list[Token] = []
        self._until = probe.until

    def accept(self, token: Token) -> Stop | None:
        self.tokens.append(token)
        return Stop() if self._until("".join(token.text for token in self.tokens)) else None
