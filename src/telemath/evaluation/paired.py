"""The difference in accuracy between two runs on the same problems."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist
from typing import Self


@dataclass(frozen=True, slots=True)
class Paired:
    n: int
    fixed: int
    """Wrong before, and right after."""
    broken: int
    """Right before, and wrong after."""

    @classmethod
    def of(cls, before: Iterable[bool], after: Iterable[bool]) -> Self:
        pairs = Counter(zip(before, after, strict=True))
        return cls(pairs.total(), pairs[False, True], pairs[True, False])

    @property
    def gain(self) -> float:
        return (self.fixed - self.broken) / self.n

    @property
    def p(self) -> float:
        """McNemar's exact test: the chance of so uneven a split of the changed answers, if neither run were better."""
        from scipy.stats import binomtest

        return float(binomtest(self.fixed, self.fixed + self.broken).pvalue) if self.fixed or self.broken else 1.0

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Bonett and Price's interval for `gain`. Unlike Wald's, it has a width even if no answer changed."""
        n = self.n + 2
        fixed, broken = (self.fixed + 1) / n, (self.broken + 1) / n
        centre = fixed - broken
        radius = NormalDist().inv_cdf((1 + level) / 2) * sqrt((fixed + broken - centre**2) / n)
        return max(centre - radius, -1.0), min(centre + radius, 1.0)
