"""The one generation loop. Each step schedules rows, runs one forward pass over all of them, and hands out logits."""

from __future__ import annotations

import time
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from telemath.backends.base import Backend, Cache, Shelf
from telemath.engine.drafting import Drafter, Experience, Pace
from telemath.engine.job import Job, Outcome
from telemath.engine.prefixes import Prefixes, common_length
from telemath.engine.sequence import Sequence
from telemath.engine.vocabulary import Vocabulary
from telemath.errors import LimitError

MAX_RUNNING = 64
PROMPT_ROWS = 128
"""Prompt tokens in one step."""
PROMPT_ROWS_BESIDE_REPLIES = 32
"""Fewer while replies are streaming, which would otherwise stall."""
PREFIX_BYTES = 512 << 20
"""What the prefix cache may hold beyond its most recently used prompt."""
_SURE = 0.8  # where only drafts that are surer than this would pay, guessing costs more than it gains
_WORTH_SHARING = 8  # tokens of a prompt in progress that a new job would rather wait for than run again


@dataclass(eq=False, slots=True)
class _Request:
    job: Job
    future: Future[Outcome]
    prefix: NDArray[np.int64]
    """The prompt less its last token: the part that runs at the job's own width."""
    sequence: Sequence | None = None
    drafter: Drafter | None = None
    prefix_kept: bool = False
    paused: bool = False
    """It gave up its cache, and waits until another request ends."""

    @property
    def current(self) -> Sequence:
        assert self.sequence
        return self.sequence.probe or self.sequence


@dataclass(slots=True)
class _Slot:
    request: _Request
    count: int
    drafts: list[int] = field(default_factory=list)


