"""TSAR: spend fewer bits on routine reasoning, and stop thinking once the answer is settled.

Everything here is a policy on the generation loop. It sees tokens and their log-probabilities, never a model.
"""

from telemath.tsar.controller import Tsar
from telemath.tsar.report import Report, ThoughtReport

__all__ = ["Report", "ThoughtReport", "Tsar"]
