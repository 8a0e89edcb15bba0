"""Clusters samples and measures their disagreement."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, Literal

from telemath.answers import canonical
from telemath.entropy import models
from telemath.entropy.claims import Claim, are_exact
from telemath.entropy.samples import Sample, as_sample
from telemath.entropy.score import Score, commonest_first, gather
from telemath.errors import InputError, LimitError

MAX_STATEMENTS = 100
"""Distinct free-text responses in one score. Comparing them takes time that grows with the square."""
_FIRST_ROUND, _ROUND = 5, 2


@dataclass(frozen=True, kw_only=True)
class SemanticEntropy:
    """Measures how much responses to one prompt disagree.

    >>> score = SemanticEntropy().score(["Answer: 1/2", r"\\boxed{0.5}", "Answer: 2", "Answer: 1/2"])
    >>> score.answer, score.share, round(score.entropy, 3)
    ('1/2', 0.75, 0.562)
    """

    by: Literal["auto", "answer", "meaning"] = "auto"
    """Cluster on equal final answers, or on two-way entailment. "auto" takes answers where they are exact values."""
    weighting: Literal["count", "likelihood"] = "count"
    field: str | None = None
    """Which output of a prediction or dict to compare. By default `answer`, or the only one."""
    samples: int = 10
    """How many are drawn, where the evaluator draws them itself."""
    temperature: float = 1.0
    adaptive: bool = False
    """Draw five, and then two at a time for as long as the commonest answer's majority hangs on one sample."""
    embedding_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    nli_model: str = "cross-encoder/nli-deberta-v3-base"

    def __post_init__(self) -> None:
        for name, allowed in (("by", ("auto", "answer", "meaning")), ("weighting", ("count", "likelihood"))):
            if getattr(self, name) not in allowed:
                raise InputError(f"{name} must be one of {', '.join(allowed)}, not {getattr(self, name)!r}")
        if self.samples < 2:
            raise InputError(f"Semantic entropy needs at least two samples, not {self.samples}")
        if not 0 < self.temperature < math.inf:
            raise InputError(f"The temperature must be above 0, or all samples would agree, not {self.temperature}")

    def score(self, responses: Iterable[Any], question: str = "") -> Score:
        """Responses are texts, messages, predictions or `Sample`s. The `question` helps to compare free text."""
        if isinstance(responses, str | Mapping) or not isinstance(responses, Iterable):
            raise InputError(f"Expected a list of at least two responses, not one {type(responses).__name__}")
        samples = tuple(as_sample(response, self.field) for response in responses)
        if len(samples) < 2:
            raise InputError(f"Semantic entropy needs at least two responses, and got {len(samples)}")
        if not any(sample.text.strip() or sample.answer for sample in samples):
            raise InputError(f"All {len(samples)} responses are empty")
        return self._score(samples, question)

    def sample(self, draw: Callable[[int], Iterable[Any]], question: str = "") -> Score:
        """Score fresh responses. `draw(count)` gives that many, each independent of all others."""
        drawn: list[Sample] = []
        while (left := self.samples - len(drawn)) > 0:
            count = min(left, _ROUND if drawn else _FIRST_ROUND) if self.adaptive else left
            new = [as_sample(response, self.field) for response in draw(count)]
            if len(new) != count:
                raise InputError(f"Asked for {count} responses, and got {len(new)}")
            drawn += new
            if left > count and not _hangs_on_one(score := self._score(tuple(drawn), question)):
                return score
        return self._score(tuple(drawn), question)

    def _score(self, samples: tuple[Sample, ...], question: str) -> Score:
        claims, weights = [Claim.of(sample) for sample in samples], self._weights(samples)
        by = self.by if self.by != "auto" else "answer" if are_exact(claims) else "meaning"
        answers = [claim.answer if by == "answer" else claim.statement for claim in claims]
        distinct = commonest_first(answers)
        key = {each: canonical(each) for each in distinct} if by == "answer" else self._meanings(distinct, question)
        clusters = gather([None if answer is None else key[answer] for answer in answers], answers, weights)
        return Score(samples, clusters, by, partial(models.mean_pairwise_distance, self.embedding_model))

    def _weights(self, samples: Sequence[Sample]) -> list[float]:
        if self.weighting == "count":
            return [1.0] * len(samples)
        known = [sample.logprob for sample in samples if sample.logprob is not None]
        if not known or any(sample.logprob is None and sample.text for sample in samples):
            raise InputError('weighting="likelihood" needs messages with log-probabilities, or Samples with a logprob')
        least, most = min(known), max(known)  # an empty reply has no tokens, and counts as the least likely
        return [math.exp((least if sample.logprob is None else sample.logprob) - most) for sample in samples]

    def _meanings(self, statements: list[str], question: str) -> dict[str, str]:
        """The first statement gathers all that it entails and is entailed by; then the first of the rest does."""
        if len(statements) > MAX_STATEMENTS:
            raise LimitError(f"{len(statements)} different responses are more than the {MAX_STATEMENTS} allowed")
        entailed = partial(models.entailed, self.nli_model, question)
        leaders: dict[str, str] = {}
        while statements:
            leader, *rest = statements
            same = {each for each in statements if _plain(each) == _plain(leader)}
            if others := [each for each in rest if each not in same]:
                others = list(compress(others, entailed([(leader, each) for each in others])))
                same.update(compress(others, entailed([(each, leader) for each in others])))
            leaders |= dict.fromkeys(same, leader)
            statements = [each for each in rest if each not in same]
        return leaders


def _plain(statement: str) -> list[str]:
    return statement.casefold().rstrip(".!").split()


def _hangs_on_one(score: Score) -> bool:
    """Whether the commonest answer has a majority, and would lose it with one sample."""
    return 2 * max(len(cluster.members) for cluster in score.clusters) == len(score.samples) + 1
