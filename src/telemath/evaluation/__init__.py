"""Measure a model's accuracy and cost on a file of problems."""

from telemath.evaluation.data import Problem, read_problems
from telemath.evaluation.results import Result, Row
from telemath.evaluation.run import evaluate

__all__ = ["Problem", "Result", "Row", "evaluate", "read_problems"]
