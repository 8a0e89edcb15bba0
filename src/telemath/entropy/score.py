"""The result: clusters of samples, and the measures over them."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from telemath.entropy.samples import Sample


@dataclass(frozen=True, slots=True)
class Cluster:
    answer: str | None
    """Its commonest wording. None for a sample with no answer, which is a cluster of its own."""
    members: tuple[int, ...]
    """Indices into `Score.samples`."""
    probability: float


@dataclass(frozen=True)
class Score:
    samples: tuple[Sample, ...] = field(repr=False)
    clusters: tuple[Cluster, ...]
    """The likeliest first, and those with no answer last."""
    by: Literal["answer", "meaning"]
    _distance: Callable[[Sequence[str]], float] = field(repr=False, compare=False)

    @property
    def entropy(self) -> float:
        """Farquhar et al.'s semantic entropy, in nats: 0 if all samples agree, and at most the log of their number."""
        return math.fsum(-each.probability * math.log(each.probability) for each in self.clusters if each.probability)

    @property
    def confidence(self) -> float:
        """1 if all samples agree, and 0 at the most entropy that so many samples can have."""
        return max(round(1 - self.entropy / math.log(len(self.samples)), 12), 0.0)

    @property
    def answer(self) -> str | None:
        """The majority's answer; of equally likely ones, the first in alphabetical order."""
        return self.clusters[0].answer

    @property
    def share(self) -> float:
        """The probability of `answer`."""
        return 0.0 if self.answer is None else self.clusters[0].probability

    @cached_property
    def mean_pairwise_distance(self) -> float:
        """The TeleMathLang paper's measure, which follows wording far more than answers. It loads the embedder."""
        return self._distance([sample.text for sample in self.samples if sample.text.strip()])

    def summary(self) -> dict[str, Any]:
        """What needs no further model, as JSON's types."""
        clusters = [
            {"answer": each.answer, "members": list(each.members), "probability": each.probability}
            for each in self.clusters
        ]
        measures = {"entropy": self.entropy, "confidence": self.confidence, "answer": self.answer, "share": self.share}
        return {**measures, "n": len(self.samples), "by": self.by, "clusters": clusters}


def gather(keys: Sequence[Hashable], answers: Sequence[str | None], weights: Sequence[float]) -> tuple[Cluster, ...]:
    """Samples with one key form a cluster, unless they have no answer."""
    groups: dict[Hashable, list[int]] = {}
    for index, (key, answer) in enumerate(zip(keys, answers, strict=True)):
        groups.setdefault((False, index) if answer is None else (True, key), []).append(index)
    total, clusters = math.fsum(weights), []
    for members in groups.values():
        wording = commonest_first(answers[index] for index in members)
        probability = math.fsum(weights[index] for index in members) / total
        clusters.append(Cluster(wording[0] if wording else None, tuple(members), probability))
    return tuple(sorted(clusters, key=lambda each: (each.answer is None, -each.probability, each.answer or "")))


def commonest_first(texts: Iterable[str | None]) -> list[str]:
    """The distinct texts, in an order that does not depend on theirs."""
    counts = Counter(text for text in texts if text is not None)
    return sorted(counts, key=lambda text: (-counts[text], text))
