"""Signatures whose reasoning is a TeleMathLang trace."""

from copy import deepcopy

import dspy
from dspy.signatures.signature import ensure_signature

from telemath.errors import InputError
from telemath.lang.styles import rules

REASONING = "reasoning"


class TeleMathLangSignature(dspy.Signature):
    """Solve the problem."""

    question: str = dspy.InputField()
    # Optimizers replace the instructions, so the syntax rules stand in a field's description.
    reasoning: str = dspy.OutputField(desc=rules())
    answer: str = dspy.OutputField()


def with_reasoning(signature: str | type[dspy.Signature]) -> type[dspy.Signature]:
    """A new signature like `signature`, whose first output is the trace."""
    given = ensure_signature(signature)
    if REASONING in given.input_fields:
        raise InputError(f"The name {REASONING!r} is taken by the trace. Give that input another name.")
    if taken := {"think", "thinking"} & {name.lower() for name in given.output_fields}:
        raise InputError(f"An output named {taken.pop()!r} would be read as a thinking block. Give it another name.")
    return given.delete(REASONING).prepend(REASONING, deepcopy(TeleMathLangSignature.fields[REASONING]), str)
