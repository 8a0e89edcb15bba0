"""Graded replies, and the figures that sum them up."""

from collections import Counter
from dataclasses import dataclass
from math import sqrt
from pathlib import Path
from statistics import NormalDist, fmean
from typing import Any, Literal, get_args

from telemath.answers import extract_answer, grade
from telemath.evaluation.choices import LETTERS
from telemath.evaluation.data import Problem
from telemath.evaluation.store import Reply
from telemath.lang.notation import simplify

Outcome = Literal["right", "wrong", "no_answer", "undecided", "cut_off", "failed"]


@dataclass(frozen=True, slots=True)
class Row:
    problem: Problem
    outcome: Outcome
    reply: Reply | None
    """None when the call failed."""
    error: str | None = None
    others: tuple[Reply, ...] = ()
    """Any further samples."""


def judge(problem: Problem, reply: Reply) -> Row:
    """A cut-off reply is not graded: whatever number it stops on is no answer."""
    if reply.cut_off:
        return Row(problem, "cut_off", reply)
    return Row(problem, grade(_letter(reply.text, problem.options) or reply.text, problem.answer).value, reply)


def _letter(text: str, options: tuple[str, ...]) -> str | None:
    """The letter of the one option whose very words a reply gives as its answer."""

    def plain(words: str) -> str:
        return "".join(simplify(words).casefold().rstrip(". ").split())

    answer = plain(extract_answer(text) or "") if options else ""
    letters = [letter for letter, option in zip(LETTERS, options, strict=False) if plain(option) == answer]
    return letters[0] if len(letters) == 1 and answer.upper() not in ["", *LETTERS[: len(options)]] else None


@dataclass(frozen=True, slots=True)
class Result:
    rows: list[Row]
    reused: int
    """Rows whose replies an earlier run had saved."""
    path: Path
    """The file that holds the replies."""

    @property
    def n(self) -> int:
        """Problems that got a reply. A failed call says nothing about the model, so it is left out."""
        return len(self.replies)

    @property
    def counts(self) -> Counter[Outcome]:
        return Counter(row.outcome for row in self.rows)

    @property
    def accuracy(self) -> float:
        return self.counts["right"] / self.n

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the accuracy."""
        z, p, n = NormalDist().inv_cdf(0.975), self.accuracy, self.n
        centre, radius = n * p + z * z / 2, z * sqrt(n * p * (1 - p) + z * z / 4)
        return max(0.0, (centre - radius) / (n + z * z)), min(1.0, (centre + radius) / (n + z * z))

    @property
    def mean_tokens(self) -> float | None:
        return _mean([reply.spent for reply in self.replies])

    @property
    def mean_prompt_tokens(self) -> float | None:
        return _mean([reply.prompt_tokens for reply in self.replies])

    @property
    def mean_seconds(self) -> float | None:
        return _mean([reply.seconds for reply in self.replies])

    @property
    def mean_bits(self) -> float | None:
        """Over all generated tokens. None for a hosted model."""
        known = [(reply.mean_bits, reply.tokens) for reply in self.replies if reply.mean_bits and reply.tokens]
        return fmean([bits for bits, _ in known], [tokens for _, tokens in known]) if known else None

    def summary(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        return {
            "accuracy": self.accuracy,
            "interval": list(self.interval),
            "n": self.n,
            **{outcome: self.counts[outcome] for outcome in get_args(Outcome)},
            "mean_tokens": self.mean_tokens,
            "mean_prompt_tokens": self.mean_prompt_tokens,
            "mean_bits": self.mean_bits,
            "mean_seconds": self.mean_seconds,
            "exits": sum(reply.exit is not None for reply in self.replies),
            "reused": self.reused,
            "path": str(self.path),
        }

    @property
    def replies(self) -> list[Reply]:
        return [row.reply for row in self.rows if row.reply is not None]


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