class Loop:
    def __init__(self, backend: Backend, vocabulary: Vocabulary, memory: int) -> None:
        self._backend, self._vocabulary, self._memory = backend, vocabulary, memory
        self._queued: list[_Request] = []
        self._running: list[_Request] = []  # the oldest first
        self._prefixes, self._experience, self._pace = Prefixes(), Experience(vocabulary), Pace()
        self._shelf: Shelf | None = getattr(backend, "shelf", None)

    @property
    def busy(self) -> bool:
        return bool(self._queued or self._running)

    def add(self, job: Job, future: Future[Outcome]) -> None:
        self._queued.append(_Request(job, future, np.array(job.prompt[:-1], np.int64)))

    def step(self) -> None:
        self._admit()
        self._retire()
        if slots := self._fit(self._schedule()):
            self._run(slots)
        self._retire()

    def abort(self, error: BaseException) -> None:
        for request in [*self._queued, *self._running]:
            self._end(request, error)

    def _admit(self) -> None:
        for request in [request for request in self._queued if request.job.cancelled or request.future.cancelled()]:
            self._end(request, Outcome([], [], "cancelled", 0, 0, 0))
        for request in self._queued[:MAX_RUNNING]:
            waiting = sum(other.current.waiting for other in self._running)
            if len(self._running) >= MAX_RUNNING or waiting >= PROMPT_ROWS + len(self._running):
                return
            job, backend = request.job, self._backend
            cache = self._prefixes.longest(request.prefix, job.width) or backend.new_cache()
            if any(
                common_length(other.prefix, request.prefix) >= len(cache) + _WORTH_SHARING
                for other in self._running
                if not other.prefix_kept and other.job.width == job.width
            ):
                continue
            if self._shelf and (kept := self._shelf.take(request.prefix[: job.built_in], job.width, len(cache))):
                self._prefixes.add(request.prefix[: len(kept)], job.width, cache := kept)
            growth = [len(job.prompt) - len(cache), *(other.current.waiting for other in self._running)]
            if self._running and backend.cache_bytes([cache, *self._held()], growth) > self._memory:
                return
            self._queued.remove(request)
            self._running.append(request)
            if job.speculate:
                request.drafter = Drafter(self._experience, len(job.prompt), len(cache))
            try:
                request.sequence = Sequence(job, cache, self._vocabulary, backend.context, backend.widths)
                request.sequence.start()
            except Exception as error:
                self._end(request, error)

    def _schedule(self) -> list[_Slot]:
        """Every reply gets its next row, prompts share a budget in order of arrival, and drafts take what pays."""
        replies = sum(request.current.waiting == 1 for request in self._running)
        budget, slots = max(replies, PROMPT_ROWS_BESIDE_REPLIES) if replies else PROMPT_ROWS, []
        for request in self._running:
            waiting = 0 if request.paused else request.current.waiting
            count = min(waiting, budget) if waiting > _WORTH_SHARING else waiting
            budget = max(budget - count, 0) if waiting > 1 else budget
            slots += [_Slot(request, count)] if count else []

        if slots:
            self._draft(slots)
        return slots

    def _draft(self, slots: list[_Slot]) -> None:
        rows = sum(slot.count for slot in slots)
        least = self._pace.least_chance(len(slots), rows)
        guesses = [_guess(slot, least) if least < _SURE else [] for slot in slots]
        least = self._pace.choose([chance for guess in guesses for _, chance in guess], len(slots), rows)
        for slot, guess in zip(slots, guesses, strict=True):
            slot.drafts = [token for token, chance in guess if chance >= least]

    def _fit(self, slots: list[_Slot]) -> list[_Slot]:
        """Stay within the memory budget: evict prefixes, then make the youngest requests give up their caches.

        Those run their tokens again when there is room, at the same widths, so their output does not change.
        """
        spare = list(self._running)
        while (
            slots
            and self._backend.cache_bytes(
                [*self._held(), *self._prefixes.caches], [slot.count + len(slot.drafts) for slot in slots]
            )
            > self._memory
        ):
            if self._prefixes.evict():
                continue
            youngest = spare.pop()
            youngest.paused = True
            slots = [slot for slot in slots if slot.request is not youngest]
            if not spare:
                tokens, megabytes = len(youngest.current.tokens), self._memory >> 20
                message = f"{tokens} tokens need more than the {megabytes} MB of cache that TELEMATH_MEMORY_MB allows"
                self._end(youngest, LimitError(message))
            for cache in _caches(youngest):
                cache.trim(0)
        return slots

    def _run(self, slots: list[_Slot]) -> None:
        runs = [slot.request.current.run(slot.count, slot.drafts) for slot in slots]
        start = time.perf_counter()
        outputs = self._backend.forward(runs)
        if all(slot.count <= _WORTH_SHARING for slot in slots):
            self._pace.add(sum(len(run.tokens) for run in runs), time.perf_counter() - start)

        for slot, logits in zip(slots, outputs, strict=True):
            request = slot.request
            if not request.prefix_kept and len(request.current.cache) >= len(request.prefix):
                self._keep_prefix(request)
            try:
                if len(logits):
                    request.current.advance(logits, slot.drafts)
            except Exception as error:  # from this job's policies or listener: its batch-mates go on
                self._end(request, error)

    def _keep_prefix(self, request: _Request) -> None:
        request.prefix_kept = True
        self._prefixes.add(request.prefix, request.job.width, request.current.cache)
        if self._shelf and request.job.built_in:
            self._shelf.put(request.prefix[: request.job.built_in], request.job.width, request.current.cache)
        size = self._backend.cache_bytes
        while size(kept := self._prefixes.caches) - size(kept[-1:]) > PREFIX_BYTES:
            self._prefixes.evict()

    def _retire(self) -> None:
        for request in list(self._running):
            sequence = request.sequence
            assert sequence
            try:
                while sequence.probe and sequence.probe.reason and not sequence.reason:
                    sequence.finish_probe()
            except Exception as error:
                self._end(request, error)
                continue
            if sequence.reason or request.job.cancelled or request.future.cancelled():
                if request.drafter:
                    request.drafter.finish(sequence.tokens)
                self._end(request, sequence.outcome())

    def _end(self, request: _Request, result: Outcome | BaseException) -> None:
        (self._running if request in self._running else self._queued).remove(request)
        for other in self._running:
            other.paused = False
        for cache in _caches(request):
            cache.trim(0)  # an exception's traceback may keep the sequence alive
        with suppress(InvalidStateError):  # the future was cancelled
            if isinstance(result, Outcome):
                request.future.set_result(result)
            else:
                request.future.set_exception(result)

    def _held(self) -> list[Cache]:
        return [cache for request in self._running for cache in _caches(request)]


def _guess(slot: _Slot, least_chance: float) -> list[tuple[int, float]]:
    request, sequence = slot.request, slot.request.current
    if not request.drafter or sequence is not request.sequence or slot.count < sequence.waiting:
        return []
    return request.drafter.draft(sequence.tokens, sequence.limit - len(sequence.tokens) - 1, least_chance)


def _caches(request: _Request) -> list[Cache]:
    sequence = request.sequence
    return [each.cache for each in (sequence, sequence and sequence.probe) if each]
