"""Cheaper LLM reasoning: terse checked traces, and precision that follows the reasoning phase."""

from telemath.answers import Verdict, grade
from telemath.lang.parser import Step
from telemath.lang.validator import Problem, Report, validate

__all__ = ["Problem", "Report", "Step", "Verdict", "grade", "validate"]
