"""How much a model's samples disagree."""

from telemath.entropy.evaluator import SemanticEntropy
from telemath.entropy.samples import Sample
from telemath.entropy.score import Cluster, Score

__all__ = ["Cluster", "Sample", "Score", "SemanticEntropy"]
