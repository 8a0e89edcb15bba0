"""Gives each piece of work to every entrant in turn, so that a noisy machine slows them alike."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from telemath import grade
from telemath.bench.engines import Engine, Entrant, Messages
from telemath.bench.rates import RATES, bandwidth
from telemath.bench.worker import Worker
from telemath.errors import InputError
from telemath.quant import texts

ANSWERS = "answer"
WORKS = (*RATES, ANSWERS)
MAX_ANSWER_TOKENS = 384
_WARM_UP = "A box holds 6 eggs. How many eggs are in 7 boxes?"

Question = tuple[Messages, str | None]
"""A prompt, and its right answer if that is known."""


@dataclass
class Scores:
    is_peer: bool
    samples: dict[str, list[float]] = field(default_factory=dict)
    """By work: tokens a second for each repeat, or seconds for each answer."""
    tokens: list[int] = field(default_factory=list)
    right: list[bool] = field(default_factory=list)
    bits: list[float] = field(default_factory=list)
    weight_bytes: int | None = None
    """What one pass of plain decoding reads."""
    peak_bytes: int = 0


@dataclass
class Report:
    threads: int
    bandwidth: float
    scores: dict[str, Scores]

    def speedup(self, name: str, work: str) -> tuple[float, float, float] | None:
        """Against the fastest peer at this work, with a 95% interval by resampling the paired turns."""
        samples = {name: np.array(each.samples[work]) for name, each in self.scores.items() if work in each.samples}
        seconds = {name: values if work == ANSWERS else 1 / values for name, values in samples.items()}
        others = [values for other, values in seconds.items() if self.scores[other].is_peer]
        if not others or name not in seconds:
            return None
        peer, own = min(others, key=np.mean), seconds[name]
        draws = np.random.default_rng(0).integers(len(own), size=(2000, len(own)))
        low, high = np.percentile(peer[draws].mean(1) / own[draws].mean(1), [2.5, 97.5])
        return float(peer.mean() / own.mean()), float(low), float(high)


def bench(
    checkpoint: Path,
    entrants: Sequence[Entrant],
    questions: Sequence[Question],
    works: Collection[str] = WORKS,
    repeats: int = 3,
    announce: Callable[[str], None] = lambda work: None,
) -> Report:
    """Work that does not fit in the model's context is left out."""
    from telemath.backends.cpu.threads import thread_count
    from telemath.quant.checkpoint import open_checkpoint

    if unknown := set(works) - set(WORKS):
        raise InputError(f"Unknown work {', '.join(sorted(unknown))}. Choose from {', '.join(WORKS)}.")
    weights, tokenizer = open_checkpoint(checkpoint).weights, texts.load_tokenizer(checkpoint)
    scores = {entrant.name: Scores(entrant.is_peer) for entrant in entrants}
    report = Report(thread_count(), bandwidth(thread_count()), scores)

    rates = {
        work: rate for work, rate in RATES.items() if work in works and rate.context < weights.architecture.context
    }
    plain = {entrant.name: entrant.plain for entrant in entrants if entrant.plain and rates}
    limits = {entrant.name: entrant.most_copies for entrant in entrants}
    with _running(plain, scores) as workers:
        for name, worker in workers.items():
            (reply,) = worker.chat([{"role": "user", "content": _WARM_UP}], 4)[1]
            scores[name].weight_bytes = weights.bytes_read(round(reply.bits)) if reply.bits else None
        for work, rate in rates.items():
            announce(work)
            for prompt in (rate.prompt(tokenizer, repeat) for repeat in range(repeats)):
                for name in [name for name in workers if rate.copies <= limits[name]]:
                    scores[name].samples.setdefault(work, []).append(rate.measure(workers[name], prompt))

    if ANSWERS in works:
        announce(ANSWERS)
        with _running({entrant.name: entrant.answering for entrant in entrants}, scores) as workers:
            _answer(workers, questions, scores)
    report.bandwidth = max(report.bandwidth, bandwidth(report.threads))
    return report


def _answer(workers: dict[str, Worker], questions: Sequence[Question], scores: dict[str, Scores]) -> None:
    """After one question that is not timed, which leaves the few-shot prefix in every engine's cache."""
    for worker in workers.values():
        worker.chat([*questions[0][0][:-1], {"role": "user", "content": _WARM_UP}], 32)
    for messages, answer in questions:
        for name, worker in workers.items():
            seconds, (reply,) = worker.chat(messages, MAX_ANSWER_TOKENS)
            scores[name].samples.setdefault(ANSWERS, []).append(seconds)
            scores[name].tokens.append(reply.tokens)
            scores[name].bits += [reply.bits] if reply.bits else []
            if answer is not None:
                scores[name].right.append(reply.tokens < MAX_ANSWER_TOKENS and bool(grade(reply.text, answer)))


@contextmanager
def _running(engines: dict[str, Callable[[], Engine]], scores: dict[str, Scores]) -> Iterator[dict[str, Worker]]:
    with ExitStack() as stack:
        workers = {name: stack.enter_context(Worker(start)) for name, start in engines.items()}
        yield workers
    for name, worker in workers.items():
        scores[name].peak_bytes = max(scores[name].peak_bytes, worker.peak_bytes)
