"""A backend that can be watched and held up, policies that use every way to steer, and a loop-free oracle."""

import threading
import weakref
from contextlib import contextmanager
from dataclasses import dataclass

from telemath.backends.measure import log_softmax
from telemath.engine.job import Job
from telemath.engine.sampler import sample
from telemath.policy import Force, Policy, Probe
from tests.backends.running import logits_of

PATIENCE = 300
"""Seconds after which a hung test fails. The first pass may have to compile the kernels."""


@dataclass
class Rows:
    """One run of a pass."""

    start: int
    count: int
    outputs: int


class Watched:
    def __init__(self, backend):
        self._backend, self._caches = backend, weakref.WeakSet()
        self.passes, self.peak_bytes, self.failure = [], 0, None
        self.open, self.entered = threading.Event(), threading.Event()
        self.open.set()

    def __getattr__(self, name):
        return getattr(self._backend, name)

    @property
    def rows(self):
        return sum(rows.count for runs in self.passes for rows in runs)

    def forward(self, runs):
        self.entered.set()
        assert self.open.wait(PATIENCE)
        if self.failure:
            raise self.failure
        self.passes.append([Rows(len(run.cache), len(run.tokens), run.outputs) for run in runs])
        self._caches.update(run.cache for run in runs)
        logits = self._backend.forward(runs)
        self.peak_bytes = max(self.peak_bytes, self._backend.cache_bytes(list(self._caches)))
        return logits


@contextmanager
def held(runner):
    """Jobs that are submitted inside reach the loop together, after a first pass of one row."""
    runner.backend.open.clear()
    runner.backend.entered.clear()
    runner.submit(Job([0], 8, 1, speculate=False))
    assert runner.backend.entered.wait(PATIENCE)
    yield
    runner.backend.open.set()


def run(runner, job):
    return runner.submit(job).result(PATIENCE)


def together(runner, jobs):
    with held(runner):
        futures = [runner.submit(job) for job in jobs]
    return [future.result(PATIENCE) for future in futures]


class Witness(Policy):
    """Keeps all that a policy can see, log-probabilities to the last bit."""

    def __init__(self):
        self.seen, self.probes = [], []

    def accept(self, token):
        self.seen.append(_record(token))

    def probed(self, tokens):
        self.probes.append((len(self.seen), [_record(token) for token in tokens]))


class Restless(Witness):
    """Switches width, forces tokens and probes, also right after a forced token and after a probe."""

    OPENING, FORCED, QUESTION = (9, 8), (20, 21, 22), (30, 31)

    def start(self):
        self.width = 6
        return Force(self.OPENING)

    def accept(self, token):
        super().accept(token)
        count = len(self.seen)
        if count % 7 == 0:
            self.width = 2 + token.id % 7
        if count % 16 == 6:
            return Force(self.FORCED)
        return Probe(self.QUESTION, 3) if count % 16 in (9, 13) else None

    def probed(self, tokens):
        super().probed(tokens)
        return Force([tokens[0].id]) if len(self.probes) % 4 == 0 else None


def _record(token):
    return token.id, token.width, None if token.forced else token.logprobs().tobytes()


def assert_follows_the_model(backend, vocabulary, job, outcome):
    """The reply, and what its `Witness` saw, are what one plain call of the backend gives for the same tokens."""
    (witness,), start = job.policies, len(job.prompt)
    tokens, widths = [*job.prompt, *outcome.tokens], [job.width] * (start - 1) + outcome.widths
    rows = logits_of(backend, tokens[:-1], widths)[start - 1 :, : vocabulary.size]
    assert [seen[:2] for seen in witness.seen] == list(zip(outcome.tokens, outcome.widths, strict=True))
    for position, (token, _, logprobs) in enumerate(witness.seen):
        if logprobs:
            assert logprobs == log_softmax(rows[position]).tobytes()
            assert token == sample(rows[position], job.sampling, position, tokens[: start + position])

    for count, answer in witness.probes:
        fork = [*tokens[: start + count], *Restless.QUESTION, *(token for token, _, _ in answer[:-1])]
        fork_widths = widths[: start + count - 1] + [answer[0][1]] * (len(fork) - start - count + 1)
        rows = logits_of(backend, fork, fork_widths)[-len(answer) :, : vocabulary.size]
        assert answer == [(row.argmax(), answer[0][1], log_softmax(row).tobytes()) for row in rows]
