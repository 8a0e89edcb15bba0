"""TeleMathLang and the local engine for DSPy."""

from telemath.dspy.entropy import SelfConsistent, entropy_metric
from telemath.dspy.lm import local_lm
from telemath.dspy.metrics import answer_metric, telemathlang_metric, trace_reward
from telemath.dspy.signature import TeleMathLangSignature
from telemath.dspy.solve import TeleMathLangSolve

__all__ = [
    "SelfConsistent",
    "TeleMathLangSignature",
    "TeleMathLangSolve",
    "answer_metric",
    "entropy_metric",
    "local_lm",
    "telemathlang_metric",
    "trace_reward",
]
