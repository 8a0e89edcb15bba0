"""Final answers: extraction, equivalence and grading."""

from telemath.answers.equivalence import canonical
from telemath.answers.extraction import extract_answer
from telemath.answers.grading import Verdict, grade

__all__ = ["Verdict", "canonical", "extract_answer", "grade"]
